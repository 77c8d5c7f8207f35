// Package engine runs executions: it routes their calls, commits their journals, and rebuilds them by replay.
//
// One goroutine owns each execution that is in memory. It appends facts to the journal, and
// nothing that the world can see leaves before the entries behind it are committed.
// The subpackages hold what needs no owner: [state] folds a journal, [history] reads stored ones,
// [builtin] serves atp.*, and [remote] reaches the executions of other processes.
package engine

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/fermata/fermata/internal/budget"
	"github.com/fermata/fermata/internal/budget/wait"
	"github.com/fermata/fermata/internal/catalog"
	"github.com/fermata/fermata/internal/engine/activity"
	"github.com/fermata/fermata/internal/engine/builtin"
	"github.com/fermata/fermata/internal/engine/crashloop"
	"github.com/fermata/fermata/internal/engine/discovery"
	"github.com/fermata/fermata/internal/engine/history"
	"github.com/fermata/fermata/internal/engine/invoke"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/plan"
	"github.com/fermata/fermata/internal/engine/remote"
	"github.com/fermata/fermata/internal/engine/request"
	"github.com/fermata/fermata/internal/engine/runner"
	"github.com/fermata/fermata/internal/policy"
	"github.com/fermata/fermata/internal/store/relay"
	"github.com/fermata/fermata/internal/text/redact"
	"github.com/fermata/fermata/protocol"
)

// These aliases let an API package import only the engine.

type (
	// Client is [request.Client].
	Client = request.Client
	// Peer is [request.Peer].
	Peer = request.Peer
	// Terms is [request.Terms].
	Terms = request.Terms
	// Watcher is [request.Watcher].
	Watcher = request.Watcher
	// Tools is [discovery.Tools].
	Tools = discovery.Tools
)

// ErrLeftOpen is [request.ErrLeftOpen].
var ErrLeftOpen = request.ErrLeftOpen

// A Store keeps executions. It is safe for concurrent use.
type Store interface {
	history.Store
	remote.Store
	// Commit returns nil only once the entries are on disk.
	Commit(ctx context.Context, commit journal.Commit) error
	// Pages reads a journal in order, a part at each call of next.
	Pages(ctx context.Context, id string) (next func() ([]journal.Entry, error), err error)
	// Claim takes ownership, unless record is out of date, and returns the new fence.
	Claim(ctx context.Context, record journal.Record) (int64, error)
	// Due returns the executions that have signals, or whose wake-up time has passed or is near.
	Due(ctx context.Context, now time.Time) ([]journal.Record, error)
	// CheckQuota refuses a user who has no room for another execution.
	CheckQuota(ctx context.Context, user string) error
	Prune(ctx context.Context, cutoff time.Time) error
	// IndexOld adds the executions that earlier releases stored to the search index.
	IndexOld(ctx context.Context) error
	// Node is this process's name as an owner.
	Node() string
	// Leased returns nil while node's lease is certainly valid, and [journal.ErrFenced] once the lease is lost.
	Leased(node string) error
	// Listen calls wake for each notification on topic, and periodically with "". wake must not block.
	Listen(topic string, wake func(detail string)) (stop func())
}

// Limits bound executions. The zero value is ready to use.
type Limits struct {
	Timeout    time.Duration // excludes waiting for the client; default 30s
	MaxTimeout time.Duration // the most that a request may ask for; default 10m
	Pause      time.Duration // how long a callback stays open; default 7 days
	Retention  time.Duration // how long an ended execution is kept; default 30 days
	Memory     int64         // bytes; default 512 MiB
	LLMCalls   int           // default 1,000
	Calls      int           // of every kind; default 10,000
}

func (l Limits) withDefaults() Limits {
	l.MaxTimeout = cmp.Or(l.MaxTimeout, max(l.Timeout, 10*time.Minute))
	l.Timeout = min(cmp.Or(l.Timeout, 30*time.Second), l.MaxTimeout)
	l.Pause = cmp.Or(l.Pause, 7*24*time.Hour)
	l.Retention = cmp.Or(l.Retention, 30*24*time.Hour)
	l.Memory = cmp.Or(l.Memory, 512<<20)
	l.LLMCalls = cmp.Or(l.LLMCalls, 1000)
	l.Calls = cmp.Or(l.Calls, 10_000)
	return l
}

// Limits that no option changes.
const (
	maxAtWork       = 64 // concurrent server-side calls per execution; the rest queue
	maxNesting      = 16 // of child executions
	maxJournalBytes = 256 << 20
	maxIdle         = 256    // paused executions kept in memory for a quick resume
	maxResident     = 20_000 // executions in memory
	maxQueued       = 4096   // scripts that wait for a worker
)

// Options configure an [Engine]. Store, Scripts and Catalog are required.
type Options struct {
	Store     Store
	Scripts   runner.Runner
	Loops     map[string]runner.Loop
	Catalog   *catalog.Catalog
	Policy    *policy.Policy
	Secrets   []string               // see [Engine.SetSecrets]
	Cache     protocol.CacheProvider // without one, atp.cache throws
	Audit     protocol.AuditSink     // besides the journal itself
	Observer  activity.Observer
	Shapes    discovery.Shapes
	Models    map[protocol.CallbackType]Model
	Providers builtin.Providers
	Relay     *relay.Exchange // reaches the other processes on the store; without one, only stored signals do
	Limits    Limits
	Budget    *budget.Budget // nil for no limit on memory
	Logger    *slog.Logger
	// Demand reports that someone is waiting for a source to load; "" means all sources. It must not block.
	Demand func(source string)
	// Retry reconnects now to a source that is down. It must not block.
	Retry func(source string)
	// CatchUp brings into the catalogue what other processes have just registered.
	CatchUp func(context.Context) error
	// Personal returns nil for a source whose tools do not depend on the user's account.
	Personal func(source string) catalog.Personal
	// Standing returns an error if the caller's key was revoked. The caller's executions can then call no more tools.
	Standing func(protocol.Caller) error
	// Name identifies this configuration across restarts. See [journal.ConfigFingerprint].
	Name string
	// Passive is for a short-lived process, which adopts only the executions it is asked about.
	Passive bool
}

// An Engine runs executions. It is safe for concurrent use.
type Engine struct {
	options    Options
	directory  discovery.Directory
	builtins   builtin.Services
	readAheads plan.Attempts
	history    history.Reader
	remote     remote.Client
	crashes    *crashloop.Guard
	invoker    invoke.Invoker
	steps      atomic.Int64 // steps running now, in all executions

	mu         sync.Mutex
	resident   map[string]*execution    // the executions in memory, by id
	residentOf map[string]int           // count of resident executions, by user
	adopting   map[string]chan struct{} // by execution id; closed when the attempt to adopt ends
	idle       *lru.Cache[*execution, struct{}]

	// Draining refuses new work and unloads what is paused. Stopping unloads the rest.
	draining, stopping atomic.Bool
	stopAccepting      context.CancelFunc
	executions         sync.WaitGroup
	sweepNow           wait.Notifier
	stopSweeping       func() // also waits for the sweep to stop
}

// New starts an engine. Unless it is passive, it carries on whatever a crash interrupted.
func New(options Options) *Engine {
	options.Limits = options.Limits.withDefaults()
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	if options.Standing == nil {
		options.Standing = func(protocol.Caller) error { return nil }
	}
	if options.Demand == nil {
		options.Demand = func(string) {}
	}
	if options.Personal == nil {
		options.Personal = func(string) catalog.Personal { return nil }
	}
	accepting, stopAccepting := context.WithCancel(context.Background())
	e := &Engine{
		options:   options,
		directory: discovery.Directory{Shapes: options.Shapes, Demand: options.Demand, Personal: options.Personal},
		invoker:   invoke.Invoker{Logger: options.Logger, Shapes: options.Shapes},
		history:   history.Reader{Store: options.Store, Budget: options.Budget},
		remote:    remote.Client{Store: options.Store, Relay: options.Relay, Accepting: accepting},
		resident:  map[string]*execution{}, residentOf: map[string]int{}, adopting: map[string]chan struct{}{},
		stopAccepting: stopAccepting, sweepNow: wait.NewNotifier(),
	}
	e.builtins = builtin.Services{Cache: options.Cache, Providers: options.Providers, Load: e.loadWhole}
	e.crashes = &crashloop.Guard{History: &e.history, Node: options.Store.Node, Wake: e.sweepNow.Notify, Passive: options.Passive}
	e.SetPolicy(options.Policy)
	e.SetSecrets(options.Secrets)
	e.idle, _ = lru.NewWithEvict(maxIdle, func(x *execution, _ struct{}) { // fails only if the size is 0
		x.unwanted.Store(true)
		x.Wake()
	})
	if options.Relay != nil {
		options.Relay.Handle(remote.Service, func(stream *relay.Stream) { remote.Serve(stream, e.locateForProxy) })
	}

	e.stopSweeping = wait.Spawn(e.sweep, func(ctx context.Context) {
		if options.Passive {
			return
		}
		if err := options.Store.IndexOld(ctx); err != nil && ctx.Err() == nil {
			options.Logger.Warn("older executions cannot be searched until the next start", "error", err)
		}
	})
	return e
}

// SetPolicy replaces the policy for every call that has yet to be dispatched. It may be nil.
func (e *Engine) SetPolicy(rules *policy.Policy) {
	e.directory.Policy.Store(cmp.Or(rules, &policy.Policy{}))
}

// SetSecrets sets the credentials that are redacted from the output of every tool, whichever source they belong to.
func (e *Engine) SetSecrets(secrets []string) { e.invoker.Secrets.Store(redact.New(secrets)) }

// Budget returns the server's memory budget, which may be nil.
func (e *Engine) Budget() *budget.Budget { return e.options.Budget }

// Limits returns those in force, with the defaults filled in.
func (e *Engine) Limits() Limits { return e.options.Limits }

// Shutdown refuses new work and lets executions reach a pause or the end. When ctx ends,
// it interrupts the rest. All are left in the store for the next process to adopt.
func (e *Engine) Shutdown(ctx context.Context) error {
	e.draining.Store(true)
	e.stopAccepting()
	e.wakeAll()
	stop := context.AfterFunc(ctx, func() {
		e.stopping.Store(true)
		e.wakeAll()
	})
	defer stop()
	e.executions.Wait()
	e.stopSweeping()
	if e.options.Audit == nil {
		return nil
	}
	return e.options.Audit.Flush(context.WithoutCancel(ctx))
}

func (e *Engine) fingerprint() journal.ConfigFingerprint {
	config := journal.ConfigFingerprint{Name: e.options.Name, Sources: e.options.Catalog.Sources()}
	config.Policy, config.Modes = e.directory.Policy.Load().Terms()
	return config
}
