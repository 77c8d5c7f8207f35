// Package remote calls the hosted agents that stand for A2A agents on other servers.
package remote

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"

	"github.com/fermata/fermata/internal/agent"
	"github.com/fermata/fermata/internal/agent/resource"
	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/outbound"
	a2asource "github.com/fermata/fermata/internal/source/a2a"
	"github.com/fermata/fermata/internal/source/fingerprint"
	"github.com/fermata/fermata/internal/text/redact"
	"github.com/fermata/fermata/protocol"
)

// Agents reaches remote agents at the URLs that callers chose.
type Agents struct {
	Guarded *outbound.Client
	Chats   a2asource.Chats
}

func (r Agents) options(a *agent.Agent) *a2asource.Options {
	return &a2asource.Options{URL: a.URL, Client: r.Guarded}
}

func (r Agents) card(ctx context.Context, a *agent.Agent) (*a2asource.Card, error) {
	remote, err := a2asource.New(*r.options(a))
	if err != nil {
		return nil, err
	}
	return remote.Card(ctx)
}

// Health fails if a is a remote agent whose card cannot be read.
func (r Agents) Health(ctx context.Context, a *agent.Agent) (err error) {
	if a.Type == agent.TypeA2A {
		_, err = r.card(ctx, a)
	}
	return err
}

// Describe checks the agent's URL, and fills in missing fields from its card. If a has a name, the card may be unreachable.
func (r Agents) Describe(ctx context.Context, a *agent.Agent) error {
	const field = "a2a_profile.url"
	address, err := outbound.ParseURL("it", a.URL)
	if err != nil || len(redact.InURL(a.URL)) > 0 {
		return resource.Invalid(field, "must be an http or https URL with no credential in it").
			WithHint("For an agent that needs credentials, configure a source with a2a and auth.")
	}
	if refusal := protocol.AsError(r.Guarded.CheckURL(address), ""); refusal != nil {
		return resource.Invalid(field, "%s", refusal.Message).WithHint("%s", refusal.Hint)
	}
	switch card, err := r.card(ctx, a); {
	case err == nil:
		a.Name, a.Version = cmp.Or(a.Name, fmt.Sprintf("%.60s", card.Name)), cmp.Or(a.Version, fmt.Sprintf("%.60s", card.Version))
		a.Description = cmp.Or(a.Description, card.Summary())
	case a.Name == "":
		return resource.Invalid(field, "has no card to take a name from: %s", protocol.AsError(err, "").Message).WithHint("Check the URL, or give the agent a name.")
	}
	return nil
}

// Tool returns the tool that sends a message to the agent.
func (r Agents) Tool(a *agent.Agent) protocol.Tool {
	options := r.options(a)
	tool := protocol.Tool{Destination: options.Destination(), Fingerprint: fingerprint.Of(a.URL)}
	tool.OutputSchema, tool.Metadata.OperationType = json.RawMessage(`{"type":"string"}`), protocol.Write
	tool.Handler = func(ctx context.Context, call *protocol.Invocation) (json.RawMessage, error) {
		var input agent.Input
		remote, err := a2asource.New(*options)
		if err := cmp.Or(err, codec.Unmarshal(call.Arguments, &input)); err != nil {
			return nil, err
		}
		var history []a2asource.Turn
		for _, message := range input.History {
			history = append(history, a2asource.Turn(message))
		}
		var files []a2asource.File
		for _, file := range input.Files {
			files = append(files, a2asource.File(file))
		}
		answer, err := r.Chats.Ask(ctx, remote, call, history, input.Text, files, agent.Speaker(call))
		return codec.MustMarshal(answer), err
	}
	return tool
}
