package builtin

import (
	"cmp"
	"context"
	"encoding/json"

	"github.com/fermata/fermata/internal/engine/discovery"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/protocol"
)

// Providers are the provider agents that have registered.
type Providers interface {
	// Find returns the agents that best match query, among those for which visible is true.
	Find(ctx context.Context, query *protocol.ProviderQuery, visible func(source, destination string) bool) ([]protocol.ProviderMatch, error)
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

func findAgents(ctx context.Context, call Call) (journal.Result, error) {
	query, err := params[protocol.ProviderQuery](call.Args, "intent")
	if err != nil || call.Providers == nil {
		return encode([]foundAgent{}, cmp.Or(err, query.Validate()))
	}
	tools := call.Viewer.Tools(call.Scope)
	matches, err := call.Providers.Find(ctx, &query, func(source, destination string) bool {
		_, visible := tools.Registered(source, destination)
		return visible
	})
	return encode(foundAgents(tools, matches), err)
}

func foundAgents(tools discovery.Tools, matches []protocol.ProviderMatch) (found []foundAgent) {
	for _, match := range matches {
		a := match.Agent
		alias, visible := tools.Registered(match.Source, a.Endpoint)
		if !visible {
			continue // removed since Find
		}
		var tasks []string
		schemas := map[string]json.RawMessage{}
		for _, task := range a.Tasks {
			if _, visible := tools.Resolve(alias, task); !visible {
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
