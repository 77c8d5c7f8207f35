// Package providers is the registry of provider agents: HTTP services that register
// themselves, are found by what they do, and have their tasks called as tools.
//
// Registrations and track records are in buckets, so every process on the store has them,
// and secrets are with the credentials. An id belongs to its first owner. A call is sent
// again only after a 429. The package speaks no HTTP to its users, and decides no policy.
package providers

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fermata/fermata/internal/catalog"
	"github.com/fermata/fermata/internal/outbound"
	"github.com/fermata/fermata/internal/source/providers/ranking"
	"github.com/fermata/fermata/internal/store/kv"
	"github.com/fermata/fermata/protocol"
)

const defaultPageSize = 100

// Options configure a [Registry]. All are required.
type Options struct {
	Agents, Records kv.Bucket
	Credentials     protocol.AuthProvider
	Catalog         *catalog.Catalog
	// Adjust applies the registry's policy to a source: which tools need approval, and which are reads.
	Adjust func(catalog.Source) catalog.Source
	Client *outbound.Client // must have a Guard, since providers choose their own endpoints
	Logger *slog.Logger
}

// A Registry holds the provider agents. It is safe for concurrent use.
type Registry struct {
	options Options
	pacers  pacers
	stop    context.CancelFunc

	restored chan struct{} // closed once the next three are set
	agents   *kv.WatchCache[registration]
	records  *records
	failure  error

	mu      sync.RWMutex
	byID    map[string]*member
	members []*member // the values of byID, as a slice for searches to scan
}

// A member is a loaded registration. Registering again replaces it with a new member.
type member struct {
	*registration
	profile *ranking.Profile
	track   *track
	secret  atomic.Pointer[string] // nil until it is needed

	problem error // why its tools are not in the catalogue; guarded by the registry's mu
}

func (m *member) Profile() *ranking.Profile { return m.profile }
func (m *member) Merit() float64            { return m.track.merit() }

// Open returns at once, and loads the stored agents in the background. Methods that need them wait for the load.
func Open(options Options) *Registry {
	ctx, stop := context.WithCancel(context.Background())
	r := &Registry{options: options, stop: stop, restored: make(chan struct{}), byID: map[string]*member{}}
	done := options.Catalog.Restoring()
	go func() {
		defer close(r.restored)
		defer done()
		if r.failure = r.restore(ctx); r.failure != nil && ctx.Err() == nil {
			options.Logger.Error("the provider agents cannot be loaded", "error", r.failure)
		}
	}()
	return r
}

func (r *Registry) restore(ctx context.Context) (err error) {
	if r.records, err = openRecords(ctx, r.options.Records, r.options.Logger); err != nil {
		return err
	}
	r.agents, err = kv.NewWatchCache(ctx, r.options.Agents, func(id string, stored *registration) {
		if ctx.Err() == nil {
			r.apply(id, stored)
		}
	})
	return err
}

func (r *Registry) ready(ctx context.Context) error {
	select {
	case <-r.restored:
		return r.failure
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Close stores the outcomes that are still in memory.
func (r *Registry) Close() {
	r.stop()
	<-r.restored
	if r.agents != nil {
		r.agents.Close()
	}
	if r.records != nil {
		r.records.close()
	}
}

// apply applies one change in the bucket. All processes see changes in the same order, so they agree on who owns a name.
func (r *Registry) apply(id string, stored *registration) {
	var added *member
	if stored != nil {
		added = &member{registration: stored, profile: ranking.NewProfile(&stored.Agent), track: r.records.track(stored.Record)}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if old := r.byID[id]; old != nil {
		if old.problem == nil && (added == nil || added.source() != old.source()) {
			r.options.Catalog.Unregister("", old.source())
		}
		if added == nil || added.Record != old.Record {
			r.records.forget(old.Record)
		}
		r.members = slices.DeleteFunc(r.members, func(m *member) bool { return m == old })
		delete(r.byID, id)
	}
	if added != nil {
		r.members, r.byID[id] = append(r.members, added), added
		r.publishLocked(added)
	}
}

func (r *Registry) publishLocked(m *member) {
	if m.problem = r.options.Catalog.Register(r.sourceOf(m)); m.problem != nil {
		r.options.Logger.Warn("a provider agent's tools are left out", "agent", m.Agent.ID, "error", m.problem)
	}
}

// Republish offers every agent to the catalogue again, for a new [Options.Adjust] or new configured sources.
func (r *Registry) Republish() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, m := range r.members {
		r.publishLocked(m)
	}
}

// member finds an agent, even one that another process has only just stored.
func (r *Registry) member(ctx context.Context, id string) (*member, error) {
	if err := r.ready(ctx); err != nil {
		return nil, err
	}
	for synced := false; ; synced = true {
		r.mu.RLock()
		m := r.byID[id]
		r.mu.RUnlock()
		if m != nil {
			return m, nil
		} else if synced {
			return nil, protocol.Errorf(protocol.CodeNotFound, "no provider agent has the id %.255q", id)
		}
		if err := r.agents.Sync(ctx); err != nil {
			return nil, err
		}
	}
}

// Find returns the agents that best answer a query, the best first. It leaves out those in
// quarantine, and those whose source is not visible.
func (r *Registry) Find(ctx context.Context, query *protocol.ProviderQuery, visible func(source, destination string) bool) ([]protocol.ProviderMatch, error) {
	if err := cmp.Or(query.Validate(), r.ready(ctx)); err != nil {
		return nil, err
	}
	now := time.Now()
	r.mu.RLock()
	defer r.mu.RUnlock()
	best := ranking.Best(query, r.members, func(m *member) bool {
		return m.problem == nil && !m.track.quarantined(now) && visible(m.source(), m.Agent.Endpoint)
	})
	matches := make([]protocol.ProviderMatch, len(best))
	for i, match := range best {
		matches[i] = protocol.ProviderMatch{Agent: &match.Candidate.Agent, Source: match.Candidate.source(), Score: math.Round(100*match.Score) / 100}
	}
	return matches, nil
}

// List returns a page of all the agents, for an admin.
func (r *Registry) List(ctx context.Context, caller protocol.Caller, params *protocol.ListProvidersParams) (*protocol.ProviderPage, error) {
	if err := cmp.Or(caller.Require(protocol.PermissionAdmin), params.Validate(), r.ready(ctx)); err != nil {
		return nil, err
	}
	if err := r.agents.Sync(ctx); err != nil {
		return nil, err
	}
	r.mu.RLock()
	defer r.mu.RUnlock()
	ids := slices.DeleteFunc(slices.Sorted(maps.Keys(r.byID)), func(id string) bool { return id <= params.Cursor })
	page := new(protocol.ProviderPage)
	if limit := cmp.Or(params.Limit, defaultPageSize); len(ids) > limit {
		ids, page.NextCursor = ids[:limit], ids[limit-1]
	}
	for _, id := range ids {
		m := r.byID[id]
		info := protocol.ProviderInfo{Agent: m.Agent, Owner: m.Owner, RegisteredAt: m.Since, Health: m.track.health()}
		if m.problem != nil {
			info.Problem = m.problem.Error()
		}
		page.Providers = append(page.Providers, info)
	}
	return page, nil
}

// Health returns an agent's track record, to whoever may use the agent or has registered it.
func (r *Registry) Health(ctx context.Context, caller protocol.Caller, id string) (protocol.ProviderHealth, error) {
	m, err := r.member(ctx, id)
	if err == nil && !caller.CanSee(m.Owner) {
		err = m.usableBy(caller)
	}
	if err != nil {
		return protocol.ProviderHealth{}, err
	}
	return m.track.health(), nil
}

// Feedback is what a consumer says of a call that it made itself.
type Feedback struct {
	Success   bool
	LatencyMs float64
	Rating    float64 // from 0 to 1
}

// Rate stores a consumer's feedback. It moves the agent's rank, and never puts it in quarantine.
func (r *Registry) Rate(ctx context.Context, caller protocol.Caller, id string, feedback Feedback) error {
	if feedback.LatencyMs < 0 || feedback.Rating < 0 || feedback.Rating > 1 {
		return protocol.Errorf(protocol.CodeInvalidParams, "rating must be from 0 to 1, and the latency cannot be negative")
	}
	m, err := r.member(ctx, id)
	if err != nil {
		return err
	}
	if err := m.usableBy(caller); err != nil {
		return err
	}
	return r.records.store(ctx, m.track, func(record *record) { record.rate(m.rater(caller), feedback) })
}

func (m *member) usableBy(caller protocol.Caller) error {
	if !caller.CanUse(m.source()) {
		return protocol.Errorf(protocol.CodeNotFound, "no provider agent has the id %q", m.Agent.ID)
	}
	return caller.Require(protocol.PermissionExecute)
}

func (m *member) rater(caller protocol.Caller) rater {
	return rater{User: caller.User, Owner: caller.User == m.Owner, Admin: caller.Can(protocol.PermissionAdmin)}
}
