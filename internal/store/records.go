package store

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/protocol"
)

const (
	summaryColumns = `id, user_name, status, pause_reason, detail, outcome_unknown, created_at, updated_at, writes`
	recordColumns  = summaryColumns + `, COALESCE(idempotency_key, ''), COALESCE(continues, ''), COALESCE(wake_at, 0), fence, length, home,
		owner, owner` + isAlive + `, EXISTS (SELECT 1 FROM letters WHERE execution_id = executions.id)`

	pruneBatch = 500 // executions a transaction, so that commits are not held up
)

func summaryFields(s *protocol.ExecutionSummary) []any {
	return []any{&s.ID, &s.User, &s.Status, &s.PauseReason, &s.Detail, &s.OutcomeUnknown, &s.CreatedAt, &s.UpdatedAt, &s.Writes}
}

// scanRecord reads recordColumns, and any that follow them into more.
func (s *Store) scanRecord(rows row, more ...any) (r journal.Record, err error) {
	var config string
	var alive bool
	fields := append(summaryFields(&r.ExecutionSummary), &r.Key, &r.Continues, &r.WakeAt, &r.Fence, &r.Length, &config, &r.Owner, &alive, &r.HasSignals)
	if err := rows.Scan(append(fields, more...)...); err != nil {
		return r, err
	}
	r.Owned = alive && r.Owner != s.Node() && s.db.confirmAlive(r.Owner)
	return r, codec.Unmarshal([]byte(config), &r.Config)
}

// records returns the readable records along with any error, so that one damaged record does not block the others.
func (s *Store) records(ctx context.Context, query string, args ...any) (records []journal.Record, damage error) {
	err := s.db.each(ctx, query, args, func(rows row) error {
		if r, err := s.scanRecord(rows); err != nil {
			damage = fmt.Errorf("the record of execution %s is damaged: %w", r.ID, err)
		} else {
			records = append(records, r)
		}
		return nil
	})
	return records, errors.Join(damage, err)
}

// Record returns an execution's record without its journal, or the zero record if there is none.
func (s *Store) Record(ctx context.Context, id string) (record journal.Record, err error) {
	err = s.db.each(ctx, `SELECT `+recordColumns+` FROM executions WHERE id = $1`, []any{id}, func(r row) (err error) {
		record, err = s.scanRecord(r)
		return err
	})
	return record, err
}

// Conflicts returns the executions that have r's Key or continue the same one.
func (s *Store) Conflicts(ctx context.Context, r journal.Record) ([]journal.Record, error) {
	return s.records(ctx, `
		SELECT `+recordColumns+` FROM executions WHERE user_name = $1 AND idempotency_key = $2
		UNION ALL SELECT `+recordColumns+` FROM executions WHERE continues = $3`, r.User, r.Key, r.Continues)
}

// Due returns the executions that have signals, or whose wake-up time comes before the next periodic [journal.TopicDue]
// notification. It may leave out those that another node owns.
func (s *Store) Due(ctx context.Context, now time.Time) ([]journal.Record, error) {
	const from = `SELECT ` + recordColumns + ` FROM executions WHERE (owner = $2 OR owner` + isDead + `) AND `
	return s.records(ctx, from+`wake_at <= $1 UNION ALL `+from+`id IN (SELECT execution_id FROM letters)`,
		now.Add(s.lookahead).UnixMilli(), s.Node())
}

// Prune deletes the executions that ended before cutoff, and all expired values, and frees their disk space. Nodes that
// prune at once delete in the same order, so they cannot deadlock.
func (s *Store) Prune(ctx context.Context, cutoff time.Time) error {
	for ctx.Err() == nil {
		batch, err := column[int64](ctx, s.db, `SELECT seq FROM executions WHERE wake_at IS NULL AND updated_at < $1 ORDER BY seq LIMIT $2`,
			cutoff.UnixMilli(), pruneBatch)
		if err != nil {
			return err
		}
		if len(batch) == 0 {
			now := time.Now().UnixMilli()
			return errors.Join(s.exec("expiring ", `DELETE FROM expiring WHERE expires_at <= $1`, now),
				s.exec(itemsRow, `DELETE FROM items WHERE expires_at <= $1`, now), s.db.reclaim(ctx))
		}
		w := &write{row: "ended"}
		for _, seq := range batch {
			w.add(`DELETE FROM journal WHERE execution = $1`, seq)
			w.add(`DELETE FROM terms WHERE execution = $1`, seq)
			w.add(`DELETE FROM executions WHERE seq = $1`, seq)
		}
		if err := s.write(w); err != nil {
			return err
		}
	}
	return ctx.Err()
}
