package model

import (
	"cmp"
	"crypto/rand"
	"encoding/json"

	"github.com/tidwall/gjson"

	"github.com/fermata/fermata/internal/codec"
)

// These types are stored in journals. Add fields; never rename one or change its meaning.

// A Request is a conversation so far.
type Request struct {
	System   string    `json:"system,omitempty"`
	Messages []Message `json:"messages"`
	Tools    []Tool    `json:"tools,omitempty"`

	Temperature *float64 `json:"temperature,omitzero"`
	TopP        *float64 `json:"topP,omitzero"`
	MaxTokens   int64    `json:"maxTokens,omitzero"` // 0 leaves it to the vendor
	Tuning
}

// Tuning has the settings that few requests need.
type Tuning struct {
	// Schema asks for text that is JSON of this JSON Schema. Not every vendor enforces every
	// schema, so ask for it in words too, and check the reply.
	Schema json.RawMessage `json:"schema,omitzero"`
	// Strict has the vendor enforce Schema, or refuse the request.
	Strict bool     `json:"strict,omitzero"`
	Effort string   `json:"effort,omitempty"` // the reasoning effort, such as "low"
	Stop   []string `json:"stop,omitempty"`   // stop sequences
	// Seed is best effort. It is left out where the API has none: see [TakesSeed].
	Seed *int64 `json:"seed,omitzero"`
}

// AnyObject is the schema that asks for a vendor's JSON mode.
const AnyObject = `{"type":"object"}`

// TakesSeed reports whether a provider has an API with a seed.
func TakesSeed(provider string) bool { return provider != Anthropic && provider != Google }

// A Role says who wrote a message.
type Role string

// The roles.
const (
	RoleUser      Role = "user"
	RoleAssistant Role = "assistant"
	RoleTool      Role = "tool" // the result of one tool call
)

// A Message is one turn.
type Message struct {
	Role Role   `json:"role"`
	Text string `json:"text,omitempty"`

	// For RoleUser.
	Files []File `json:"files,omitempty"`

	// For RoleAssistant. State is the model's reasoning, which the vendor wants back in later turns.
	ToolCalls []ToolCall      `json:"toolCalls,omitempty"`
	State     json.RawMessage `json:"state,omitzero"`

	// For RoleTool.
	CallID string `json:"callId,omitempty"`
	Failed bool   `json:"failed,omitzero"`
}

// A Tool is one that the model may call. Vendors take names of up to 64 letters, digits, _ and -.
type Tool struct {
	Name        string          `json:"name"`
	Description string          `json:"description,omitempty"`
	Schema      json.RawMessage `json:"schema,omitzero"` // an object's schema; the default accepts any object
}

// A ToolCall is the model's request to run a tool.
type ToolCall struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	// Arguments are always JSON. What the model wrote that is not JSON becomes a string.
	Arguments json.RawMessage `json:"arguments"`
	// State is what the vendor wants back with the call, such as Google's thought signature.
	State json.RawMessage `json:"state,omitzero"`
}

// object returns the arguments, or {} if they are not an object, which vendors would refuse in a history.
func (c ToolCall) object() json.RawMessage {
	if !gjson.ParseBytes(c.Arguments).IsObject() {
		return json.RawMessage("{}")
	}
	return c.Arguments
}

// A Stop says why a turn ended.
type Stop string

// The ways for a turn to end.
const (
	StopEnd     Stop = "end"
	StopTools   Stop = "tools"   // the only one that comes with tool calls
	StopLength  Stop = "length"  // it was cut off at a limit of tokens
	StopRefusal Stop = "refusal" // by the model, or the vendor's filter
)

// Usage counts tokens as the vendor did, cached and reasoning ones included.
type Usage struct {
	Input  int64 `json:"input"`
	Output int64 `json:"output"`
}

// A Reply is the model's turn. To go on, append Message to the conversation as it is.
type Reply struct {
	Message Message `json:"message"`
	Stop    Stop    `json:"stop"`
	Usage   Usage   `json:"usage"`
}

// normalized removes the differences between vendors.
func (r Reply) normalized() Reply {
	m := &r.Message
	m.Role = RoleAssistant
	if r.Stop != StopEnd { // a call that was cut off must not run
		m.ToolCalls, m.State = nil, nil
	}
	if len(m.ToolCalls) == 0 {
		return r
	}
	r.Stop = StopTools
	for i := range m.ToolCalls {
		call := &m.ToolCalls[i]
		call.ID = cmp.Or(call.ID, "call_"+rand.Text())
		if len(call.Arguments) == 0 {
			call.Arguments = json.RawMessage("{}")
		} else if !codec.Valid(call.Arguments) {
			call.Arguments = codec.MustMarshal(string(call.Arguments))
		}
	}
	return r
}
