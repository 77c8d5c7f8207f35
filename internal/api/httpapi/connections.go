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
	// At that limit, a connection is safe from eviction for this long to send its header, and then this long to authenticate.
	timeForHeader      = 500 * time.Millisecond
	timeToAuthenticate = 250 * time.Millisecond
	connectionBytes    = 96 << 10 // its goroutines' stacks, the buffers of HTTP and TLS, and a share of a large header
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

// connections tracks one server's connections. Each is charged to a user's memory budget, or else is "unpaid". The
// number of unpaid ones is limited to maxUnauthenticated.
type connections struct {
	mu     sync.Mutex
	open   map[net.Conn]*Conn
	unpaid map[*Conn]struct{}
}

// A Conn is a connection of [NewServer]. It is nil for a request through another server, which must set its own limits.
type Conn struct {
	pool   *connections
	socket net.Conn

	// Guarded by pool.mu.
	safeUntil           time.Time // if unpaid, it may be evicted after this time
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

// add blocks the accept loop until there is room. It evicts an old connection rather than refuse the new one, or a flood
// would keep out the clients that have a key.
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
		// Prefer one that has sent its header. One whose header is unread may have a key, and only be waiting for a busy server.
		old := cmp.Or(p.oldestLocked(true), p.oldestLocked(false))
		if old == nil {
			return false
		}
		delete(p.unpaid, old)
		socket := old.socket
		if secure, ok := socket.(*tls.Conn); ok {
			socket = secure.NetConn() // closing TLS may wait for the peer
		}
		go func() { _ = socket.Close() }() // Close waits for a read in progress
	}
	c.safeUntil = time.Now().Add(timeForHeader)
	p.open[c.socket], p.unpaid[c] = c, struct{}{}
	return true
}

// oldestLocked returns the unpaid connection that has been evictable for longest, or nil if none is evictable yet.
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

// handlerReturned releases a hijacked connection, such as a WebSocket, whose end net/http does not report.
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
