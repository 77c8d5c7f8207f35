package server

import (
	"context"
	"errors"
	"io"
	"net/http"
	"slices"

	"github.com/fermata/fermata/internal/agent"
	"github.com/fermata/fermata/internal/agent/remote"
	usertools "github.com/fermata/fermata/internal/agent/toolbox"
	"github.com/fermata/fermata/internal/api/httpserver"
	"github.com/fermata/fermata/internal/api/oauthweb"
	"github.com/fermata/fermata/internal/auth/linked"
	"github.com/fermata/fermata/internal/budget"
	"github.com/fermata/fermata/internal/catalog/shape"
	"github.com/fermata/fermata/internal/config"
	"github.com/fermata/fermata/internal/engine"
	"github.com/fermata/fermata/internal/engine/runner"
	"github.com/fermata/fermata/internal/model"
	"github.com/fermata/fermata/internal/outbound"
	a2asource "github.com/fermata/fermata/internal/source/a2a"
	"github.com/fermata/fermata/internal/source/configured"
	"github.com/fermata/fermata/internal/source/providers"
	"github.com/fermata/fermata/internal/source/scripts"
	servicessource "github.com/fermata/fermata/internal/source/services"
	"github.com/fermata/fermata/protocol"
	"github.com/fermata/fermata/sandbox"
)

// A process holds the parts that need no store, and closes every part.
type process struct {
	config      Config
	address     *httpserver.Address
	certificate *httpserver.Certificate // nil without TLS
	outbound    *outbound.Client
	guarded     *outbound.Client // for the addresses that callers name; see [Outbound]
	models      *model.Router
	budget      *budget.Budget
	pool        *sandbox.Pool
	draining    chan struct{} // closed when Shutdown begins

	closers  []func()
	closeErr error
}

func newProcess(c Config) (_ *process, err error) {
	if c, err = config.WithDefaults(c); err != nil {
		return nil, err
	}
	p := &process{config: c, draining: make(chan struct{})}
	if p.address, err = httpserver.NewAddress(c.PublicURL); err != nil {
		return nil, err
	}
	if p.certificate, err = httpserver.OpenCertificate(c); err != nil {
		return nil, err
	}
	p.address.Listening(c.ListenAddress, p.certificate != nil)
	p.outbound = outbound.New(outbound.Options{})
	p.guarded = outbound.New(outbound.Options{Guard: &outbound.Guard{
		Allow:    c.Outbound.Allow,
		Loopback: func() bool { return p.address.LoopbackOnly() || config.Portless(c) && !p.address.Listens() },
	}})
	p.onClose(p.outbound.Close, p.guarded.Close)
	if p.models, err = model.NewRouter(c.Model, p.outbound, p.guarded); err != nil {
		return nil, errors.Join(err, p.close())
	}
	own, workers := config.MemoryShares(c.Limits)
	p.budget = budget.New(own)
	p.pool = sandbox.NewPool(sandbox.Options{MaxWorkers: c.Limits.Workers, TotalMemory: workers}) // starts in the background
	p.onClose(p.pool.Close)
	return p, nil
}

func (p *process) onClose(closers ...func()) { p.closers = append(p.closers, closers...) }

// onCloseFile closes file at shutdown, and keeps the error.
func (p *process) onCloseFile(file io.Closer) {
	p.onClose(func() { p.closeErr = errors.Join(p.closeErr, file.Close()) })
}

// close closes the parts in reverse order of opening, so that each closes before those that it uses.
func (p *process) close() error {
	for _, stop := range slices.Backward(p.closers) {
		stop()
	}
	return p.closeErr
}

// tools are the parts that add tools to the catalogue, or learn about them.
type tools struct {
	sources   *configured.Sources
	shapes    *shape.Learner
	services  *servicessource.Hub
	providers *providers.Registry
	userTools *usertools.Box
	remotes   remote.Agents
	agents    *agent.Service
}

// openTools starts to load the configured sources, and those that were registered.
func openTools(ctx context.Context, p *process, st *storage, plan *configured.Plan, awaitEngine func() *engine.Engine) (_ *tools, err error) {
	t, logger := &tools{shapes: shape.NewLearner(st.store)}, p.config.Logger
	p.onClose(t.shapes.Close)
	if t.sources, err = openSources(p, st, plan); err != nil {
		return nil, err
	}
	t.services, err = servicessource.New(ctx, servicessource.Options{
		Bucket: st.store.Bucket("services"), Instances: st.store.Bucket("service instances"), Budget: p.budget, Relay: st.relay,
		Catalog: t.sources.Catalog, Policy: t.sources.UnderRegistryPolicy, Logger: logger,
	})
	if err != nil {
		return nil, err
	}
	t.providers = providers.Open(providers.Options{
		Agents: st.store.Bucket("providers"), Records: st.store.Bucket("provider-records"), Credentials: st.credentials,
		Catalog: t.sources.Catalog, Adjust: t.sources.UnderRegistryPolicy, Client: p.guarded, Logger: logger,
	})
	t.userTools = usertools.New(usertools.Options{
		Bucket: st.store.Bucket, Catalog: t.sources.Catalog, Reserved: []string{protocol.AgentsSource, "hostedAgents"},
		Guarded: p.guarded, Credentials: st.credentials, Accounts: t.sources.Accounts, Policy: t.sources.UnderRegistryPolicy, Logger: logger,
		Tools:       func(caller protocol.Caller) (engine.Tools, error) { return awaitEngine().Tools(caller, nil, nil) },
		ScriptTool:  scripts.Tool,
		CheckScript: func(ctx context.Context, code string) error { return scripts.Check(ctx, p.pool, code) },
	})
	p.onClose(t.services.Close, t.providers.Close, t.userTools.Close)
	t.remotes = remote.Agents{Guarded: p.guarded, Chats: a2asource.Chats{Threads: st.store.Bucket("a2a-threads")}}
	t.agents, err = agent.Open(ctx, agent.Options{
		Agents: st.store.Bucket("agents"), Runs: st.store.Bucket("agent-runs"), Credentials: st.credentials,
		Catalog: t.sources.Catalog, Toolbox: t.userTools, CheckURL: p.guarded.CheckURL, Remotes: t.remotes,
		Connect: p.agentModel, Logger: logger,
	})
	if err != nil {
		return nil, err
	}
	p.onClose(t.agents.Close)
	return t, nil
}

func openSources(p *process, st *storage, plan *configured.Plan) (*configured.Sources, error) {
	c := p.config
	consent := &httpserver.ConsentListener{Address: p.address, Portless: config.Portless(c), Routes: http.NewServeMux(), Logger: c.Logger}
	sources, err := configured.Open(plan, configured.Options{Config: c, Client: p.outbound, Budget: p.budget, OAuth: linked.Options{
		Bucket: st.store.Bucket, Credentials: st.credentials, Client: p.outbound, Key: st.identity.Key("oauth"),
		BaseURL: consent.BaseURL, LinkLife: c.Limits.Pause, Logger: c.Logger,
	}})
	if err != nil {
		return nil, err
	}
	p.onClose(sources.Close, consent.Close)
	// Any browser here counts as the admin's. An issuer redirects to loopback on the browser's own machine, so a browser
	// that reaches this listener belongs to whoever runs this process. A forwarded link ends on the other person's machine.
	oauthweb.Mount(consent.Routes, st.gate, sources.Accounts, func(*http.Request) (string, bool) { return st.identity.Admin().User, true })
	if p.models.Embedding != nil && !c.Model.SearchByWords {
		sources.Catalog.SetEmbedder(p.models.Embedding)
	}
	return sources, nil
}

// startEngine starts the engine, which resumes stored executions. It first checks that the sandbox can confine scripts.
func startEngine(p *process, st *storage, t *tools, o observers, sink protocol.AuditSink, secrets []string) (*engine.Engine, error) {
	c, limits := p.config, p.config.Limits
	if err := checkConfinement(p.pool, c); err != nil {
		return nil, err
	}
	if c.Cache == nil {
		c.Cache = st.store.Cache()
	}
	eng := engine.New(engine.Options{
		Store:     st.store,
		Relay:     st.relay,
		Budget:    p.budget,
		Scripts:   runner.Scripts(p.pool),
		Loops:     t.agents.Loops(),
		Catalog:   t.sources.Catalog,
		Demand:    t.sources.Supervisor.Demand,
		CatchUp:   st.store.CatchUp,
		Retry:     t.sources.Supervisor.Retry,
		Personal:  t.sources.Supervisor.Personal,
		Shapes:    t.shapes,
		Providers: t.providers,
		Policy:    t.sources.Plan().Policy,
		Secrets:   secrets,
		Models:    scriptModels(p.models),
		Cache:     c.Cache,
		Audit:     sink,
		Observer:  o,
		Logger:    c.Logger,
		Name:      c.Name,
		Standing:  st.identity.Standing,
		Passive:   c.Passive,
		Limits: engine.Limits{
			Timeout: limits.Timeout, MaxTimeout: limits.MaxTimeout, Pause: limits.Pause, Retention: limits.Retention,
			Memory: limits.Memory, LLMCalls: limits.LLMCalls, Calls: limits.Calls,
		},
	})
	t.sources.Accounts.Attach(eng)
	t.agents.Attach(eng)
	if o.webhook != nil && !c.Passive { // a short-lived process leaves its notices to a server
		p.onClose(o.webhook.Run(eng))
	}
	return eng, nil
}

func checkConfinement(pool *sandbox.Pool, c Config) error {
	guards, err := pool.Guards()
	if err != nil || !sandbox.Unconfined(guards) {
		return err
	}
	const problem = "neither seccomp nor Landlock works here, so only the JavaScript engine keeps scripts from this machine's files and network"
	if c.AllowUnconfined {
		c.Logger.Warn(problem)
		return nil
	}
	return errors.New(problem + "; allow either in the kernel or the container (fermata doctor says why each failed), or accept the risk with FERMATA_ALLOW_UNCONFINED=1")
}
