package client

import (
	"cmp"
	"context"
	"time"

	"github.com/fermata/fermata/protocol"
)

// How long a run waits for its handlers before it asks the server again.
const (
	pausedPoll  = 500 * time.Millisecond // while paused: someone else may answer, or a timer may fire
	runningPoll = 10 * time.Millisecond  // while the script is still running
	busyWait    = 100 * time.Millisecond
	heldTimeout = 45 * time.Second // longer than the server takes to drop a dead connection
	gatherFor   = time.Millisecond // wait for more answers, to send them in one request
)

// follow answers the callbacks in each reply by resume, until there is nothing left to do.
// On a live connection the first reply is usually the last.
func (r *run) follow(x *protocol.Execution) (*protocol.Execution, error) {
	for !x.Status.Ended() {
		r.take(x.Callbacks)
		paused := x.Status == protocol.StatusPaused
		if err := r.awaitHandlers(paused); err != nil {
			return nil, err
		}
		answers, more := r.collect(x.Callbacks)
		idle := len(answers) == 0 && !more && !r.awaitsAnother() && !r.ended.Load()
		// Two early replies in a row mean that this server is not running the execution, so stop polling it.
		if idle && (paused || r.cutShort > 1) || r.within(time.Hour) <= 0 {
			break
		}
		var err error
		if x, err = r.resume(nil, answers, more); err != nil {
			return nil, err
		}
	}
	return x, nil
}

// take starts or finds a task for each open callback that this run should answer, and withdraws the tasks of closed ones.
func (r *run) take(open []protocol.Callback) {
	known, heldSince := r.tasks, r.heldSince
	r.tasks, r.heldSince = map[string]*task{}, time.Time{}
	byLink := map[string]*task{} // the calls that wait on one link share a task
	for _, callback := range open {
		if r.sent[callback.ID] || !r.client.handles(r.services, callback.Type) {
			continue
		}
		if r.heldByAnother(callback) {
			r.heldSince = cmp.Or(heldSince, time.Now())
			continue
		}
		t, link := known[callback.ID], linkOf(callback)
		if shared := byLink[link]; shared != nil {
			t = shared
		} else if t == nil || t.callback.ID != callback.ID {
			t = r.client.take(callback, r)
			go r.watch(t)
		}
		if r.tasks[callback.ID] = t; link != "" {
			byLink[link] = t
		}
	}
	for id, t := range known {
		if r.tasks[id] == nil && id == t.callback.ID {
			r.client.cache.withdraw(keyOf(t.callback))
		}
	}
}

// heldByAnother reports whether another connection is running a tool call. On a live connection, a
// redelivered call that this client never received can only have gone to another.
func (r *run) heldByAnother(callback protocol.Callback) bool {
	return r.client.live && callback.Redelivered && !r.client.cache.holds(callback)
}

// awaitsAnother reports whether to keep waiting for another connection to answer its call, or to be dropped.
func (r *run) awaitsAnother() bool {
	return !r.heldSince.IsZero() && time.Since(r.heldSince) < heldTimeout
}

func (r *run) watch(t *task) {
	select {
	case <-t.done:
		r.taskDone.Notify()
	case <-r.ctx.Done():
	}
}

// awaitHandlers returns once the handlers have finished, or soon after the first answer, or
// when it is time to ask the server again.
func (r *run) awaitHandlers(paused bool) error {
	patience := runningPoll
	if paused {
		patience = pausedPoll
	}
	timer := time.NewTimer(r.within(patience))
	defer timer.Stop()
	for gathering := false; r.ctx.Err() == nil; {
		answered, running := r.progress()
		if !running && (answered || !r.awaitsAnother()) {
			return nil
		}
		if answered && !gathering {
			gathering = true
			timer.Reset(gatherFor)
		}
		select {
		case <-r.taskDone:
		case <-r.ctx.Done():
		case <-timer.C:
			return nil
		}
	}
	return context.Cause(r.ctx)
}

func (r *run) progress() (answered, running bool) {
	for _, t := range r.tasks {
		finished := t.finished()
		answered, running = answered || finished && t.answer != nil, running || !finished
	}
	return answered, running
}

// collect returns as many finished answers as fit a request, and whether more are to come.
func (r *run) collect(open []protocol.Callback) (answers []protocol.Answer, more bool) {
	size := 0
	for _, callback := range open {
		switch t := r.tasks[callback.ID]; {
		case t == nil:
		case !t.finished():
			more = true
		case t.answer == nil:
		case size > 0 && size+t.size() > protocol.MaxValueBytes:
			more = true
		default:
			answers = append(answers, protocol.Answer{ID: callback.ID, Result: t.answer.Result, Error: t.answer.Error})
			size += t.size()
		}
	}
	return answers, more
}
