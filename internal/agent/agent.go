// Package agent hosts agents: it keeps their definitions, and runs them.
//
// A run is an execution whose program is a Go loop. Its model turns and tool calls are
// journalled calls, so policy, approvals, limits and recovery are the engine's. It starts
// from a snapshot of its agent, and has the authority of its caller and no more. A model's
// key is in neither a definition nor a journal. The package knows nothing of HTTP.
package agent

import (
	"context"
	"encoding/json"

	"github.com/fermata/fermata/internal/agent/resource"
	"github.com/fermata/fermata/internal/model"
	"github.com/fermata/fermata/protocol"
)

// The types of agent.
const (
	TypeConfig = "config" // a model, an instruction and tools
	TypeA2A    = "a2a"    // a proxy for a remote agent
)

// An Agent is a definition, as it is stored. Add fields; never change one.
type Agent struct {
	resource.Meta
	Type        string          `json:"type"`
	Framework   string          `json:"framework"`
	Version     string          `json:"version,omitempty"`
	Description string          `json:"description,omitempty"`
	Instruction string          `json:"instruction,omitempty"`
	Metadata    json.RawMessage `json:"metadata,omitzero"`

	Tools  []Ref    `json:"tools,omitempty"`
	MCPs   []Ref    `json:"mcps,omitempty"`
	Agents []string `json:"agents,omitempty"` // ids
	// Ask lists what always needs approval, each with its timeout in seconds, or 0 for the server's.
	// The key is an id. For a known tool or source that is not itself in Tools or MCPs, it is the pattern.
	Ask map[string]int64 `json:"ask,omitempty"`

	Model    Model `json:"model,omitzero"`
	MaxTurns int   `json:"maxTurns,omitzero"`
	Timeout  int64 `json:"timeout,omitzero"` // seconds of tool time and compute

	URL string `json:"url,omitempty"` // of an A2A agent
	// PublicCard lets anyone read the agent's name and description, in its A2A card.
	PublicCard bool `json:"publicCard,omitzero"`

	// Given holds the other fields that the client sent, which are only echoed back. It holds no API key.
	Given map[string]json.RawMessage `json:"given,omitempty"`
}

// A Model is an agent's language model. The zero value is the server's own.
type Model struct {
	Provider string `json:"provider,omitempty"`
	Name     string `json:"name,omitempty"`
	BaseURL  string `json:"baseUrl,omitempty"`
	// KeyName names the stored credential that holds the agent's own API key, if it has one.
	KeyName     string   `json:"keyName,omitempty"`
	Temperature *float64 `json:"temperature,omitzero"`
	TopP        *float64 `json:"topP,omitzero"`
	MaxTokens   int64    `json:"maxTokens,omitzero"`

	Tuning *model.Tuning `json:"tuning,omitzero"`
}

// A Ref refers to one of an agent's tools or MCP servers.
type Ref struct {
	ID          string `json:"id"` // a UUID, resolved again for each run
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
	// Pattern is a tool's original full name, such as "shop.refund", or "shop.*" for a whole source.
	Pattern string `json:"pattern"`
}

// A Toolbox resolves the ids of tools and MCP servers for a caller. It is asked when an agent is
// stored and at the start of each run, so it must be quick. An unknown id is NOT_FOUND.
type Toolbox interface {
	Tool(ctx context.Context, caller protocol.Caller, id string) (Ref, error)
	MCP(ctx context.Context, caller protocol.Caller, id string) (Ref, error)
}

// Remotes reach the agents of [TypeA2A].
type Remotes interface {
	// Describe checks the URL of an agent that is about to be stored, and fills in from its
	// card what it lacks, such as its name and description.
	Describe(ctx context.Context, a *Agent) error
	// Tool returns the tool that calls a, with no I/O. The tool takes an [Input] and returns the answer, preferably as a
	// string. The caller sets its name and input schema. It may stream with [Speaker].
	Tool(a *Agent) protocol.Tool
}

// Input is what an agent is asked.
type Input struct {
	Text    string    `json:"input"`
	History []Message `json:"chat_history,omitempty"`
	Files   []File    `json:"files,omitempty"`
	// Quoted lists the executions whose answers are in History. The run inherits their taint.
	Quoted []string `json:"-"`
}

// A Message is an earlier message of a conversation.
type Message struct {
	Role    string `json:"role"` // user, assistant or system
	Content string `json:"content"`
}
