package kv

import (
	"context"
	"sync"
)

// A WatchCache tells its owner of every change to a table whose items never expire, whichever
// process made it, so that the owner can serve reads from memory.
type WatchCache[T any] struct {
	table Table[T]
	apply func(id string, value *T)
	stop  func()

	syncing sync.Mutex
	version int64
}

// NewWatchCache calls apply for each stored item, and from then on for each change, in order
// and one at a time. A nil value says that the item is gone, and may name one never seen.
func NewWatchCache[T any](ctx context.Context, from Bucket, apply func(id string, value *T)) (*WatchCache[T], error) {
	m := &WatchCache[T]{table: Table[T]{from}, apply: apply}
	if err := m.Sync(ctx); err != nil {
		return nil, err
	}
	m.stop = from.Watch(m.Sync)
	return m, nil
}

// Sync applies all that has been stored so far. A damaged item counts as gone.
func (m *WatchCache[T]) Sync(ctx context.Context) error {
	m.syncing.Lock()
	defer m.syncing.Unlock()
	items, err := m.table.Bucket.Changes(ctx, m.version)
	if err != nil {
		return err
	}
	for _, item := range items {
		value, _ := m.table.decode(item) // which reports the damage
		m.apply(item.ID, value)
		m.version = item.Version
	}
	return nil
}

// Update is [Table.Update], and returns once the change has been applied here too.
func (m *WatchCache[T]) Update(ctx context.Context, id string, change func(old *T) (*T, error)) error {
	if err := m.table.Update(ctx, id, change); err != nil {
		return err
	}
	return m.Sync(ctx)
}

// Close stops following changes.
func (m *WatchCache[T]) Close() { m.stop() }
