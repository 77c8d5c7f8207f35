package engine

import (
	"context"
	"errors"
	"time"

	"github.com/fermata/fermata/internal/budget"
	"github.com/fermata/fermata/internal/engine/invoke"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/state"
	"github.com/fermata/fermata/protocol"
)

// A task is one run of a handler, for a call that the server serves itself.
type task struct {
	call        *state.Call
	serve       invoke.Func
	commitFirst bool // it must not start before the next commit
	resumable   bool // running it again repeats no effect

	started, cancelled bool
	stop               context.CancelFunc
	account            *budget.Account // charged for the handler's result
	giveUpAt           time.Time       // set once nothing waits for it

	joined  map[*state.Call]chan journal.Result // the inner calls that it has made or rejoined
	awaited int                                 // how many of those have no result

	firstAttempt bool                       // no earlier task of its write can have taken effect
	wasStored    bool                       // the execution was stored when the task started, so signals could reach it
	links        map[string]protocol.Answer // the accounts linked or refused meanwhile, by source
}

func (t *task) cancel() {
	if t.cancelled = true; t.stop != nil {
		t.stop()
	}
}

// abortIn schedules the task's cancellation for after grace. The handler then has [abortGrace] to report its outcome.
func (t *task) abortIn(grace time.Duration) {
	if at := time.Now().Add(max(grace, 0) + abortGrace); t.giveUpAt.IsZero() || at.Before(t.giveUpAt) {
		t.giveUpAt = at
	}
}

func (x *execution) enqueue(t *task) {
	x.taskOf[t.call], x.queued = t, append(x.queued, t)
}

func (x *execution) endTask(t *task) {
	t.cancel()
	t.account.Close()
	x.tasks = state.Remove(x.tasks, t)
	delete(x.taskOf, t.call)
}

// atWork counts the running tasks, less those that wait for a callback or a child.
func (x *execution) atWork() (count int) {
	for _, t := range x.tasks {
		if t.awaited == 0 {
			count++
		}
	}
	return count
}

// startQueued starts tasks while there is room. One that changes something waits for the next commit.
func (x *execution) startQueued() {
	if len(x.queued) == 0 || x.engine.stopping.Load() {
		return
	}
	room := maxAtWork - x.atWork()
	if !x.engine.options.Budget.Fits(x.user, 0) { // one call at a time, whose result the script takes before the next
		if room = 1 - x.atWork(); x.computing() {
			return
		}
	}
	for room > 0 && len(x.queued) > 0 {
		t := x.queued[0]
		if x.queued = x.queued[1:]; t.call.Result != nil {
			continue
		}
		room--
		x.tasks = append(x.tasks, t)
		if !t.commitFirst {
			x.startTask(t)
			continue
		}
		if t.call.Decision.Write {
			x.markSent(t.call)
		}
		x.outbox = append(x.outbox, func() { x.startTask(t) })
	}
}

// markSent records that c is about to be sent. The caller must not send c before the next commit.
func (x *execution) markSent(c *state.Call) {
	if !c.Sent {
		x.write(journal.Entry{Call: c.ID, Sent: true})
		x.withheld[c] = true
	}
}

// markUnsent records that t had no effect after all.
func (x *execution) markUnsent(t *task) {
	if t.firstAttempt && t.call.Sent {
		x.write(journal.Entry{Call: t.call.ID, Unsent: true})
		x.dirty = true
	}
}

// mayHaveLeft reports whether c may have been sent to its tool or client.
func (x *execution) mayHaveLeft(c *state.Call) bool { return c.Sent && !x.withheld[c] }

func (x *execution) startTask(t *task) {
	c := t.call
	if c.Result != nil {
		return
	}
	t.account = x.engine.options.Budget.Open(x.user, budget.Result)
	ctx, stop := context.WithCancel(budget.With(context.Background(), t.account))
	ctx = x.activity.Calling(ctx, c)
	t.started, t.stop, t.firstAttempt, t.wasStored = true, stop, x.withheld[c], x.stored()
	delete(x.withheld, c)
	tool, write := c.Tool, c.Decision.Write
	invocation := &protocol.Invocation{
		Arguments: c.Args, Caller: x.Start.Caller, ExecutionID: x.ID, IdempotencyKey: x.ID + "-" + c.ID, Host: toolHost{x, t},
	}
	go func() {
		result, err := x.engine.invoker.Call(ctx, t.serve, invocation, tool, write)
		x.send(func() { x.finishTask(t, result, err) })
	}()
}

// finishTask takes the outcome of [invoke.Invoker.Call]. An error means that the call did not run.
func (x *execution) finishTask(t *task, result journal.Result, err error) {
	if t.call.Result != nil {
		return
	}
	if err == nil {
		x.settle(t.call, result)
		return
	}
	x.endTask(t)
	x.markUnsent(t)
	switch needed, needsLink := errors.AsType[*protocol.LinkRequired](err); {
	case !t.giveUpAt.IsZero():
		x.giveUp(t.call, nil)
	case needsLink:
		x.awaitLink(t, needed.Link)
	default:
		x.reroute(t.call)
	}
}
