package engine

import (
	"context"
	"encoding/json"
	"math"
	"slices"
	"strings"

	"github.com/fermata/fermata/callbacks"
	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/plan"
	"github.com/fermata/fermata/internal/engine/state"
	"github.com/fermata/fermata/protocol"
	"github.com/fermata/fermata/sandbox"
)

// A toolHost is the [protocol.Host] of one task. What its handler asks for becomes calls inside
// the task's own, in the same journal. So they share its limits, its cancellation and its taint.
// Its methods run on the handler's goroutine.
type toolHost struct {
	x *execution
	t *task
}

// A Streamer is a [protocol.Host] that can stream partial output. The output reaches the execution's watchers only if
// the root program made the call.
type Streamer interface{ Stream(data json.RawMessage) }

func (h toolHost) Stream(data json.RawMessage) {
	x, c := h.x, h.t.call
	if c.Parent.Parent != nil {
		return
	}
	x.send(func() {
		x.tellWatchers(false)
		for _, w := range x.waiters {
			if w.Watch != nil && w.Watch.Start && c.Result == nil && x.ShowsAll(w.Caller) {
				w.Watch.Streamed(data)
			}
		}
	})
}

func (h toolHost) Emit(event protocol.Event) {
	if event.Log == nil && event.Progress == nil {
		return
	}
	secrets := h.x.engine.invoker.Secrets.Load()
	if log := event.Log; log != nil {
		event.Log = &protocol.LogEntry{Level: log.Level, Message: secrets.Text(log.Message)}
	}
	if p := event.Progress; p != nil {
		event.Progress = &protocol.Progress{Message: secrets.Text(p.Message), Fraction: p.Fraction}
		if p.Fraction != nil && (math.IsNaN(*p.Fraction) || math.IsInf(*p.Fraction, 0)) {
			event.Progress.Fraction = nil // JSON cannot hold it, so no commit would succeed
		}
	}
	if event.Data = secrets.Result(event.Data); journal.CheckResult("", event.Data) != nil {
		event.Data = nil
	}
	h.x.send(func() {
		if h.t.call.Result == nil {
			h.x.publish(h.t.call, event)
		}
	})
}

func (h toolHost) Ask(ctx context.Context, kind protocol.CallbackType, operation string, payload json.RawMessage) (json.RawMessage, error) {
	return h.await(ctx, journal.OpAsk, callbacks.Question{Type: kind, Operation: operation, Payload: h.x.engine.invoker.Secrets.Load().Result(payload)})
}

func (h toolHost) Run(ctx context.Context, program protocol.Program) (json.RawMessage, error) {
	return RunChild(ctx, h, journal.Program{Code: program.Code, Context: program.Context})
}

// RunChild is [protocol.Host.Run] for any program, such as an agent's loop. The host must be
// the one that the engine gave to a tool's handler.
func RunChild(ctx context.Context, host protocol.Host, program journal.Program) (json.RawMessage, error) {
	h, isReal := host.(toolHost)
	if !isReal {
		return nil, plan.ErrLookingAhead
	}
	// Each level adds two parts to the path: the tool's call and its request.
	if strings.Count(h.t.call.ID, ".") >= 2*maxNesting {
		return nil, protocol.Errorf(protocol.CodeCallLimit, "child executions are nested more than %d deep", maxNesting).
			WithHint("Look for a tool that ends up calling itself.")
	}
	return h.await(ctx, journal.OpRun, program)
}

func (h toolHost) await(ctx context.Context, op sandbox.Op, request any) (json.RawMessage, error) {
	args, err := codec.Marshal(request)
	if err != nil {
		return nil, protocol.AsError(err, protocol.CodeInvalidArguments)
	}
	if err := protocol.CheckValue("the request", args); err != nil {
		return nil, err
	}
	done := make(chan journal.Result, 1)
	h.x.send(func() { h.x.join(h.t, journal.Request{Op: op, Args: args}, done) })
	select {
	case result := <-done:
		if result.Withdrawn {
			return nil, errWithdrawn
		} else if result.Err != nil {
			return nil, result.Err
		}
		return result.Value, nil
	case <-ctx.Done():
		h.x.send(func() { h.x.leave(h.t, done) })
		return nil, context.Cause(ctx)
	}
}

// join opens an inner call for t's handler, and sends the result on done. It reuses an equal call from an earlier run of
// the handler.
func (x *execution) join(t *task, request journal.Request, done chan journal.Result) {
	var inner *state.Call
	if c := t.call; x.taskOf[c] == t && t.giveUpAt.IsZero() {
		if i := slices.IndexFunc(c.Inner, func(made *state.Call) bool { return t.joined[made] == nil && made.Is(request.Op, "", request.Args) }); i >= 0 {
			inner = c.Inner[i]
		} else {
			inner = x.open(c, request)
		}
	}
	if inner == nil {
		done <- journal.Result{Withdrawn: true}
		return
	}
	if t.joined == nil {
		t.joined = map[*state.Call]chan journal.Result{}
	}
	if t.joined[inner] = done; inner.Result != nil {
		done <- *inner.Result
	} else {
		t.awaited++
	}
}

// leave withdraws a request that its handler has stopped waiting for.
func (x *execution) leave(t *task, done chan journal.Result) {
	for inner, waiting := range t.joined {
		if waiting == done && inner.Result == nil && x.taskOf[t.call] == t { // if t has ended, its handler will run again and rejoin the call
			x.abandon(inner, 0)
		}
	}
}

// returnToHandler passes an inner call's result to the handler that made the call. If the handler has stopped, it is run again.
func (x *execution) returnToHandler(inner *state.Call) {
	switch t := x.taskOf[inner.Parent]; {
	case t == nil:
		x.reroute(inner.Parent)
	case t.joined[inner] != nil:
		t.awaited--
		t.joined[inner] <- *inner.Result
	}
}

// Queue implements [protocol.Invocation.Queue]. While wait runs, the call counts as not yet sent.
func (h toolHost) Queue(ctx context.Context, wait func() error) error {
	h.x.send(func() { h.x.enterQueue(h.t) })
	if err := wait(); err != nil {
		return err
	}
	cleared := make(chan struct{})
	h.x.send(func() { h.x.leaveQueue(h.t, cleared) })
	select {
	case <-cleared:
		return nil
	case <-ctx.Done():
		return protocol.Errorf(protocol.CodeToolUnreachable, "the call was still in a queue, and did not run")
	}
}

func (x *execution) enterQueue(t *task) {
	if t.call.Result != nil {
		return
	}
	t.started = false
	x.markUnsent(t)
	if !t.giveUpAt.IsZero() {
		x.giveUp(t.call, nil)
	}
}

// leaveQueue closes cleared once the call may be sent, which for a write is after the next commit.
func (x *execution) leaveQueue(t *task, cleared chan struct{}) {
	leave := func() {
		if t.call.Result == nil {
			t.started = true
			delete(x.withheld, t.call)
			close(cleared)
		}
	}
	switch {
	case t.call.Result != nil, x.engine.stopping.Load():
	case t.call.Decision.Write:
		x.markSent(t.call)
		x.outbox = append(x.outbox, leave)
	default:
		leave()
	}
}
