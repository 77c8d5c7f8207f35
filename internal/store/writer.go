package store

import (
	"context"
	"database/sql"
	"errors"
	"sync"
	"time"
)

// unhurriedDelay is how long a write that nobody waits for looks for company.
const unhurriedDelay = 10 * time.Millisecond

// A writer groups concurrent writes into one transaction, and so one fsync.
// Whichever caller gets the turn writes for all who are queued.
type writer struct {
	turn chan struct{} // holds a token while tx is in use
	tx   transaction

	mu    sync.Mutex
	queue []*write
}

type write struct {
	apply func(*transaction) error
	err   error
	done  chan struct{}
}

// A refusal fails one write, which has changed nothing. Any other error fails its group.
type refusal struct{ error }

func newWriter(ctx context.Context, db *sql.DB) (*writer, error) {
	conn, err := db.Conn(ctx)
	if err != nil {
		return nil, err
	}
	return &writer{turn: make(chan struct{}, 1), tx: transaction{conn: conn, statements: map[string]*sql.Stmt{}}}, nil
}

// do returns once apply's changes are on disk. It cannot be cancelled, since the
// caller must learn whether they are.
func (w *writer) do(unhurried bool, apply func(*transaction) error) error {
	mine := &write{apply: apply, done: make(chan struct{})}
	w.mu.Lock()
	w.queue = append(w.queue, mine)
	first := len(w.queue) == 1
	w.mu.Unlock()

	switch {
	case unhurried && !first: // it goes with the one ahead
		<-mine.done
		return mine.err
	case unhurried:
		time.Sleep(unhurriedDelay)
	}
	select {
	case <-mine.done:
	case w.turn <- struct{}{}:
		w.writeQueue()
		<-w.turn
	}
	return mine.err
}

func (w *writer) writeQueue() {
	w.mu.Lock()
	group := w.queue
	w.queue = nil
	w.mu.Unlock()

	// One write too large for the disk must not fail those that would fit.
	if err := w.writeGroup(group); err != nil && len(group) > 1 && !errors.Is(err, errCannotBegin) {
		for i := range group {
			_ = w.writeGroup(group[i : i+1])
		}
	}
	for _, each := range group {
		close(each.done)
	}
}

var errCannotBegin = errors.New("cannot begin a transaction")

// writeGroup sets every write's err, and returns the error that failed them all.
func (w *writer) writeGroup(group []*write) error {
	if len(group) == 0 {
		return nil
	}
	err := w.transact(group)
	if err != nil {
		_, _ = w.tx.exec("ROLLBACK") // SQLite may have done so already
		for _, each := range group {
			each.err = err
		}
	}
	return err
}

func (w *writer) transact(group []*write) error {
	if _, err := w.tx.exec("BEGIN IMMEDIATE"); err != nil {
		return errors.Join(errCannotBegin, err)
	}
	for _, each := range group {
		each.err = each.apply(&w.tx)
		if refused, ok := errors.AsType[refusal](each.err); ok {
			each.err = refused.error
		} else if each.err != nil {
			return each.err
		}
	}
	_, err := w.tx.exec("COMMIT")
	return err
}

func (w *writer) close() error {
	w.turn <- struct{}{}
	defer func() { <-w.turn }()
	w.writeQueue()
	for _, statement := range w.tx.statements {
		_ = statement.Close()
	}
	clear(w.tx.statements)
	return w.tx.conn.Close()
}

// A transaction runs statements on the writing connection, preparing each once.
type transaction struct {
	conn       *sql.Conn
	statements map[string]*sql.Stmt
}

// exec returns how many rows the statement changed.
func (t *transaction) exec(query string, args ...any) (int64, error) {
	ctx := context.Background()
	if t.statements[query] == nil {
		statement, err := t.conn.PrepareContext(ctx, query) //nolint:sqlclosecheck // closed with the writer
		if err != nil {
			return 0, err
		}
		t.statements[query] = statement
	}
	result, err := t.statements[query].ExecContext(ctx, args...)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

// change is exec for a statement that is refused with reason if it changes no row.
func (t *transaction) change(reason error, query string, args ...any) error {
	changed, err := t.exec(query, args...)
	if err == nil && changed == 0 {
		return refusal{reason}
	}
	return err
}

// exec is a write of one statement.
func (w *writer) exec(query string, args ...any) error {
	return w.do(false, func(tx *transaction) error {
		_, err := tx.exec(query, args...)
		return err
	})
}
