package engine

import (
	"cmp"
	"time"

	"github.com/fermata/fermata/internal/engine/invoke"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/state"
	"github.com/fermata/fermata/protocol"
)

// abortGrace is how long a cancelled write's handler has to report its outcome.
const abortGrace = 100 * time.Millisecond

// settle gives a call its result, which its program gets at its next step.
func (x *execution) settle(c *state.Call, result journal.Result) {
	t := x.taskOf[c]
	if c.Parent != nil && c.Parent.Run != nil {
		result.Clock = max(c.Parent.Run.Clock, cmp.Or(x.Reusable.ClockFor(c), max(time.Now().UnixMilli(), c.EarliestEnd(&result))))
	}
	if c.Decision.Sensitive && (c.Sent || t != nil && t.started) && !result.Withdrawn {
		result.Taint = append(result.Taint, c.Source())
	}
	if isDelegated(c) {
		result.Err = invoke.ThrownIn(c.Tool, result.Err)
	}
	if c.Run != nil {
		x.writeProgress(x.program(c.Run))
		x.program(c.Run).stop()
	}
	x.write(journal.Entry{Call: c.ID, Result: &result})
	x.dirty = x.dirty || c.Sent || c.Decision.Model != ""
	x.holdResult(c, t)
	if t != nil {
		x.endTask(t)
	}
	if x.checking != nil && x.checking.call == c {
		x.checking.cancel()
		x.checking = nil
	}
	delete(x.withheld, c)
	x.emitCall(protocol.EventCallFinished, c)
	x.abandonInside(c, x.graceAfter(c))
	if c.Parent != nil && c.Parent.Run == nil {
		x.returnToHandler(c)
	}
}

func (x *execution) fail(c *state.Call, err error) {
	x.settle(c, journal.Result{Err: protocol.AsError(err, protocol.CodeInternal)})
}

// giveUp settles a call without waiting for its reply: it fails the call with err, or withdraws it if err is nil. A
// write that may have been sent fails with OUTCOME_UNKNOWN instead.
func (x *execution) giveUp(c *state.Call, err *protocol.Error) {
	switch {
	case c.Decision.Write && x.mayHaveLeft(c):
		x.fail(c, invoke.OutcomeUnknown(c.Tool))
	case err != nil:
		x.fail(c, err)
	default:
		x.settle(c, journal.Result{Withdrawn: true})
	}
}

// conclude gives a program its result. The execution ends only when its writes in flight have finished too.
func (x *execution) conclude(c *state.Call, result journal.Result) {
	if c.Result != nil {
		return
	}
	if c == x.Root && result.Status == "" {
		switch {
		case result.Err == nil:
			result.Status = protocol.StatusSuccess
		case result.Err.Code == protocol.CodeTimeout && x.remaining(c.Run) <= 0: // not a timeout that a tool threw
			result.Status = protocol.StatusTimeout
		default:
			result.Status = protocol.StatusError
		}
	}
	x.settle(c, result)
}

func (x *execution) cancel(by, actor string) {
	x.conclude(x.Root, journal.Result{Status: protocol.StatusCancelled, Err: errCancelled, By: by, Actor: actor})
	for _, t := range x.tasks { // even those that an earlier failure had left to finish
		t.abortIn(0)
	}
}

// graceAfter is how long the writes in flight inside a settled call may go on. A script
// that merely failed lets them finish, since cutting them off would lose their outcome.
func (x *execution) graceAfter(c *state.Call) time.Duration {
	for c.Run == nil || c.Result == nil || c.Result.Withdrawn { // find the enclosing program that ended
		if c = c.Parent; c == nil {
			return 0
		}
	}
	if c.Result.Status == protocol.StatusCancelled {
		return 0
	}
	return x.remaining(c.Run)
}

func (x *execution) abandonInside(parent *state.Call, grace time.Duration) {
	for _, c := range parent.Inner {
		if parent.Waiting == 0 {
			return
		}
		if c.Result == nil {
			x.abandon(c, grace)
		}
	}
}

// abandon withdraws a call that nothing waits for, unless it is a write in flight.
func (x *execution) abandon(c *state.Call, grace time.Duration) {
	t := x.taskOf[c]
	if t == nil || !t.started || !c.Decision.Write {
		x.giveUp(c, nil)
		return
	}
	t.abortIn(grace)
	x.abandonInside(c, grace)
}
