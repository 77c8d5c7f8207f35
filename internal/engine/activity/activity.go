// Package activity tells an observer what executions do, and how long each part takes.
package activity

import (
	"cmp"
	"context"
	"time"

	"github.com/fermata/fermata/internal/engine/history"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/state"
	"github.com/fermata/fermata/internal/observe/traceparent"
	"github.com/fermata/fermata/protocol"
)

// An Observer is told what executions do, on each execution's own goroutine. A replay repeats no event, but a crash may.
// Only Asking and Failing may block.
type Observer interface {
	Started(execution Activity)
	// Calling returns the context in which a call's handler runs.
	Calling(ctx context.Context, call Activity) context.Context
	// Finished reports the end of an execution, a call, or a wait for an answer.
	Finished(Activity)
	// Paused is called after the pause is committed.
	Paused(executionID string, reason protocol.CallbackType)
	Replaying(executionID string)
	// Asking reports the new callbacks that need a person, before they are committed. An error delays the commit, and Asking
	// is called again. See [history.Reader.Outstanding].
	Asking(executionID string, callbackIDs []string) error
	// Failing is like Asking, but reports the failure of a run that a schedule or a hook started.
	Failing(executionID string, by journal.Trigger, script string) error
}

// An Activity is an execution, one of its calls, or a call's wait for an answer.
// It holds no argument, result or message.
type Activity struct {
	ExecutionID string
	User        string            // who answered or cancelled; otherwise the owner
	Trace       traceparent.Place // of the request that started the execution
	// ID is "" for the execution, a call's path, or the id of the callback that is waited for.
	ID, Within string
	Op         string                // of a call
	Tool       string                // of a call, if the tool exists
	Awaits     protocol.CallbackType // of a wait

	Began, Ended time.Time
	// Worked is the execution's use of its time budget, or how long a call's handler ran in this process.
	Worked time.Duration
	Status string
	Code   protocol.Code // which a client may have made up
}

// timing is when things happened to a call. Unlike the journal's times, these are finer than
// a millisecond, and are lost when the execution leaves memory.
type timing struct{ began, dispatched time.Time }

// A Reporter follows one execution, on its goroutine. Without an observer it does nothing.
type Reporter struct {
	observer Observer
	state    *state.State
	user     string
	timings  map[*state.Call]timing
}

// NewReporter takes an observer that may be nil.
func NewReporter(observer Observer, s *state.State, user string) Reporter {
	return Reporter{observer, s, user, map[*state.Call]timing{}}
}

// Applied reports an entry that the state has just taken.
func (r Reporter) Applied(e *journal.Entry) {
	if r.observer == nil {
		return
	}
	switch c := r.state.Calls[e.Call]; {
	case e.Start != nil:
		r.timings[c] = timing{began: time.Now()}
		r.observer.Started(r.activity(c))
	case e.Request != nil:
		r.timings[c] = timing{began: time.Now()}
	case e.Answer != nil:
		wait := r.activity(c)
		wait.ID, wait.Within, wait.Awaits, wait.User = c.LastAsked.ID, c.ID, c.LastAsked.Type, e.Answer.By
		wait.Began, wait.Ended = time.UnixMilli(c.LastAsked.AskedAt), time.Now()
		wait.Status, _ = history.DescribeAnswer(e.Answer)
		r.observer.Finished(wait)
	case e.Result != nil:
		r.observer.Finished(r.finished(c))
		delete(r.timings, c)
	}
}

// Calling returns the context in which c's handler runs.
func (r Reporter) Calling(ctx context.Context, c *state.Call) context.Context {
	if r.observer == nil {
		return ctx
	}
	r.timings[c] = timing{r.timings[c].began, time.Now()}
	return r.observer.Calling(ctx, r.activity(c))
}

// Replaying reports that a program is being rebuilt.
func (r Reporter) Replaying() {
	if r.observer != nil {
		r.observer.Replaying(r.state.ID)
	}
}

// Paused reports a pause that is on disk.
func (r Reporter) Paused() {
	if r.observer != nil {
		r.observer.Paused(r.state.ID, r.state.Open[0].Type)
	}
}

// Committing calls the observer's Asking or Failing for the entries that are about to be committed.
func (r Reporter) Committing(entries []journal.Entry) error {
	if by, script := r.state.Start.Trigger(); by != "" && r.observer != nil && r.state.Pending == 0 && r.state.Root.Result.Status.Failed() {
		return r.observer.Failing(r.state.ID, by, script)
	}
	var ids []string
	for i := range entries {
		if q := entries[i].Question; q != nil && q.Type.NeedsPerson() && r.state.Questions[q.ID].IsOpen() {
			ids = append(ids, q.ID)
		}
	}
	if r.observer == nil || ids == nil {
		return nil
	}
	return r.observer.Asking(r.state.ID, ids)
}

func (r Reporter) activity(c *state.Call) Activity {
	a := Activity{ExecutionID: r.state.ID, User: r.user, Trace: r.state.Start.Trace, ID: c.ID, Op: string(c.Op), Began: r.timings[c].began}
	if a.Began.IsZero() {
		a.Began = time.UnixMilli(c.StartedAt)
	}
	if c.Parent != nil {
		a.Within = c.Parent.ID
	}
	if c.Decision.Action != "" { // without a decision, c.Tool may name no real tool
		a.Tool = c.Tool
	}
	return a
}

func (r Reporter) finished(c *state.Call) Activity {
	a := r.activity(c)
	a.Ended, a.Status = time.Now(), string(c.Status())
	if err := c.Result.Err; err != nil {
		a.Code = err.Code
	}
	if c == r.state.Root {
		a.Status, a.User = string(c.Result.Status), cmp.Or(c.Result.By, a.User)
		a.Worked = time.Duration(c.Run.Progress.Spent) * time.Microsecond
	} else if dispatched := r.timings[c].dispatched; !dispatched.IsZero() {
		a.Worked = a.Ended.Sub(dispatched)
	}
	return a
}
