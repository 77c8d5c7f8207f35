// Package toolbox is what an agent's tools are chosen from: the catalogue's tools, by id, and
// the scripts and remote MCP servers that users add at run time.
//
// What a user adds is a source that only that user sees, in every process on the store. No
// server is contacted until it is needed, none is started, and all are reached through the
// guarded client. Their secrets are only among the credentials. The package serves no HTTP,
// and leaves policy to the engine.
package toolbox

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/fermata/fermata/internal/agent/resource"
	"github.com/fermata/fermata/internal/auth/linked"
	"github.com/fermata/fermata/internal/catalog"
	"github.com/fermata/fermata/internal/engine"
	"github.com/fermata/fermata/internal/outbound"
	"github.com/fermata/fermata/internal/store/kv"
	"github.com/fermata/fermata/protocol"
)

// Options configure a [Box]. All are required.
type Options struct {
	Bucket  func(name string) kv.Bucket
	Catalog *catalog.Catalog
	// Tools returns the catalogue as a caller's scripts see it.
	Tools func(protocol.Caller) (engine.Tools, error)
	// Reserved are the sources that hosted agents are published in.
	Reserved []string

	// ScriptTool makes a saved script's tool.
	ScriptTool func(definition protocol.ToolDefinition, code string, allow []protocol.Right) protocol.Tool
	// CheckScript refuses code with SYNTAX_ERROR or TOO_LARGE if it cannot be a saved script.
	CheckScript func(ctx context.Context, code string) error

	Guarded     *outbound.Client
	Credentials protocol.AuthProvider
	Accounts    *linked.Accounts
	// Policy applies the registry's policy to an MCP server's source: which tools count as reads, and which need approval.
	Policy func(catalog.Source) catalog.Source
	Logger *slog.Logger
}

// A Box holds what all users have added. It is safe for concurrent use.
type Box struct {
	options Options
	life    context.Context
	end     context.CancelFunc
	jobs    sync.WaitGroup

	// The three buckets below are set once, under opening, before opened becomes true.
	opening  sync.Mutex
	opened   atomic.Bool
	scripts  *resource.Set[Script, *Script]
	servers  *resource.Set[Server, *Server]
	listings *kv.WatchCache[listing]

	mu          sync.Mutex
	connections map[string]map[string]*connection // by owner, then by id
	listed      map[string]*listing               // by id

	starting sync.Mutex // keeps a job from starting during Close
}

// New returns at once, and puts what is stored into the catalogue in the background.
// Scripts that need it wait for that.
func New(options Options) *Box {
	b := &Box{options: options, connections: map[string]map[string]*connection{}, listed: map[string]*listing{}}
	b.life, b.end = context.WithCancel(context.Background())
	restored := options.Catalog.Restoring()
	b.background(func(ctx context.Context) {
		defer restored()
		if err := b.open(ctx); err != nil && ctx.Err() == nil {
			options.Logger.Error("cannot read the tools and MCP servers that users added", "error", err)
		}
	})
	return b
}

// open reads the buckets, unless that has been done. After a failure it carries on where it stopped.
func (b *Box) open(ctx context.Context) (err error) {
	if b.opened.Load() {
		return nil
	}
	b.opening.Lock()
	defer b.opening.Unlock()
	if err = b.life.Err(); err == nil && b.scripts == nil {
		b.scripts, err = resource.Open(ctx, b.options.Bucket("custom-tools"), "custom tool", b.publishScripts)
	}
	if err == nil && b.listings == nil {
		b.listings, err = kv.NewWatchCache(ctx, b.options.Bucket("mcp-listings"), b.followListing)
	}
	if err == nil && b.servers == nil {
		b.servers, err = resource.Open(ctx, b.options.Bucket("mcp-servers"), "MCP server", b.followServers)
	}
	b.opened.Store(err == nil)
	return err
}

// background starts a job that Close waits for. It returns false if the box is closed.
func (b *Box) background(job func(context.Context)) bool {
	b.starting.Lock()
	defer b.starting.Unlock()
	if b.life.Err() != nil {
		return false
	}
	b.jobs.Go(func() { job(b.life) })
	return true
}

// Close ends every session. What was added stays stored.
func (b *Box) Close() {
	b.starting.Lock()
	b.end()
	b.starting.Unlock()
	b.jobs.Wait()
	b.opening.Lock()
	defer b.opening.Unlock()
	if b.scripts != nil {
		b.scripts.Close()
	}
	if b.listings != nil {
		b.listings.Close()
	}
	if b.servers != nil {
		b.servers.Close()
	}
}

// register reports whether the catalogue took a source.
func (b *Box) register(source catalog.Source) bool {
	err := b.options.Catalog.Register(source)
	if err != nil {
		b.options.Logger.Warn("a source that a user added is not offered", "user", source.Owner, "source", source.Name, "error", err)
	}
	return err == nil
}

// mayUse refuses a key that is limited to other sources.
func mayUse(caller protocol.Caller, source string) error {
	if caller.CanUse(source) {
		return nil
	}
	return protocol.Errorf(protocol.CodeForbidden, "this key is limited to some sources, and %q is not among them", source).WithHint("Use a key that has it.")
}
