package store

import (
	"context"
	"database/sql"

	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/journal"
)

// Commit appends to a journal and updates its record, all or nothing. It fails with
// [journal.ErrFenced] unless the record's Fence and Length are those stored.
func (s *Store) Commit(_ context.Context, c journal.Commit) error {
	entries, err := journal.Encode(c.Entries)
	if err != nil {
		return err
	}
	return s.writer.do(c.Unhurried, func(tx *transaction) error {
		if err := s.writeRecord(tx, &c); err != nil {
			return err
		}
		if len(entries) > 0 {
			_, err := tx.exec(`INSERT INTO journal (execution, position, entries) SELECT seq, $2, $3 FROM executions WHERE id = $1`,
				c.Record.ID, c.Record.Length, entries)
			if err != nil {
				return err
			}
		}
		return discardLetters(tx, &c)
	})
}

func (s *Store) writeRecord(tx *transaction, c *journal.Commit) error {
	r := &c.Record
	owner, wakeAt := s.node.id, sql.NullInt64{Int64: r.WakeAt, Valid: !r.Status.Ended()}
	if c.Release || r.Status.Ended() {
		owner = ""
	}
	args := []any{
		r.ID, r.Fence, r.Length + len(c.Entries), owner, wakeAt,
		string(r.Status), string(r.PauseReason), r.Detail, r.OutcomeUnknown, r.UpdatedAt,
	}
	if r.Length > 0 {
		return tx.change(journal.ErrFenced, `
			UPDATE executions SET length = $3, owner = $4, wake_at = $5,
				status = $6, pause_reason = $7, detail = $8, outcome_unknown = $9, updated_at = $10
			WHERE id = $1 AND fence = $2 AND length = $11 AND owner = $12`, append(args, r.Length, s.node.id)...)
	}
	return tx.change(journal.ErrTaken, `
		INSERT INTO executions (id, fence, length, owner, wake_at, status, pause_reason, detail, outcome_unknown, updated_at,
			created_at, user_name, idempotency_key, continues, home)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, NULLIF($13, ''), NULLIF($14, ''), $15)
		ON CONFLICT DO NOTHING`, append(args, r.CreatedAt, r.User, r.Key, r.Continues, string(codec.MustMarshal(r.Home)))...)
}

// Load returns an execution's record and entries, as of one moment.
func (s *Store) Load(ctx context.Context, id string) (journal.Record, []journal.Entry, error) {
	var record journal.Record
	err := s.each(ctx, `SELECT `+recordColumns+` FROM executions WHERE id = $1`, []any{id}, func(rows *sql.Rows) (err error) {
		record, err = s.scanRecord(rows)
		return err
	})
	if err != nil {
		return record, nil, err
	}
	// Entries never change, so the record's length selects those that it describes.
	entries := make([]journal.Entry, 0, record.Length)
	err = s.each(ctx, `
		SELECT entries FROM journal JOIN executions ON execution = seq
		WHERE id = $1 AND position < $2 ORDER BY position`, []any{id, record.Length}, func(rows *sql.Rows) (err error) {
		var lines sql.RawBytes
		if err := rows.Scan(&lines); err != nil {
			return err
		}
		entries, err = journal.Decode(entries, lines)
		return err
	})
	if err == nil && len(entries) == 0 {
		err = journal.ErrNotFound
	}
	return record, entries, err
}

// Claim makes this node the owner of an execution that nobody living owns, and returns
// the new fence. It fails with [journal.ErrFenced] if r is out of date.
func (s *Store) Claim(_ context.Context, r journal.Record) (int64, error) {
	if r.Owned {
		return 0, journal.ErrFenced
	}
	return r.Fence + 1, s.writer.do(false, func(tx *transaction) error {
		return tx.change(journal.ErrFenced,
			`UPDATE executions SET owner = $1, fence = fence + 1 WHERE id = $2 AND fence = $3 AND length = $4`,
			s.node.id, r.ID, r.Fence, r.Length)
	})
}
