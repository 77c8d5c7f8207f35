package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/request"
	"github.com/fermata/fermata/internal/engine/state"
	"github.com/fermata/fermata/protocol"
)

// A waiter is a request that waits for an execution in memory.
type waiter struct {
	*request.Request
	view  *protocol.Execution      // set once the wait is over, and sent after the commit
	fresh map[*state.Question]bool // the tool calls that view hands out
	plans int                      // the execution's PlansMade when the request arrived
	reply chan error
}

func newWaiter(r *request.Request) *waiter { return &waiter{Request: r, reply: make(chan error, 1)} }

// Submit hands r to the execution, and returns a function that waits for the reply.
func (x *execution) Submit(r *request.Request) func(context.Context) (*protocol.Execution, error) {
	w := newWaiter(r)
	x.send(func() {
		// Check the lease first: a new owner may have added to the journal.
		switch err := x.leased(); {
		case errors.Is(err, journal.ErrFenced):
			x.lost = true // await then returns ErrUnloaded, and the request is retried
		case err != nil:
			w.reply <- journal.Unavailable(err)
		case x.unconfirmed != nil && x.unconfirmed.Release:
			w.reply <- journal.Unavailable(errors.New("it has yet to confirm that this node let go of the execution"))
		default:
			x.receive(w)
		}
	})
	return func(ctx context.Context) (*protocol.Execution, error) { return x.await(ctx, w) }
}

// await runs on the request's goroutine.
func (x *execution) await(ctx context.Context, w *waiter) (*protocol.Execution, error) {
	var err error
	select {
	case err = <-w.reply:
	case <-ctx.Done():
		x.send(func() { x.waiters = state.Remove(x.waiters, w) })
		return nil, context.Cause(ctx)
	case <-x.unloaded:
		if err = request.ErrUnloaded; len(w.reply) > 0 {
			err = <-w.reply
		}
	}
	if err != nil {
		return nil, err
	}
	return w.view, nil
}

// receive applies a request's answers, attaches its peer, and adds it to the waiters.
func (x *execution) receive(w *waiter) {
	if err := x.deliverSignals(w.Request); err != nil {
		w.reply <- err
		return
	}
	if w.Peer != nil {
		x.attach(w.Request)
		if w.Starts {
			w.Peer.Event(protocol.Event{ExecutionID: x.ID, Type: protocol.EventStarted, Tag: w.Tag})
		}
	}
	x.waiters, w.plans = append(x.waiters, w), x.PlansMade
}

// prepareReplies makes a view for each waiter whose wait is over.
func (x *execution) prepareReplies(status protocol.Status, now time.Time) {
	paused := status == protocol.StatusPaused
	closing := x.engine.stopping.Load() || x.draining() && x.waits(status)
	news := x.reported != x.news()
	for _, w := range x.waiters {
		if w.WantsPlan {
			if plan := x.CurrentPlan(w.Caller, x.PlansMade-w.plans); plan != nil || closing {
				w.view = &protocol.Execution{Plan: plan}
			} else {
				x.lookAhead()
			}
		} else if status.Ended() || closing || w.Overdue(now) || paused && w.Watch == nil && !x.offeredTo(w.Peer) && (news || !w.WantsNews) {
			w.fresh = x.handOutTools(w.Request)
			w.view = x.View(status, w.fresh, w.Caller)
			w.view.Stats.Duration = float64(x.program(x.Root.Run).progress.Spent) / 1000
		}
	}
}

// handOutTools returns the open calls to client tools that r can run and that no client has had. It marks them as sent.
func (x *execution) handOutTools(r *request.Request) map[*state.Question]bool {
	fresh := map[*state.Question]bool{}
	for _, q := range x.Open {
		if _, offered := x.offers[q]; !offered && r.RunsTool(x.State, q) && !x.mayHaveLeft(q.Call) {
			x.markSent(q.Call)
			delete(x.withheld, q.Call)
			fresh[q] = true
		}
	}
	return fresh
}

func (x *execution) owesReply() bool {
	return slices.ContainsFunc(x.waiters, func(w *waiter) bool { return w.view != nil })
}

// sendReplies sends the prepared replies or, with a failure, fails every waiter.
func (x *execution) sendReplies(failure *protocol.Error) {
	x.waiters = slices.DeleteFunc(x.waiters, func(w *waiter) bool {
		switch {
		case failure != nil:
			for q := range w.fresh {
				x.withheld[q.Call] = true
			}
			w.reply <- failure
		case w.view == nil:
			return false
		default:
			if w.view.Status == protocol.StatusPaused {
				x.reported = x.news()
			}
			w.reply <- nil
		}
		return true
	})
}

// tellWatchers brings the watchers up to date. Pass paused only once the pause is on disk.
func (x *execution) tellWatchers(paused bool) {
	for _, w := range x.waiters {
		if x.stored() {
			w.CatchUp(x.State, paused)
		}
	}
}

func (x *execution) announcePause(status protocol.Status) {
	if status != protocol.StatusPaused || x.announced == x.news() {
		return
	}
	x.announced = x.news()
	x.activity.Paused()
	x.emit(x.Root, protocol.Event{Type: protocol.EventPaused, PauseReason: x.Open[0].Type})
}
