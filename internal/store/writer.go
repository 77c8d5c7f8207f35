package store

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/fermata/fermata/internal/engine/journal"
)

// unhurriedDelay is how long a write that is not urgent waits for others to share its transaction.
const unhurriedDelay = 10 * time.Millisecond

// A write is a list of statements that take effect together. All are known beforehand, so no transaction stays open
// while a process computes or is frozen. Each must be conditional or idempotent, and those after a refused one must
// change nothing, since PostgreSQL runs them anyway.
type write struct {
	statements []statement
	// row names what the write locks. Each transaction sorts its writes by row, so transactions cannot deadlock.
	row       string
	unhurried bool
	// maybeCommitted says that an earlier attempt may have been committed. If the retry is then refused, wasCommitted tells
	// whether the earlier attempt is the reason, in which case the write has succeeded.
	maybeCommitted bool
	wasCommitted   func() (bool, error)

	refused, failed error
	done            chan struct{}
}

type statement struct {
	query   string
	args    []any
	refusal error // the write's result if the statement changes no row
}

func (w *write) add(query string, args ...any) { w.require(nil, query, args...) }

func (w *write) require(refusal error, query string, args ...any) {
	w.statements = append(w.statements, statement{query, args, refusal})
}

// isRefused records that statement s changed that many rows, and reports whether w has been refused.
func (w *write) isRefused(s statement, changed int64) bool {
	if changed == 0 && w.refused == nil {
		w.refused = s.refusal
	}
	return w.refused != nil
}

// write returns once w is on disk. It cannot be cancelled, since the caller must learn the outcome. If that is still
// unknown after one retry, the error is [journal.ErrUnconfirmed].
func (s *Store) write(w *write) error {
	s.writer.do(w)
	if errors.Is(w.failed, journal.ErrUnconfirmed) {
		w.maybeCommitted, w.unhurried = true, false
		s.writer.do(w)
	}
	if w.maybeCommitted && w.failed == nil && w.refused != nil && w.wasCommitted != nil {
		var wasCommitted bool
		if wasCommitted, w.failed = w.wasCommitted(); wasCommitted {
			w.refused = nil
		}
	}
	if w.maybeCommitted && w.failed != nil {
		return unconfirmed(w.failed)
	}
	return cmp.Or(w.failed, w.refused)
}

// exec is a write of one statement.
func (s *Store) exec(row, query string, args ...any) error {
	return s.write(&write{row: row, statements: []statement{{query: query, args: args}}})
}

func unconfirmed(err error) error {
	if errors.Is(err, journal.ErrUnconfirmed) {
		return err
	}
	return fmt.Errorf("%w: %w", journal.ErrUnconfirmed, err)
}

// unreachable is the error of a transaction that could not begin.
type unreachable struct{ error }

// A writer groups concurrent writes into one transaction, and so one fsync. The caller that gets a slot commits all the
// queued writes.
type writer struct {
	db    database
	slots chan struct{} // holds a token for each transaction under way

	mu     sync.Mutex
	queue  []*write
	closed bool // set while holding every slot
}

func newWriter(db database, writers int) *writer {
	return &writer{db: db, slots: make(chan struct{}, writers)}
}

func (w *writer) do(mine *write) {
	mine.done = make(chan struct{})
	w.mu.Lock()
	w.queue = append(w.queue, mine)
	first := len(w.queue) == 1
	w.mu.Unlock()

	if mine.unhurried && first {
		time.Sleep(unhurriedDelay)
	}
	if !mine.unhurried || first { // otherwise the first in the queue writes it too
		select {
		case <-mine.done:
		case w.slots <- struct{}{}:
			w.writeQueue()
			<-w.slots
		}
	}
	<-mine.done
}

func (w *writer) writeQueue() {
	w.mu.Lock()
	group := w.queue
	w.queue = nil
	w.mu.Unlock()
	if len(group) == 0 {
		return
	}
	slices.SortStableFunc(group, func(a, b *write) int { return cmp.Compare(a.row, b.row) })

	// One write too large for the disk must not fail those that would fit.
	if err := w.writeGroup(group); len(group) > 1 && rolledBack(err) {
		for i := range group {
			_ = w.writeGroup(group[i : i+1])
		}
	}
	for _, each := range group {
		close(each.done)
	}
}

// rolledBack reports whether err is from a transaction that began and was certainly rolled back.
func rolledBack(err error) bool {
	_, neverBegan := errors.AsType[unreachable](err)
	return err != nil && !neverBegan && !errors.Is(err, journal.ErrUnconfirmed)
}

var errClosed = unreachable{errors.New("the store is closed")}

// writeGroup sets the outcome of every write, and returns the error that failed them all.
func (w *writer) writeGroup(group []*write) (err error) {
	for _, each := range group {
		each.refused = nil
	}
	if err = errClosed; !w.closed {
		err = w.db.transact(group)
	}
	for _, each := range group {
		each.failed = err
	}
	return err
}

// close makes the writes that are queued, and fails all later ones.
func (w *writer) close() {
	for range cap(w.slots) {
		w.slots <- struct{}{}
	}
	w.writeQueue()
	w.closed = true
	for range cap(w.slots) {
		<-w.slots
	}
}
