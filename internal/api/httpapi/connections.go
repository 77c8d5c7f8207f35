package httpapi

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/fermata/fermata/internal/budget"
)

const (
	maxUnauthenticated = 512 // connections
	// When there are that many, a connection still has these times, one after the other.
	timeForHeader      = 750 * time.Millisecond
	timeToAuthenticate = 250 * time.Millisecond
	connectionBytes    = 48 << 10 // its goroutines' stacks, and the buffers of HTTP and TLS
)

// NewServer returns a server that bounds its headers and its connections.
func NewServer(handler http.Handler) *http.Server {
	pool := &connections{open: map[net.Conn]*Conn{}, unpaid: map[*Conn]struct{}{}}
	return &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			defer ConnOf(r).handlerReturned()
			lines := 0
			for _, values := range r.Header {
				lines += len(values)
			}
			if lines > maxHeaderLines { // each takes a hundred bytes, however short, for as long as its request lasts
				Protect(w, r)
				http.Error(w, "The request has too many headers.", http.StatusRequestHeaderFieldsTooLarge)
				return
			}
			handler.ServeHTTP(w, r)
		}),
		MaxHeaderBytes:    maxHeaderBytes,
		ReadHeaderTimeout: unauthenticatedTimeout,
		ReadTimeout:       bodyTimeout, // ends with the body, so it never cuts the wait for a reply
		IdleTimeout:       2 * time.Minute,
		ConnContext:       pool.add,
		ConnState:         pool.follow,
	}
}

// connections are those of one server. Each counts against a user's memory, or is one of a few that are unpaid.
type connections struct {
	mu     sync.Mutex
	open   map[net.Conn]*Conn
	unpaid map[*Conn]struct{}
}

// A Conn is a connection of [NewServer]. A nil one is another server's, which has its own bounds.
type Conn struct {
	pool   *connections
	socket net.Conn

	// Guarded by pool.mu.
	safeUntil           time.Time // after this it may have to give way, if it is unpaid
	hasHeader, hijacked bool
	closed              bool
	account             *budget.Account // nil while it is unpaid
}

type connKey struct{}

// ConnOf returns the connection on which a request came.
func ConnOf(r *http.Request) *Conn {
	c, _ := r.Context().Value(connKey{}).(*Conn)
	return c
}

// Charge counts a connection against the first user who authenticates on it, until it closes.
// If that user has no room it returns BUSY, and the connection is bounded as if it had no key.
func (g *Gate) Charge(c *Conn, user string) error {
	if c == nil {
		return nil
	}
	c.pool.mu.Lock()
	defer c.pool.mu.Unlock()
	if c.account == nil && !c.closed {
		account, err := g.Budget.Hold(user, "connections", connectionBytes)
		if err != nil {
			return err
		}
		c.account = account
		delete(c.pool.unpaid, c)
	}
	return nil
}

// add holds up the accept loop until there is room. An old connection gives way, not the
// new one, or else a flood would keep out those who have a key.
func (p *connections) add(ctx context.Context, socket net.Conn) context.Context {
	c := &Conn{pool: p, socket: socket}
	for !p.tryAdd(c) {
		time.Sleep(5 * time.Millisecond)
	}
	return context.WithValue(ctx, connKey{}, c)
}

func (p *connections) tryAdd(c *Conn) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.unpaid) >= maxUnauthenticated {
		// One whose header is unread may have a key, and only be waiting for a busy server.
		old := cmp.Or(p.oldestLocked(true), p.oldestLocked(false))
		if old == nil {
			return false
		}
		delete(p.unpaid, old)
		socket := old.socket
		if secure, ok := socket.(*tls.Conn); ok {
			socket = secure.NetConn() // a TLS goodbye may wait for the peer
		}
		go func() { _ = socket.Close() }() // which waits for a read that is under way
	}
	c.safeUntil = time.Now().Add(timeForHeader)
	p.open[c.socket], p.unpaid[c] = c, struct{}{}
	return true
}

// oldestLocked returns nil if none has had its time.
func (p *connections) oldestLocked(hasHeader bool) (oldest *Conn) {
	earliest := time.Now()
	for c := range p.unpaid {
		if c.hasHeader == hasHeader && c.safeUntil.Before(earliest) {
			oldest, earliest = c, c.safeUntil
		}
	}
	return oldest
}

func (p *connections) follow(socket net.Conn, now http.ConnState) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch c := p.open[socket]; {
	case now == http.StateClosed:
		c.closeLocked()
	case now == http.StateHijacked: // a WebSocket with no key has its own limits
		c.hijacked = true
		delete(p.unpaid, c)
	case now == http.StateActive && !c.hasHeader:
		c.hasHeader, c.safeUntil = true, time.Now().Add(timeToAuthenticate)
	}
}

// handlerReturned is the end of a WebSocket, which net/http does not report.
func (c *Conn) handlerReturned() {
	c.pool.mu.Lock()
	defer c.pool.mu.Unlock()
	if c.hijacked {
		c.closeLocked()
	}
}

func (c *Conn) closeLocked() {
	c.closed = true
	c.account.Close()
	delete(c.pool.open, c.socket)
	delete(c.pool.unpaid, c)
}
