package services

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"

	"github.com/fermata/fermata/protocol"
)

// Notifications are journalled, so those of one task have a budget.
const (
	maxNoticeBytes = 1 << 20
	noticeOverhead = 100
)

var errUnsent = errors.New("the task did not leave")

// An assignment is a task that an instance has yet to answer.
type assignment struct {
	name    string
	emit    func(protocol.Event)
	noticed int          // bytes of notifications; only the reading goroutine uses it
	outcome chan outcome // buffered, with capacity 1
}

type outcome struct {
	result json.RawMessage
	err    error
}

// do sends a task and waits for its result. The protocol cannot cancel one, so when ctx
// ends, the service carries on and its result is dropped.
func (i *instance) do(ctx context.Context, task Task, emit func(protocol.Event)) (json.RawMessage, error) {
	id, a := rand.Text(), &assignment{name: task.name(), emit: emit, outcome: make(chan outcome, 1)}
	i.assigned.Store(id, a)
	defer i.assigned.Delete(id)
	i.registering.RLock()
	sent := i.send(ctx, taskMessage(id, task))
	i.registering.RUnlock()
	if !sent {
		return nil, errUnsent
	}
	select {
	case o := <-a.outcome:
		return o.result, o.err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case <-i.readDone:
	}
	if len(a.outcome) > 0 { // it answered, and then left
		o := <-a.outcome
		return o.result, o.err
	}
	return nil, outcomeUnknown(a.name, "the service disconnected")
}

func (i *instance) gone() bool { return i.life.Err() != nil }

func (*instance) suspect() bool { return false }

func outcomeUnknown(tool, cause string) error {
	return protocol.Errorf(protocol.CodeOutcomeUnknown, "%s was sent, but %s before it replied", tool, cause).
		WithHint("It may have taken effect. Check with a read before calling it again.")
}

// settle ends the task that m is about. If the task is not open on this connection, no error is sent back, since an error
// frame crashes a Node service that has no error listener.
func (i *instance) settle(m message, result json.RawMessage, err error) {
	if a, ok := i.assigned.LoadAndDelete(m.taskID()); ok {
		a.(*assignment).outcome <- outcome{result, err}
	} else {
		i.logger.Debug("ignored a service's result for a task that is not open on its connection")
	}
}

func (i *instance) notify(m message) {
	found, ok := i.assigned.Load(m.taskID())
	if !ok {
		return
	}
	a := found.(*assignment)
	if a.noticed > maxNoticeBytes {
		return
	}
	event := m.event()
	if a.noticed += noticeOverhead + min(len(m.content.Raw), maxTextBytes+maxDataBytes); a.noticed > maxNoticeBytes {
		event = protocol.Event{Log: &protocol.LogEntry{Level: "warn", Message: a.name + " sends too many notifications; the rest are dropped"}}
	}
	a.emit(event)
}
