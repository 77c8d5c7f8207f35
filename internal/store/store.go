// Package store keeps executions, sessions, cached values and buckets, in SQLite or PostgreSQL.
//
// A write returns only once it is on disk, and concurrent writes share one fsync. Several processes may open one store;
// each is a node that owns executions while it lives. The SQL is written once, in PostgreSQL's dialect. Each backend
// only runs it, tracks live nodes, and carries notifications.
package store

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fermata/fermata/internal/budget/wait"
)

// A database hides the differences between SQLite and PostgreSQL.
type database interface {
	// each runs a query and calls scan on every row.
	each(ctx context.Context, query string, args []any, scan func(row) error) error
	// eachShort is each for a short query in the path of a commit. Its scan must not use the store.
	eachShort(ctx context.Context, query string, args []any, scan func(row) error) error
	// transact makes the writes in one transaction, and sets the err of those that are refused.
	transact(group []*write) error
	// node is this process's current name. leased is nil while other nodes must count it as alive.
	node() string
	leased() error
	// confirmAlive checks a node that matched [isAlive]. Only SQLite has more to check: its lock file.
	confirmAlive(node string) bool
	// send takes a notification to other processes, without waiting.
	send(notification)
	// reclaim gives back the disk that deleted rows took.
	reclaim(ctx context.Context) error
	close() error
}

type row interface{ Scan(into ...any) error }

// These SQL conditions follow a node's name. SQLite has no nodes table: there both are true, and confirmAlive decides.
const (
	isAlive = ` IN (SELECT id FROM nodes)`
	isDead  = ` NOT IN (SELECT id FROM nodes)`
)

// A Store is one process's access to a database. It is safe for concurrent use.
type Store struct {
	db         database
	writer     *writer
	listeners  *listeners
	watches    sync.Map     // the sync function of each [kv.Bucket.Watch], by pointer
	caughtUp   atomic.Int64 // the version of the items at the last [Store.CatchUp]
	damage     damage
	quotas     Quotas
	usages     sync.Map // usageKey to *usage
	localLocks sync.Map // a lock's name to a channel that is closed on its release
	// lookahead is how far ahead [Store.Due] looks, to bridge the time until it is next called.
	lookahead time.Duration
	open      context.Context // ends with Close
	close     func() error
}

// newStore returns a store that runs up to writers transactions at once, and wakes every listener each tick.
func newStore(db database, l *listeners, writers int, tick time.Duration) *Store {
	open, end := context.WithCancel(context.Background())
	s := &Store{open: open, db: db, writer: newWriter(db, writers), listeners: l}
	recheck := wait.NewNotifier()
	s.Listen(topicBuckets, func(bucket string) {
		if bucket == "" {
			recheck.Notify()
		}
	})
	stop := wait.Spawn(func(ctx context.Context) { s.findMissed(ctx, recheck) }, func(ctx context.Context) { l.tick(ctx, tick) })
	s.close = sync.OnceValue(func() error {
		end()
		stop()
		s.writer.close()
		return db.close()
	})
	return s
}

// Close ends this node, so that others may adopt whatever it still owns.
func (s *Store) Close() error { return s.close() }

// collect returns a T for each row that a query finds. fields says where in a T the columns go.
func collect[T any](ctx context.Context, db database, fields func(*T) []any, query string, args ...any) (values []T, err error) {
	err = db.each(ctx, query, args, func(r row) error {
		values = append(values, *new(T))
		return r.Scan(fields(&values[len(values)-1])...)
	})
	return values, err
}

// column returns the one value of each row that a query finds.
func column[T any](ctx context.Context, db database, query string, args ...any) ([]T, error) {
	return collect(ctx, db, func(value *T) []any { return []any{value} }, query, args...)
}

// only is column for a query that finds at most one row. Without any, the value is zero.
func only[T any](ctx context.Context, db database, query string, args ...any) (value T, err error) {
	err = db.each(ctx, query, args, func(r row) error { return r.Scan(&value) })
	return value, err
}
