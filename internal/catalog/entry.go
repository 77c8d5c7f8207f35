package catalog

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"runtime/debug"
	"slices"
	"sync/atomic"

	"github.com/fermata/fermata/internal/schema"
	"github.com/fermata/fermata/internal/text/redact"
	"github.com/fermata/fermata/protocol"
)

// An Entry is a tool in a catalogue. It is shared, and must not be changed.
type Entry struct {
	protocol.Tool
	// Alias is the name that a script writes after a dot. Policy and the journal use Name.
	Alias string
	// Approval, Instructions, Definitions, ChecksResults and ReadAhead are those of the tool's [Source].
	Approval      protocol.ApprovalMode
	Instructions  string
	Definitions   map[string]json.RawMessage
	ChecksResults bool
	ReadAhead     bool
	Reach         ReachFunc // nil unless it is a [Fetch]

	position int // in its toolset
	shared   *schema.Definitions
	// registered marks a tool added at run time. There may be very many, so their compiled
	// schemas are kept only in the bounded cache.
	registered bool
	compiled   atomic.Pointer[schema.Schema]
}

// quickSteps is how many steps of a schema check take about a millisecond.
const quickSteps = 100_000

// Accept refuses arguments that do not fit the tool's schema or its own Check, even once they
// are normalized. It returns the cause of ctx soon after that ends.
func (e *Entry) Accept(ctx context.Context, args json.RawMessage) (schema.Accepted, error) {
	accepted, _, err := e.accept(schema.Limit{Context: ctx}, args)
	if ctx.Err() != nil {
		return accepted, context.Cause(ctx)
	}
	return accepted, err
}

// CheckArguments is Accept for a caller that needs only the refusal.
func (e *Entry) CheckArguments(ctx context.Context, args json.RawMessage) error {
	_, err := e.Accept(ctx, args)
	return err
}

// AcceptQuickly is Accept for a caller that cannot wait. It gives up, with done false, if
// the check, or finding where a link leads, would take over about a millisecond.
func (e *Entry) AcceptQuickly(args json.RawMessage) (accepted schema.Accepted, done bool, err error) {
	if len(args) > quickSteps && e.Check != nil || e.Reach != nil {
		return accepted, false, nil
	}
	if accepted, done, err = e.accept(schema.Limit{Steps: quickSteps}, args); !done {
		return accepted, false, nil
	}
	return accepted, true, err
}

// accept checks the schema, and then runs the tool's own Check. done is false if limit ran out of steps.
func (e *Entry) accept(limit schema.Limit, args json.RawMessage) (accepted schema.Accepted, done bool, err error) {
	if !bytes.HasPrefix(bytes.TrimSpace(args), []byte("{")) {
		return accepted, true, protocol.Errorf(protocol.CodeInvalidArguments, "%s takes one object of named arguments", e.FullName()).
			WithHint("Call it as %s({name: value}).", e.Alias)
	}
	input, err := e.input(limit)
	if err != nil {
		return accepted, !errors.Is(err, schema.ErrTooComplex), protocol.Errorf(protocol.CodeInvalidArguments, "%s cannot check its arguments: %v", e.FullName(), err).
			WithHint("The tool's input schema needs fixing; other arguments will not help.")
	}
	if input != nil {
		if accepted, err = limit.Accept(input, args, e.isParameter); err != nil {
			return accepted, !errors.Is(err, schema.ErrTooComplex), e.Refusal(err)
		}
	}
	return accepted, true, e.runCheck(e.Check, accepted.Or(args))
}

// isParameter reports whether an argument may be normalized like a query parameter, which drops a null.
// That suits every argument of a read. In the body of a write, a null may mean "clear this".
func (e *Entry) isParameter(name string) bool {
	return e.Metadata.OperationType == protocol.Read || name == protocol.FullResponse || slices.Contains(e.Parameters, name)
}

// runCheck runs the tool's Check or Rehearse, which may be nil, and turns a panic into an error.
func (e *Entry) runCheck(check func(json.RawMessage) error, args json.RawMessage) (err error) {
	if check == nil {
		return nil
	}
	defer func() {
		if cause := recover(); cause != nil {
			slog.Error("a tool panicked while it checked its arguments", "tool", e.FullName(), "panic", cause, "stack", string(debug.Stack()))
			err = protocol.Errorf(protocol.CodeToolFailed, "%s panicked while it checked its arguments", e.FullName()).
				WithHint("It was not run. The server's log has the cause.")
		}
	}()
	return e.Refusal(check(args))
}

// CheckAhead runs after Accept, before anyone is asked to approve the call. It refuses
// arguments that the handler would refuse, and a write of a redaction marker in place of real data.
func (e *Entry) CheckAhead(args json.RawMessage) error {
	if e.Metadata.OperationType != protocol.Read && redact.HasMark(args) {
		// The message does not quote the mark, so that a script may pass it on.
		return e.Refusal(protocol.Errorf("", "an argument holds the mark that Fermata put in place of a credential").
			WithHint("It was not run, as it would overwrite the real value. Leave that field out, or change only the part that you mean to."))
	}
	return e.runCheck(e.Rehearse, args)
}

// Refusal turns err, which may be nil, into an INVALID_ARGUMENTS error that names the tool.
func (e *Entry) Refusal(err error) error {
	if err == nil {
		return nil
	}
	refusal := *protocol.AsError(err, "")
	refusal.Code, refusal.Message = protocol.CodeInvalidArguments, e.FullName()+": "+refusal.Message
	return &refusal
}

// input returns the compiled input schema, or nil if the tool accepts any object. It takes
// no lock, so first calls that arrive together may each compile it.
func (e *Entry) input(limit schema.Limit) (compiled *schema.Schema, err error) {
	if compiled = e.compiled.Load(); compiled != nil || len(e.InputSchema) == 0 || string(e.InputSchema) == "null" {
		return compiled, nil
	}
	if e.shared != nil {
		compiled, err = limit.Compile(e.InputSchema, e.shared)
	} else {
		compiled, err = compiledSchemas.compile(limit, e.InputSchema)
	}
	if !e.registered || e.shared != nil {
		e.compiled.Store(compiled)
	}
	return compiled, err
}
