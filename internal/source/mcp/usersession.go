package mcp

import (
	"context"
	"slices"
	"time"

	"github.com/fermata/fermata/protocol"
)

// Limits on the idle sessions of one source.
const (
	maxIdleTime      = 30 * time.Minute
	maxIdleSessions  = 256
	maxIdleProcesses = 16
)

// A userSession is one user's connection and list of tools in a [Pool].
type userSession struct {
	user   string
	linked bool
	expiry *time.Timer

	// Under the pool's lock.
	connection    *Connection // nil until a call needs it
	listed, shown *toolList   // shown is nil while the user sees what everyone sees
	calls         int
	lastUsed      time.Time
}

// acquire returns a user's session, which the caller must release.
func (p *Pool) acquire(ctx context.Context, user string) (*userSession, error) {
	if p.sharing.OneSession {
		user = ""
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.users[user] == nil && !p.closed {
		changes := p.changes
		linked, err := p.isLinkedLocked(ctx, user)
		if err != nil {
			return nil, unsent(err)
		}
		if p.users[user] == nil && p.changes == changes {
			s := &userSession{user: user, linked: linked}
			s.expiry = time.AfterFunc(maxIdleTime, func() { p.expire(s) })
			p.users[user] = s
		}
	}
	if p.closed {
		return nil, unsent(errClosed)
	}
	s := p.users[user]
	s.calls++
	return s, nil
}

// isLinkedLocked releases the lock during the lookup.
func (p *Pool) isLinkedLocked(ctx context.Context, user string) (bool, error) {
	if p.sharing.Linked == nil {
		return false, nil
	}
	p.mu.Unlock()
	defer p.mu.Lock()
	return p.sharing.Linked(ctx, user)
}

func (p *Pool) release(s *userSession) {
	p.mu.Lock()
	defer p.mu.Unlock()
	s.lastUsed = time.Now()
	if s.calls--; s.calls > 0 {
		return
	}
	if p.users[s.user] == s {
		p.trimLocked()
	} else if p.draining[s] {
		delete(p.draining, s)
		p.closeLocked(s.connection)
	}
}

// connectionOf returns a user's connection. Some servers allow only one session, so the first user takes over the
// connection that listed the tools, which has run no call.
func (p *Pool) connectionOf(s *userSession) *Connection {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case s.connection != nil:
		return s.connection
	case !p.listingTaken && !p.needsAccount && !s.linked && p.users[s.user] == s:
		p.listingUser, p.listingTaken = s, true
		s.connection, s.listed = p.listing, p.public
	default:
		p.replaceListingLocked()
		s.connection = p.connect(p.sharing.authFor(&protocol.Invocation{Caller: protocol.Caller{User: s.user}}))
		if p.closed {
			s.connection.stop(errClosed)
		}
	}
	s.connection.user.Store(&s.user)
	return s.connection
}

// replaceListingLocked opens a new connection for the public list, if a user has taken over the old one.
func (p *Pool) replaceListingLocked() {
	if p.listingUser != nil && !p.closed {
		p.listingUser, p.listing = nil, p.connect(p.publicAuth())
		p.listing.stale.Notify()
	}
}

// Forget ends a user's session after its calls in flight, and withdraws the tools that it
// listed. It is for an account that has changed.
func (p *Pool) Forget(user string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.changes++
	if s := p.users[user]; s != nil {
		p.dropLocked(s)
	}
}

func (p *Pool) dropLocked(s *userSession) {
	delete(p.users, s.user)
	s.expiry.Stop()
	if s.shown != nil {
		p.board.Withdraw(s.user)
	}
	if s == p.listingUser {
		p.replaceListingLocked()
	}
	if s.calls == 0 {
		p.closeLocked(s.connection)
	} else {
		p.draining[s] = true
	}
}

func (p *Pool) expire(s *userSession) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch idle := time.Since(s.lastUsed); {
	case p.users[s.user] != s:
	case s.calls > 0 || s == p.listingUser:
		s.expiry.Reset(maxIdleTime)
	case idle < maxIdleTime:
		s.expiry.Reset(maxIdleTime - idle)
	default:
		p.dropLocked(s)
	}
}

// trimLocked ends the session that has been idle longest, if there are too many.
func (p *Pool) trimLocked() {
	limit := maxIdleSessions
	if p.options.Command != "" {
		limit = maxIdleProcesses
	}
	if len(p.users) <= limit {
		return
	}
	var idle []*userSession
	for _, s := range p.users {
		if s.calls == 0 && s.connection != nil {
			idle = append(idle, s)
		}
	}
	if len(idle) > limit {
		p.dropLocked(slices.MinFunc(idle, func(a, b *userSession) int { return a.lastUsed.Compare(b.lastUsed) }))
	}
}
