package engine

import (
	"context"
	"encoding/json"

	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/protocol"
)

// Providers are the provider agents that have registered.
type Providers interface {
	// Find returns the best of those whose source is visible.
	Find(ctx context.Context, query *protocol.ProviderQuery, visible func(source, destination string) bool) ([]protocol.ProviderMatch, error)
}

func (e *Engine) findProviders(ctx context.Context, tools Tools, query *protocol.ProviderQuery) ([]protocol.ProviderMatch, error) {
	if e.options.Providers == nil {
		return nil, query.Validate()
	}
	return e.options.Providers.Find(ctx, query, func(source, destination string) bool {
		_, visible := tools.Registered(source, destination)
		return visible
	})
}

// A foundAgent is a provider agent as a script sees it: api[name][tasks[0]] is a tool.
type foundAgent struct {
	ID          string                     `json:"id"`
	Name        string                     `json:"name"`
	Description string                     `json:"description"`
	Tasks       []string                   `json:"tasks"`
	Intents     []string                   `json:"intents"`
	Categories  []string                   `json:"categories"`
	Tags        []string                   `json:"tags"`
	Location    string                     `json:"location"`
	Languages   []string                   `json:"languages"`
	InputSchema json.RawMessage            `json:"inputSchema,omitzero"`
	TaskSchemas map[string]json.RawMessage `json:"taskSchemas,omitempty"`
	Score       float64                    `json:"score"`
}

// routeFind serves atp.agents.find like any read, so that a replay sees the agents that the script saw.
func (x *execution) routeFind(c *call) {
	tools := x.visibleTools(c.parent.run)
	x.enqueue(c, &task{resumable: true, handler: func(ctx context.Context, call *protocol.Invocation) (json.RawMessage, error) {
		var matches []protocol.ProviderMatch
		query, err := scriptParams[protocol.ProviderQuery](call.Arguments, "intent")
		if err == nil {
			matches, err = x.engine.findProviders(ctx, tools, &query)
		}
		if protocol.CodeOf(err) == protocol.CodeInvalidParams {
			err = protocol.Errorf(protocol.CodeInvalidArguments, "atp.agents.find: %v", err).
				WithHint("Call atp.agents.find({intent, categories, tags, location, language, description, limit}). Each is optional.")
		}
		if err != nil {
			return nil, err
		}
		return codec.Marshal(tools.foundAgents(matches))
	}})
}

func (t Tools) foundAgents(matches []protocol.ProviderMatch) (found []foundAgent) {
	for _, match := range matches {
		a := match.Agent
		alias, visible := t.Registered(match.Source, a.Endpoint)
		if !visible {
			continue // it was removed this instant
		}
		var tasks []string
		schemas := map[string]json.RawMessage{}
		for _, task := range a.Tasks {
			if _, visible := t.Resolve(alias, task); !visible {
				continue
			}
			if tasks = append(tasks, task); a.TaskDetails[task].InputSchema != nil {
				schemas[task] = a.TaskDetails[task].InputSchema
			}
		}
		found = append(found, foundAgent{
			ID: a.ID, Name: alias, Description: a.Description, Tasks: tasks, Intents: a.Intents, Categories: a.Categories, Tags: a.Tags,
			Location: a.LocationScope, Languages: a.Languages, InputSchema: a.InputSchema, TaskSchemas: schemas, Score: match.Score,
		})
	}
	return found
}
