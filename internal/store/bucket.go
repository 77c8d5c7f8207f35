package store

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/store/kv"
	"github.com/fermata/fermata/protocol"
)

// deletionLife is how long a deleted item's row stays, so that a disconnected process still learns of the deletion.
const deletionLife = 7 * 24 * time.Hour

// ClusterBucket holds what the nodes of a database agree on. [Move] counts a database with only this bucket as empty.
const ClusterBucket = "cluster"

// itemsRow is the [write.row] of every write to a bucket, since they all lock the one row of item_clock.
const itemsRow = "items"

// Bucket returns the bucket of that name, which is part of the stored format.
func (s *Store) Bucket(name string) kv.Bucket { return itemBucket{s, name} }

type itemBucket struct {
	store *Store
	name  string
}

func (s itemBucket) Get(ctx context.Context, id string) (kv.Item, error) {
	items, err := s.items(ctx, `id = $3 AND body IS NOT NULL`, id)
	if len(items) == 0 {
		return kv.Item{ID: id}, err
	}
	return items[0], err
}

// underPrefix selects the ids with a prefix. $3 is the prefix, and $4 is the prefix followed by lastRune.
const underPrefix, lastRune = `id >= $3 AND id < $4 AND body IS NOT NULL`, "\U0010FFFF"

func (s itemBucket) List(ctx context.Context, prefix string) ([]kv.Item, error) {
	items, err := s.items(ctx, underPrefix, prefix, prefix+lastRune)
	slices.SortFunc(items, func(a, b kv.Item) int { return cmp.Compare(a.ID, b.ID) }) // escaping may change the SQL order
	return items, err
}

func (s itemBucket) Last(ctx context.Context, prefix string, skip, limit int) ([]kv.Item, int, error) {
	total, err := only[int](ctx, s.store.db, `SELECT COUNT(*) FROM items WHERE shelf = $1 AND expires_at > $2 AND `+underPrefix,
		s.name, time.Now().UnixMilli(), prefix, prefix+lastRune)
	if err != nil {
		return nil, 0, unavailable(err)
	}
	items, err := s.items(ctx, underPrefix+` ORDER BY id DESC LIMIT $5 OFFSET $6`, prefix, prefix+lastRune, limit, skip)
	return items, total, err
}

const notAhead = `version <= (SELECT version FROM item_clock)`

func (s itemBucket) Changes(ctx context.Context, since int64) ([]kv.Item, error) {
	// Skip a damaged version that is ahead of item_clock: the reader would advance to it, and miss every later change.
	return s.items(ctx, `version > $3 AND `+notAhead+` ORDER BY version`, since)
}

func (s itemBucket) items(ctx context.Context, condition string, args ...any) ([]kv.Item, error) {
	items, err := collect(ctx, s.store.db, func(item *kv.Item) []any { return []any{&item.ID, &item.Version, &item.Body} },
		`SELECT id, CAST(version AS BIGINT) AS number, body FROM items WHERE shelf = $1 AND expires_at > $2 AND `+condition,
		append([]any{s.name, time.Now().UnixMilli()}, args...)...)
	if err != nil {
		return nil, unavailable(err)
	}
	return items, nil
}

func (s itemBucket) Put(ctx context.Context, id string, body []byte, expected int64, expires time.Time) error {
	put := func() error { return s.put(ctx, id, body, expected, expires) }
	if body == nil {
		return put()
	}
	const deletionMark = 128 // growth allowed over quota, so that a resource can be marked deleted
	return s.store.writeFor(ctx, definitions, kv.User(ctx), len(id)+len(body), func() (bool, error) {
		return only[bool](ctx, s.store.db, `SELECT length(body) >= $3 FROM items WHERE shelf = $1 AND id = $2 AND body IS NOT NULL`, s.name, id, len(body)-deletionMark)
	}, put)
}

func (s itemBucket) put(ctx context.Context, id string, body []byte, expected int64, expires time.Time) error {
	now, until := time.Now(), int64(math.MaxInt64)
	if body == nil {
		until = now.Add(deletionLife).UnixMilli()
	} else if !expires.IsZero() {
		until = expires.UnixMilli()
	}
	w := &write{row: itemsRow, wasCommitted: func() (bool, error) {
		item, err := s.Get(context.WithoutCancel(ctx), id)
		if err == nil && (body == nil || !bytes.Equal(item.Body, body)) { // we cannot tell whether this write was committed
			err = journal.ErrUnconfirmed
		}
		return true, err
	}}
	var stored any // NULL for a deletion
	if body != nil {
		stored = body
	}
	// Writers queue for item_clock's row lock, so versions are in commit order.
	w.add(`UPDATE item_clock SET version = version + 1`)
	w.require(kv.ErrChanged, `
		INSERT INTO items (shelf, id, version, expires_at, body, user_name)
		SELECT $1, $2, version, $3, $4, NULLIF($7, '') FROM item_clock
		WHERE CAST($5 AS BIGINT) IN (-1, COALESCE((SELECT version FROM items WHERE shelf = $1 AND id = $2 AND expires_at > $6 AND body IS NOT NULL), 0))
		ON CONFLICT (shelf, id) DO UPDATE SET version = excluded.version, expires_at = excluded.expires_at, body = excluded.body, user_name = excluded.user_name`,
		s.name, id, until, stored, expected, now.UnixMilli(), kv.User(ctx))
	err := s.store.write(w)
	if err == nil && s.name != locksBucket {
		s.store.Notify("", topicBuckets, s.name)
	}
	if err != nil && !errors.Is(err, kv.ErrChanged) {
		return unavailable(err)
	}
	return err
}

func unavailable(cause error) error {
	return protocol.Errorf(protocol.CodeStoreUnavailable, "the store cannot be reached: %v", cause).WithHint("Try again shortly.")
}
