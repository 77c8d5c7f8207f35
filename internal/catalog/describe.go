package catalog

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/fermata/fermata/internal/catalog/typescript"
	"github.com/fermata/fermata/protocol"
)

// Describe returns TypeScript declarations of tools, whole sources or named types. For a tool with
// no output schema, learned (which may be nil) returns one inferred from its past results.
func (v View) Describe(ctx context.Context, params protocol.DescribeParams, learned func(fullName string) json.RawMessage) (*protocol.Declarations, error) {
	if err := params.Validate(); err != nil {
		return nil, err
	}
	needed := make([]string, len(params.Names))
	for i, name := range params.Names {
		needed[i], _, _ = v.split(name)
	}
	sources, err := v.loaded(ctx, needed...)
	if err != nil {
		return nil, err
	}
	chosen := selection{tools: map[*Entry]bool{}, types: map[string][]string{}}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(params.Names))) {
		if err := v.choose(chosen, sources, name); err != nil {
			return nil, err
		}
	}
	declared := make([]typescript.Source, len(sources))
	for i, s := range sources {
		declared[i] = s.declaration(func(entry *Entry) bool { return chosen.tools[entry] }, learned)
		declared[i].Types = chosen.types[s.alias]
	}
	return &protocol.Declarations{TypeScript: typescript.Declare(declared)}, nil
}

// Declaration returns a source that holds only the named tool, given by name or alias. It does not wait for loading.
func (v View) Declaration(name string, learned func(fullName string) json.RawMessage) (typescript.Source, bool) {
	sourceName, toolName, hasTool := v.split(name)
	entry, found := v.Resolve(sourceName, toolName)
	sources := v.named([]string{sourceName})
	if !hasTool || !found || len(sources) == 0 {
		return typescript.Source{}, false
	}
	return typescript.Source{
		Name: sources[0].alias, Instructions: entry.Instructions, Definitions: entry.Definitions, Tools: []typescript.Tool{entry.declaration(learned)},
	}, true
}

// A selection is what to describe.
type selection struct {
	tools map[*Entry]bool
	types map[string][]string // by the alias of their source
}

func (s aliased) declaration(wanted func(*Entry) bool, learned func(fullName string) json.RawMessage) typescript.Source {
	declared := typescript.Source{Name: s.alias, Open: s.unlisted != nil}
	for _, entry := range s.entries {
		if declared.Definitions = entry.Definitions; wanted(entry) {
			declared.Tools, declared.Instructions = append(declared.Tools, entry.declaration(learned)), entry.Instructions
		}
	}
	return declared
}

func (e *Entry) declaration(learned func(fullName string) json.RawMessage) typescript.Tool {
	tool := typescript.Tool{Name: e.Alias, Description: e.Description, Operation: e.Metadata.Operation(), Input: e.InputSchema, Output: e.OutputSchema}
	if learned != nil && typescript.SaysNothing(e.OutputSchema) {
		if shape := learned(e.FullName()); shape != nil {
			tool.Output, tool.Observed = shape, true
		}
	}
	return tool
}

// split reads "shop", "shop.refund" or, as it stands in a script, "api.shop.refund".
func (v View) split(name string) (source, tool string, hasTool bool) {
	if rest, ok := strings.CutPrefix(name, "api."); ok && v.source("api") == nil {
		name = rest
	}
	return strings.Cut(name, ".")
}

// choose adds the tool, the tools of the source, or the type that name stands for.
func (v View) choose(chosen selection, sources []aliased, name string) error {
	sourceName, toolName, hasTool := v.split(name)
	at := slices.IndexFunc(sources, func(s aliased) bool { return s.isCalled(sourceName) })
	if at < 0 {
		return v.unknown(name)
	}
	s := sources[at]
	entry, isTool := s.find(toolName)
	typeName, isType := strings.CutPrefix(toolName, typescript.TypeMark)
	switch {
	case s.state == protocol.SourceLoading:
		return protocol.Errorf(protocol.CodeToolUnreachable, "the source %s is still loading", s.alias).WithHint("Try again shortly.")
	case s.absent():
		return protocol.Errorf(protocol.CodeToolUnreachable, "the source %s is down: %s", s.alias, v.failure(s.source)).
			WithHint("It is being retried; try again later.")
	case !hasTool:
		for _, entry := range v.visible(s.source) {
			chosen.tools[entry] = true
		}
	case isTool && v.shows(entry):
		chosen.tools[entry] = true
	case isType && s.declaration(v.shows, nil).Reaches(typeName): // a type that only hidden tools use is hidden too
		chosen.types[s.alias] = append(chosen.types[s.alias], typeName)
	default:
		return v.unknown(name)
	}
	return nil
}

// unknown returns the error for an unknown name. It suggests tools of other sources too, as the source may be the mistake.
func (v View) unknown(name string) error {
	sourceName, toolName, hasTool := v.split(name)
	kind, nearest := "tool", []string(nil)
	if !hasTool {
		kind, toolName, nearest = "source or tool", sourceName, v.Nearest("", sourceName)
	}
	others := slices.DeleteFunc(append(v.fixed(), firstListed(v.registered())...), func(s aliased) bool { return s.isCalled(sourceName) })
	for _, s := range append(v.named([]string{sourceName}), others...) {
		for _, alias := range v.Nearest(s.alias, toolName) {
			nearest = append(nearest, s.alias+"."+alias)
		}
	}
	return notFound(kind, name, nearest[:min(len(nearest), maxSuggestions)])
}
