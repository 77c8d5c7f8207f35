package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"

	"github.com/fermata/fermata/internal/catalog"
	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/engine"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/source/fingerprint"
	"github.com/fermata/fermata/protocol"
)

const (
	origin = "agents"
	// Agents are published as the tools of source, or of fallbackSource if the config has taken that name.
	source, fallbackSource = protocol.AgentsSource, "hostedAgents"
)

const inputSchema = `{"type":"object","properties":{` +
	`"input":{"type":"string","description":"The task, with all that the agent must know: it sees nothing else"},` +
	`"chat_history":{"type":"array","items":{"type":"object","properties":{"role":{"type":"string","enum":["user","assistant","system"]},"content":{"type":"string"}},"required":["role","content"]}}` +
	`},"required":["input"]}`

func (s *Service) sourceName() string {
	if _, configured := s.options.Catalog.Sources()[source]; configured {
		return fallbackSource
	}
	return source
}

// toolName is the full name of the tool that runs a. It follows a reload of the config.
func (s *Service) toolName(a *Agent) string {
	name := s.sourceName()
	if *s.source.Swap(&name) != name {
		s.agents.Announce()
	}
	return name + "." + a.Name
}

// publish makes an owner's agents the tools of a source that only the owner sees.
func (s *Service) publish(owner string, live []*Agent) {
	published := catalog.Source{Name: *s.source.Load(), Owner: owner, Origin: origin}
	if len(live) == 0 {
		s.options.Catalog.Unregister(owner, published.Name)
		return
	}
	for _, a := range live {
		published.Tools = append(published.Tools, s.tool(a))
	}
	if err := s.options.Catalog.Register(published); err != nil {
		s.options.Logger.Warn("a user's agents cannot be called as tools", "user", owner, "error", err)
	}
}

func (s *Service) tool(a *Agent) (tool protocol.Tool) {
	if a.Type == TypeA2A {
		tool = s.options.Remotes.Tool(a)
		tool.Metadata.RequiresApproval = true // Fermata cannot check what a remote agent does
	} else {
		tool = protocol.Tool{Destination: journal.Inside, Fingerprint: a.fingerprint(), Idempotent: true, Handler: s.delegate(a)}
		tool.OutputSchema = json.RawMessage(`{"type":"string"}`)
	}
	tool.Name, tool.InputSchema = a.Name, json.RawMessage(inputSchema)
	tool.Description = cmp.Or(a.Description, tool.Description, "Asks the agent "+a.Name+".")
	return tool
}

// fingerprint is a digest of a's instruction, model endpoint, approval settings, tools and sub-agents.
func (a *Agent) fingerprint() string {
	parts := []string{a.Instruction, a.Model.Provider, a.Model.BaseURL, codec.Sorted(codec.MustMarshal(a.Ask))}
	for _, ref := range slices.Concat(a.Tools, a.MCPs) {
		parts = append(parts, ref.ID)
	}
	return fingerprint.Of(append(parts, a.Agents...)...)
}

// delegate runs a as a child of the calling execution.
func (s *Service) delegate(a *Agent) protocol.Handler {
	return func(ctx context.Context, call *protocol.Invocation) (json.RawMessage, error) {
		var input Input
		if err := codec.UnmarshalStored(call.Arguments, &input); err != nil {
			return nil, protocol.AsError(err, protocol.CodeInvalidArguments)
		}
		<-s.attached
		program, err := s.program(ctx, call.Caller, a, input)
		if err != nil {
			return nil, protocol.Errorf(protocol.CodeToolFailed, "the agent %s cannot run: %v", a.Name, err)
		}
		return engine.RunChild(ctx, call.Host, program)
	}
}
