// Package invoke runs the handler of a call, and makes what it returns fit for the journal and the script.
package invoke

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"strings"
	"sync/atomic"

	"github.com/fermata/fermata/internal/catalog"
	"github.com/fermata/fermata/internal/engine/discovery"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/text/redact"
	"github.com/fermata/fermata/protocol"
)

// ErrRouteAgain is returned by a handler that only fetched the user's tools. The call must then be routed again.
var ErrRouteAgain = errors.New("the tool was not known yet")

// A Func does the work of a call, on a goroutine of its own.
type Func func(context.Context, *protocol.Invocation) (journal.Result, error)

// An Invoker is safe for concurrent use. Shapes may be nil.
type Invoker struct {
	Logger  *slog.Logger
	Shapes  discovery.Shapes
	Secrets atomic.Pointer[redact.Redactor]
}

// Call turns a handler's failure or panic into a result. It returns an error only if the call
// did not run: [ErrRouteAgain], or a [protocol.LinkRequired].
func (v *Invoker) Call(ctx context.Context, serve Func, call *protocol.Invocation, tool string, write bool) (result journal.Result, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			v.Logger.Error("a tool panicked", "tool", tool, "panic", fmt.Sprint(cause), "stack", string(debug.Stack()))
			if result.Err = protocol.Errorf(protocol.CodeToolFailed, "%s crashed; the server's log says why", tool); write {
				result.Err = OutcomeUnknown(tool)
			}
		}
	}()
	result, err = serve(ctx, call)
	switch _, needsLink := errors.AsType[*protocol.LinkRequired](err); {
	case err == nil, needsLink, errors.Is(err, ErrRouteAgain):
		return result, err
	case write && ctx.Err() != nil && protocol.CodeOf(err) != protocol.CodeToolUnreachable:
		return journal.Result{Err: OutcomeUnknown(tool)}, nil
	}
	failure := *journal.Storable(protocol.AsError(err, protocol.CodeToolFailed))
	if failure.Code == protocol.CodeToolUnreachable && !call.Caller.Can(protocol.PermissionAdmin) {
		failure.Message = redact.Paths(failure.Message) // it may name the server's folders
	}
	return v.Redacted(journal.Result{Err: &failure}), nil
}

// Tool returns a Func that calls tool, and checks and redacts its result.
func (v *Invoker) Tool(tool *catalog.Entry, decision journal.Decision) Func {
	return func(ctx context.Context, call *protocol.Invocation) (journal.Result, error) {
		value, err := tool.Handler(ctx, call)
		if err != nil {
			if tool.Rehearse != nil && protocol.CodeOf(err) == protocol.CodeInvalidArguments {
				err = tool.Refusal(err) // word it as a check before the call would have
			}
			return journal.Result{}, err
		}
		if !tool.ChecksResults {
			if unusable := journal.CheckResult(tool.FullName(), value); unusable != nil && decision.Write {
				return journal.Result{Err: unusable.WithHint("The call itself succeeded, so do not repeat it.")}, nil
			} else if unusable != nil {
				return journal.Result{Err: unusable}, nil
			}
		}
		result := v.Redacted(journal.Result{Value: value})
		// A full response has a different shape from the tool's usual result, so do not learn from it.
		learn := tool.OutputSchema == nil && !decision.Sensitive && !bytes.Contains(call.Arguments, []byte(`"`+protocol.FullResponse+`"`))
		if shapes := v.Shapes; learn && shapes != nil && value != nil {
			shapes.Observe(call.Caller.User, tool.FullName(), result.Value)
		}
		return result, nil
	}
}

// Redacted returns a result without the server's secrets.
func (v *Invoker) Redacted(result journal.Result) journal.Result {
	secrets := v.Secrets.Load()
	if result.Value = secrets.Result(result.Value); result.Err != nil {
		result.Err = secrets.Error(result.Err)
	}
	return result
}

// OutcomeUnknown is the error of a write whose reply was lost.
func OutcomeUnknown(tool string) *protocol.Error {
	return protocol.Errorf(protocol.CodeOutcomeUnknown, "%s was sent, but no reply arrived", tool).
		WithHint("It may have taken effect. Check with a read before calling it again.")
}

// ThrownIn moves the line number of a child script's error into the hint, since the calling script's line will replace it.
func ThrownIn(tool string, err *protocol.Error) *protocol.Error {
	if err == nil || err.Line == 0 {
		return err
	}
	moved := *err
	moved.Hint = strings.TrimSpace(fmt.Sprintf("It was thrown in %s, at line %d. %s", tool, err.Line, err.Hint))
	moved.Line, moved.Column, moved.Excerpt = 0, 0, ""
	return &moved
}
