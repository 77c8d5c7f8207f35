package toolbox

import (
	"context"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/fermata/fermata/internal/agent"
	"github.com/fermata/fermata/internal/catalog"
	"github.com/fermata/fermata/internal/engine"
	"github.com/fermata/fermata/protocol"
)

// wholeSource stands in a pattern for all of a source's tools.
const wholeSource = "*"

// A Tool is one that an agent can be given.
type Tool struct {
	*protocol.ToolDefinition
	// Script is nil unless it is a custom tool.
	Script *Script
}

// Tool returns the script as a tool.
func (s *Script) Tool() Tool { return Tool{new(s.definition()), s} }

// ID returns a UUID. A custom tool keeps its id when renamed; any other tool's id derives from its name.
func (t Tool) ID() string {
	if t.Script != nil {
		return t.Script.ID
	}
	return catalog.ID(t.Namespace, t.Name).String()
}

// Title is a custom tool's own name, and any other's full name.
func (t Tool) Title() string {
	if t.Script != nil {
		return t.Name
	}
	return t.FullName()
}

// Tools returns the caller's custom tools and then, if the caller may run scripts, the catalogue's.
func (b *Box) Tools(ctx context.Context, caller protocol.Caller) (tools []Tool, err error) {
	scripts, err := b.Scripts(ctx, caller)
	if err != nil {
		return nil, err
	}
	for _, s := range scripts {
		tools = append(tools, s.Tool())
	}
	if !caller.Can(protocol.PermissionExecute) {
		return tools, nil
	}
	view, err := b.options.Tools(caller)
	if err == nil {
		err = load(ctx, view, "")
	}
	if err != nil {
		return nil, err
	}
	ownCustom := hasCustom(view)
	for _, entry := range view.Entries() {
		if !slices.Contains(b.options.Reserved, entry.Namespace) && (entry.Namespace != protocol.CustomSource || !ownCustom) {
			tools = append(tools, Tool{ToolDefinition: &entry.ToolDefinition})
		}
	}
	return tools, nil
}

// load waits for a source, or for all, and brings in the tools that show only with the caller's account.
func load(ctx context.Context, view engine.Tools, source string) error {
	_, err := view.Page(ctx, protocol.ToolListParams{Source: source, Limit: 1})
	return err
}

// hasCustom reports whether the view has the user's custom tools. A configured source may have taken their source's name.
func hasCustom(view engine.Tools) bool {
	_, ok := view.Registered(protocol.CustomSource, customOrigin)
	return ok
}

// Find returns one of [Box.Tools] by its id.
func (b *Box) Find(ctx context.Context, caller protocol.Caller, id string) (Tool, error) {
	if !inCatalog(id) {
		s, err := b.Script(ctx, caller, id)
		if err != nil {
			return Tool{}, err
		}
		return s.Tool(), nil
	}
	view, err := b.options.Tools(caller)
	if err != nil {
		return Tool{}, err
	}
	return b.inView(ctx, view, id)
}

func inCatalog(id string) bool {
	parsed, err := uuid.Parse(id)
	return err != nil || parsed.Version() == catalog.IDVersion
}

// inView finds a tool, or a whole source, by its id or its full name.
func (b *Box) inView(ctx context.Context, view engine.Tools, idOrName string) (Tool, error) {
	tool, source := b.lookUp(view, idOrName)
	if tool == nil { // its source may still be loading
		b.options.Catalog.AwaitRestored(ctx)
		if tool, source = b.lookUp(view, idOrName); tool == nil && source != "" && load(ctx, view, source) == nil {
			tool, _ = b.lookUp(view, idOrName)
		}
	}
	if tool != nil {
		return Tool{ToolDefinition: tool}, nil
	}
	missing := protocol.Errorf(protocol.CodeNotFound, "there is no tool %.100q", idOrName)
	if status, _ := view.Status(source); source != "" && status.Error != "" {
		return Tool{}, missing.WithHint("The source %s is %s: %s", source, status.State, status.Error)
	}
	return Tool{}, missing.WithHint("GET /tools/ lists those that there are.")
}

// lookUp returns the source's name even if it does not find the tool.
func (b *Box) lookUp(view engine.Tools, idOrName string) (_ *protocol.ToolDefinition, source string) {
	var entry *catalog.Entry
	var found, whole bool
	if id, err := uuid.Parse(idOrName); err == nil {
		source, _ = view.SourceOfID(id)
		whole = id == catalog.ID(source, wholeSource)
		entry, found = view.ToolOfID(source, id)
	} else {
		prefix, name, dotted := strings.Cut(idOrName, ".")
		source, _ = view.Source(prefix)
		if whole = name == wholeSource || !dotted; !whole {
			entry, found = view.Resolve(source, name)
		}
	}
	switch {
	case source == "" || slices.Contains(b.options.Reserved, source):
		return nil, ""
	case whole:
		return &protocol.ToolDefinition{Namespace: source, Name: wholeSource, Description: "Every tool of " + source}, source
	case found:
		return &entry.ToolDefinition, source
	}
	return nil, source
}

// choices returns the tools that the caller may give to an agent. That does not require the permission to execute.
func (b *Box) choices(ctx context.Context, caller protocol.Caller) (engine.Tools, error) {
	if err := b.open(ctx); err != nil {
		return engine.Tools{}, err
	}
	caller.Permissions = []protocol.Permission{protocol.PermissionExecute}
	return b.options.Tools(caller)
}

// Tool implements [agent.Toolbox]. For a tool that is known, it does no I/O.
func (b *Box) Tool(ctx context.Context, caller protocol.Caller, id string) (agent.Ref, error) {
	view, err := b.choices(ctx, caller)
	if err != nil {
		return agent.Ref{}, err
	}
	var tool Tool
	if inCatalog(id) {
		tool, err = b.inView(ctx, view, id)
	} else {
		tool, err = b.offeredScript(ctx, caller, view, uuid.MustParse(id).String())
	}
	if err != nil {
		return agent.Ref{}, err
	}
	return agent.Ref{ID: tool.ID(), Name: tool.Title(), Description: tool.Description, Pattern: tool.FullName()}, nil
}

func (b *Box) offeredScript(ctx context.Context, caller protocol.Caller, view engine.Tools, id string) (Tool, error) {
	s, err := b.scripts.Lookup(ctx, caller.User, id)
	if err != nil {
		return Tool{}, err
	}
	tool := s.Tool()
	if _, shown := view.Tool(tool.FullName()); !shown || !hasCustom(view) {
		return Tool{}, notOffered(id)
	}
	return tool, nil
}

func notOffered(id string) error {
	return protocol.Errorf(protocol.CodeNotFound, "%s is not offered to you", id).
		WithHint("Policy blocks it, your key is limited to other sources, or a configured source has taken its name.")
}

// MCP implements [agent.Toolbox]. It takes a configured source too. It does no I/O for a
// server whose tools are known.
func (b *Box) MCP(ctx context.Context, caller protocol.Caller, id string) (agent.Ref, error) {
	if inCatalog(id) {
		return b.Tool(ctx, caller, id)
	}
	view, err := b.choices(ctx, caller)
	if err != nil {
		return agent.Ref{}, err
	}
	id = uuid.MustParse(id).String()
	s, err := b.servers.Lookup(ctx, caller.User, id)
	if err != nil {
		return agent.Ref{}, err
	}
	if _, shown := view.Registered(s.Source(), s.Destination); !shown {
		return agent.Ref{}, notOffered(id)
	}
	if _, known := b.KnownTools(s); !known {
		_, _ = b.list(ctx, s) // on failure, the agent goes on with its other tools
	}
	return agent.Ref{ID: id, Name: s.Name, Description: s.Description, Pattern: s.Source() + "." + wholeSource}, nil
}
