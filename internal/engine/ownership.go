package engine

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/fermata/fermata/internal/engine/crashloop"
	"github.com/fermata/fermata/internal/engine/history"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/remote"
	"github.com/fermata/fermata/internal/engine/request"
	"github.com/fermata/fermata/internal/engine/state"
	"github.com/fermata/fermata/protocol"
	"github.com/fermata/fermata/sandbox"
)

// A location is where an execution is: in memory here, or else as the store has it.
type location struct {
	resident *execution
	record   journal.Record
	state    *state.State
	deferred bool // suspected of crashing the server, so only the sweep may adopt it
}

// A purpose is why an execution is looked for.
type purpose int

const (
	toServe  purpose = iota
	toCancel         // cancelling needs none of the execution's sources
	toSweep
)

// serve answers a request about an execution, wherever that is.
func (e *Engine) serve(ctx context.Context, id string, r *request.Request) (*protocol.Execution, error) {
	if err := mayFollow(r.Caller); err != nil {
		return nil, err
	}
	why, poll := toServe, e.remote.Poll(r)
	if r.Cancels() {
		why = toCancel
	}
	for ctx.Err() == nil {
		at, err := e.locate(ctx, id, r.Caller, why)
		if err != nil {
			return nil, err
		}
		if r.Terms.OwnSession && at.state.Start.Caller.Session != r.Caller.Session { // Start never changes, so this read is safe
			return nil, errOtherSession
		}
		if r.Watch != nil && !r.Caller.CanSee(at.state.Start.Caller.User) {
			return nil, history.NotFound(id)
		}
		var view *protocol.Execution
		if at.resident != nil {
			view, err = at.resident.Submit(r)(ctx)
		} else if view, err = poll.Try(ctx, at.record, at.state); view != nil && at.deferred && !r.Overdue(time.Now()) {
			view = nil // the sweep is about to adopt it, so wait for that
			time.Sleep(retryInterval)
		}
		if view != nil || err != nil && !errors.Is(err, request.ErrUnloaded) {
			return view, err
		}
	}
	return nil, context.Cause(ctx)
}

func (e *Engine) locateForProxy(ctx context.Context, id string, caller protocol.Caller) remote.Execution {
	if at, err := e.locate(ctx, id, caller, toServe); err == nil && at.resident != nil {
		return at.resident
	}
	return nil
}

// locate finds an execution, and adopts it if it may.
func (e *Engine) locate(ctx context.Context, id string, caller protocol.Caller, why purpose) (location, error) {
	x, unlock := e.findOrLock(id)
	if x != nil {
		if !caller.CanReview(x.user) {
			return location{}, history.NotFound(id)
		}
		return location{resident: x, state: x.State}, nil
	}
	defer unlock()
	for {
		stored, err := e.history.Load(ctx, caller, id)
		if err != nil {
			return location{}, err
		}
		at := location{record: stored.Record, state: stored.State}
		if why == toCancel && !at.state.ShowsAll(caller) {
			return at, state.ErrOtherSources
		}
		if stored.Status.Ended() || stored.Owned || e.draining.Load() || why != toCancel && !e.fingerprint().Admits(stored.Config) {
			return at, nil
		}
		var verdict crashloop.Verdict
		if why != toCancel {
			verdict = e.crashes.Judge(stored, why == toSweep)
		}
		if at.deferred = verdict.Defer; at.deferred {
			return at, nil
		}
		at.resident, err = e.adopt(ctx, at, verdict, why, caller)
		if verdict.Attempt != nil {
			go followAttempt(at.resident, verdict)
		}
		if !errors.Is(err, journal.ErrFenced) {
			return at, err
		}
	}
}

// adopt claims an execution, and runs it. It fails with [journal.ErrFenced] if another process was quicker.
func (e *Engine) adopt(ctx context.Context, at location, verdict crashloop.Verdict, why purpose, by protocol.Caller) (*execution, error) {
	signals, err := e.claim(ctx, &at.record, verdict.Attempt, why)
	if errors.Is(err, journal.ErrFenced) {
		return nil, err
	} else if err != nil {
		return nil, journal.Unavailable(err) // if the claim was made, this process keeps it and tries again
	}
	tools, unusable := e.options.Catalog.With(at.state.Start.Tools)
	x := newExecution(e, at.record, at.state, cmp.Or(tools, e.options.Catalog))
	if err := e.register(x); err != nil {
		return nil, err // the claim lapses with this process
	}
	x.reopen(x.Root)
	switch {
	case why == toCancel:
		x.cancel(by.User, by.Actor)
	case verdict.Fail:
		e.options.Logger.Error("an execution is failed, as the server died twice at the same point of it", "execution", x.ID, "user", x.user)
		x.conclude(x.Root, journal.Result{Err: crashloop.Err})
	case unusable != nil: // a new source has the same name as the client's tools
		x.conclude(x.Root, journal.Result{Err: protocol.AsError(unusable, protocol.CodeConflict)})
	default:
		x.takeStored(signals)
	}
	go x.run()
	return x, nil
}

// claim makes this process the owner, and commits attempt if it is not nil. It returns the stored signals, which must be
// applied first, because their senders may have been told that they were accepted.
func (e *Engine) claim(ctx context.Context, record *journal.Record, attempt *journal.Attempt, why purpose) (signals []journal.Signal, err error) {
	store := e.options.Store
	record.Owner = store.Node()
	if record.Fence, err = store.Claim(ctx, *record); err != nil || why == toCancel {
		return nil, err
	}
	if signals, err = store.Signals(ctx, record.ID); err != nil || attempt == nil {
		return signals, err
	}
	err = store.Commit(ctx, journal.Commit{Record: *record, Entries: []journal.Entry{{At: time.Now().UnixMilli(), Attempt: attempt}}, Routine: true})
	record.Length++
	return signals, err
}

// reopen restarts, or gives up, the calls inside parent that the previous owner left unfinished.
func (x *execution) reopen(parent *state.Call) {
	for _, c := range parent.Inner {
		switch q := c.Question; {
		case c.Result != nil:
			x.holdResult(c, nil)
		case parent.Result != nil:
			x.giveUp(c, nil)
		case q == nil,
			q.IsGate && c.Target.Restores != x.Restores,                          // restored from a backup since: ask again, warning of a repeat
			q.Type == protocol.CallbackTool && c.Op == sandbox.OpTool && !c.Sent: // policy may have changed
			x.reroute(c)
		}
		x.reopen(c)
	}
}

// followAttempt calls verdict.Done once x has got past the point of the crash. It forces a commit first, since reads
// alone would not cause one. x is nil if the adoption failed.
func followAttempt(x *execution, verdict crashloop.Verdict) {
	defer verdict.Done()
	if x == nil {
		time.Sleep(retryInterval) // so that a failing store is not retried in a tight loop
		return
	}
	over := make(chan struct{})
	end := sync.OnceFunc(func() { close(over) })
	waits := backoff.ExponentialBackOff{InitialInterval: 5 * time.Millisecond, MaxInterval: retryInterval, Multiplier: 2}
	for {
		select {
		case <-over:
			return
		case <-x.unloaded:
			return
		case <-time.After(waits.NextBackOff()):
		}
		x.send(func() {
			if crashloop.Headway(x.State) != verdict.Attempt.Headway || !x.anyBehind() && !crashloop.HasWork(x.State) {
				x.outbox = append(x.outbox, end)
			}
		})
	}
}
