package mcp

import (
	"cmp"
	"context"
	"encoding/json"
	"sync"

	"github.com/fermata/fermata/internal/catalog"
	"github.com/fermata/fermata/internal/outbound"
	"github.com/fermata/fermata/protocol"
)

// A Board is where a pool publishes its tools. Its methods are called one at a time, and must not call the pool.
type Board interface {
	// Publish shows tools to their source's Owner or, if it has none, to everyone.
	Publish(catalog.Source)
	// Withdraw removes a user's own list, so that they see the public one.
	Withdraw(user string)
}

// Sharing says what the users of a [Pool] have in common.
type Sharing struct {
	// OneSession serves all users with one session, or one process.
	OneSession bool
	// Accounts supply bearer tokens. Unless Linked is set, all users share one account.
	Accounts outbound.Accounts
	// Linked reports whether a user has an account.
	Linked func(ctx context.Context, user string) (bool, error)
	// LinkFirst says that no call is made without an account, whatever the server would allow.
	LinkFirst bool
}

// A Pool gives each user of a server their own session, and the tools that this session lists. The public tool list is
// fetched without any user's account. A Pool is safe for concurrent use.
type Pool struct {
	options Options
	closing sync.WaitGroup

	// These are fixed once opened is closed.
	opened       chan struct{}
	sharing      Sharing
	challenge    *outbound.Challenge // if the server refused to list its tools with no account
	needsAccount bool                // the server is unusable without a linked account

	mu           sync.Mutex
	board        Board
	listing      *Connection  // reads the list that everyone sees; nil if the server refuses that
	listingUser  *userSession // the user who has taken over the listing connection, or nil
	listingTaken bool         // the listing connection can be taken over only once
	public       *toolList
	users        map[string]*userSession
	draining     map[*userSession]bool // dropped, with calls in flight
	changes      int                   // counts the calls of Forget
	closed       bool
	unresponsive int // how many connections have stopped answering
}

// NewPool returns a pool that does nothing until it is opened.
func NewPool(options Options) *Pool {
	return &Pool{options: options, opened: make(chan struct{}), users: map[string]*userSession{}, draining: map[*userSession]bool{}}
}

// Open fetches the public tool list, which is empty if the server lists tools only for users with an account. ctx bounds
// only that fetch. Unless Open fails, the pool must be closed.
func (p *Pool) Open(ctx context.Context, sharing Sharing) error {
	defer close(p.opened)
	if err := p.options.Validate(); err != nil {
		return err
	}
	p.mu.Lock()
	p.sharing = sharing
	listing := p.connect(p.publicAuth())
	p.listing = listing
	p.mu.Unlock()

	err := listing.establish(ctx)
	p.mu.Lock()
	defer p.mu.Unlock()
	if err != nil && sharing.Linked != nil {
		p.challenge = authOf(listing.ctx).refused.Load()
	}
	if p.needsAccount = sharing.LinkFirst || p.challenge != nil; p.challenge != nil {
		p.listing, p.public, err = nil, &toolList{from: listing}, nil
	}
	return err
}

// Show publishes the tools of an open pool on a board, from now on.
func (p *Pool) Show(on Board) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.board = on
	on.Publish(p.offer(p.public))
}

// Challenge waits for [Pool.Open], and returns the server's challenge to the anonymous listing, or zero if there was none.
func (p *Pool) Challenge(ctx context.Context) (outbound.Challenge, error) {
	select {
	case <-p.opened:
		return *cmp.Or(p.challenge, &outbound.Challenge{}), nil
	case <-ctx.Done():
		return outbound.Challenge{}, unsent(context.Cause(ctx))
	}
}

// Obstacle returns the error for a user with no linked account, or nil if the server needs none.
func (p *Pool) Obstacle() error {
	if !p.needsAccount {
		return nil
	}
	unlinked := p.unlinked()
	if !p.sharing.LinkFirst && p.challenge.ResourceMetadata == "" {
		unlinked.Hint += " It answered 401: if it takes a token and not OAuth, give it one under auth."
	}
	return unlinked
}

func (p *Pool) publicAuth() *requestAuth {
	if p.sharing.Linked != nil {
		return &requestAuth{unattended: true}
	}
	return p.sharing.authFor(new(protocol.Invocation))
}

func (p *Pool) connect(background *requestAuth) *Connection {
	options := p.options
	options.OnHealth = p.onHealth
	return newConnection(options, background, p.onList)
}

// onHealth reports the source as down for as long as any of its connections is.
func (p *Pool) onHealth(err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err != nil {
		p.unresponsive++
	} else {
		p.unresponsive--
	}
	switch {
	case p.options.OnHealth == nil:
	case p.unresponsive > 0:
		p.options.OnHealth(errUnresponsive)
	default:
		p.options.OnHealth(nil)
	}
}

// onList publishes a connection's new list.
func (p *Pool) onList(list *toolList) {
	p.mu.Lock()
	defer p.mu.Unlock()
	// A list fetched with a token is not public. The user who took over the listing connection may just have linked an account.
	personal := p.sharing.Linked != nil && list.from.secrets.lastToken() != ""
	public := list.from == p.listing && !personal && !p.closed && !list.equals(p.public)
	if public {
		if p.public = list; p.board != nil {
			p.board.Publish(p.offer(list))
		}
	}
	for _, s := range p.users {
		if public || s.connection == list.from {
			p.showLocked(s)
		}
	}
}

// showLocked publishes a user's own list, or withdraws it if it equals the public list.
func (p *Pool) showLocked(s *userSession) {
	if s.connection != nil {
		s.listed = s.connection.tools.Load()
	}
	own := s.listed
	if !p.needsAccount && own.equals(p.public) {
		own = nil
	}
	switch own {
	case s.shown:
	case nil:
		p.board.Withdraw(s.user)
	default:
		source := p.offer(own)
		source.Owner = s.user
		p.board.Publish(source)
	}
	s.shown = own
}

// offer returns the tools of list, with handlers that send each call to its own user's session.
func (p *Pool) offer(list *toolList) catalog.Source {
	return list.source(func(listed *tool) protocol.Handler {
		return func(ctx context.Context, call *protocol.Invocation) (json.RawMessage, error) {
			s, err := p.acquire(ctx, call.Caller.User)
			if err != nil {
				return nil, err
			}
			defer p.release(s)
			own := *listed
			own.owner = p.connectionOf(s)
			return own.run(p.sharing.authFor(call).in(ctx), call)
		}
	})
}

// Pending reports whether user may have tools that only [Pool.Fetch] would publish. It does no I/O.
func (p *Pool) Pending(user string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	s := p.users[user]
	return p.sharing.Linked != nil && (s == nil || s.listed == nil && (p.needsAccount || s.linked))
}

// Fetch publishes the tools of a call's user. If the user must first link an account, it returns a
// [*protocol.LinkRequired], or NOT_LINKED if the call belongs to no execution.
func (p *Pool) Fetch(ctx context.Context, call *protocol.Invocation) error {
	user, asking := call.Caller.User, call.ExecutionID != ""
	if p.needsAccount && !asking {
		if linked, err := p.sharing.Linked(ctx, user); err != nil || !linked {
			return cmp.Or(err, p.Obstacle())
		}
	}
	s, err := p.acquire(ctx, user)
	if err != nil {
		return err
	}
	defer p.release(s)
	if !p.needsAccount && !s.linked {
		return nil
	}
	c, with := p.connectionOf(s), p.sharing.authFor(call)
	session, err := c.acquire(with.in(ctx))
	switch {
	case err == nil:
		session.release()
		return nil
	case with.linkRequired() == nil:
		failure := c.secrets.inErrors().Error(protocol.AsError(err, ""))
		failure.Code, failure.Message = protocol.CodeToolUnreachable, "cannot list the tools of "+p.options.Name+": "+c.excerpt(failure.Message)
		return failure
	case asking:
		return with.linkRequired()
	default:
		return p.unlinked()
	}
}

func (p *Pool) unlinked() *protocol.Error {
	return protocol.Errorf(protocol.CodeNotLinked, "%s needs your own account", p.options.Name).
		WithHint("Run `fermata link %s`, or call any of its tools, which pauses for the link.", p.options.Name)
}

// Close ends every session, and returns once the server's processes are gone. Calls in flight fail.
func (p *Pool) Close() {
	p.mu.Lock()
	p.closed = true
	p.closeLocked(p.listing)
	for _, s := range p.users {
		p.dropLocked(s)
	}
	for s := range p.draining {
		p.closeLocked(s.connection)
	}
	clear(p.draining)
	p.mu.Unlock()
	p.closing.Wait()
}

func (p *Pool) closeLocked(c *Connection) {
	if c != nil {
		p.closing.Go(c.Close)
	}
}
