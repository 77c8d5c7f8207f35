// Package direct makes round trips in plain HTTP/1.1 on the caller's goroutine.
//
// An [http.Transport] passes each one through two more goroutines, which for an upstream
// nearby takes as long as the upstream does. Here net/http still writes the request and reads
// the reply, and takes over for TLS, a proxy or a long body. As there, a GET or HEAD with no body
// is sent again if a kept connection breaks before its reply. No other request is ever sent twice.
package direct

import (
	"cmp"
	"context"
	"net"
	"net/http"
	"strings"
	"time"
	"unicode"

	"github.com/fermata/fermata/internal/nonblock"
)

// maxBodyBytes fit in a socket's buffer. A longer body must be written while the reply is
// awaited, since an upstream may refuse it without reading it.
const maxBodyBytes = 8 << 10

// Install has t take the direct way where it can, with its own dialer and limits, which must all be set.
// It returns a function that closes the idle connections of that way.
func Install(t *http.Transport) (closeIdle func()) {
	d := &transport{Transport: t, idle: pool{perHost: t.MaxIdleConnsPerHost, inAll: t.MaxIdleConns, timeout: t.IdleConnTimeout}}
	if nonblock.Supported {
		t.RegisterProtocol("http", d)
	}
	return d.idle.closeAll
}

type transport struct {
	*http.Transport
	idle pool
}

// RoundTrip gets a request whose headers net/http has checked.
func (t *transport) RoundTrip(request *http.Request) (*http.Response, error) {
	if !t.suits(request) {
		return nil, http.ErrSkipAltProtocol
	}
	ctx := request.Context()
	c, err := t.connect(ctx, net.JoinHostPort(request.URL.Hostname(), cmp.Or(request.URL.Port(), "80")))
	if err != nil {
		if request.Body != nil {
			request.Body.Close()
		}
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	reply, err := c.roundTrip(request, t.MaxResponseHeaderBytes)
	if err != nil && c.wasStale() && repeatable(request) {
		return nil, http.ErrSkipAltProtocol
	}
	return reply, err
}

func bodiless(request *http.Request) bool { return request.Body == nil || request.Body == http.NoBody }

func repeatable(request *http.Request) bool {
	return bodiless(request) && (request.Method == http.MethodGet || request.Method == http.MethodHead)
}

func (t *transport) suits(request *http.Request) bool {
	if t.Proxy != nil {
		if proxy, err := t.Proxy(request); proxy != nil || err != nil {
			return false
		}
	}
	short := bodiless(request) || request.ContentLength > 0 && request.ContentLength <= maxBodyBytes
	host := request.URL.Hostname()
	international := strings.ContainsFunc(host, func(r rune) bool { return r > unicode.MaxASCII })
	return short && host != "" && !international && request.Header["Upgrade"] == nil
}

func (t *transport) connect(ctx context.Context, address string) (*conn, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	for c := t.idle.take(address); c != nil; c = t.idle.take(address) {
		// By the wall clock, which unlike the pool's timer runs while the machine sleeps.
		if time.Since(c.idleSince.Round(0)) < t.idle.timeout && c.quiet() {
			return c, nil
		}
		c.Close()
	}
	socket, err := t.DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	return newConn(socket, address, &t.idle), nil
}
