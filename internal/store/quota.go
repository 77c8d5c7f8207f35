package store

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/fermata/fermata/protocol"
)

// Quotas bound the bytes that one user stores. The zero value is ready to use.
type Quotas struct {
	Journals int64 // default 10 GiB
	Data     int64 // for each other kind, so that a full cache cannot block sign-in; default 512 MiB
}

// SetQuotas must come before any write.
func (s *Store) SetQuotas(q Quotas) { s.quotas = q }

// A kind is stored data that has a quota of its own.
type kind struct {
	name, remedy string
	sum          string // selects the bytes of the user $1 at the time $2
}

// rowOverhead is about what a row costs besides its value, so that empty ones count too.
const rowOverhead = 128

func sumExpiring(prefix string) string {
	return `SELECT COALESCE(SUM(128 + length(name) + length(value)), 0) FROM expiring
		WHERE user_name = $1 AND name LIKE '` + prefix + `%' AND expires_at > $2`
}

var (
	journals = &kind{"executions", "Those under way can still finish. Room returns as limits.retention deletes ended ones",
		`SELECT COALESCE(SUM(length(entries)), 0) FROM executions JOIN journal ON execution = seq WHERE user_name = $1 AND CAST($2 AS BIGINT) > 0`}
	cachedValues = &kind{"cached values", "Delete some, or let them expire", sumExpiring(cachePrefix)}
	sessions     = &kind{"sessions", "Reuse a session, or let some expire", sumExpiring(sessionPrefix)}
	shapes       = &kind{"learned shapes", "Let some expire", sumExpiring(shapePrefix)}
	definitions  = &kind{"agents and tools", "Make some smaller. Deleted ones count, since they can be restored",
		`SELECT COALESCE(SUM(128 + length(id) + length(body)), 0) FROM items WHERE user_name = $1 AND expires_at > $2`}
)

const (
	// A process measures a user's stored bytes again after writing 1/measuresPerQuota of the quota. That is how it learns
	// what other processes wrote, and what was stored before it started.
	measuresPerQuota = 64
	// remeasureAfter is how long a user over quota is refused before their usage is measured again.
	remeasureAfter = time.Second
)

// A usage estimates one user's bytes of one kind in memory, so that a write costs no more SQL.
type usage struct {
	measuring sync.Mutex

	mu         sync.Mutex
	measured   int64
	measuredAt time.Time // zero once something was deleted
	written    int64     // since measuredAt; an overwrite counts in full
	reserved   int64     // by writes under way
}

type usageKey struct {
	kind *kind
	user string
}

func (s *Store) usageOf(k *kind, user string) *usage {
	u, ok := s.usages.Load(usageKey{k, user})
	if !ok {
		u, _ = s.usages.LoadOrStore(usageKey{k, user}, new(usage))
	}
	return u.(*usage)
}

func (u *usage) add(written, reserved int64) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.written, u.reserved = u.written+written, u.reserved+reserved
}

func (u *usage) invalidate() {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.measuredAt = time.Time{}
}

// estimate reports whether what is reserved fits, and whether to measure before relying on that.
func (u *usage) estimate(limit int64) (fits, stale bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.measured+u.written+u.reserved <= limit {
		return true, u.written > limit/measuresPerQuota
	}
	return false, u.written > 0 && u.measured <= limit || time.Since(u.measuredAt) > remeasureAfter
}

// CheckQuota refuses a user who has no room for another execution. No commit is ever refused,
// so those that have begun can be answered, cancelled and finished.
func (s *Store) CheckQuota(ctx context.Context, user string) error {
	return s.check(ctx, journals, user)
}

func (s *Store) check(ctx context.Context, k *kind, user string) error {
	u := s.usageOf(k, user)
	setting, limit := "dataStorage", cmp.Or(s.quotas.Data, 512<<20)
	if k == journals {
		setting, limit = "journalStorage", cmp.Or(s.quotas.Journals, 10<<30)
	}
	fits, stale := u.estimate(limit)
	switch {
	case stale && !fits:
		u.measuring.Lock()
	case stale && u.measuring.TryLock(): // one caller measures, and the others carry on
	case fits:
		return nil
	default:
		return errFull(k, setting, limit)
	}
	defer u.measuring.Unlock()
	if _, stale = u.estimate(limit); stale {
		if err := s.measure(ctx, k, user); err != nil {
			return unavailable(err)
		}
	}
	if fits, _ = u.estimate(limit); !fits {
		return errFull(k, setting, limit)
	}
	return nil
}

func (s *Store) measure(ctx context.Context, k *kind, user string) error {
	u := s.usageOf(k, user)
	u.mu.Lock()
	counted := u.written
	u.mu.Unlock()
	bytes, err := only[int64](ctx, s.db, k.sum, user, time.Now().UnixMilli())
	if err == nil {
		u.mu.Lock()
		defer u.mu.Unlock()
		u.measured, u.measuredAt, u.written = bytes, time.Now(), u.written-counted
	}
	return err
}

func errFull(k *kind, setting string, limit int64) error {
	return protocol.Errorf(protocol.CodeTooLarge, "there is no room for more of this user's %s, which may take %g MiB in the store", k.name, float64(limit)/(1<<20)).
		WithHint("%s. The server's operator can raise limits.%s.", k.remedy, setting)
}

// writeFor makes a write of size bytes under a user's quota, or under none if user is "".
// A user over quota may still replace a value with one no larger; shrinks reports whether this write does.
func (s *Store) writeFor(ctx context.Context, k *kind, user string, size int, shrinks func() (bool, error), write func() error) error {
	if user == "" {
		return write()
	}
	u, bytes := s.usageOf(k, user), int64(size+rowOverhead)
	u.add(0, bytes)
	if err := s.check(ctx, k, user); err != nil {
		if allowed, _ := shrinks(); !allowed { // if it cannot tell, the refusal stands
			u.add(0, -bytes)
			return err
		}
		defer u.invalidate()
	}
	defer u.add(bytes, -bytes)
	return write()
}
