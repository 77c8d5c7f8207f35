package store

import (
	"context"
	"errors"
	"time"

	"github.com/fermata/fermata/internal/budget/wait"
	"github.com/fermata/fermata/internal/store/kv"
)

const (
	locksBucket = "locks"
	// lockPoll is how often a process looks at a lock that another holds.
	lockPoll = 20 * time.Millisecond
)

// Lock stores an item that names the holding node, so that a dead node's lock can be taken at once.
func (s itemBucket) Lock(ctx context.Context, id string) (unlock func(), err error) {
	store, name := s.store, s.name+"/"+id
	unlockLocally, err := store.lockLocally(ctx, name)
	if err != nil {
		return nil, err
	}
	holder, err := store.acquire(ctx, name)
	unlock = func() {
		defer unlockLocally()
		if holder != "" && store.release(name, holder) != nil {
			go store.releaseLater(name, holder)
		}
	}
	if err != nil {
		unlock() // the lock may have been stored despite the error
		return nil, err
	}
	return unlock, nil
}

// release must be called with the local lock held.
func (s *Store) release(name, holder string) error {
	locks := s.Bucket(locksBucket)
	held, err := locks.Get(s.open, name)
	if string(held.Body) != holder {
		return err
	}
	return locks.Put(s.open, name, nil, held.Version, time.Time{})
}

// releaseLater retries a release that failed, so other nodes need not wait for the lock to expire.
func (s *Store) releaseLater(name, holder string) {
	ctx, cancel := context.WithTimeout(s.open, kv.LockLife)
	defer cancel()
	for failed := true; failed && wait.Sleep(ctx, reconnectDelay); {
		if unlockLocally, err := s.lockLocally(ctx, name); err == nil {
			failed = s.release(name, holder) != nil
			unlockLocally()
		}
	}
}

// lockLocally lets one goroutine of this process at a time try for a lock.
func (s *Store) lockLocally(ctx context.Context, name string) (end func(), err error) {
	mine := make(chan struct{})
	for {
		other, taken := s.localLocks.LoadOrStore(name, mine)
		if !taken {
			return func() { s.localLocks.Delete(name); close(mine) }, nil
		}
		select {
		case <-other.(chan struct{}):
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// acquire takes the lock, and returns the node name stored in it. If it returns both a name and an error, the lock may be held.
func (s *Store) acquire(ctx context.Context, name string) (string, error) {
	for locks := s.Bucket(locksBucket); ; {
		held, err := locks.Get(ctx, name)
		if err != nil {
			return "", err
		}
		self, taken := s.Node(), false
		if holder := string(held.Body); holder != self {
			if taken, err = s.Alive(ctx, holder); err != nil {
				return "", unavailable(err)
			}
		}
		if !taken {
			err := locks.Put(ctx, name, []byte(self), held.Version, time.Now().Add(kv.LockLife))
			if !errors.Is(err, kv.ErrChanged) {
				return self, err
			}
		}
		if !wait.Sleep(ctx, lockPoll) {
			return "", context.Cause(ctx)
		}
	}
}
