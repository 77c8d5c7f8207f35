// Package kv keeps what a server remembers besides executions: keys, accounts,
// registrations and agents.
//
// A [Bucket] holds one kind of item, by id. Every write is conditional and durable, and
// every process on the store learns of it. A [Table] gives the items a type, and a [WatchCache]
// keeps them in memory. The package knows no database: the store implements Bucket.
package kv

import (
	"context"
	"errors"
	"time"
)

// Special values for the version that [Bucket.Put] expects.
const (
	Absent int64 = 0
	Any    int64 = -1
)

// ErrChanged refuses a write to an item that is not as the writer expected.
var ErrChanged = errors.New("the item was changed meanwhile")

// An Item is a stored value. One that is absent has no Body, and one that was never
// written has no Version either.
type Item struct {
	ID      string
	Version int64 // grows with every write to the store
	Body    []byte
}

// A Bucket holds items of one kind. It is safe for concurrent use. An error other than [ErrChanged]
// has the code STORE_UNAVAILABLE, or TOO_LARGE for a write past the quota of a [ForUser].
type Bucket interface {
	// Get returns the version [Absent] for an item that is absent or has expired.
	Get(ctx context.Context, id string) (Item, error)
	// List returns the items whose ids start with prefix, in the order of their ids.
	List(ctx context.Context, prefix string) ([]Item, error)
	// Last returns one page of List's items in reverse order, and the total number of items.
	Last(ctx context.Context, prefix string, skip, limit int) (items []Item, total int, err error)
	// Put writes an item that has the expected version, and returns once it is on disk.
	// A nil body deletes it. With a zero time it never expires.
	Put(ctx context.Context, id string, body []byte, expected int64, expires time.Time) error
	// Changes returns what was written or deleted since a version, oldest first. Expiry does not count as a change.
	Changes(ctx context.Context, since int64) ([]Item, error)
	// Watch calls sync on another goroutine: at once, soon after each write to the bucket by any
	// process, and again after a failure. The store also calls it to catch up on demand. stop waits for that goroutine.
	Watch(sync func(context.Context) error) (stop func())
	// Lock waits until no living process holds the id's lock. It lapses after [LockLife].
	Lock(ctx context.Context, id string) (unlock func(), err error)
	// ReportDamage tells the operator of an item that cannot be decoded.
	ReportDamage(item Item)
}

// LockLife is how long a lock lasts if its holder is alive but stuck.
const LockLife = 2 * time.Minute

type userKey struct{}

// ForUser returns a context whose writes count against what user may store.
func ForUser(ctx context.Context, user string) context.Context {
	return context.WithValue(ctx, userKey{}, user)
}

// User returns the user that [ForUser] put in ctx, or "".
func User(ctx context.Context) string {
	user, _ := ctx.Value(userKey{}).(string)
	return user
}
