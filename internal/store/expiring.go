package store

import (
	"context"
	"encoding/json"
	"strconv"
	"time"

	"github.com/fermata/fermata/internal/budget"
	"github.com/fermata/fermata/internal/store/kv"
)

const (
	sessionPrefix = "session/"
	cachePrefix   = "cache/"
	shapePrefix   = "shape/"
	shapeLifetime = 90 * 24 * time.Hour
)

// SaveSession keeps a session's data until it expires. The data counts against the quota of ctx's [kv.User].
func (s *Store) SaveSession(ctx context.Context, id string, data []byte, expires time.Time) error {
	return s.put(ctx, sessions, kv.User(ctx), sessionPrefix+id, data, expires)
}

// LoadSession returns nil if the session is unknown or has expired.
func (s *Store) LoadSession(ctx context.Context, id string) ([]byte, error) {
	return s.get(ctx, sessionPrefix+id)
}

// SaveShape keeps the learned shape of a tool's results, for 90 days from now.
func (s *Store) SaveShape(ctx context.Context, key string, data []byte) error {
	return s.put(ctx, shapes, userOf(key), shapePrefix+key, data, time.Now().Add(shapeLifetime))
}

// LoadShape returns nil if the shape is unknown or has expired.
func (s *Store) LoadShape(ctx context.Context, key string) ([]byte, error) {
	return s.get(ctx, shapePrefix+key)
}

func (s *Store) put(ctx context.Context, k *kind, user, name string, value []byte, expires time.Time) error {
	return s.writeFor(ctx, k, user, len(name)+len(value), func() (bool, error) {
		return only[bool](ctx, s.db, `SELECT length(value) >= $2 FROM expiring WHERE name = $1 AND expires_at > $3`, longName(name), len(value), time.Now().UnixMilli())
	}, func() error {
		return s.exec("expiring "+name, `
			INSERT INTO expiring (name, expires_at, value, user_name) VALUES ($1, $2, $3, NULLIF($4, ''))
			ON CONFLICT (name) DO UPDATE SET expires_at = $2, value = $3, user_name = excluded.user_name`, longName(name), expires.UnixMilli(), value, user)
	})
}

// userOf returns the user whose name, in quotes, begins the key of a cached value or a shape.
func userOf(key string) string {
	quoted, _ := strconv.QuotedPrefix(key) // a key with no quoted prefix belongs to no user
	user, _ := strconv.Unquote(quoted)
	return user
}

// get reads a value. It first charges a large one to ctx's [budget.Account], and holds no connection while it waits.
func (s *Store) get(ctx context.Context, name string) ([]byte, error) {
	for charged := int64(0); ; {
		var size int64
		var value []byte
		allowed := max(charged, smallRead)
		err := s.db.each(ctx, `SELECT length(value), CASE WHEN length(value) <= $3 THEN value END FROM expiring WHERE name = $1 AND expires_at > $2`,
			[]any{longName(name), time.Now().UnixMilli(), allowed}, func(r row) error { return r.Scan(&size, &value) })
		if err != nil || size <= allowed {
			return value, err
		}
		if err := budget.From(ctx).Wait(ctx, size-charged); err != nil {
			return nil, err
		}
		charged = size // read again; the value may have grown meanwhile
	}
}

// A Cache is a protocol.CacheProvider that outlives the process and is shared with others.
type Cache struct{ store *Store }

// Cache returns the store's cache.
func (s *Store) Cache() Cache { return Cache{s} }

// Name is "store".
func (Cache) Name() string { return "store" }

// Get returns nil if the key is absent or has expired.
func (c Cache) Get(ctx context.Context, key string) (json.RawMessage, error) {
	return c.store.get(ctx, cachePrefix+key)
}

// Set keeps value for ttl.
func (c Cache) Set(ctx context.Context, key string, value json.RawMessage, ttl time.Duration) error {
	return c.store.put(ctx, cachedValues, userOf(key), cachePrefix+key, value, time.Now().Add(ttl))
}

// Delete removes a key.
func (c Cache) Delete(_ context.Context, key string) error {
	defer c.store.usageOf(cachedValues, userOf(key)).invalidate()
	return c.store.exec("expiring "+cachePrefix+key, `DELETE FROM expiring WHERE name = $1`, longName(cachePrefix+key))
}

// Clear removes every key that starts with prefix.
func (c Cache) Clear(_ context.Context, prefix string) error {
	defer c.store.usageOf(cachedValues, userOf(prefix)).invalidate()
	return c.store.exec("expiring "+cachePrefix+prefix, `DELETE FROM expiring WHERE name >= $1 AND substr(name, 1, length($1)) = $1`, cachePrefix+prefix)
}
