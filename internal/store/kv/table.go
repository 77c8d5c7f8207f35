package kv

import (
	"context"
	"errors"
	"time"
)

// A Table is a bucket whose items are values of T, stored as JSON. Later releases must read
// what this one stores, so T may gain fields, but none may change.
type Table[T any] struct{ Bucket Bucket }

// Get returns nil for an item that is absent or has expired. With [ErrDamaged], the version is still good.
func (t Table[T]) Get(ctx context.Context, id string) (value *T, version int64, err error) {
	item, err := t.Bucket.Get(ctx, id)
	if err != nil {
		return nil, 0, err
	}
	value, err = t.decode(item)
	return value, item.Version, err
}

// List returns the values whose ids start with prefix, in the order of their ids. It leaves out damaged ones.
func (t Table[T]) List(ctx context.Context, prefix string) ([]*T, error) {
	items, err := t.Bucket.List(ctx, prefix)
	return t.decodeAll(items), err
}

// Last is [Bucket.Last].
func (t Table[T]) Last(ctx context.Context, prefix string, skip, limit int) (values []*T, total int, err error) {
	items, total, err := t.Bucket.Last(ctx, prefix, skip, limit)
	return t.decodeAll(items), total, err
}

// Put is [Bucket.Put]. A nil value deletes the item.
func (t Table[T]) Put(ctx context.Context, id string, value *T, expected int64, expires time.Time) (err error) {
	var body []byte
	if value != nil {
		if body, err = encode(value); err != nil {
			return err
		}
	}
	return t.Bucket.Put(ctx, id, body, expected, expires)
}

// Update stores the result of change, with no expiry. A nil argument means that the item is absent, and a nil result
// deletes it. If another writer got there first, change is called again with the new value.
func (t Table[T]) Update(ctx context.Context, id string, change func(old *T) (*T, error)) error {
	for ctx.Err() == nil {
		value, version, err := t.Get(ctx, id)
		if err != nil {
			return err
		}
		if value, err = change(value); err != nil {
			return err
		}
		if err := t.Put(ctx, id, value, version, time.Time{}); !errors.Is(err, ErrChanged) {
			return err
		}
	}
	return context.Cause(ctx)
}

// Take deletes an item and returns it. If several callers race, only one gets it, and the others get nil.
func (t Table[T]) Take(ctx context.Context, id string) (*T, error) {
	for {
		value, version, err := t.Get(ctx, id)
		if value == nil || err != nil {
			return nil, err
		}
		if err := t.Put(ctx, id, nil, version, time.Time{}); err == nil {
			return value, nil
		} else if !errors.Is(err, ErrChanged) {
			return nil, err
		}
	}
}
