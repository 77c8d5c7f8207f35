package agent

import (
	"context"
	"log/slog"
	"net/url"
	"sync"
	"sync/atomic"

	"github.com/fermata/fermata/internal/agent/resource"
	"github.com/fermata/fermata/internal/catalog"
	"github.com/fermata/fermata/internal/engine"
	"github.com/fermata/fermata/internal/model"
	"github.com/fermata/fermata/internal/store/kv"
	"github.com/fermata/fermata/protocol"
)

// Options configure a [Service]. All are required.
type Options struct {
	Agents, Runs kv.Bucket
	Credentials  protocol.AuthProvider
	Catalog      *catalog.Catalog
	Toolbox      Toolbox
	Remotes      Remotes
	// Connect returns a client for a model, given its own key or "". It sends nothing.
	Connect func(m Model, key string) (*model.Client, error)
	// CheckURL refuses an address that callers may not name.
	CheckURL func(*url.URL) error
	Logger   *slog.Logger
}

// A Service keeps and runs the agents of all users. It is safe for concurrent use.
type Service struct {
	options Options
	agents  *resource.Set[Agent, *Agent]
	runs    kv.Table[Summary]
	saving  sync.RWMutex           // read-locked by each background write to runs, so that Close can wait
	source  atomic.Pointer[string] // the name under which agents are tools

	engine   *engine.Engine
	attached chan struct{} // closed once engine is set
}

// Open publishes the stored agents as tools. Call it before starting the engine, which needs [Service.Loops], and may
// resume runs that call those tools.
func Open(ctx context.Context, options Options) (_ *Service, err error) {
	s := &Service{options: options, runs: kv.Table[Summary]{Bucket: options.Runs}, attached: make(chan struct{})}
	s.source.Store(new(s.sourceName()))
	options.Catalog.Reserve(origin, source, fallbackSource)
	if s.agents, err = resource.Open[Agent](ctx, options.Agents, "agent", s.publish); err != nil {
		return nil, err
	}
	return s, nil
}

// Attach gives the service its engine. It is called once, before any request is served.
func (s *Service) Attach(e *engine.Engine) {
	s.engine = e
	close(s.attached)
}

// Close stops following the stored agents, and waits for the history to be written.
func (s *Service) Close() {
	s.saving.Lock()
	defer s.saving.Unlock()
	s.agents.Close()
}

// Get returns one of the caller's agents, which must not be changed.
func (s *Service) Get(ctx context.Context, caller protocol.Caller, id string) (*Agent, error) {
	return s.agents.Get(ctx, caller.User, id)
}

// Published returns an agent with a public card, or nil. It does no I/O, as anyone may ask.
func (s *Service) Published(id string) *Agent {
	if a := s.agents.Find(id); a != nil && a.PublicCard && !a.Deleted() {
		return a
	}
	return nil
}

// List returns the caller's agents, oldest first.
func (s *Service) List(ctx context.Context, caller protocol.Caller) ([]*Agent, error) {
	return s.agents.List(ctx, caller.User)
}

// SubAgents returns a's sub-agents that are not deleted.
func (s *Service) SubAgents(a *Agent) (live []*Agent) {
	for _, id := range a.Agents {
		if sub := s.agents.Known(a.Owner, id); sub != nil && !sub.Deleted() {
			live = append(live, sub)
		}
	}
	return live
}

// A Draft is an agent as a caller describes it. Of its Tools and MCPs only the ids count.
type Draft struct {
	Agent
	// Key is the model's API key. Nil keeps the agent's current key, if the provider and URL are unchanged.
	Key *string
}

// Create stores a new agent.
func (s *Service) Create(ctx context.Context, caller protocol.Caller, draft Draft) (*Agent, error) {
	if err := s.complete(ctx, caller, &draft, nil); err != nil {
		return nil, err
	}
	return s.agents.Create(ctx, caller.User, &draft.Agent, func(_, a *Agent) error { return s.admit(ctx, nil, a, draft.Key) })
}

// Replace stores an agent in place of old, unless that has changed since. Runs under way keep the definition that they began with.
func (s *Service) Replace(ctx context.Context, caller protocol.Caller, old *Agent, draft Draft) (*Agent, error) {
	if err := s.complete(ctx, caller, &draft, old.Agents); err != nil {
		return nil, err
	}
	draft.ID, draft.UpdatedAt = old.ID, old.UpdatedAt
	a, err := s.agents.Replace(ctx, caller.User, &draft.Agent, func(_, a *Agent) error { return s.admit(ctx, old, a, draft.Key) })
	if err == nil {
		s.dropKey(ctx, old, a)
	}
	return a, err
}

// Delete hides an agent until it is restored. Its supervisors carry on without it.
func (s *Service) Delete(ctx context.Context, caller protocol.Caller, id string) (*Agent, error) {
	return s.agents.Delete(ctx, caller.User, id)
}

// Restore undoes [Service.Delete].
func (s *Service) Restore(ctx context.Context, caller protocol.Caller, id string) (*Agent, error) {
	return s.agents.Restore(ctx, caller.User, id, func(_, a *Agent) error { return s.checkHierarchy(ctx, a) })
}

// admit is the last check before a is stored. It runs under the owner's lock.
func (s *Service) admit(ctx context.Context, old, a *Agent, key *string) error {
	if err := s.checkHierarchy(ctx, a); err != nil {
		return err
	}
	return s.saveKey(ctx, old, a, key)
}
