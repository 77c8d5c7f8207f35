package store

import (
	"context"

	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/engine/journal"
)

// Post stores signals for the execution's owner and wakes it. It does nothing if the execution has ended.
func (s *Store) Post(ctx context.Context, id string, signals []journal.Signal) error {
	w := &write{row: executionRow(id)}
	for _, signal := range signals { // FOR UPDATE keeps a signal from being stored after the final commit
		w.add(`
			INSERT INTO letters (execution_id, id, body)
			SELECT id, $2, $3 FROM executions WHERE id = $1 AND wake_at IS NOT NULL FOR UPDATE
			ON CONFLICT DO NOTHING`, id, signal.ID, codec.MustMarshal(signal))
	}
	if err := s.write(w); err != nil {
		return err
	}
	// An owner that comes later checks for signals anyway. If the owner is unknown, every node is woken.
	owner, _ := only[string](ctx, s.db, `SELECT owner FROM executions WHERE id = $1 AND owner`+isAlive, id)
	s.Notify(owner, journal.TopicDue, id)
	return nil
}

// Signals returns the signals that no commit has consumed yet, a cancellation first.
func (s *Store) Signals(ctx context.Context, id string) (signals []journal.Signal, err error) {
	err = s.db.eachShort(ctx, `SELECT body FROM letters WHERE execution_id = $1 ORDER BY id`, []any{id}, func(r row) error {
		var body []byte
		if err := r.Scan(&body); err != nil {
			return err
		}
		signals = append(signals, journal.Signal{})
		return codec.UnmarshalStored(body, &signals[len(signals)-1])
	})
	return signals, err
}

func discardSignals(w *write, c *journal.Commit, length int) {
	const discard = `DELETE FROM letters WHERE execution_id = $1 AND EXISTS (SELECT 1` + asCommitted
	r := &c.Record
	if r.Status.Ended() && r.Length > 0 {
		w.add(discard+` AND wake_at IS NULL)`, r.ID, r.Fence, length)
		return
	}
	for _, id := range c.Read {
		w.add(discard+`) AND id = $4`, r.ID, r.Fence, length, id)
	}
}
