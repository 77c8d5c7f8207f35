package store

import (
	"context"
	"errors"
	"time"

	"github.com/fermata/fermata/internal/budget/wait"
)

const (
	// topicBuckets is notified of writes. The detail is the bucket's name, or anyBucket.
	topicBuckets, anyBucket = "shelves", "*"
	// syncRetry is how long a watch waits after it could not reach the store.
	syncRetry = time.Second
)

// findMissed polls for bucket writes whose notification was lost. The same query checks for relay batches, so an idle
// relay needs no query of its own.
func (s *Store) findMissed(ctx context.Context, recheck wait.Notifier) {
	for seen := int64(0); recheck.Wait(ctx); {
		version, hasBatches := seen, false
		// On failure, the next periodic check tries again.
		_ = s.db.each(ctx, `SELECT version, EXISTS (SELECT 1 FROM parcels WHERE recipient = $1) FROM item_clock`,
			[]any{s.Node()}, func(r row) error { return r.Scan(&version, &hasBatches) })
		if version != seen {
			seen = version
			s.listeners.wake(topicBuckets, anyBucket)
		}
		if hasBatches {
			s.listeners.wake(topicBatches, batchesWaiting)
		}
	}
}

func (s itemBucket) Watch(sync func(context.Context) error) (stop func()) {
	changed := wait.NewNotifier()
	s.store.watches.Store(&sync, nil)
	stopListening := s.store.Listen(topicBuckets, func(bucket string) {
		if bucket == s.name || bucket == anyBucket {
			changed.Notify()
		}
	})
	stopSyncing := wait.Spawn(func(ctx context.Context) {
		for ctx.Err() == nil {
			var retry <-chan time.Time
			if sync(ctx) != nil {
				retry = time.After(syncRetry)
			}
			select {
			case <-ctx.Done():
			case <-changed:
			case <-retry:
			}
		}
	})
	return func() {
		s.store.watches.Delete(&sync)
		stopListening()
		stopSyncing()
	}
}

// CatchUp returns once every watch cache has seen all writes so far, by any process. The caches follow within moments
// anyway, so call it only when a write that was just acknowledged must be visible.
func (s *Store) CatchUp(ctx context.Context) error {
	version, err := only[int64](ctx, s.db, `SELECT version FROM item_clock`)
	if err != nil || version == s.caughtUp.Load() {
		return err
	}
	for sync := range s.watches.Range {
		err = errors.Join(err, (*sync.(*func(context.Context) error))(ctx))
	}
	if err == nil {
		s.caughtUp.Store(version)
	}
	return err
}
