package store

import (
	"context"
	"database/sql"
	"time"

	"github.com/fermata/fermata/internal/budget"
	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/engine/journal"
)

// asCommitted selects the execution $1 if a commit has left it with the fence $2 and the length $3.
const asCommitted = ` FROM executions WHERE id = $1 AND fence = $2 AND length = $3`

// Commit appends to a journal and updates its record, all or nothing. It fails with
// [journal.ErrFenced] unless this node lives and owns it, with the record's Fence and Length.
func (s *Store) Commit(ctx context.Context, c journal.Commit) error {
	entries, err := journal.Encode(c.Entries)
	if err != nil {
		return err
	}
	r, self := &c.Record, s.Node()
	length, owner := r.Length+len(c.Entries), self
	if c.Release || r.Status.Ended() {
		owner = ""
	}
	w := &write{row: executionRow(r.ID), unhurried: c.Unhurried, maybeCommitted: c.Again, wasCommitted: func() (bool, error) {
		return only[bool](context.WithoutCancel(ctx), s.db, `SELECT owner = $4`+asCommitted, r.ID, r.Fence, length, owner)
	}}
	writeRecord(w, &c, length, self, owner)
	if len(entries) > 0 {
		w.add(`INSERT INTO journal (execution, position, entries) SELECT seq, $4, $5`+asCommitted+` ON CONFLICT DO NOTHING`,
			r.ID, r.Fence, length, r.Length, entries)
	}
	addTerms(w, c.Entries, r.ID, r.Fence, length)
	discardSignals(w, &c, length)
	if err = s.write(w); err == nil {
		s.usageOf(journals, r.User).add(int64(len(entries)), 0)
	}
	if err == nil && c.Release && !r.Status.Ended() && r.WakeAt <= time.Now().Add(s.lookahead).UnixMilli() {
		s.listeners.wake(journal.TopicDue, "")
	}
	return err
}

func executionRow(id string) string { return "execution " + id }

func writeRecord(w *write, c *journal.Commit, length int, self, owner string) {
	const update = `UPDATE executions SET length = $3, detail = $5, updated_at = $6, writes = $7`
	const ifCurrent = ` WHERE id = $1 AND fence = $2 AND owner` + isAlive
	r := &c.Record
	args := []any{r.ID, r.Fence, length, owner, r.Detail, r.UpdatedAt, r.Writes}
	if c.Routine { // SQLite rewrites the indexes of every column that is set, changed or not
		w.require(journal.ErrFenced, update+ifCurrent+` AND owner = $4 AND length = $8`, append(args, r.Length)...)
		return
	}
	args = append(args, string(r.Status), string(r.PauseReason), r.OutcomeUnknown, r.NeedsPerson, sql.NullInt64{Int64: r.WakeAt, Valid: !r.Status.Ended()})
	if r.Length > 0 {
		w.require(journal.ErrFenced, update+`, owner = $4, status = $8, pause_reason = $9, outcome_unknown = $10, needs_person = $11, wake_at = $12`+
			ifCurrent+` AND owner = $13 AND length = $14`, append(args, self, r.Length)...)
		return
	}
	if r.Key != "" || r.Continues != "" { // an insert with the same key blocks, so order locks by the key
		w.row = "key " + r.Continues + " " + r.Key
	}
	w.require(journal.ErrTaken, `
		INSERT INTO executions (id, fence, length, owner, detail, updated_at, writes, status, pause_reason, outcome_unknown, needs_person, wake_at,
			created_at, user_name, idempotency_key, continues, home, indexed)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, NULLIF($15, ''), NULLIF($16, ''), $17, TRUE)
		ON CONFLICT DO NOTHING`, append(args, r.CreatedAt, r.User, r.Key, r.Continues, string(codec.MustMarshal(r.Config)))...)
}

// smallRead is how many bytes may be read without waiting for room in the memory budget.
const smallRead = 64 << 10

// Load returns an execution's record and entries, as of one moment. A large journal is charged to ctx's [budget.Account].
func (s *Store) Load(ctx context.Context, id string) (record journal.Record, _ []journal.Entry, err error) {
	var size int64
	err = s.db.each(ctx, `SELECT `+recordColumns+`, (SELECT COALESCE(SUM(length(entries)), 0) FROM journal WHERE execution = seq)
		FROM executions WHERE id = $1`, []any{id}, func(r row) (err error) {
		record, err = s.scanRecord(r, &size)
		return err
	})
	if err == nil && size > smallRead {
		err = budget.From(ctx).Wait(ctx, size)
	}
	if err != nil {
		return record, nil, err
	}
	// Entries never change, so the record's length selects those that it describes.
	entries, err := s.appendEntries(ctx, make([]journal.Entry, 0, record.Length), id, 0, int64(record.Length)-1)
	if err == nil && len(entries) == 0 {
		err = journal.ErrNotFound
	}
	return record, entries, err
}

// appendEntries reads the commits at the positions from first to last.
func (s *Store) appendEntries(ctx context.Context, entries []journal.Entry, id string, first, last int64) ([]journal.Entry, error) {
	err := s.db.each(ctx, `SELECT entries FROM journal JOIN executions ON execution = seq WHERE id = $1 AND position BETWEEN $2 AND $3 ORDER BY position`,
		[]any{id, first, last}, func(r row) (err error) {
			var lines sql.RawBytes
			if err = r.Scan(&lines); err == nil {
				entries, err = journal.Decode(entries, lines)
			}
			return err
		})
	return entries, err
}

// Claim makes this node the owner of an execution that nobody living owns, and returns
// the new fence. It fails with [journal.ErrFenced] if r is out of date.
func (s *Store) Claim(_ context.Context, r journal.Record) (int64, error) {
	if r.Owned {
		return 0, journal.ErrFenced
	}
	w := &write{row: executionRow(r.ID)}
	w.require(journal.ErrFenced, `UPDATE executions SET owner = $1, fence = fence + 1 WHERE id = $2 AND fence = $3 AND length = $4`,
		s.Node(), r.ID, r.Fence, r.Length)
	return r.Fence + 1, s.write(w)
}
