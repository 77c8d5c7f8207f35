package protocol

import (
	"cmp"
	"context"
	"encoding/json"
)

// ClientNamespace is the source of a client's tool that names no other.
const ClientNamespace = "client"

// The sources that hold a user's own hosted agents and custom tools, once there are any.
const (
	AgentsSource = "agents"
	CustomSource = "custom"
)

// A ToolDefinition describes a tool. A script calls it as api.<Namespace>.<Name>(input).
type ToolDefinition struct {
	Namespace    string          `json:"namespace,omitempty"`
	Name         string          `json:"name"`
	Description  string          `json:"description,omitempty"`
	InputSchema  json.RawMessage `json:"inputSchema,omitzero"` // JSON Schema; absent accepts any object
	OutputSchema json.RawMessage `json:"outputSchema,omitzero"`
	Metadata     ToolMetadata    `json:"metadata,omitzero"`
	Keywords     []string        `json:"keywords,omitempty"`
}

// FullName is the name that policy and the journal use, such as "shop.refund".
func (d *ToolDefinition) FullName() string {
	return cmp.Or(d.Namespace, ClientNamespace) + "." + d.Name
}

// Revised ends the [Tool.Fingerprint] of a tool whose calls have changed since approvals were
// stored without one. Such an approval, which holds for any other fingerprint, then asks again.
const Revised = "+"

// A Tool is a definition with the means to call it.
type Tool struct {
	ToolDefinition
	// Destination is where calls go, with no credentials in it. An approval holds for it alone.
	Destination string
	// Fingerprint changes whenever the same arguments would do something else at Destination,
	// as with another method or path. A change voids earlier approvals. It holds no credentials.
	Fingerprint string
	// Route is the method and path of an HTTP operation, such as "GET /orders/{id}". Search ranks by it.
	Route string
	// Idempotent promises that calls with one [Invocation.IdempotencyKey] take effect once,
	// so a write cut off by a crash may be made again.
	Idempotent bool
	// Parameters names the arguments that are sent as text, as in a URL, so that null is the same as none.
	Parameters []string
	// Check, if set, refuses arguments that the schema cannot, before anyone is asked to approve.
	Check func(args json.RawMessage) error
	// Rehearse, if set, refuses the arguments that Handler would, and has no effect. The server
	// calls it only where a refusal would otherwise follow an approval or a commit.
	Rehearse func(args json.RawMessage) error
	// Allow has the rights of a saved script. It means nothing for any other tool.
	Allow []Right
	// Handler is nil for a tool that the client runs.
	Handler Handler
}

// A Handler runs a tool and returns JSON, or nil for undefined. It must return soon after
// ctx ends. A write that may have run all the same fails with [CodeOutcomeUnknown].
type Handler func(ctx context.Context, call *Invocation) (json.RawMessage, error)

// An Invocation is one call of a tool.
type Invocation struct {
	Arguments   json.RawMessage // an object that fits the input schema
	Caller      Caller
	ExecutionID string
	// IdempotencyKey is unique to the call, and the same after a restart.
	IdempotencyKey string
	Host
}

// Queue is for a handler that must wait in a queue, and has sent nothing that could take effect.
// While wait runs, the script is not charged for the time and a write counts as unsent, so
// that a restart sends it and a cancellation withdraws it. wait needs a deadline of its own.
// The handler may send only if Queue returns nil.
func (i *Invocation) Queue(ctx context.Context, wait func() error) error {
	if host, ok := i.Host.(interface {
		Queue(ctx context.Context, wait func() error) error
	}); ok {
		return host.Queue(ctx, wait)
	}
	return wait()
}

// A Host is what the engine offers a running tool. The time that Ask and Run take is
// not charged to the script. A handler that is run again after a restart, and repeats a
// request, rejoins it.
type Host interface {
	// Emit publishes a log or progress event.
	Emit(event Event)
	// Ask makes a callback and waits for its answer.
	Ask(ctx context.Context, kind CallbackType, operation string, payload json.RawMessage) (json.RawMessage, error)
	// Run starts a child execution and waits for its result.
	Run(ctx context.Context, program Program) (json.RawMessage, error)
}

// A Program is a script for [Host.Run].
type Program struct {
	Code    string
	Context json.RawMessage // what the script sees as its context
}

// An ApprovalMode says which of a source's tools ask before they run.
type ApprovalMode string

// The approval modes.
const (
	// ApproveDeclared is for the tools of a client or a Go program. It is like ApproveWrites, but
	// honours [ToolMetadata.SkipApproval], and asks before a sensitive read too.
	ApproveDeclared    ApprovalMode = ""
	ApproveWrites      ApprovalMode = "writes"
	ApproveDestructive ApprovalMode = "destructive"
	ApproveAlways      ApprovalMode = "always"
	ApproveNever       ApprovalMode = "never"
)
