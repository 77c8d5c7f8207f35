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

// NewWatchCache calls apply for each stored item, and from then on for each change, in order and one at a time. A nil
// value says that the item is gone; apply may never have seen that id.
func NewWatchCache[T any](ctx context.Context, from Bucket, apply func(id string, value *T)) (*WatchCache[T], error) {
	c := &WatchCache[T]{table: Table[T]{from}, apply: apply}
	if err := c.Sync(ctx); err != nil {
		return nil, err
	}
	c.stop = from.Watch(c.Sync)
	return c, nil
}

// Sync applies all that has been stored so far. A damaged item counts as gone.
func (c *WatchCache[T]) Sync(ctx context.Context) error {
	c.syncing.Lock()
	defer c.syncing.Unlock()
	items, err := c.table.Bucket.Changes(ctx, c.version)
	if err != nil {
		return err
	}
	for _, item := range items {
		value, _ := c.table.decode(item) // decode reports the damage
		c.apply(item.ID, value)
		c.version = item.Version
	}
	return nil
}

// Update is [Table.Update], and returns once the change has been applied here too.
func (c *WatchCache[T]) Update(ctx context.Context, id string, change func(old *T) (*T, error)) error {
	if err := c.table.Update(ctx, id, change); err != nil {
		return err
	}
	return c.Sync(ctx)
}

// Close stops following changes.
func (c *WatchCache[T]) Close() { c.stop() }
