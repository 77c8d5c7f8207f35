package protocol

import "encoding/json"

// A Status is where an execution stands.
type Status string

// The statuses of an execution.
const (
	StatusRunning   Status = "running"
	StatusPaused    Status = "paused"
	StatusSuccess   Status = "success"
	StatusError     Status = "error"
	StatusTimeout   Status = "timeout"
	StatusCancelled Status = "cancelled"
)

// Ended reports whether s is final.
func (s Status) Ended() bool { return s != StatusRunning && s != StatusPaused }

// Failed reports whether s is an end that nobody wanted.
func (s Status) Failed() bool { return s == StatusError || s == StatusTimeout }

// An Execution is one run of a script, as it stands.
type Execution struct {
	ID          string          `json:"executionId"`
	Status      Status          `json:"status"`
	Result      json.RawMessage `json:"result,omitzero"` // absent if the script returned undefined
	Error       string          `json:"error,omitempty"`
	ErrorInfo   *Error          `json:"errorInfo,omitzero"`
	PauseReason CallbackType    `json:"pauseReason,omitempty"` // the type of the first callback
	Callbacks   []Callback      `json:"callbacks"`
	Logs        []LogEntry      `json:"logs"`
	Calls       []CallSummary   `json:"calls"` // the latest tool calls; Stats counts them all
	// OutcomeUnknown is set once any write's outcome has been lost.
	OutcomeUnknown bool   `json:"outcomeUnknown,omitzero"`
	Stats          Stats  `json:"stats"`
	User           string `json:"user"`
	CreatedAt      int64  `json:"createdAt"`
	// SleepsUntil is set while a running execution waits only for atp.sleep.
	SleepsUntil int64 `json:"sleepsUntil,omitzero"`
	// Checked is set once a person has looked into the unknown outcomes.
	Checked *Checked `json:"checked,omitzero"`
	// Continues is the execution that this one was resumed from. ContinuedBy is the reverse, and is set only along with a timeline or results.
	Continues   string `json:"continues,omitempty"`
	ContinuedBy string `json:"continuedBy,omitempty"`
	// Plan is the outcome of a dry run.
	Plan *Plan `json:"plan,omitzero"`
	// Timeline is the audit trail, if [GetParams] asked for it.
	Timeline []AuditEvent `json:"timeline,omitempty"`
}

// Checked says who has looked into an execution's unknown outcomes, and what they found.
type Checked struct {
	By    string `json:"by"`
	Actor string `json:"actor,omitempty"` // who acted for By
	At    int64  `json:"at"`
	Note  string `json:"note,omitempty"`
}

// Stats counts what an execution and its children have done.
type Stats struct {
	Duration  float64 `json:"duration"` // of the time budget
	ToolCalls int     `json:"toolCalls"`
	LLMCalls  int     `json:"llmCalls"`
	Approvals int     `json:"approvals"`
}

// A LogEntry is a line that a script or a tool wrote.
type LogEntry struct {
	Level   string `json:"level"` // trace, debug, log, info, warn, error or fatal
	Message string `json:"message"`
}

// A CallStatus is where a tool call stands.
type CallStatus string

// The statuses of a tool call.
const (
	CallPending   CallStatus = "pending"
	CallSucceeded CallStatus = "success"
	CallFailed    CallStatus = "error"
	CallDenied    CallStatus = "denied"
	CallUnknown   CallStatus = "unknown"   // a write that may have run
	CallWithdrawn CallStatus = "withdrawn" // given up, with no effect
)

// A CallSummary describes a tool call.
type CallSummary struct {
	ID        string          `json:"id"`
	Tool      string          `json:"tool"`               // such as shop.refund
	Arguments json.RawMessage `json:"arguments,omitzero"` // absent if long
	Status    CallStatus      `json:"status"`
	Error     string          `json:"error,omitempty"`
	Line      int             `json:"line,omitzero"`
	Duration  int64           `json:"duration"`
	// Reused says that the result came from the execution that this one continues.
	Reused bool `json:"reused,omitzero"`
	// ApprovedBy approved the call itself, or the grant or plan that covered it.
	ApprovedBy string `json:"approvedBy,omitempty"`

	// These are set only if [GetParams] asked for results. ResultOmitted says that there was one, but
	// the execution only read and so kept none, or the reply has no room for it.
	Write         bool            `json:"write,omitzero"`
	Result        json.RawMessage `json:"result,omitzero"`
	ErrorInfo     *Error          `json:"errorInfo,omitzero"`
	ResultOmitted bool            `json:"resultOmitted,omitzero"`
}

// An ExecutionSummary is a row of a listing.
type ExecutionSummary struct {
	ID          string       `json:"executionId"`
	Status      Status       `json:"status"`
	PauseReason CallbackType `json:"pauseReason,omitempty"`
	// Detail is the first open question of a pause, the end of a sleep, or the error of a failure.
	Detail string `json:"detail,omitempty"`
	// Writes sums up those that succeeded, as in "shop.refund ×3, shop.addNote".
	Writes string `json:"writes,omitempty"`
	// OutcomeUnknown is set until someone has checked what became of the writes.
	OutcomeUnknown bool   `json:"outcomeUnknown,omitzero"`
	User           string `json:"user"`
	CreatedAt      int64  `json:"createdAt"`
	UpdatedAt      int64  `json:"updatedAt"`
}

// An ExecutionPage lists executions, newest first.
type ExecutionPage struct {
	Executions []ExecutionSummary `json:"executions"`
	NextCursor string             `json:"nextCursor,omitempty"`
}

// An EventType says which field of an [Event] is set.
type EventType string

// The types of event.
const (
	EventStarted      EventType = "started" // the first, so a client learns the id at once
	EventLog          EventType = "log"
	EventProgress     EventType = "progress"
	EventCallStarted  EventType = "call.started"
	EventCallFinished EventType = "call.finished"
	EventPaused       EventType = "paused"
	// EventWithdrawn says that a callback sent on this connection no longer waits for its reply.
	EventWithdrawn EventType = "callback.withdrawn"
	// EventRefused says why a reply on this connection was not taken. Its callback is still open.
	EventRefused EventType = "callback.refused"
)

// An Event is something that happened in an execution. Replay repeats none.
type Event struct {
	ExecutionID string       `json:"executionId"`
	Type        EventType    `json:"type"`
	Log         *LogEntry    `json:"log,omitzero"`
	Progress    *Progress    `json:"progress,omitzero"`
	Call        *CallSummary `json:"call,omitzero"`
	PauseReason CallbackType `json:"pauseReason,omitempty"`
	CallbackID  string       `json:"callbackId,omitempty"`
	Error       *Error       `json:"error,omitzero"`
	// Data is what a tool sent along with its log line or its progress.
	Data json.RawMessage `json:"data,omitzero"`
	// Tag repeats [ExecutionConfig.Tag] in the started event.
	Tag string `json:"tag,omitempty"`
}

// Progress is a report of how far the work has come.
type Progress struct {
	Message  string   `json:"message"`
	Fraction *float64 `json:"fraction,omitzero"` // from 0 to 1
}
