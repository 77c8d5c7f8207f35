package resource

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/fermata/fermata/internal/store/kv"
	"github.com/fermata/fermata/protocol"
)

const (
	maxNameRunes = 255
	maxPerOwner  = 10_000 // deleted ones do not count
)

// Stored is a pointer to a struct that embeds [Meta].
type Stored[T any] interface {
	*T
	meta() *Meta
}

// A Set holds the resources of one kind. It is safe for concurrent use.
// The values that it hands out are shared, and must not be changed.
type Set[T any, P Stored[T]] struct {
	kind   string
	bucket kv.Bucket
	cache  *kv.WatchCache[T]

	mu      sync.Mutex
	byOwner map[string]map[string]*T // then by id
	byID    map[string]*T
	changed func(owner string, live []*T)
}

// Open loads a bucket's resources. kind, such as "agent", appears in error messages. changed is called with each owner's
// live resources, at once and after every change by any process. It must not call the set.
func Open[T any, P Stored[T]](ctx context.Context, from kv.Bucket, kind string, changed func(owner string, live []*T)) (_ *Set[T, P], err error) {
	s := &Set[T, P]{kind: kind, bucket: from, byOwner: map[string]map[string]*T{}, byID: map[string]*T{}}
	if s.cache, err = kv.NewWatchCache(ctx, from, s.apply); err != nil {
		return nil, err
	}
	s.mu.Lock()
	s.changed = changed
	s.mu.Unlock()
	s.Announce()
	return s, nil
}

// Announce calls the function given to [Open] again for every owner.
func (s *Set[T, P]) Announce() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for owner := range s.byOwner {
		s.changed(owner, s.liveLocked(owner))
	}
}

// Close stops following the bucket.
func (s *Set[T, P]) Close() { s.cache.Close() }

func (s *Set[T, P]) apply(id string, value *T) {
	if value == nil { // resources are only ever deleted softly
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.byID[id] = value
	owner := P(value).meta().Owner
	if s.byOwner[owner] == nil {
		s.byOwner[owner] = map[string]*T{}
	}
	if s.byOwner[owner][id] = value; s.changed != nil {
		s.changed(owner, s.liveLocked(owner))
	}
}

func (s *Set[T, P]) liveLocked(owner string) []*T {
	live := slices.DeleteFunc(slices.Collect(maps.Values(s.byOwner[owner])), func(value *T) bool { return P(value).meta().Deleted() })
	slices.SortFunc(live, func(a, b *T) int { return cmp.Compare(P(a).meta().ID, P(b).meta().ID) })
	return live
}

// Known returns one of owner's resources, even if it is deleted, or nil. It does no I/O,
// so it may miss what another process has just stored.
func (s *Set[T, P]) Known(owner, id string) *T {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.byOwner[owner][id]
}

// Find is [Set.Known] for a resource of any owner.
func (s *Set[T, P]) Find(id string) *T {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.byID[id]
}

// Lookup is [Set.Get], but does no I/O for a live resource that this process knows.
func (s *Set[T, P]) Lookup(ctx context.Context, owner, id string) (*T, error) {
	if value := s.Known(owner, id); value != nil && !P(value).meta().Deleted() {
		return value, nil
	}
	return s.Get(ctx, owner, id)
}

// List returns owner's live resources, oldest first.
func (s *Set[T, P]) List(ctx context.Context, owner string) ([]*T, error) {
	if err := s.cache.Sync(ctx); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.liveLocked(owner), nil
}

// Get returns a live resource. Another user's is NOT_FOUND too.
func (s *Set[T, P]) Get(ctx context.Context, owner, id string) (*T, error) {
	if err := s.cache.Sync(ctx); err != nil {
		return nil, err
	}
	switch value := s.Known(owner, id); {
	case value == nil:
		return nil, protocol.Errorf(protocol.CodeNotFound, "you have no %s %.60s", s.kind, id)
	case P(value).meta().Deleted():
		return nil, protocol.Errorf(protocol.CodeNotFound, "the %s %s is deleted", s.kind, id).WithHint("Restore it first.")
	default:
		return value, nil
	}
}

// A Check may refuse, or complete, a value that is about to be stored. It runs last,
// under the owner's lock. old is nil for a new resource. A Check may be nil.
type Check[T any] func(old, value *T) error

// Create stores value, which has a Name, under a new id.
func (s *Set[T, P]) Create(ctx context.Context, owner string, value *T, check Check[T]) (*T, error) {
	return s.write(ctx, owner, check, func(now time.Time) (old, _ *T, err error) {
		m := P(value).meta()
		*m = Meta{ID: NewID(), Owner: owner, Name: m.Name, CreatedAt: now}
		return nil, value, nil
	})
}

// Replace stores value in place of a live resource. value must have a Name, and the ID and UpdatedAt of the version that
// it was made from. If there is a later version, Replace fails with CONFLICT.
func (s *Set[T, P]) Replace(ctx context.Context, owner string, value *T, check Check[T]) (*T, error) {
	return s.write(ctx, owner, check, func(time.Time) (old, _ *T, err error) {
		m := P(value).meta()
		if old, err = s.Get(ctx, owner, m.ID); err != nil {
			return nil, nil, err
		} else if !P(old).meta().UpdatedAt.Equal(m.UpdatedAt) {
			return nil, nil, protocol.Errorf(protocol.CodeConflict, "another request has just changed the %s, so this one changed nothing", s.kind).WithHint("Send it again.")
		}
		*m = Meta{ID: m.ID, Owner: owner, Name: m.Name, CreatedAt: P(old).meta().CreatedAt}
		return old, value, nil
	})
}

// Delete hides a resource, and frees its name.
func (s *Set[T, P]) Delete(ctx context.Context, owner, id string) (*T, error) {
	return s.write(ctx, owner, nil, func(now time.Time) (old, value *T, err error) {
		if old, err = s.Get(ctx, owner, id); err == nil {
			value = new(*old)
			P(value).meta().DeletedAt = now
		}
		return old, value, err
	})
}

// Restore undoes [Set.Delete], unless the name has been taken since.
func (s *Set[T, P]) Restore(ctx context.Context, owner, id string, check Check[T]) (*T, error) {
	return s.write(ctx, owner, check, func(time.Time) (old, value *T, err error) {
		if old = s.Known(owner, id); old == nil || !P(old).meta().Deleted() {
			return nil, nil, protocol.Errorf(protocol.CodeNotFound, "you have no deleted %s %.60s", s.kind, id)
		}
		value = new(*old)
		P(value).meta().DeletedAt = time.Time{}
		return old, value, nil
	})
}

func (s *Set[T, P]) write(ctx context.Context, owner string, check Check[T], change func(now time.Time) (old, value *T, err error)) (*T, error) {
	unlock, err := s.bucket.Lock(ctx, owner)
	if err != nil {
		return nil, err
	}
	defer unlock()
	live, err := s.List(ctx, owner)
	if err != nil {
		return nil, err
	}
	now := time.Now().UTC().Truncate(time.Millisecond)
	old, value, err := change(now)
	if err != nil {
		return nil, err
	}
	if old != nil && !now.After(P(old).meta().UpdatedAt) { // UpdatedAt identifies the version, so it must increase
		now = P(old).meta().UpdatedAt.Add(time.Millisecond)
	}
	m := P(value).meta()
	if m.UpdatedAt = now; !m.Deleted() {
		err = s.checkName(m, live)
	}
	if err == nil && check != nil {
		err = check(old, value)
	}
	if err != nil {
		return nil, err
	}
	return value, s.cache.Update(kv.ForUser(context.WithoutCancel(ctx), owner), m.ID, func(*T) (*T, error) { return value, nil })
}

func (s *Set[T, P]) checkName(m *Meta, live []*T) error {
	others := slices.DeleteFunc(live, func(other *T) bool { return P(other).meta().ID == m.ID })
	switch m.Name = strings.TrimSpace(m.Name); {
	case m.Name == "":
		return Invalid("name", "required field missing")
	case utf8.RuneCountInString(m.Name) > maxNameRunes:
		return Invalid("name", "is longer than %d characters", maxNameRunes)
	case strings.ContainsFunc(m.Name, unicode.IsControl):
		return Invalid("name", "has a control character in it")
	case strings.Contains(m.Name, "*"): // in a pattern, * means every tool of a source
		return Invalid("name", "cannot hold *")
	case slices.ContainsFunc(others, func(other *T) bool { return P(other).meta().Name == m.Name }):
		return About("name", protocol.CodeConflict, "you have another %s named %q", s.kind, m.Name).WithHint("Rename or delete one of them.")
	case len(others) >= maxPerOwner:
		return protocol.Errorf(protocol.CodeConflict, "you have reached the limit of %d for each kind of resource", maxPerOwner).WithHint("Delete one first.")
	}
	return nil
}
