package store

import (
	"context"
	"errors"

	"github.com/fermata/fermata/internal/store/relay"
)

const (
	topicBatches = "parcels"
	// batchesWaiting is the detail of a real notification. Periodic checks have an empty detail, and are left to [Store.findMissed].
	batchesWaiting = "wait"
	batchesRow     = "parcels"
)

var _ relay.Transport = (*Store)(nil)

// SendBatches stores batches, and wakes the nodes that they are for.
func (s *Store) SendBatches(batches []relay.Batch) error {
	w := &write{row: batchesRow}
	for _, b := range batches {
		w.add(`INSERT INTO parcels (recipient, sender, number, body) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING`, b.To, b.From, b.Number, b.Body)
	}
	if err := s.write(w); err != nil {
		return err
	}
	for _, b := range batches {
		s.Notify(b.To, topicBatches, batchesWaiting)
	}
	return nil
}

// Batches returns the batches that wait for a node, in order for each sender.
func (s *Store) Batches(ctx context.Context, node string) ([]relay.Batch, error) {
	return collect(ctx, s.db, func(b *relay.Batch) []any { return []any{&b.To, &b.From, &b.Number, &b.Body} },
		`SELECT recipient, sender, number, body FROM parcels WHERE recipient = $1 ORDER BY sender, number`, node)
}

// DiscardBatches deletes batches that have been read.
func (s *Store) DiscardBatches(batches []relay.Batch) error {
	w := &write{row: batchesRow, unhurried: true}
	for _, b := range batches {
		w.add(`DELETE FROM parcels WHERE recipient = $1 AND sender = $2 AND number = $3`, b.To, b.From, b.Number)
	}
	return s.write(w)
}

// DiscardUndeliverable deletes the batches for dead nodes.
func (s *Store) DiscardUndeliverable(ctx context.Context) error {
	recipients, err := column[string](ctx, s.db, `SELECT DISTINCT recipient FROM parcels`)
	for _, node := range recipients {
		if alive, unknown := s.Alive(ctx, node); !alive && unknown == nil {
			err = errors.Join(err, s.exec(batchesRow, `DELETE FROM parcels WHERE recipient = $1`, node))
		}
	}
	return err
}

// OnBatches is [Store.Listen] for batches. SQLite has no notifications, so prompt is false there.
func (s *Store) OnBatches(wake func()) (stop func(), prompt bool) {
	_, prompt = s.db.(*postgres)
	return s.Listen(topicBatches, func(detail string) {
		if detail == batchesWaiting {
			wake()
		}
	}), prompt
}

// OnNodes is [Store.Listen] for [TopicNodes].
func (s *Store) OnNodes(wake func()) (stop func()) {
	return s.Listen(TopicNodes, func(string) { wake() })
}
