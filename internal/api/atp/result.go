package atp

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/protocol"
)

// A result is the reply to an execute or a resume.
type result struct {
	ExecutionID string          `json:"executionId"`
	Status      string          `json:"status"`
	Result      json.RawMessage `json:"result,omitzero"`
	Error       *failure        `json:"error,omitzero"`
	Stats       stats           `json:"stats"`
	Callback    *question       `json:"needsCallback,omitzero"`
	Callbacks   []question      `json:"needsCallbacks,omitempty"` // an empty array makes the client throw

	// These are Fermata's own.
	Logs           []protocol.LogEntry `json:"logs,omitempty"`
	OutcomeUnknown bool                `json:"outcomeUnknown,omitzero"`
	Hint           string              `json:"hint,omitempty"` // why a pause has no question
	Link           *protocol.Link      `json:"link,omitzero"`
}

type stats struct {
	Duration   float64 `json:"duration"`
	MemoryUsed int     `json:"memoryUsed"` // not measured, but the client's type requires it
	LLMCalls   int     `json:"llmCallsCount"`
	Approvals  int     `json:"approvalCallsCount"`
}

type question struct {
	ID        string                `json:"id"`
	Type      protocol.CallbackType `json:"type"`
	Operation string                `json:"operation"`
	Payload   json.RawMessage       `json:"payload"`
}

type failure struct {
	Message    string        `json:"message"`
	Code       string        `json:"code"`
	Stack      string        `json:"stack"`
	Line       int           `json:"line,omitzero"`
	Retryable  bool          `json:"retryable"`
	Suggestion string        `json:"suggestion,omitempty"`
	Cause      protocol.Code `json:"cause"` // Fermata's own, finer code
}

const statusPaused = "paused"

// resultOf converts an execution to a reply. A running execution is reported as paused, since ATP has no "running" status.
func (c *call) resultOf(x *protocol.Execution, again retry) *result {
	r := &result{
		ExecutionID: x.ID, Status: "completed", Result: x.Result, OutcomeUnknown: x.OutcomeUnknown,
		Stats: stats{Duration: x.Stats.Duration, LLMCalls: x.Stats.LLMCalls, Approvals: x.Stats.Approvals},
	}
	if x.Status.Ended() {
		if r.Logs = x.Logs; x.Status != protocol.StatusSuccess {
			r.Status, r.Error = failureOf(x)
			r.Error.Retryable = r.Error.Retryable && !c.mayHaveWritten(x)
		}
		return r
	}
	p, callbacks := nextPause(x, again)
	r.ExecutionID, r.Status = p.String(), statusPaused
	switch {
	case len(callbacks) == 0:
		r.Hint = "The script is still at work. Call resume with this executionId to wait for it."
	case p.form == formLink:
		r.showLink(callbacks[0])
	case callbacks[0].Redelivered:
		r.Hint = "A client tool call is out, and is never offered twice. Call resume with this executionId and its result, or with an __error."
	case p.form == formBatch:
		for _, callback := range callbacks {
			r.Callbacks = append(r.Callbacks, c.questionOf(callback))
		}
	default:
		r.Callback = new(c.questionOf(callbacks[0]))
	}
	return r
}

// mayHaveWritten reports whether to run the script again could repeat a write.
func (c *call) mayHaveWritten(x *protocol.Execution) bool {
	tools, err := c.Engine.Tools(c.who.Caller, c.who.Tools, nil)
	if err != nil || x.OutcomeUnknown || len(x.Calls) < x.Stats.ToolCalls {
		return true
	}
	return slices.ContainsFunc(x.Calls, func(made protocol.CallSummary) bool {
		tool, found := tools.Tool(made.Tool)
		isRead := found && tool.Metadata.Operation() == protocol.Read
		return !isRead && made.Status != protocol.CallFailed && made.Status != protocol.CallDenied
	})
}

func (c *call) questionOf(callback protocol.Callback) question {
	q := question{callback.ID, callback.Type, callback.Operation, callback.Payload}
	var approval protocol.ApprovalRequest
	if callback.Type == protocol.CallbackApproval && codec.UnmarshalStored(callback.Payload, &approval) == nil && approval.Gate != nil {
		q.Payload = codec.MustMarshal(c.gateOf(approval))
	}
	return q
}

// A gateContext is the `context` member of an approval request. It includes the reason, since an ATP client shows
// its approval handler only that member and the message.
type gateContext struct {
	protocol.GateContext
	Namespace    string          `json:"namespace,omitempty"`
	IsClientTool bool            `json:"isClientTool,omitzero"`
	Reason       string          `json:"reason"`
	Destination  string          `json:"destination,omitempty"`
	Earlier      json.RawMessage `json:"earlier,omitzero"`
}

// gateOf words the approval of a tool call as the protocol's handlers expect.
func (c *call) gateOf(approval protocol.ApprovalRequest) protocol.ApprovalRequest {
	gate := approval.Gate
	context := gateContext{Reason: gate.Reason, Destination: gate.Destination, Earlier: gate.Earlier}
	_ = codec.UnmarshalStored(approval.Context, &context.GateContext) // cannot fail: the engine wrote the context
	approval.Message = strings.TrimSuffix(approval.Message, gate.Tool) + context.Tool
	if slices.ContainsFunc(c.who.Tools, func(tool protocol.ToolDefinition) bool { return tool.FullName() == gate.Tool }) {
		context.Namespace, context.IsClientTool = context.Group, true
		approval.Message = strings.Replace(approval.Message, "Approve ", "Approve client tool ", 1)
	}
	approval.Context = codec.MustMarshal(context)
	return approval
}

// An ending is ATP's status and code for one kind of failure. An empty status means "failed".
type ending struct {
	status, code string
	retryable    bool
}

var (
	endingsByCode = map[protocol.Code]ending{
		protocol.CodeMemoryLimit:        {status: "memory_exceeded", code: "MEMORY_LIMIT_EXCEEDED"},
		protocol.CodeLLMCallLimit:       {status: "llm_calls_exceeded", code: "LLM_CALL_LIMIT_EXCEEDED"},
		protocol.CodeBlocked:            {status: "security_violation", code: "SECURITY_VIOLATION"},
		protocol.CodeSyntaxError:        {status: "parse_error", code: "SYNTAX_ERROR"},
		protocol.CodeToolUnreachable:    {status: "network_error", code: "NETWORK_ERROR", retryable: true},
		protocol.CodeCallLimit:          {status: "loop_detected", code: "INFINITE_LOOP_DETECTED"},
		protocol.CodeInvalidArguments:   {code: "VALIDATION_FAILED"},
		protocol.CodeToolNotFound:       {code: "TYPE_ERROR"}, // ATP's own server reports "is not a function"
		protocol.CodeServiceNotProvided: {code: "SERVICE_NOT_PROVIDED"},
	}
	endingsByStatus = map[protocol.Status]ending{
		protocol.StatusTimeout:   {status: "timeout", code: "TIMEOUT_ERROR", retryable: true},
		protocol.StatusCancelled: {status: "cancelled"},
	}
	endingsByName = map[string]ending{"TypeError": {code: "TYPE_ERROR"}, "ReferenceError": {code: "REFERENCE_ERROR"}}
)

func failureOf(x *protocol.Execution) (status string, f *failure) {
	cause := x.ErrorInfo
	end := cmp.Or(endingsByStatus[x.Status], endingsByCode[cause.Code], endingsByName[cause.Name])
	// The client's execute_code tool shows a model only the message and the stack.
	stack := x.Error
	if cause.Line > 0 {
		stack += fmt.Sprintf("\n    at script:%d:%d\n%s", cause.Line, cause.Column, cause.Excerpt)
	}
	return cmp.Or(end.status, "failed"), &failure{
		Message: x.Error, Code: cmp.Or(end.code, "EXECUTION_FAILED"), Stack: strings.TrimSpace(stack + "\n" + cause.Hint),
		Line: cause.Line, Retryable: end.retryable, Suggestion: cause.Hint, Cause: cause.Code,
	}
}
