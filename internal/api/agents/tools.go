package agents

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/fermata/fermata/internal/agent/resource"
	"github.com/fermata/fermata/internal/agent/toolbox"
	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/text/textfile"
	"github.com/fermata/fermata/protocol"
)

const nativeTool, customTool = "native", "custom"

type toolRoutes struct{ box *toolbox.Box }

// MountTools adds the routes under /tools/.
func (rt *Router) MountTools(box *toolbox.Box) {
	t := toolRoutes{box}
	rt.handle("GET /tools", toRead, t.list)
	rt.handle("POST /tools", toChange, t.create)
	rt.handle("POST /tools/upload", toChange, t.create)
	rt.handle("GET /tools/{id}", toRead, replyByID("Tool retrieved successfully", box.Find, showTool))
	rt.handle("PUT /tools/{id}", toChange, t.update)
	rt.handle("PUT /tools/{id}/upload", toChange, t.update)
	rt.handle("DELETE /tools/{id}", toChange, replyByID("Tool deleted successfully", box.DeleteScript, showScript))
	rt.handle("POST /tools/{id}/restore", toChange, replyByID("Tool restored successfully", box.RestoreScript, showScript))
	rt.handle("GET /tools/{id}/script", toRead, replyByID("Tool script retrieved successfully", box.Script, func(s *toolbox.Script) object {
		return object{"id": s.ID, "name": s.Name, "script": s.Code, "tool_script": s.Code}
	}))
}

// replyByID serves a route that takes nothing but an id.
func replyByID[T any](message string, do func(context.Context, protocol.Caller, string) (T, error), show func(T) object) func(request) error {
	return func(r request) error {
		value, err := do(r.Context(), r.caller, r.id())
		if err != nil {
			return err
		}
		return r.reply(http.StatusOK, message, show(value))
	}
}

func (t toolRoutes) list(r request) error {
	query := r.URL.Query()
	kind, source := cmp.Or(query.Get("type"), query.Get("tool_type")), query.Get("source")
	if !slices.Contains([]string{"", nativeTool, customTool}, kind) {
		return resource.Invalid("type", "must be %s or %s", nativeTool, customTool)
	}
	tools, err := t.box.Tools(r.Context(), r.caller)
	if err != nil {
		return err
	}
	name := strings.ToLower(query.Get("name"))
	tools = slices.DeleteFunc(tools, func(tool toolbox.Tool) bool {
		return kind != "" && kind != toolType(tool) || source != "" && source != tool.Namespace || !strings.Contains(strings.ToLower(tool.Title()), name)
	})
	return replyList(r, "Tools retrieved successfully", tools, summarizeTool)
}

func (t toolRoutes) create(r request) error {
	var script toolbox.Script
	if err := readScript(r, &script); err != nil {
		return err
	}
	script.Name = cmp.Or(script.Name, strings.TrimSuffix(script.File, path.Ext(script.File)))
	added, err := t.box.AddScript(r.Context(), r.caller, script)
	if err != nil {
		return err
	}
	return r.reply(http.StatusOK, "Tool created successfully", showScript(added))
}

func (t toolRoutes) update(r request) error {
	old, err := t.box.Script(r.Context(), r.caller, r.id())
	if err != nil {
		return err
	}
	script := *old
	if err := readScript(r, &script); err != nil {
		return err
	}
	replaced, err := t.box.ReplaceScript(r.Context(), r.caller, script, false)
	if err != nil {
		return err
	}
	return r.reply(http.StatusOK, "Tool updated successfully", showScript(replaced))
}

// A scriptBody describes a custom tool.
type scriptBody struct {
	metaFields
	Name        string          `json:"name"`
	Description string          `json:"description"`
	Framework   string          `json:"framework"`
	Version     string          `json:"version"`
	Code        string          `json:"tool_script"`
	File        string          `json:"tool_file"`
	Input       json.RawMessage `json:"input_schema"`
	Output      json.RawMessage `json:"output_schema"`

	Type      unread `json:"type"`
	ToolType  unread `json:"tool_type"`
	Source    unread `json:"source"`
	Operation unread `json:"operation"`
}

// readScript changes those fields of s that the request has, as JSON or as a form.
func readScript(r request, s *toolbox.Script) error {
	given, err := r.fieldsOr(r.scriptForm)
	if err != nil {
		return err
	}
	// The platform's SDK sends null for a text that it does not know.
	maps.DeleteFunc(given, func(name string, value json.RawMessage) bool { return string(value) == "null" && !isSchema(name) })
	var body scriptBody
	if _, err := r.decodeOver(showScript(s), given, &body); err != nil {
		return err
	}
	s.Name, s.Description, s.Framework, s.Version, s.Code, s.File = body.Name, body.Description, body.Framework, body.Version, body.Code, body.File
	s.Input, s.Output = nilIfNull(body.Input), nilIfNull(body.Output)
	return toolbox.CheckFileName(s.File)
}

func isSchema(field string) bool { return field == "input_schema" || field == "output_schema" }

// scriptForm reads a form, in which any field may be a file, as the JSON that it stands for.
func (r request) scriptForm() (fields, error) {
	form, err := r.MultipartReader()
	if err != nil {
		return nil, unreadable(err)
	}
	given := fields{}
	for {
		part, err := form.NextPart()
		if errors.Is(err, io.EOF) {
			return given, nil
		} else if err != nil {
			return nil, unreadable(err)
		}
		name := part.FormName()
		if name == "file" {
			if err := toolbox.CheckFileName(part.FileName()); err != nil {
				return nil, err
			}
			name, given["tool_file"] = "tool_script", codec.MustMarshal(strings.ToValidUTF8(part.FileName(), "_"))
		}
		data, err := io.ReadAll(part)
		if err != nil {
			return nil, unreadable(err)
		}
		switch text, err := textfile.Decode(data); {
		case err != nil:
			return nil, resource.Invalid(part.FormName(), "%v", err)
		case !isSchema(name):
			given[name] = codec.MustMarshal(string(text))
		default:
			if given[name] = []byte(cmp.Or(strings.TrimSpace(string(text)), "null")); !codec.Valid(given[name]) {
				return nil, resource.Invalid(name, "is not a JSON Schema: it is not valid JSON")
			}
		}
	}
}

func toolType(tool toolbox.Tool) string {
	if tool.Script != nil {
		return customTool
	}
	return nativeTool
}

func summarizeTool(tool toolbox.Tool) object {
	shown := object{}
	if s := tool.Script; s != nil {
		shown = showMeta(s.Meta)
		shown["framework"], shown["version"], shown["tool_file"] = s.Framework, s.Version, s.File
	}
	shown["id"], shown["name"], shown["description"], shown["tool_type"] = tool.ID(), tool.Title(), tool.Description, toolType(tool)
	shown["source"], shown["operation"] = tool.Namespace, tool.Metadata.Operation()
	return shown
}

func showTool(tool toolbox.Tool) object {
	shown := summarizeTool(tool)
	shown["input_schema"], shown["output_schema"] = tool.InputSchema, tool.OutputSchema
	if tool.Script != nil {
		shown["tool_script"] = tool.Script.Code
	}
	return shown
}

func showScript(s *toolbox.Script) object { return showTool(s.Tool()) }

func showMeta(m resource.Meta) object {
	return object{"id": m.ID, "name": m.Name, "account_id": m.Owner, "created_at": m.CreatedAt, "updated_at": m.UpdatedAt, "deleted_at": nullIfZero(m.DeletedAt)}
}
