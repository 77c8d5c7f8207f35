// Package services makes tools of services that connect to us and speak the Agent Swarm
// Protocol, in either generation of its SDK.
//
// A name belongs to its first owner until an admin removes it, and its tools stay known
// while no instance is connected. A task is sent once, and only the connection that got it
// can answer it, whichever process that is connected to.
// The package checks no key and decides no policy.
package services

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/fermata/fermata/internal/budget"
	"github.com/fermata/fermata/internal/catalog"
	"github.com/fermata/fermata/internal/store/kv"
	"github.com/fermata/fermata/internal/store/relay"
	"github.com/fermata/fermata/protocol"
)

const (
	// connectWait is how long a task waits for an instance. It outlasts the five seconds after which the original SDKs reconnect.
	connectWait           = 7 * time.Second
	maxServicesPerUser    = 1000
	maxConnectionsPerUser = 1024
)

// Options configure a [Hub].
type Options struct {
	Bucket  kv.Bucket
	Catalog *catalog.Catalog
	// Policy marks the tools that only read, and says which ask.
	Policy func(catalog.Source) catalog.Source
	// Relay reaches the instances that are connected to other processes, which list them in Instances.
	Relay     *relay.Exchange
	Instances kv.Bucket
	Budget    *budget.Budget // that services' messages draw on
	Logger    *slog.Logger   // default slog.Default
}

// A Hub keeps the services of a server. It is safe for concurrent use.
type Hub struct {
	options Options
	stored  *kv.WatchCache[registration]
	pool    *pool
	cluster *cluster
	life    context.Context
	end     context.CancelFunc
	serving sync.WaitGroup

	registerTimeout time.Duration

	changing sync.Mutex // held from reading the store until the write that depends on the read

	mu          sync.Mutex
	known       map[string]*registration // as stored, by name
	published   map[string]*registration // as the catalogue has them
	connections map[string]int           // by user
}

// New puts the stored services in the catalogue, and follows what other processes store.
func New(ctx context.Context, options Options) (_ *Hub, err error) {
	options.Logger = cmp.Or(options.Logger, slog.Default())
	h := &Hub{
		options: options, pool: newPool(), registerTimeout: 10 * time.Second,
		known: map[string]*registration{}, published: map[string]*registration{}, connections: map[string]int{},
	}
	if h.stored, err = kv.NewWatchCache(ctx, options.Bucket, h.follow); err != nil {
		return nil, err
	}
	if h.cluster, err = joinCluster(ctx, h.pool, options.Relay, options.Instances); err != nil {
		h.stored.Close()
		return nil, err
	}
	h.life, h.end = context.WithCancel(context.WithoutCancel(ctx))
	return h, nil
}

// Close ends the connections, and any that come later. Registrations stay stored.
func (h *Hub) Close() {
	h.mu.Lock()
	h.end()
	h.mu.Unlock()
	h.serving.Wait()
	h.cluster.leave()
	h.stored.Close()
}

// follow brings the catalogue and the connections into line with a stored change.
func (h *Hub) follow(name string, stored *registration) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if old := h.known[name]; old != nil && (stored == nil || stored.Owner != old.Owner) {
		h.pool.disconnect(old.address())
	}
	if h.known[name] = stored; stored == nil {
		delete(h.known, name)
	}
	h.syncCatalogLocked(name)
}

// syncCatalogLocked makes the catalogue's entry for a name match the store's.
func (h *Hub) syncCatalogLocked(name string) {
	stored := h.known[name]
	if shown := h.published[name]; shown != nil && (stored == nil || stored.Owner != shown.Owner) {
		h.options.Catalog.Unregister("", name)
		delete(h.published, name)
	}
	if stored == nil {
		return
	}
	if err := h.publishLocked(stored); err != nil {
		h.options.Logger.Warn("scripts cannot reach a registered service", "service", name, "error", err)
	}
}

func (h *Hub) publishLocked(r *registration) error {
	err := h.options.Catalog.Register(r.source(h.pool, h.options.Policy))
	if shown := h.published[r.Name]; err == nil {
		h.published[r.Name] = r
	} else if shown != nil && shown.Owner == r.Owner && protocol.CodeOf(err) == protocol.CodeConflict {
		delete(h.published, r.Name) // a configured source has taken the name
	}
	return err
}

// Republish offers every service to the catalogue again, for a new [Options.Policy] or new configured sources.
func (h *Hub) Republish() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for name := range h.known {
		h.syncCatalogLocked(name)
	}
}

// register stores r, unless its name is another's, and then lets the instance take tasks.
func (h *Hub) register(ctx context.Context, r *registration, i *instance) error {
	h.changing.Lock()
	defer h.changing.Unlock()
	if !h.isStored(r) {
		if err := h.store(ctx, r); err != nil {
			return err
		}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if stored := h.known[r.Name]; stored == nil || stored.Owner != r.Owner {
		return protocol.Errorf(protocol.CodeConflict, "the service %q was removed meanwhile", r.Name).WithHint("Register again.")
	}
	if err := h.publishLocked(r); err != nil { // a source may have been configured since it was stored
		return err
	}
	h.pool.add(i, r)
	return nil
}

// isStored reports whether r is already stored unchanged, which saves a write for each instance and reconnection.
func (h *Hub) isStored(r *registration) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return r.sameAs(h.known[r.Name])
}

// store publishes r in the catalogue before writing it, so that a name that the catalogue refuses is never stored.
func (h *Hub) store(ctx context.Context, r *registration) error {
	h.options.Catalog.AwaitRestored(ctx)
	err := h.stored.Update(ctx, r.Name, func(old *registration) (*registration, error) {
		h.mu.Lock()
		defer h.mu.Unlock()
		switch {
		case old != nil && old.Owner != r.Owner:
			return nil, protocol.Errorf(protocol.CodeConflict, "the service %q belongs to another user", r.Name).
				WithHint("Register under another name, or have an admin remove that service.")
		case old != nil:
			r.RegisteredAt = old.RegisteredAt
		case h.ownedLocked(r.Owner) >= maxServicesPerUser:
			return nil, protocol.Errorf(protocol.CodeTooLarge, "a user may register %d services", maxServicesPerUser).
				WithHint("Have an admin remove those that are no longer used.")
		}
		return r, h.publishLocked(r)
	})
	if err != nil {
		h.mu.Lock()
		defer h.mu.Unlock()
		if h.published[r.Name] == r {
			h.syncCatalogLocked(r.Name)
		}
	}
	return err
}

func (h *Hub) ownedLocked(user string) (count int) {
	for _, r := range h.known {
		if r.Owner == user {
			count++
		}
	}
	return count
}

// List describes every service, with its connections to any process.
func (h *Hub) List(ctx context.Context) ([]protocol.Service, error) {
	if err := h.stored.Sync(ctx); err != nil {
		return nil, err
	}
	elsewhere, err := h.cluster.askOthers(ctx)
	if err != nil {
		return nil, err
	}
	all, instances := append(h.pool.localInstances(), elsewhere...), map[Address][]protocol.ServiceInstance{}
	slices.SortFunc(all, oldestFirst)
	for _, info := range all {
		instances[info.Address] = append(instances[info.Address], info.ServiceInstance)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	services := make([]protocol.Service, 0, len(h.known))
	for _, name := range slices.Sorted(maps.Keys(h.known)) {
		service := h.known[name].describe()
		service.Instances = instances[h.known[name].address()]
		service.Status = statusOf(service.Instances)
		if h.published[name] == nil {
			service.Error = "another source has its name"
		}
		services = append(services, service)
	}
	return services, nil
}

// Remove deletes a service, frees its name and ends its connections. It returns the removed service.
func (h *Hub) Remove(ctx context.Context, name string) (*protocol.Service, error) {
	h.changing.Lock()
	defer h.changing.Unlock()
	var removed protocol.Service
	err := h.stored.Update(ctx, sourceName(name), func(old *registration) (*registration, error) {
		if old == nil {
			return nil, protocol.Errorf(protocol.CodeNotFound, "there is no service %.100q", name).
				WithHint("Give its name as %s has it.", protocol.MethodServicesList)
		}
		removed = old.describe()
		return nil, nil
	})
	if err != nil {
		return nil, err
	}
	return &removed, nil
}
