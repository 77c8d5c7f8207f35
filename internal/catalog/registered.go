package catalog

import (
	"context"
	"slices"
	"sync"

	"github.com/fermata/fermata/protocol"
)

// A registry holds the sources that were added at run time. There may be very many, so adding
// one rebuilds nothing, and their aliases never depend on each other.
type registry struct {
	mu        sync.RWMutex
	byAlias   map[string]map[string]*source // by alias, then by owner; if the owner "" (everyone) has an alias, nobody else does
	pools     map[string]*pool              // by owner
	overrides map[override]*source
	reserved  map[string]string // by alias, the only origin that may have it

	restorers int
	restored  chan struct{} // nil unless there are restorers
}

// An override identifies a user's own version of a configured source.
type override struct{ owner, name string }

// Register adds a source at run time, or replaces the one with its Name, Owner and Origin.
// It fails with [protocol.CodeConflict] if any other source that the same users see has its
// name or alias. A source that is configured later hides it, as do a client's own tools.
// Registered sources are not among [Catalog.Sources], and are searched by words alone.
func (c *Catalog) Register(from Source) error {
	added, err := newSource(from)
	if err != nil {
		return err
	}
	added.alias, added.origin = Alias(from.Name), from.Origin
	for _, entry := range added.entries {
		entry.registered = true
	}
	r, configured := &c.server.registered, c.server.current.Load()
	r.mu.Lock()
	defer r.mu.Unlock()
	if from.InFront {
		if from.Owner == "" || !added.canOverride(configured.sources.byName[from.Name]) {
			return protocol.Errorf(protocol.CodeConflict, "no source %q with that destination is configured for a user's own to stand in front of", from.Name)
		}
		r.overrides[override{from.Owner, from.Name}] = added
		return nil
	}
	origin, kept := r.reserved[added.alias]
	conflict := kept && origin != from.Origin || r.conflictsLocked(from.Owner, added)
	if !conflict {
		r.removeLocked(from.Owner, from.Name) // even if it is hidden now, or a stale version could reappear
	}
	if conflict || configured.taken[added.alias] || added.alias == protocol.ClientNamespace {
		return protocol.Errorf(protocol.CodeConflict, "the name %q is taken: api.%s is another source", from.Name, added.alias).
			WithHint("Register under another name.")
	}
	if r.byAlias[added.alias] == nil {
		r.byAlias[added.alias] = map[string]*source{}
	}
	if r.pools[from.Owner] == nil {
		r.pools[from.Owner] = &pool{}
	}
	r.byAlias[added.alias][from.Owner] = added
	r.pools[from.Owner].add(added)
	return nil
}

// Reserve lets only origin register sources with these names. A configured source may still use them.
func (c *Catalog) Reserve(origin string, names ...string) {
	r := &c.server.registered
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, name := range names {
		r.reserved[Alias(name)] = origin
	}
}

// Unregister drops a registered source, if there is one. Calls in flight finish. It does not check the Origin, so only the
// source's registrant may call it.
func (c *Catalog) Unregister(owner, name string) {
	r := &c.server.registered
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.overrides, override{owner, name})
	r.removeLocked(owner, name)
}

// Restoring says that stored registrations are being loaded. Until done is called, a
// source that is not known counts as loading, so that scripts wait for it and do not fail.
func (c *Catalog) Restoring() (done func()) {
	r := &c.server.registered
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.restorers++; r.restorers == 1 {
		r.restored = make(chan struct{})
	}
	return sync.OnceFunc(func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.restorers--; r.restorers == 0 {
			close(r.restored)
			r.restored = nil
		}
	})
}

// AwaitRestored waits until the stored registrations are loaded, or ctx ends. Until then, a name that looks free may
// belong to one of them.
func (c *Catalog) AwaitRestored(ctx context.Context) {
	if restored := c.server.registered.restoring(); restored != nil {
		select {
		case <-restored:
		case <-ctx.Done():
		}
	}
}

// restoring returns nil, or a channel that is closed once all stored registrations are loaded.
func (r *registry) restoring() <-chan struct{} {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.restored
}

func (r *registry) conflictsLocked(owner string, added *source) bool {
	holders := r.byAlias[added.alias]
	if old := holders[owner]; old != nil {
		return old.name != added.name || old.origin != added.origin
	}
	return holders[""] != nil || owner == "" && len(holders) > 0
}

func (r *registry) removeLocked(owner, name string) {
	alias := Alias(name)
	old := r.byAlias[alias][owner]
	if old == nil || old.name != name {
		return
	}
	if delete(r.byAlias[alias], owner); len(r.byAlias[alias]) == 0 {
		delete(r.byAlias, alias)
	}
	if r.pools[owner].remove(old); r.pools[owner].empty() {
		delete(r.pools, owner)
	}
}

// find returns user's source or everyone's, or nil.
func (r *registry) find(user, nameOrAlias string) *source {
	alias := Alias(nameOrAlias)
	r.mu.RLock()
	defer r.mu.RUnlock()
	for _, owner := range [...]string{user, ""} {
		if s := r.byAlias[alias][owner]; s != nil && (s.alias == nameOrAlias || s.name == nameOrAlias) {
			return s
		}
	}
	return nil
}

// inPlaceOf returns user's own version of a configured source, or else that source.
func (r *registry) inPlaceOf(user string, configured *source) *source {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if own := r.overrides[override{user, configured.name}]; own != nil && own.canOverride(configured) {
		return own
	}
	return configured
}

func (s *source) canOverride(configured *source) bool {
	return configured != nil && configured.destination == s.destination
}

// segments returns the segments of user's sources and of everyone's.
func (r *registry) segments(user string) (all []*segment) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	for _, owner := range slices.Compact([]string{"", user}) {
		if p := r.pools[owner]; p != nil {
			all = slices.Concat(all, p.full, p.single)
		}
	}
	return all
}
