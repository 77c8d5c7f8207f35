// Package request describes what an API asks of one execution, and how to reach the client behind it.
//
// The engine serves a [Request] itself, or forwards it to the process that owns the execution.
package request

import (
	"context"
	"errors"
	"time"

	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/state"
	"github.com/fermata/fermata/protocol"
)

// A Client is who makes a request, and how to reach them.
type Client struct {
	Caller protocol.Caller
	Peer   Peer // nil unless the connection is live
	// Services, if set, are the callbacks that its session takes when a request names none.
	Services *protocol.ClientServices
	Terms    Terms
}

// Terms narrow what a request may do. The zero value narrows nothing.
type Terms struct {
	// OneAtATime is for a client that answers only the first callback of each reply. It is
	// handed a tool call only when that is the first. Its Peer gets only events.
	OneAtATime bool
	// OwnSession limits the request to executions that were started in the caller's session.
	OwnSession bool
	// Memory and LLMCalls, if set, lower the limits of an execution that it starts.
	Memory   int64
	LLMCalls *int
}

// A Peer is a connection on which the server can call the client. It must be comparable.
type Peer interface {
	// Callback blocks until the client answers. After an error the question stays open, to be answered by a resume.
	Callback(ctx context.Context, callback protocol.Callback) (protocol.Answer, error)
	// Event never blocks.
	Event(event protocol.Event)
	Done() <-chan struct{}
}

var (
	// ErrLeftOpen is the cause that ends a [Peer.Callback] whose answer is still wanted, by
	// whichever process has the execution next. Any other cause says that it was withdrawn.
	ErrLeftOpen = errors.New("the execution has left this process")
	// ErrUnloaded says that an execution left memory before it served a request, which must look for it again.
	ErrUnloaded = errors.New("the execution was unloaded")
	// ErrShuttingDown refuses a request that would start work.
	ErrShuttingDown = protocol.Errorf(protocol.CodeBusy, "the server is shutting down").WithHint("Send the request again once it is back.")
)

// A Request is about one execution: what it brings, and how long it waits.
type Request struct {
	Client
	Signals  []journal.Signal         // answers, or a cancellation
	Takes    *protocol.ClientServices // the callbacks it answers; nil for the session's, or else the execution's
	Deadline time.Time                // zero for none

	Starts    bool   // it starts the execution, so its peer gets a started event
	Tag       string // echoed in the started event
	WantsNews bool   // a pause that has been reported before does not end its wait
	WantsPlan bool   // it waits only for a plan
	Watch     *Watch // if set, a pause does not end the wait
}

// DeadlineIn returns the deadline for a wait in milliseconds, which may be nil.
func DeadlineIn(ms *int64) time.Time {
	if ms == nil {
		return time.Time{}
	}
	return time.Now().Add(time.Duration(*ms) * time.Millisecond)
}

// Cancels reports whether the request is a cancellation.
func (r *Request) Cancels() bool { return len(r.Signals) == 1 && r.Signals[0].ID == "" }

// Overdue reports whether the request's wait is over.
func (r *Request) Overdue(now time.Time) bool { return !r.Deadline.IsZero() && !now.Before(r.Deadline) }

// Answers reports whether q is for the request's client to answer.
func (r *Request) Answers(s *state.State, q *state.Question) bool {
	switch {
	case !s.Asks(q, r.Caller) || !r.declares(s.Start, q.Type):
		return false
	case q.IsGate:
		return r.Caller.Can(protocol.PermissionApprove)
	}
	return q.Type == protocol.CallbackApproval || r.Caller.User == s.Start.Caller.User && r.Caller.Can(protocol.PermissionExecute)
}

// declares reports whether the client handles this kind of callback. The starting session also handles those declared at the start.
func (r *Request) declares(start *journal.Start, kind protocol.CallbackType) bool {
	if r.Takes != nil {
		return r.Takes.Has(kind)
	}
	if r.Services == nil {
		return start.Services.Has(kind)
	}
	return r.Services.Has(kind) || r.Caller.Session == start.Caller.Session && start.Services.Has(kind)
}

// RunsTool reports whether q is a tool call that the request's reply may hand out.
func (r *Request) RunsTool(s *state.State, q *state.Question) bool {
	return q.Type == protocol.CallbackTool && r.Answers(s, q) && (!r.Terms.OneAtATime || q == s.Open[0])
}
