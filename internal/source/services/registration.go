package services

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/fermata/fermata/internal/catalog"
	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/schema"
	"github.com/fermata/fermata/protocol"
)

const (
	maxRegistrationBytes = 512 << 10
	maxFunctions         = 256
	maxNameBytes         = 128
)

// A registration is a service as it is stored. It never changes once stored.
type registration struct {
	Name         string     `json:"name"`
	Owner        string     `json:"owner"`
	Description  string     `json:"description,omitempty"`
	Version      string     `json:"version,omitempty"`
	Capabilities []string   `json:"capabilities,omitempty"`
	Functions    []function `json:"functions,omitempty"`
	// Open says that the service announced no tools, so any function may be called. Its capabilities are listed as likely ones.
	Open         bool  `json:"open,omitzero"`
	RegisteredAt int64 `json:"registeredAt"`
}

type function struct {
	Name        string          `json:"name"`
	Description string          `json:"description,omitempty"`
	Input       json.RawMessage `json:"input,omitzero"`
	Output      json.RawMessage `json:"output,omitzero"`
	Destructive bool            `json:"destructive,omitzero"`
}

// readRegistration reads the content of service.register. The original orchestrator never
// looked at schemas, so one that cannot be used is left out with a warning, and not refused.
func readRegistration(content gjson.Result, owner string) (r *registration, warnings []string, err error) {
	tools, capabilities := content.Get("tools"), content.Get("capabilities")
	switch {
	case len(content.Raw) > maxRegistrationBytes:
		return nil, nil, errRegistrationSize
	case tools.Type != gjson.Null && !tools.IsArray(), capabilities.Type != gjson.Null && !capabilities.IsArray():
		return nil, nil, protocol.Errorf(protocol.CodeInvalidParams, "tools and capabilities must be lists")
	case max(tools.Get("#").Int(), capabilities.Get("#").Int()) > maxFunctions:
		return nil, nil, protocol.Errorf(protocol.CodeTooLarge, "a service may have %d tools, and as many capabilities", maxFunctions).
			WithHint("Split it into several services.")
	}
	name := strings.TrimSpace(content.Get("name").Str)
	if err := checkName("the service's name", name); err != nil {
		return nil, nil, err
	}
	r = &registration{
		Name: sourceName(name), Owner: owner, RegisteredAt: time.Now().UnixMilli(),
		Description: clip(cmp.Or(content.Get("description").Str, content.Get("manifest.description").Str)),
		Version:     clip(content.Get("manifest.version").Str),
	}
	for _, capability := range capabilities.Array() {
		if checkName("", capability.Str) == nil && !slices.Contains(r.Capabilities, capability.Str) {
			r.Capabilities = append(r.Capabilities, capability.Str)
		}
	}
	for _, tool := range tools.Array() {
		f, err := readFunction(tool)
		if err != nil {
			return nil, nil, err
		}
		if f.Input != nil {
			if _, err := schema.Compile(f.Input, nil); err != nil {
				f.Input, warnings = nil, append(warnings, fmt.Sprintf("the arguments of %s go unchecked: inputSchema: %v", f.Name, err))
			}
		}
		r.Functions = append(r.Functions, f)
	}
	if r.Open = len(r.Functions) == 0; r.Open {
		for _, capability := range r.Capabilities {
			r.Functions = append(r.Functions, function{Name: capability})
		}
	}
	return r, warnings, nil
}

var errRegistrationSize = protocol.Errorf(protocol.CodeTooLarge, "a registration may have %d bytes", maxRegistrationBytes).
	WithHint("Shorten its schemas, or split it into several services.")

// readFunction names a function by the tool's id, which the service dispatches on. The tool's name is only a title.
func readFunction(tool gjson.Result) (function, error) {
	f := function{
		Name:        cmp.Or(tool.Get("id").Str, tool.Get("name").Str),
		Description: cmp.Or(tool.Get("description").Str, tool.Get("name").Str),
		Input:       object(tool.Get("inputSchema")),
		Output:      object(outputOf(tool.Get("outputSchema"))),
		Destructive: tool.Get("metadata.operationType").Str == string(protocol.Destructive),
	}
	return f, checkName("a tool's id", f.Name)
}

func object(value gjson.Result) json.RawMessage {
	if !value.IsObject() {
		return nil
	}
	return json.RawMessage(value.Raw)
}

func checkName(what, name string) error {
	isAlphanumeric := func(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }
	unprintable := func(r rune) bool { return !unicode.IsPrint(r) }
	if len(name) > maxNameBytes || !strings.ContainsFunc(name, isAlphanumeric) || strings.ContainsFunc(name, unprintable) || !utf8.ValidString(name) {
		return protocol.Errorf(protocol.CodeInvalidParams, "%s must be printable text of at most %d bytes, with a letter or a digit in it", what, maxNameBytes)
	}
	return nil
}

// sourceName replaces dots, since a dot separates a source from its tool. The alias stays the same.
func sourceName(name string) string { return strings.ReplaceAll(name, ".", "-") }

func (r *registration) address() Address { return Address{Owner: r.Owner, Service: r.Name} }

func (r *registration) sameAs(stored *registration) bool {
	if stored == nil {
		return false
	}
	same := *r
	same.RegisteredAt = stored.RegisteredAt
	return bytes.Equal(codec.MustMarshal(same), codec.MustMarshal(stored))
}

// source builds the catalogue entry. Its destination includes the owner, so that no approval carries over to a later owner.
func (r *registration) source(to *pool, policy func(catalog.Source) catalog.Source) catalog.Source {
	source := catalog.Source{Name: r.Name, Origin: "service:" + r.Owner, Destination: "service:" + r.Owner + "/" + r.Name}
	for _, f := range r.Functions {
		source.Tools = append(source.Tools, r.tool(f, to))
	}
	if r.Open {
		source.Unlisted = func(name string) protocol.Tool {
			if checkName("", name) != nil {
				return protocol.Tool{}
			}
			return policy(catalog.Source{Name: r.Name, Tools: []protocol.Tool{r.tool(function{Name: name}, to)}}).Tools[0]
		}
	}
	return policy(source)
}

func (r *registration) tool(f function, to *pool) protocol.Tool {
	tool := protocol.Tool{ToolDefinition: protocol.ToolDefinition{
		Name: f.Name, Description: cmp.Or(f.Description, r.Description), InputSchema: f.Input, OutputSchema: f.Output,
	}}
	if !r.Open {
		tool.Keywords = r.Capabilities
	}
	if f.Destructive {
		tool.Metadata.OperationType = protocol.Destructive
	}
	tool.Handler = func(ctx context.Context, call *protocol.Invocation) (json.RawMessage, error) {
		task := Task{
			Address: r.address(), Function: f.Name, Params: call.Arguments,
			User: call.Caller.User, ExecutionID: call.ExecutionID, IdempotencyKey: call.IdempotencyKey, Queue: call.Queue,
		}
		result, err := to.Dispatch(ctx, task, call.Emit)
		if err != nil {
			return nil, err
		}
		return unwrap(task.name(), result)
	}
	return tool
}

// describe returns the service's description, without its instances.
func (r *registration) describe() protocol.Service {
	service := protocol.Service{
		Name: r.Name, Owner: r.Owner, Description: r.Description, Version: r.Version,
		Open: r.Open, RegisteredAt: r.RegisteredAt, Status: statusOffline,
	}
	for _, f := range r.Functions {
		service.Functions = append(service.Functions, f.Name)
	}
	return service
}
