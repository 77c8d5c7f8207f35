package store

import (
	"context"
	"sync"
	"time"

	"github.com/fermata/fermata/internal/budget/wait"
)

// A notification wakes a topic's listeners on one node, or on all.
type notification struct{ node, topic, detail string }

// Notify wakes a topic's listeners on one node, or on all if node is "". It never blocks and costs no fsync. Call it
// after the write that it announces. It may be lost, so listeners must rely on the tables. topic must have no spaces,
// and detail must be short, such as an id.
func (s *Store) Notify(node, topic, detail string) {
	self := s.Node()
	if node == "" || node == self {
		s.listeners.wake(topic, detail)
	}
	if node != self {
		s.db.send(notification{node, topic, detail})
	}
}

// Listen has wake called with the detail of each notification on a topic, until stop is called.
// It is called with "" whenever notifications may have been missed: on PostgreSQL after an outage
// and every few seconds, and on SQLite, which carries none between processes, ten times a
// second. It must not block, and may be called concurrently, or once more during stop.
func (s *Store) Listen(topic string, wake func(detail string)) (stop func()) {
	added := &listener{topic, wake}
	s.listeners.all.Store(added, nil)
	return func() { s.listeners.all.Delete(added) }
}

type listener struct {
	topic string
	wake  func(detail string)
}

// listeners are few and long-lived: each feature registers one, and tracks its own waiters.
type listeners struct {
	all sync.Map // of *listener
}

func (l *listeners) wake(topic, detail string) {
	for key := range l.all.Range {
		if each := key.(*listener); each.topic == topic {
			each.wake(detail)
		}
	}
}

func (l *listeners) wakeAll() {
	for key := range l.all.Range {
		key.(*listener).wake("")
	}
}

func (l *listeners) tick(ctx context.Context, interval time.Duration) {
	for wait.Sleep(ctx, interval) {
		l.wakeAll()
	}
}
