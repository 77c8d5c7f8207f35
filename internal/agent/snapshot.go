package agent

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fermata/fermata/internal/agent/resource"
	"github.com/fermata/fermata/internal/catalog"
	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/engine"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/protocol"
)

const (
	defaultTurns = 100
	sourceWait   = 10 * time.Second // for an agent's sources to load
)

// A snapshot is all that a run knows of its agent, fixed when it starts. It is stored in
// journals: add fields, and never change one.
type snapshot struct {
	AgentID     string     `json:"agentId"`
	Name        string     `json:"name"`
	Input       Input      `json:"input"`
	Instruction string     `json:"instruction,omitempty"`
	Model       Model      `json:"model,omitzero"`
	MaxTurns    int        `json:"maxTurns,omitzero"`
	Functions   []function `json:"functions,omitempty"`
	Remote      string     `json:"remote,omitempty"` // the tool that stands for an A2A agent
	Warnings    []string   `json:"warnings,omitempty"`
}

// Behind returns the agent and the input of a program that is an agent's run. isAgent is false for a script.
func Behind(program journal.Program) (agentID, name string, input Input, isAgent bool) {
	var b snapshot
	isAgent = program.Loop != "" && codec.UnmarshalStored(program.Context, &b) == nil
	return b.AgentID, b.Name, b.Input, isAgent
}

func (b *snapshot) warn(format string, args ...any) {
	b.Warnings = append(b.Warnings, fmt.Sprintf(format, args...))
}

// program returns a run of a as it is now, with those of its tools that the caller may use.
func (s *Service) program(ctx context.Context, caller protocol.Caller, a *Agent, input Input) (journal.Program, error) {
	if err := input.check(); err != nil {
		return journal.Program{}, err
	}
	b := &snapshot{AgentID: a.ID, Name: a.Name, Input: input}
	if a.Type == TypeA2A {
		b.Remote = s.toolName(a)
		return journal.Program{Loop: relayLoop, Context: codec.MustMarshal(b), Requested: b.Remote}, nil
	}
	if _, err := s.destination(a.Model); err != nil {
		cause := protocol.AsError(err, "")
		return journal.Program{}, resource.Invalid("agent_config", "%s", cause.Message).WithHint("%s", cause.Hint)
	}
	var err error
	if b.Input, err = input.ForModel(); err != nil {
		return journal.Program{}, err
	}
	b.Instruction, b.Model, b.MaxTurns = a.Instruction, a.Model, cmp.Or(a.MaxTurns, defaultTurns)
	scope, err := s.resolveTools(ctx, caller, a, b)
	return journal.Program{Loop: agentLoop, Context: codec.MustMarshal(b), Scope: scope}, err
}

// resolveTools sets b.Functions, and returns the scope of tools that the run may call.
func (s *Service) resolveTools(ctx context.Context, caller protocol.Caller, a *Agent, b *snapshot) (*journal.Scope, error) {
	scope := &journal.Scope{}
	if len(a.Tools)+len(a.MCPs)+len(a.Agents) == 0 {
		return scope, nil
	}
	visible, err := s.engine.Tools(caller, nil, nil)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, sourceWait)
	defer cancel()
	k, patterns := toolCollector{visible: visible}, map[string]string{}
	for i, stored := range slices.Concat(a.Tools, a.MCPs) {
		var resolve resolver = s.options.Toolbox.Tool
		if i >= len(a.Tools) {
			resolve = s.options.Toolbox.MCP
		}
		ref, err := resolve(ctx, caller, stored.ID)
		if err != nil && k.stillUnknown(ctx, stored.source()) {
			ref, err = stored, nil // its source is down or loading, and may still have the tool
		}
		if err != nil || !k.add(ctx, ref.Pattern) {
			b.warn("%s is left out: it is gone, or is not for this caller", stored.Name)
			continue
		}
		scope.Tools, patterns[stored.ID] = append(scope.Tools, ref.Pattern), ref.Pattern
	}
	b.Functions = k.functions()
	for _, sub := range s.SubAgents(a) {
		tool, found := visible.Tool(s.toolName(sub))
		if !found {
			b.warn("the agent %s is left out: it is not for this caller", sub.Name)
			continue
		}
		scope.Tools, patterns[sub.ID] = append(scope.Tools, tool.FullName()), tool.FullName()
		b.Functions = append(b.Functions, direct(tool, tool.InputSchema))
	}
	nameUniquely(b.Functions)
	scope.Ask = s.asks(ctx, caller, a, patterns)
	return scope, nil
}

// A toolCollector collects an agent's tools.
type toolCollector struct {
	visible engine.Tools
	tools   []*catalog.Entry
	sources []string
	open    bool // a source may have tools that cannot be listed yet
}

// stillUnknown waits for a source to load, and reports whether its tools are still not known.
func (k *toolCollector) stillUnknown(ctx context.Context, source string) bool {
	status := k.visible.Await(ctx, source)
	return status.Name != "" && status.State != protocol.SourceReady && status.Tools == 0
}

// add reports false if the caller can use nothing that the pattern stands for.
func (k *toolCollector) add(ctx context.Context, pattern string) bool {
	source, name, _ := strings.Cut(pattern, ".")
	unknown := k.stillUnknown(ctx, source)
	if _, visible := k.visible.Source(source); !visible {
		return false
	}
	names := []string{name}
	if name == "*" {
		names = k.visible.List(source)
	}
	found := false
	for _, name := range names {
		if tool, ok := k.visible.Resolve(source, name); ok {
			if found = true; len(k.tools) > maxDirect {
				break // the model will search for them
			} else if !slices.Contains(k.tools, tool) {
				k.tools = append(k.tools, tool)
			}
		}
	}
	if !found && !unknown && name != "*" {
		return false
	}
	if k.open = k.open || !found; !slices.Contains(k.sources, source) {
		k.sources = append(k.sources, source)
	}
	return true
}

func (in *Input) check() error {
	if strings.TrimSpace(in.Text) == "" && len(in.Files) == 0 {
		return missing("input")
	}
	for i, message := range in.History {
		if !slices.Contains([]string{"user", "assistant", "system"}, message.Role) {
			return resource.Invalid(fmt.Sprintf("chat_history.%d.role", i), "must be user, assistant or system")
		}
	}
	return nil
}
