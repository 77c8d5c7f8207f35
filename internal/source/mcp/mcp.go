// Package mcp turns an MCP server, over stdio or HTTP, into a source of tools.
//
// A write is sent at most once, and a session that breaks or freezes is replaced. What the
// server asks in mid-call becomes a callback of that call's execution, and of no other.
// In a [Pool], a session and the tools that it lists belong to one user.
//
// The package speaks through the MCP SDK's transports, but not through its client, which
// would lose the order of keys and the digits of large numbers, and would not say whether
// a request had left.
package mcp

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fermata/fermata/internal/budget/wait"
	"github.com/fermata/fermata/internal/catalog"
	"github.com/fermata/fermata/internal/text/shorten"
	"github.com/fermata/fermata/protocol"
)

var errClosed = errors.New("the source is closed")

// A Connection keeps a session with one server, and that server's list of tools.
// It is safe for concurrent use.
type Connection struct {
	options     Options
	destination string
	fingerprint string
	log         *slog.Logger
	secrets     *secrets
	onList      func(*toolList) // gets the first list, and each that differs from the last

	ctx     context.Context // ends with Close
	stop    context.CancelCauseFunc
	workers sync.WaitGroup

	listing sync.Mutex // held from asking for a list to publishing it
	tools   atomic.Pointer[toolList]
	stale   wait.Notifier // asks for the list to be read again

	user     atomic.Pointer[string] // nil unless it serves one user
	calls    atomic.Int64           // in progress, including those between two rounds
	lastUsed atomic.Int64           // Unix nanoseconds, when a call last ended or a session began
	down     atomic.Bool            // a session stopped answering, and none has answered since

	mu      sync.Mutex
	current *opening
}

// An opening is a session whose handshake may still be running. All calls that need a session wait for the same opening.
type opening struct {
	done    chan struct{}
	auth    *requestAuth // of the call that began it
	session *session
	err     error
}

// Connect starts or reaches a server and lists its tools. ctx bounds only that.
// Everyone who calls those tools shares one session; a [Pool] keeps users apart.
func Connect(ctx context.Context, options Options) (*Connection, error) {
	if err := options.Validate(); err != nil {
		return nil, err
	}
	c := newConnection(options, nil, func(*toolList) {})
	if err := c.establish(ctx); err != nil {
		return nil, err
	}
	return c, nil
}

// newConnection does no I/O. background, which may be nil, authorizes the requests that belong to no call.
func newConnection(options Options, background *requestAuth, onList func(*toolList)) *Connection {
	c := &Connection{
		options:     options,
		destination: cmp.Or(options.Destination, Destination(options)),
		fingerprint: cmp.Or(options.Fingerprint, Fingerprint(options)),
		log:         cmp.Or(options.Logger, slog.Default()).With("source", options.Name),
		secrets:     newSecrets(&options),
		onList:      onList,
		stale:       wait.NewNotifier(),
	}
	c.ctx, c.stop = context.WithCancelCause(background.in(context.Background()))
	c.workers.Go(c.watchTools)
	return c
}

// establish opens the first session. If that fails, it closes the connection.
func (c *Connection) establish(ctx context.Context) error {
	s, err := c.acquire(ctx)
	if err != nil {
		c.Close()
		return c.secrets.inErrors().Error(protocol.AsError(err, protocol.CodeToolUnreachable))
	}
	s.release()
	return nil
}

// Source returns the tools as they were last listed.
func (c *Connection) Source() catalog.Source {
	return c.tools.Load().source(func(t *tool) protocol.Handler { return t.run })
}

// Close ends the session, and returns once the server's processes are gone.
// Calls in flight fail.
func (c *Connection) Close() {
	c.mu.Lock()
	c.stop(errClosed)
	c.mu.Unlock()
	c.workers.Wait()
	c.setHealth(nil)
}

// userName returns the user that the connection is dedicated to, or "" if there is none.
func (c *Connection) userName() string {
	if user := c.user.Load(); user != nil {
		return *user
	}
	return ""
}

func (c *Connection) markUsed() { c.lastUsed.Store(time.Now().UnixNano()) }

func (c *Connection) idleTime() time.Duration {
	if c.calls.Load() > 0 {
		return 0
	}
	return time.Since(time.Unix(0, c.lastUsed.Load()))
}

// hasSession reports whether a session is open, or is being opened.
func (c *Connection) hasSession() bool {
	c.mu.Lock()
	o := c.current
	c.mu.Unlock()
	return o != nil && (!wait.Closed(o.done) || o.err == nil && !o.session.isOver())
}

// excerpt redacts and shortens a server's text for a message or a log.
func (c *Connection) excerpt(text string) string {
	const maxBytes = 2000
	return shorten.Bytes(c.secrets.inErrors().Text(text), maxBytes) // cutting first could split a secret
}

// acquire returns a live session, which the caller must release.
func (c *Connection) acquire(ctx context.Context) (*session, error) {
	own := authOf(ctx)
	for ended := 0; ended < 2; { // try twice, as the current session may have ended while idle
		o, err := c.opening(own)
		if err != nil {
			return nil, err
		}
		select {
		case <-o.done:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
		if o.err == nil {
			if err := o.session.watchdog.awaitVerdict(ctx); err != nil {
				return nil, err
			}
			if o.session.acquire() {
				return o.session, nil
			}
		}
		c.forget(o)
		if o.err == nil {
			ended++
		} else if own.shares(o.auth) {
			return nil, o.err
		}
	}
	return nil, errors.New("the server ended its session as soon as it began")
}

// opening returns the current session, or starts to open one. The handshake ignores the callers' deadlines, or a server
// that is slow to start could never be reconnected.
func (c *Connection) opening(with *requestAuth) (*opening, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ctx.Err() != nil {
		return nil, context.Cause(c.ctx)
	}
	if c.current == nil {
		o := &opening{done: make(chan struct{}), auth: with}
		c.current = o
		c.workers.Go(func() {
			if o.session, o.err = c.open(with.in(c.ctx)); o.err != nil {
				c.forget(o)
			}
			close(o.done)
		})
	}
	return c.current, nil
}

func (c *Connection) forget(o *opening) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.current == o {
		c.current = nil
	}
}

// open begins a session and lists its tools, which may have changed since the last one.
func (c *Connection) open(ctx context.Context) (*session, error) {
	s, err := c.handshake(ctx)
	if err != nil {
		return nil, err
	}
	defer s.release()
	defer c.markUsed()
	if err := c.refresh(ctx, s); err != nil {
		if c.tools.Load() == nil {
			s.end(err)
			return nil, err
		}
		c.stale.Notify()
	}
	c.workers.Go(s.watch)
	if s.capabilities.Tools.ListChanged || !s.isStateless() {
		c.workers.Go(s.listen)
	}
	return s, nil
}
