package engine

import (
	"slices"
	"time"

	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/state"
)

func (x *execution) remaining(r *state.Run) time.Duration {
	return x.Timeout() - time.Duration(x.program(r).progress.Spent)*time.Microsecond
}

// startMeters starts charging the time budget of each program that waits for a tool, a check, or only setTimeout. A
// step's compute time is charged when the step ends. Waiting for a model is free.
func (x *execution) startMeters() {
	now := time.Now()
	meter := func(r *state.Run) {
		if p := x.program(r); !p.behind() && r.Call.Result == nil {
			p.meterOn = now
		}
	}
	for _, r := range x.Runs {
		if r.WaitsOnTimers() {
			meter(r)
		}
	}
	for _, t := range x.tasks {
		if t.started && t.awaited == 0 && t.call.Decision.Model == "" {
			meter(t.call.Parent.Run)
		}
	}
	if x.checking != nil {
		meter(x.checking.call.Parent.Run)
	}
}

func (x *execution) stopMeters() {
	for _, r := range x.Runs {
		if p := x.program(r); !p.meterOn.IsZero() {
			p.progress.Spent += time.Since(p.meterOn).Microseconds()
			p.meterOn = time.Time{}
		}
	}
}

func (x *execution) enforceDeadlines(now time.Time) {
	if x.Size > maxJournalBytes {
		x.conclude(x.Root, journal.Result{Err: errJournalLimit})
	}
	for _, r := range slices.Clone(x.Runs) {
		if x.program(r).interrupt == nil && x.remaining(r) <= 0 {
			x.conclude(r.Call, journal.Result{Err: x.timedOut("Run independent calls together with Promise.all, or do less.")})
		}
	}
	x.expireQuestions(now)
	if c := x.nextTimer(); c != nil && c.Due <= now.UnixMilli() {
		x.settle(c, journal.Result{})
	}
	for i := len(x.tasks) - 1; i >= 0; i = min(i, len(x.tasks)) - 1 { // giving up removes tasks
		switch t := x.tasks[i]; {
		case t.giveUpAt.IsZero():
		case !now.Before(t.giveUpAt):
			x.giveUp(t.call, nil)
		case !now.Before(t.giveUpAt.Add(-abortGrace)):
			t.cancel()
		}
	}
}

// nextTimer returns the earliest timer whose program has taken all its results. Only one timer fires per step, because
// its callback may set or clear another.
func (x *execution) nextTimer() *state.Call {
	if len(x.reusable) > 0 {
		return nil
	}
	for _, c := range x.Timers {
		if !x.program(c.Parent.Run).behind() && x.Reusable.Result(c) == nil {
			return c
		}
	}
	return nil
}

// nextAlarm returns when the execution must next wake up, if no event comes first.
func (x *execution) nextAlarm() time.Time {
	alarm := time.Now().Add(time.Hour)
	consider := func(t time.Time) {
		if !t.IsZero() && t.Before(alarm) {
			alarm = t
		}
	}
	for _, r := range x.Runs {
		p := x.program(r)
		if !p.meterOn.IsZero() {
			consider(p.meterOn.Add(x.remaining(r)))
		}
		if p.behind() && p.interrupt == nil {
			consider(p.notBefore)
		}
	}
	if c := x.nextTimer(); c != nil {
		consider(time.UnixMilli(c.Due))
	}
	if len(x.Open) > 0 {
		consider(time.UnixMilli(x.Open[0].ExpiresAt))
	}
	for _, t := range x.tasks {
		if !t.giveUpAt.IsZero() && !t.cancelled {
			consider(t.giveUpAt.Add(-abortGrace))
		} else {
			consider(t.giveUpAt)
		}
	}
	for _, w := range x.waiters {
		consider(w.Deadline)
	}
	if !x.idleSince.IsZero() && x.retryAt.IsZero() {
		consider(x.idleSince.Add(idleTime))
	}
	if len(x.parked) > 0 {
		consider(time.Now().Add(parkInterval))
	}
	consider(x.retryAt)
	return alarm
}
