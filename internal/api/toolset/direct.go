package toolset

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/fermata/fermata/internal/catalog"
	"github.com/fermata/fermata/internal/catalog/portable"
	"github.com/fermata/fermata/internal/catalog/typescript"
	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/engine"
	"github.com/fermata/fermata/internal/policy"
	"github.com/fermata/fermata/protocol"
)

// A directTool is one that a model calls by name, with no script of its own.
type directTool struct {
	*catalog.Entry
	name string
}

// directTools returns the direct tools that the caller may use. It waits for their sources to load.
func (t *Toolset) directTools(ctx context.Context, tools engine.Tools) (chosen []directTool) {
	seen, uses := map[*catalog.Entry]bool{}, map[string]int{}
	for _, pattern := range t.direct {
		source, tool, _ := strings.Cut(pattern, ".")
		if _, err := tools.Page(ctx, protocol.ToolListParams{Source: source, Limit: 1}); err != nil {
			continue // the source is not available to this caller
		}
		matches := policy.Matcher(tool)
		for _, alias := range tools.List(source) {
			if entry, ok := tools.Resolve(source, alias); ok && !seen[entry] && matches(entry.Name, alias) {
				name := portable.Name(entry.Namespace+"_"+alias, "_-")
				chosen, seen[entry] = append(chosen, directTool{entry, name}), true
				uses[name]++
			}
		}
	}
	for i, tool := range chosen {
		if uses[tool.name] > 1 { // use a hash, since a counter would shift when the list changes
			suffix := fmt.Sprintf("_%.4x", sha256.Sum256([]byte(tool.FullName())))
			chosen[i].name = tool.name[:min(len(tool.name), portable.MaxNameBytes-len(suffix))] + suffix
		}
	}
	return chosen
}

func (d directTool) definition() protocol.ModelTool {
	description, input := typescript.Abridge(d.Description, portable.MaxDescriptionBytes), portable.Schema(d.Entry)
	if input == nil { // one schema that a vendor refuses would fail the whole conversation
		description, input = description+"\nArguments: "+typescript.Outline(d.InputSchema, d.Definitions), json.RawMessage(`{"type":"object"}`)
	}
	return protocol.ModelTool{Name: d.name, Description: description, InputSchema: input, Operation: d.Metadata.Operation()}
}

// Redirect turns a call of a direct tool into one of execute, which gives it the same policy,
// approvals and history. It returns any other call as it is.
func (t *Toolset) Redirect(ctx context.Context, client Client, name string, arguments json.RawMessage) (string, json.RawMessage) {
	if len(t.direct) == 0 || slices.Contains(Names(), name) {
		return name, arguments
	}
	tools, err := t.toolsOf(client)
	if err != nil {
		return name, arguments
	}
	for _, tool := range t.directTools(ctx, tools) {
		if tool.name == name {
			return Execute, codec.MustMarshal(map[string]string{"code": tool.script(ctx, arguments)})
		}
	}
	return name, arguments
}

func (d directTool) script(ctx context.Context, arguments json.RawMessage) string {
	if gjson.ParseBytes(arguments).Type == gjson.Null {
		arguments = json.RawMessage("{}")
	}
	var warning string
	if kept, unset := d.withoutUnset(ctx, arguments); unset != nil { // warn, since the model may have meant "clear this"
		arguments, warning = kept, fmt.Sprintf("console.warn(%s); ", codec.MustMarshal("left out, since null does not fit: "+strings.Join(unset, ", ")))
	}
	// Unlike a literal, JSON.parse keeps the digits of a large integer.
	return warning + fmt.Sprintf("return await api[%s][%s](JSON.parse(%s))", codec.MustMarshal(d.Namespace), codec.MustMarshal(d.Name), codec.MustMarshal(string(arguments)))
}

// withoutUnset leaves out the nulls that the tool would refuse, as hosts add them for what is unset.
func (d directTool) withoutUnset(ctx context.Context, arguments json.RawMessage) (kept json.RawMessage, unset []string) {
	given := gjson.ParseBytes(arguments)
	fitsWith := func(null string) bool {
		return d.CheckArguments(ctx, keepMembers(given, func(key string, value gjson.Result) bool { return value.Type != gjson.Null || key == null })) == nil
	}
	if !given.IsObject() || d.CheckArguments(ctx, arguments) == nil || !fitsWith("") {
		return arguments, nil
	}
	declared := gjson.GetBytes(portable.Schema(d.Entry), "properties").Map()
	kept = keepMembers(given, func(key string, value gjson.Result) bool {
		if value.Type != gjson.Null || !declared[key].Exists() || fitsWith(key) {
			return true
		}
		unset = append(unset, key)
		return false
	})
	return kept, unset
}
