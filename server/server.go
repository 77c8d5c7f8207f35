// Package server is Fermata as a library: [New] wires the store, the sandbox, the tools
// and the APIs into a [Server].
//
// A pause survives the process, so a new Server on the same data folder carries on where
// the last one stopped. Scripts run in copies of the program, which importing this
// package takes over before main begins; embedding needs no other set-up.
package server

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/fermata/fermata/client"
	"github.com/fermata/fermata/internal/api/httpapi"
	"github.com/fermata/fermata/internal/api/httpserver"
	"github.com/fermata/fermata/internal/config"
	"github.com/fermata/fermata/internal/engine"
	"github.com/fermata/fermata/internal/source/configured"
	"github.com/fermata/fermata/internal/source/scripts/trigger"
)

// A Server runs scripts. It is safe for concurrent use, and must be ended with
// [Server.Shutdown], or by ending the context of [Server.Serve].
type Server struct {
	*process
	storage  *storage
	tools    *tools
	engine   *engine.Engine
	triggers *trigger.Triggers
	handlers *handlers

	reloading sync.Mutex
	secrets   []string // of every config so far; guarded by reloading

	shutdown    sync.Once
	shutdownErr error
}

// New opens the data folder and, unless the config is passive, takes up the executions
// that an earlier process left. Sources load in the background; see [Server.Sources].
func New(c Config) (*Server, error) {
	p, err := newProcess(c)
	if err != nil {
		return nil, err
	}
	s := &Server{process: p}
	if err := s.open(context.Background()); err != nil {
		return nil, errors.Join(err, p.close())
	}
	return s, nil
}

// open builds each part from those before it. It checks the config before it writes to the data folder.
func (s *Server) open(ctx context.Context) error {
	plan, err := configured.Check(s.config, s.config.Tools)
	if err := errors.Join(configured.CheckOwnTools(s.config), err); err != nil {
		return err
	}
	if s.storage, err = openStorage(ctx, s.process, nil); err != nil {
		return err
	}
	sink, err := openAudit(s.process)
	if err != nil {
		return err
	}
	// Users' tools and the engine need each other, so the tools get a function that waits for it.
	opened := make(chan struct{})
	defer close(opened)
	awaitEngine := func() *engine.Engine {
		<-opened
		return s.engine
	}
	if s.tools, err = openTools(ctx, s.process, s.storage, plan, awaitEngine); err != nil {
		return err
	}
	observers, err := openObservers(s.process, s.storage, s.tools)
	if err != nil {
		return err
	}
	s.secrets = config.Secrets(s.config, nil)
	if s.engine, err = startEngine(s.process, s.storage, s.tools, observers, sink, s.secrets); err != nil {
		return err
	}
	s.triggers = trigger.New(trigger.Options{Execute: s.engine.Execute, Store: s.storage.store, Config: s.config.Name, Logger: s.config.Logger})
	if s.triggers.Apply(plan.Scripts()); !s.config.Passive {
		s.triggers.Run()
	}
	s.handlers = newHandlers(s.process, s.storage, s.tools, observers, s.engine, s.triggers)
	s.tools.sources.CheckPolicyNames()
	return nil
}

// APIKey returns the admin key.
func (s *Server) APIKey() string { return s.storage.identity.AdminKey() }

// ServeStream speaks JSON-RPC, a message to a line, until the stream or ctx ends or the
// server shuts down. Whoever holds the other end is an admin, and needs no key.
func (s *Server) ServeStream(ctx context.Context, stream io.ReadWriteCloser) error {
	return s.handlers.rpc.ServeStream(ctx, stream, s.storage.identity.Admin())
}

// ServeMCP speaks MCP, a message to a line, until the stream or ctx ends or the server
// shuts down. Whoever holds the other end is an admin, and needs no key.
func (s *Server) ServeMCP(ctx context.Context, stream io.ReadWriteCloser) error {
	return s.handlers.mcp.ServeStream(ctx, stream, s.storage.identity.Admin())
}

// Connect returns an admin's client that reaches the server with no network. Close it after use.
func (s *Server) Connect(options client.Options) *client.Client {
	near, far := net.Pipe()
	go func() {
		defer far.Close()
		if err := s.ServeStream(context.Background(), far); err != nil {
			s.config.Logger.Debug("an in-process connection ended", "error", err)
		}
	}()
	return client.NewStream(near, options)
}

// Shutdown refuses new work, and lets executions reach a pause or their end until ctx
// ends. The next server on the data folder carries on with any that are left.
// Every call returns the first one's result, once that has finished.
func (s *Server) Shutdown(ctx context.Context) error {
	s.shutdown.Do(func() {
		close(s.draining)
		s.triggers.Stop()
		s.handlers.mcp.Drain()
		s.tools.sources.Accounts.Drain()
		err := s.engine.Shutdown(ctx)
		s.handlers.rpc.Close()
		s.handlers.mcp.Close()
		s.shutdownErr = errors.Join(err, s.close())
	})
	return s.shutdownErr
}

// DrainTimeout is how long [Server.Serve] lets executions run on after its context ends.
// It fits inside the 30 seconds that process managers commonly allow.
const DrainTimeout = 25 * time.Second

// Handler serves all of Fermata's routes. A server that mounts it must have no WriteTimeout,
// as a reply waits for its script.
func (s *Server) Handler() http.Handler { return s.handlers.http }

// Serve answers HTTP on listener, or HTTPS if the config has TLS, until ctx ends or [Server.Shutdown]
// is called, and then drains. When it returns, the listener is closed and the server is shut down.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	if s.certificate != nil {
		listener = s.certificate.Secure(listener)
	}
	s.address.Listening(listener.Addr(), s.certificate != nil)
	web := httpapi.NewServer(s.Handler())
	web.ErrorLog = slog.NewLogLogger(s.config.Logger.Handler(), slog.LevelWarn)
	failed := make(chan error, 1)
	go func() { failed <- web.Serve(listener) }()

	var err error
	select {
	case err = <-failed:
	case <-ctx.Done():
	case <-s.draining:
	}

	// The listener stays open during the drain, so that a new request hears "busy".
	ctx = context.WithoutCancel(ctx)
	drain, cancelDrain := context.WithTimeout(ctx, DrainTimeout)
	defer cancelDrain()
	err = errors.Join(err, s.Shutdown(drain))

	flush, cancelFlush := context.WithTimeout(ctx, httpserver.FlushTimeout)
	defer cancelFlush()
	if web.Shutdown(flush) != nil {
		err = errors.Join(err, web.Close())
	}
	return err
}
