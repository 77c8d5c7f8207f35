package protocol

import "encoding/json"

// InitializeParams declare once what would otherwise go in every [ExecutionConfig].
type InitializeParams struct {
	ClientInfo json.RawMessage  `json:"clientInfo,omitzero"`
	Services   *ClientServices  `json:"services,omitzero"`
	Tools      []ToolDefinition `json:"tools,omitempty"`
	APIKey     string           `json:"apiKey,omitempty"` // in place of a header
}

// A Session is the result of initialize. Its token authenticates later requests.
type Session struct {
	ID        string `json:"sessionId"`
	Token     string `json:"token"`
	ExpiresAt int64  `json:"expiresAt"`
}

// ClientServices are the callbacks that a client answers.
type ClientServices struct {
	HasLLM       bool     `json:"hasLLM,omitzero"`
	HasApproval  bool     `json:"hasApproval,omitzero"`
	HasEmbedding bool     `json:"hasEmbedding,omitzero"`
	HasTools     bool     `json:"hasTools,omitzero"`   // implied by declaring tools
	ToolNames    []string `json:"toolNames,omitempty"` // informative
}

// Has reports whether the client answers callbacks of type t.
func (s ClientServices) Has(t CallbackType) bool {
	return t == CallbackLLM && s.HasLLM || t == CallbackApproval && s.HasApproval ||
		t == CallbackEmbedding && s.HasEmbedding || t == CallbackTool && s.HasTools
}

// An ExecutionConfig asks for a script to be run. Only Code is required.
type ExecutionConfig struct {
	Code string `json:"code"`
	// Timeout bounds compute, timers and tool time. Waiting for callbacks or in atp.sleep is free.
	Timeout int64 `json:"timeout,omitzero"`
	// Pausable is true unless set. If false, a callback throws unless a live connection answers it.
	Pausable  *bool            `json:"pausable,omitzero"`
	Context   json.RawMessage  `json:"context,omitzero"` // an object; the script's `context`
	Services  *ClientServices  `json:"services,omitzero"`
	Tools     []ToolDefinition `json:"tools,omitempty"`
	ToolRules *ToolRules       `json:"toolRules,omitzero"`
	// APIKey authenticates in place of a header. It is never stored.
	APIKey string `json:"apiKey,omitempty"`
	// IdempotencyKey makes a repeat of this request return the first one's execution.
	IdempotencyKey  string       `json:"idempotencyKey,omitempty"`
	ResumeFromState *ResumeState `json:"resumeFromState,omitzero"`
	// DryRun makes only the reads that policy allows, and returns the [Plan] of the other calls.
	DryRun bool `json:"dryRun,omitzero"`
	// Wait, if set, is how long the reply may take; the status may then be running.
	Wait *int64 `json:"wait,omitzero"`
	// Tag comes back in the started event, to tell a connection's executions apart.
	Tag string `json:"tag,omitempty"`
	// TraceParent and TraceState replace the W3C headers on a WebSocket or stdio, where a request has none.
	TraceParent string `json:"traceparent,omitempty"`
	TraceState  string `json:"tracestate,omitempty"`
}

// A ResumeState names an ended execution whose completed calls a new script reuses.
type ResumeState struct {
	ExecutionID string `json:"executionId"`
}

// ToolRules tighten the server's policy for one execution. They never loosen it.
// A tool is named "refund" or "shop.refund"; a group is a source.
type ToolRules struct {
	AllowOnlyAPIGroups                  []string           `json:"allowOnlyApiGroups,omitzero"`
	BlockAPIGroups                      []string           `json:"blockApiGroups,omitempty"`
	AllowOnlyTools                      []string           `json:"allowOnlyTools,omitzero"`
	BlockTools                          []string           `json:"blockTools,omitempty"`
	BlockOperationTypes                 []OperationType    `json:"blockOperationTypes,omitempty"`
	BlockSensitivityLevels              []SensitivityLevel `json:"blockSensitivityLevels,omitempty"`
	RequireApprovalForOperationTypes    []OperationType    `json:"requireApprovalForOperationTypes,omitempty"`
	RequireApprovalForSensitivityLevels []SensitivityLevel `json:"requireApprovalForSensitivityLevels,omitempty"`
}

// ResumeParams answer any of an execution's callbacks. With no answers they pick
// the execution up: its open callbacks come to this client.
type ResumeParams struct {
	ExecutionID string      `json:"executionId"`
	Answers     []Answer    `json:"answers,omitempty"`
	Plan        *PlanAnswer `json:"plan,omitzero"`
	Wait        *int64      `json:"wait,omitzero"`
	// Services are the callbacks this client takes; by default, those of the execution.
	Services *ClientServices `json:"services,omitzero"`
}

// GetParams ask where an execution stands.
type GetParams struct {
	ExecutionID string `json:"executionId"`
	// Wait is how long to wait for the end, or for a pause that began after the request.
	Wait int64 `json:"wait,omitzero"`
	// Services are as in [ResumeParams]. A client that only watches sends none: {}.
	Services *ClientServices `json:"services,omitzero"`
	// Timeline asks for [Execution.Timeline].
	Timeline bool `json:"timeline,omitzero"`
	// Results asks for every tool call, with its whole arguments and its result.
	Results bool `json:"results,omitzero"`
}

// CancelParams end an execution.
type CancelParams struct {
	ExecutionID string `json:"executionId"`
}

// CheckParams record that a person has looked into an ended execution's unknown outcomes.
type CheckParams struct {
	ExecutionID string `json:"executionId"`
	Note        string `json:"note,omitempty"` // what they found
}

// An EventSelection names the types of event that a live connection wants, besides the ones
// that it always gets: [EventStarted], [EventWithdrawn] and [EventRefused].
type EventSelection struct {
	Types []EventType `json:"types"`
}

// ListParams select a page of executions.
type ListParams struct {
	Status Status `json:"status,omitempty"`
	User   string `json:"user,omitempty"` // see [Caller.CanSee] and [Caller.CanReview]
	Limit  int    `json:"limit,omitzero"` // default 50, at most [MaxPageSize]
	Cursor string `json:"cursor,omitempty"`

	// Query keeps those that have all its words in their tools, argument values and approvers, or whose id starts with it.
	Query string `json:"query,omitempty"`
	// Script keeps the runs of the saved script with that full name.
	Script string `json:"script,omitempty"`
	// Since and Until keep those that started at or after the one, and before the other.
	Since int64 `json:"since,omitzero"`
	Until int64 `json:"until,omitzero"`

	// NeedsPerson keeps only those with an open approval or link, and OutcomeUnknown those that are so flagged.
	NeedsPerson    bool `json:"needsPerson,omitzero"`
	OutcomeUnknown bool `json:"outcomeUnknown,omitzero"`
}

// MaxPageSize is the most rows that one page holds.
const MaxPageSize = 1000
