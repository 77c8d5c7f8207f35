package toolbox

import (
	"context"
	"encoding/json"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/fermata/fermata/internal/auth/linked"
	"github.com/fermata/fermata/internal/budget/wait"
	"github.com/fermata/fermata/internal/outbound"
	mcpsource "github.com/fermata/fermata/internal/source/mcp"
	"github.com/fermata/fermata/protocol"
)

// maxIdleTime is how long an unused session is kept open.
const maxIdleTime = 30 * time.Minute

// A connection reaches one MCP server. It opens a session on demand, and closes it when it is idle.
type connection struct {
	box     *Box
	server  *Server
	account *linked.Source // nil if the server has credentials
	sharing mcpsource.Sharing
	dialing chan struct{} // a semaphore, held while a session is acquired or opened
	offered bool          // in the catalogue; under the box's lock

	mu      sync.Mutex
	session *session
	closed  bool
}

// newConnection does no I/O. A server with no credentials may turn out to need OAuth, so it gets an optional account link.
func (b *Box) newConnection(s *Server) *connection {
	c := &connection{box: b, server: s, dialing: make(chan struct{}, 1)}
	address, err := url.Parse(s.Access.URL)
	if err != nil || s.Access.Authentication.Type != noAuth || strings.Contains(s.Access.URL, redacted) {
		return c
	}
	c.account = &linked.Source{Name: s.Source(), Owner: s.Owner, Destination: s.Destination, Optional: true, Changed: func(string) {
		c.disconnect()
		b.background(func(ctx context.Context) { _ = c.refresh(ctx) }) // it fails after an unlink, and the next call says why
	}}
	site := b.options.Accounts.AtServer(c.account, linked.Server{URL: address, Guarded: b.options.Guarded, Challenge: c.challenge})
	c.sharing = mcpsource.Sharing{Accounts: site, Linked: site.Linked}
	return c
}

// reusableFor reports whether the connection can be kept for a new version of the server.
func (c *connection) reusableFor(s *Server) bool {
	old := c.server
	return old == s || old.Name == s.Name && old.SecretName == s.SecretName && old.Vouched == s.Vouched &&
		old.Fingerprint == s.Fingerprint && old.Access.equals(s.Access)
}

// close lets calls in flight finish.
func (c *connection) close() {
	if c.account != nil {
		c.box.options.Accounts.Leave(c.account)
	}
	c.mu.Lock()
	c.closed = true
	c.mu.Unlock()
	c.disconnect()
}

// disconnect ends the session once nobody uses it. The next call opens another.
func (c *connection) disconnect() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if s := c.session; s != nil {
		c.session = nil
		s.idle.Stop()
		s.releaseLocked()
	}
}

// acquire returns a session, which the caller must release.
func (c *connection) acquire(ctx context.Context) (*session, error) {
	select {
	case c.dialing <- struct{}{}:
		defer func() { <-c.dialing }()
	case <-ctx.Done():
		return nil, unreachable(context.Cause(ctx))
	}
	c.mu.Lock()
	if s := c.session; s != nil {
		defer c.mu.Unlock()
		s.users++
		s.idle.Reset(maxIdleTime)
		return s, nil
	}
	c.mu.Unlock()

	s, err := c.dial(ctx)
	if err != nil {
		return nil, unreachable(err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.closed {
		s.users++
		c.session, s.idle = s, time.AfterFunc(maxIdleTime, c.disconnect)
	}
	return s, nil
}

func (c *connection) dial(ctx context.Context) (*session, error) {
	access, err := c.box.unseal(ctx, c.server)
	if err != nil {
		return nil, err
	}
	pool := mcpsource.NewPool(c.box.optionsFor(c.server.Source(), access))
	if err := pool.Open(ctx, c.sharing); err != nil {
		return nil, err
	}
	s := &session{connection: c, pool: pool, users: 1, changed: wait.NewNotifier()}
	pool.Show(s)
	var life context.Context
	life, s.end = context.WithCancel(c.box.life)
	if !c.box.background(func(context.Context) { s.saveChanges(life) }) {
		pool.Close()
		return nil, context.Cause(life)
	}
	return s, nil
}

func (c *connection) challenge(ctx context.Context) (outbound.Challenge, error) {
	s, err := c.acquire(ctx)
	if err != nil {
		return outbound.Challenge{}, err
	}
	defer s.release()
	return s.pool.Challenge(ctx)
}

// refresh stores the server's tools. It asks nobody to link an account.
func (c *connection) refresh(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	s, err := c.acquire(ctx)
	if err != nil {
		return err
	}
	defer s.release()
	tools, err := s.tools(ctx, &protocol.Invocation{Caller: protocol.Caller{User: c.server.Owner}})
	if protocol.CodeOf(err) == protocol.CodeNotLinked {
		return protocol.Errorf(protocol.CodeConflict, "%s shows its tools only with an account", c.server.Name).
			WithHint("Run `fermata link %s`. If it takes a token and not OAuth, give it one under authentication.", c.server.Source())
	} else if err != nil {
		return err
	}
	return c.box.saveListing(ctx, c.server, tools)
}

// call runs a tool. Policy decided on its stored definition, so the call is refused if the server has since changed its operation type.
func (c *connection) call(ctx context.Context, judged *protocol.ToolDefinition, call *protocol.Invocation) (json.RawMessage, error) {
	s, err := c.acquire(ctx)
	if err != nil {
		return nil, err
	}
	defer s.release()
	now, err := s.tools(ctx, call)
	if err != nil {
		return nil, err
	}
	at := slices.IndexFunc(now.Tools, func(tool protocol.Tool) bool {
		return tool.Name == judged.Name && slices.Contains([]protocol.OperationType{protocol.Read, judged.Metadata.Operation()}, tool.Metadata.Operation())
	})
	if at >= 0 {
		return now.Tools[at].Handler(ctx, call)
	}
	if err := c.box.saveListing(ctx, c.server, now); err != nil {
		return nil, unreachable(err)
	}
	return nil, protocol.Errorf(protocol.CodeToolUnreachable, "%s has removed the tool %s, or changed what it does", c.server.Name, judged.Name).
		WithHint("Nothing was sent. Look the tool up again.")
}
