package toolbox

import (
	"bytes"
	"context"
	"encoding/json"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/fermata/fermata/internal/agent/resource"
	"github.com/fermata/fermata/internal/catalog"
	"github.com/fermata/fermata/internal/schema"
	"github.com/fermata/fermata/protocol"
)

const (
	// customOrigin is the Origin and Destination of the source of a user's scripts.
	customOrigin = "custom tools"

	maxDescriptionBytes = 4 << 10
	maxSchemaBytes      = 64 << 10
	maxLabelBytes       = 255
)

// A Script is a custom tool, as it is stored. Add fields; never change one.
type Script struct {
	resource.Meta
	Description string          `json:"description,omitempty"`
	Code        string          `json:"code"`
	Input       json.RawMessage `json:"input,omitzero"`
	Output      json.RawMessage `json:"output,omitzero"`
	// Allow has the rights that an admin gave to this code and input.
	Allow []protocol.Right `json:"allow,omitempty"`
	// These are only echoed back to the client.
	File      string `json:"file,omitempty"`
	Framework string `json:"framework,omitempty"`
	Version   string `json:"version,omitempty"`
}

func (s *Script) definition() protocol.ToolDefinition {
	return protocol.ToolDefinition{Namespace: protocol.CustomSource, Name: s.Name, Description: s.Description, InputSchema: s.Input, OutputSchema: s.Output}
}

func (b *Box) publishScripts(owner string, live []*Script) {
	if len(live) == 0 {
		b.options.Catalog.Unregister(owner, protocol.CustomSource)
		return
	}
	// Each call inside a script is judged, so it needs no approval of its own.
	source := catalog.Source{Name: protocol.CustomSource, Owner: owner, Origin: customOrigin, Destination: customOrigin, Approval: protocol.ApproveNever}
	for _, s := range live {
		source.Tools = append(source.Tools, b.options.ScriptTool(s.definition(), s.Code, s.Allow))
	}
	b.register(source)
}

func (b *Box) openScripts(ctx context.Context, caller protocol.Caller) error {
	if err := mayUse(caller, protocol.CustomSource); err != nil {
		return err
	}
	return b.open(ctx)
}

// Script returns one of the caller's custom tools.
func (b *Box) Script(ctx context.Context, caller protocol.Caller, id string) (*Script, error) {
	if err := b.openScripts(ctx, caller); err != nil {
		return nil, err
	}
	return b.scripts.Get(ctx, caller.User, id)
}

// Scripts returns the caller's custom tools, except those that the caller's key may not call.
func (b *Box) Scripts(ctx context.Context, caller protocol.Caller) ([]*Script, error) {
	if err := b.open(ctx); err != nil {
		return nil, err
	}
	scripts, err := b.scripts.List(ctx, caller.User)
	return slices.DeleteFunc(scripts, func(s *Script) bool { return !caller.CanCall(s.Tool().FullName()) }), err
}

// AddScript stores a custom tool.
func (b *Box) AddScript(ctx context.Context, caller protocol.Caller, s Script) (*Script, error) {
	if err := b.openScripts(ctx, caller); err != nil {
		return nil, err
	}
	if err := b.checkScript(ctx, &s); err != nil {
		return nil, err
	}
	return b.scripts.Create(ctx, caller.User, &s, b.checkSourceFree)
}

// ReplaceScript changes a custom tool. A call that has begun keeps the code that it began with.
// A change to its code or its input drops its rights, unless an admin has reviewed that change.
func (b *Box) ReplaceScript(ctx context.Context, caller protocol.Caller, s Script, reviewed bool) (*Script, error) {
	if err := b.openScripts(ctx, caller); err != nil {
		return nil, err
	}
	if err := b.checkScript(ctx, &s); err != nil {
		return nil, err
	}
	return b.scripts.Replace(ctx, caller.User, &s, func(old, s *Script) error {
		if !reviewed && (s.Code != old.Code || !bytes.Equal(s.Input, old.Input)) {
			s.Allow = nil
		}
		return nil
	})
}

// DeleteScript withdraws a custom tool until [Box.RestoreScript].
func (b *Box) DeleteScript(ctx context.Context, caller protocol.Caller, id string) (*Script, error) {
	if err := b.openScripts(ctx, caller); err != nil {
		return nil, err
	}
	return b.scripts.Delete(ctx, caller.User, id)
}

// RestoreScript undoes [Box.DeleteScript].
func (b *Box) RestoreScript(ctx context.Context, caller protocol.Caller, id string) (*Script, error) {
	if err := b.openScripts(ctx, caller); err != nil {
		return nil, err
	}
	return b.scripts.Restore(ctx, caller.User, id, b.checkSourceFree)
}

func (b *Box) checkSourceFree(_, s *Script) error {
	if b.options.Catalog.Taken(s.Owner, protocol.CustomSource, customOrigin) {
		return protocol.Errorf(protocol.CodeConflict, "custom tools go in api.%s, and this server has another source of that name", protocol.CustomSource).
			WithHint("Have the operator rename it.")
	}
	return nil
}

var (
	errPython = resource.Invalid("file", "is Python, and Fermata runs only TypeScript and JavaScript").
			WithHint("Serve the file as it is with the Python SDK's command `fermata-tools FILE`, or upload the tool as TypeScript.")
	// pythonLine only chooses the message for code that has failed to compile.
	pythonLine = regexp.MustCompile(`(?m)^\s*(from \S+ import |(async )?def \w+\(|@tool_plugin)`)
)

// CheckFileName refuses a Python file by its extension, before its content is read.
func CheckFileName(name string) error {
	if strings.EqualFold(path.Ext(name), ".py") {
		return errPython
	}
	return nil
}

func (b *Box) checkScript(ctx context.Context, s *Script) error {
	if len(s.Description) > maxDescriptionBytes {
		return resource.Invalid("description", "is longer than %d bytes", maxDescriptionBytes)
	}
	for field, label := range map[string]string{"file": s.File, "framework": s.Framework, "version": s.Version} {
		if len(label) > maxLabelBytes {
			return resource.Invalid(field, "has a name longer than %d bytes", maxLabelBytes)
		}
	}
	for field, text := range map[string]json.RawMessage{"input_schema": s.Input, "output_schema": s.Output} {
		if err := checkSchema(field, text); err != nil {
			return err
		}
	}
	switch err := b.options.CheckScript(ctx, s.Code); {
	case protocol.CodeOf(err) == protocol.CodeTooLarge:
		return resource.About("file", protocol.CodeTooLarge, "%v", err)
	case protocol.CodeOf(err) != protocol.CodeSyntaxError:
		return err
	case pythonLine.MatchString(s.Code):
		return errPython
	default:
		failure := protocol.AsError(err, "")
		if failure.Line == 0 {
			return resource.Invalid("file", "%s", failure.Message)
		}
		return resource.Invalid("file", "line %d: %s", failure.Line, failure.Message)
	}
}

func checkSchema(field string, text json.RawMessage) error {
	switch {
	case text == nil:
		return nil
	case len(text) > maxSchemaBytes:
		return resource.Invalid(field, "is longer than %d bytes", maxSchemaBytes)
	case text[0] != '{':
		return resource.Invalid(field, "must be a JSON Schema object")
	}
	if _, err := schema.Compile(text, nil); err != nil {
		return resource.Invalid(field, "is not a JSON Schema: %v", err)
	}
	return nil
}
