package linked

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/fermata/fermata/internal/budget/wait"
)

// Background jobs expire links, poll device codes, wake executions and delete old tokens. They are
// stored in the record, so a crash loses none: every process sets a timer, and the first to get the lock runs them.

// jobRetryDelay is the wait before a failed job is tried again.
const jobRetryDelay = 2 * time.Second

// nextJob returns when the record's next background job is due, or zero.
func (r *record) nextJob() int64 {
	var times []int64
	if len(r.Spent)+len(r.Wakes) > 0 {
		times = append(times, now())
	}
	if l := r.Link; l != nil {
		times = append(times, l.Expires)
		if l.Held != nil {
			times = append(times, l.Held.Expires)
		}
		if l.Device != nil {
			times = append(times, l.Device.NextPoll)
		}
	}
	if times == nil {
		return 0
	}
	return slices.Min(times)
}

func (a *Accounts) scheduleLocked(id string, at int64) {
	if timer := a.timers[id]; timer != nil {
		timer.Stop()
		delete(a.timers, id)
	}
	if r := a.records[id]; at != 0 && !wait.Closed(a.closing) {
		a.timers[id] = time.AfterFunc(time.Until(time.UnixMilli(at)), func() { a.runJobs(context.Background(), r) })
	}
}

// runJobs runs a record's background jobs that are due, and schedules the next run.
func (a *Accounts) runJobs(ctx context.Context, r *record) {
	select {
	case <-a.attached:
	case <-a.closing:
	}
	if !a.beginWork() {
		return
	}
	defer a.working.Done()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), workTimeout)
	defer cancel()
	if err := a.runDueJobs(ctx, r.User, r.Source); err != nil && !wait.Closed(a.closing) {
		a.options.Logger.Warn("a linked account has work left over", "source", r.Source, "user", r.User, "error", err)
	}

	a.mu.Lock()
	defer a.mu.Unlock()
	if r = a.records[r.id()]; r != nil && r.nextJob() != 0 {
		at := r.nextJob()
		if at <= now() {
			at = after(jobRetryDelay)
		}
		a.scheduleLocked(r.id(), at)
	}
}

func (a *Accounts) runDueJobs(ctx context.Context, user, source string) error {
	unlock, err := a.table.Bucket.Lock(ctx, recordID(user, source)+"/chores") // other releases use this name for the lock
	if err != nil {
		return err
	}
	defer unlock()
	failedPoll := a.pollDevice(ctx, user, source)
	r, err := a.update(ctx, user, source, (*record).expire)
	if err != nil {
		return err
	}
	return errors.Join(failedPoll, a.wake(ctx, r), a.deleteSpent(ctx, r))
}

func (r *record) expire() error {
	switch l := r.Link; {
	case l == nil:
		return errUnchanged
	case l.Expires <= now():
		r.endLink("the link expired before anyone consented")
	case l.Device != nil && l.Device.Expires <= now():
		r.endLink(deviceExpired)
	case l.Held != nil && l.Held.Expires <= now():
		r.dropHeld()
	default:
		return errUnchanged
	}
	return nil
}

func (a *Accounts) wake(ctx context.Context, r *record) (err error) {
	woken := r.Wakes
	if len(woken) == 0 {
		return nil
	}
	for execution, news := range woken {
		if news.Refusal == "" {
			err = a.executions.Linked(ctx, r.User, execution, r.Source)
		} else {
			err = a.executions.LinkRefused(ctx, r.User, execution, r.Source, news.Refusal)
		}
		if err != nil {
			return err
		}
	}
	_, err = a.update(ctx, r.User, r.Source, func(r *record) error {
		maps.DeleteFunc(r.Wakes, func(execution string, news ending) bool { return woken[execution] == news })
		return nil
	})
	return err
}

func (a *Accounts) deleteSpent(ctx context.Context, r *record) error {
	spent := r.Spent
	if len(spent) == 0 {
		return nil
	}
	unlock, err := a.table.Bucket.Lock(ctx, r.id()) // so that a concurrent refresh cannot store the tokens again
	if err != nil {
		return err
	}
	defer unlock()
	for _, id := range spent {
		if err := a.options.Credentials.DeleteCredentials(ctx, r.secretKey(id)); err != nil {
			return err
		}
	}
	_, err = a.update(ctx, r.User, r.Source, func(r *record) error {
		r.Spent = slices.DeleteFunc(r.Spent, func(id string) bool { return slices.Contains(spent, id) })
		return nil
	})
	return err
}
