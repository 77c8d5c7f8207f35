package protocol

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"
)

// A Code names a kind of failure. Programs and scripts branch on it, never on a message.
type Code string

// Why a request was refused. These arrive as JSON-RPC errors.
const (
	CodeParseError       Code = "PARSE_ERROR"
	CodeInvalidRequest   Code = "INVALID_REQUEST"
	CodeMethodNotFound   Code = "METHOD_NOT_FOUND"
	CodeInvalidParams    Code = "INVALID_PARAMS"
	CodeInternal         Code = "INTERNAL"
	CodeUnauthenticated  Code = "UNAUTHENTICATED"
	CodeForbidden        Code = "FORBIDDEN"
	CodeNotFound         Code = "NOT_FOUND"
	CodeConflict         Code = "CONFLICT"
	CodeBusy             Code = "BUSY"
	CodeStoreUnavailable Code = "STORE_UNAVAILABLE"
	CodeTooLarge         Code = "TOO_LARGE"
	CodeRateLimited      Code = "RATE_LIMITED"
	// CodeDeclined is a client's reply to a live callback that it leaves for someone else.
	CodeDeclined Code = "DECLINED"
)

// Why a call failed. A script can catch these.
const (
	CodeToolNotFound       Code = "TOOL_NOT_FOUND"
	CodeInvalidArguments   Code = "INVALID_ARGUMENTS"
	CodeToolFailed         Code = "TOOL_FAILED"
	CodeToolUnreachable    Code = "TOOL_UNREACHABLE" // it provably did not run
	CodeOutcomeUnknown     Code = "OUTCOME_UNKNOWN"  // a write that may have run
	CodeApprovalDenied     Code = "APPROVAL_DENIED"
	CodeNotLinked          Code = "NOT_LINKED" // the account that the call needs
	CodeBlocked            Code = "BLOCKED"
	CodeCallbackFailed     Code = "CALLBACK_FAILED"
	CodeInvalidAnswer      Code = "INVALID_ANSWER"
	CodePauseExpired       Code = "PAUSE_EXPIRED"
	CodeServiceNotProvided Code = "SERVICE_NOT_PROVIDED"
)

// Why an execution ended without a result. No script can catch these.
const (
	CodeSyntaxError    Code = "SYNTAX_ERROR"
	CodeScriptError    Code = "SCRIPT_ERROR" // an uncaught exception with no code of ours
	CodeInvalidResult  Code = "INVALID_RESULT"
	CodeNeverSettles   Code = "NEVER_SETTLES"
	CodeTimeout        Code = "TIMEOUT"
	CodeMemoryLimit    Code = "MEMORY_LIMIT"
	CodeStackOverflow  Code = "STACK_OVERFLOW"
	CodeCallLimit      Code = "CALL_LIMIT"
	CodeLLMCallLimit   Code = "LLM_CALL_LIMIT"
	CodeJournalLimit   Code = "JOURNAL_LIMIT"
	CodeCancelled      Code = "CANCELLED"
	CodeReplayDiverged Code = "REPLAY_DIVERGED"
	CodeSandboxCrashed Code = "SANDBOX_CRASHED"
)

// MCP reserves -32020 to -32099.
var rpcNumbers = map[Code]int{
	CodeParseError:       -32700,
	CodeInvalidRequest:   -32600,
	CodeMethodNotFound:   -32601,
	CodeInvalidParams:    -32602,
	CodeInternal:         -32603,
	CodeUnauthenticated:  -32001,
	CodeForbidden:        -32002,
	CodeNotFound:         -32003,
	CodeConflict:         -32004,
	CodeBusy:             -32005,
	CodeStoreUnavailable: -32006,
	CodeTooLarge:         -32007,
	CodeDeclined:         -32008,
	CodePauseExpired:     -32009,
	CodeRateLimited:      -32010,
}

// Number is the code of a JSON-RPC error whose data carries c.
func (c Code) Number() int {
	if n, ok := rpcNumbers[c]; ok {
		return n
	}
	return -32000
}

// An Error says what went wrong and what to do about it. It is an execution's
// errorInfo, the data of a JSON-RPC error, and what a failed call throws.
type Error struct {
	Code    Code   `json:"code"`
	Name    string `json:"name,omitempty"` // of the JavaScript error, such as TypeError
	Message string `json:"message"`
	Hint    string `json:"hint,omitempty"`

	// Where in the script, as it was submitted, counting from 1.
	Line    int    `json:"line,omitzero"`
	Column  int    `json:"column,omitzero"`
	Excerpt string `json:"excerpt,omitempty"`

	// What the upstream said, if anything.
	Status int             `json:"status,omitzero"`
	Data   json.RawMessage `json:"data,omitzero"`
}

// Errorf returns an error with the given code and a formatted message.
func Errorf(code Code, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// WithHint returns a copy of e that suggests a remedy.
func (e *Error) WithHint(format string, args ...any) *Error {
	hinted := *e
	hinted.Hint = fmt.Sprintf(format, args...)
	return &hinted
}

func (e *Error) Error() string {
	if e.Hint == "" {
		return e.Message
	}
	return e.Message + ". " + e.Hint
}

// AsError returns the [Error] inside err, or else err's text under the fallback code.
func AsError(err error, fallback Code) *Error {
	if err == nil {
		return nil
	}
	if e, ok := errors.AsType[*Error](err); ok {
		return e
	}
	return &Error{Code: fallback, Message: err.Error()}
}

// CodeOf returns the code of the [Error] inside err, or "" if there is none.
func CodeOf(err error) Code {
	if e := AsError(err, ""); e != nil {
		return e.Code
	}
	return ""
}

// RateLimited refuses a request that is past its user's limits, and may be sent again after wait.
func RateLimited(wait time.Duration, format string, args ...any) *Error {
	milliseconds := max(1, (wait + time.Millisecond - 1).Milliseconds())
	err := Errorf(CodeRateLimited, format, args...).WithHint("Nothing was done. Send the request again in %d ms.", milliseconds)
	err.Data = fmt.Appendf(nil, `{"retryAfter":%d}`, milliseconds)
	return err
}

// RetryAfter returns the wait of a [RateLimited] error.
func (e *Error) RetryAfter() time.Duration {
	var data struct{ RetryAfter int64 }
	_ = json.Unmarshal(e.Data, &data) // any other error has no wait
	return time.Duration(data.RetryAfter) * time.Millisecond
}
