package direct

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"time"

	"github.com/fermata/fermata/internal/nonblock"
)

// A conn carries one exchange at a time.
type conn struct {
	net.Conn
	address   string
	home      *pool
	idleSince time.Time // zero until it has been kept
	heard     bool      // some of the latest reply has come

	allowance io.LimitedReader // bounds a reply's headers
	in        *bufio.Reader
	out       *bufio.Writer
}

func newConn(socket net.Conn, address string, home *pool) *conn {
	var stream io.ReadWriter = socket
	if tcp, ok := socket.(*net.TCPConn); ok {
		stream = nonblock.Wrap(tcp)
	}
	c := &conn{Conn: socket, address: address, home: home, out: bufio.NewWriter(stream)}
	c.allowance.R = stream
	c.in = bufio.NewReader(&c.allowance)
	return c
}

// quiet reports whether the upstream has neither hung up nor said anything since its last reply.
// What it said would be taken for the next one.
func (c *conn) quiet() bool {
	tcp, ok := c.Conn.(*net.TCPConn)
	return ok && c.in.Buffered() == 0 && nonblock.Quiet(tcp)
}

// wasStale reports, after an exchange has failed, whether the upstream may have dropped c while it was idle.
func (c *conn) wasStale() bool { return !c.idleSince.IsZero() && !c.heard }

func (c *conn) roundTrip(request *http.Request, maxHeaderBytes int64) (*http.Response, error) {
	ctx := request.Context()
	spare := context.AfterFunc(ctx, func() { c.Close() })
	request, askedForGzip := askForGzip(request)
	reply, err := c.exchange(request, maxHeaderBytes)
	if err != nil {
		spare()
		c.Close()
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	reusable := !reply.Close && !request.Close && reply.StatusCode >= http.StatusOK
	release := func(complete bool) {
		if spare() && complete && reusable {
			c.home.put(c)
		} else {
			c.Close()
		}
	}
	if reply.Body == http.NoBody {
		release(true)
		return reply, nil
	}
	reply.Body = &body{content: reply.Body, ctx: ctx, release: release}
	if askedForGzip {
		decompress(reply)
	}
	return reply, nil
}

// exchange returns the first reply that is not an interim one, such as 103 Early Hints.
func (c *conn) exchange(request *http.Request, maxHeaderBytes int64) (*http.Response, error) {
	c.heard = false
	if err := request.Write(c.out); err != nil {
		return nil, err
	}
	if err := c.out.Flush(); err != nil {
		return nil, err
	}
	for c.allowance.N = maxHeaderBytes; ; {
		reply, err := http.ReadResponse(c.in, request)
		switch c.heard = c.allowance.N < maxHeaderBytes; {
		case c.allowance.N <= 0:
			return nil, fmt.Errorf("the reply's headers are longer than %d bytes", maxHeaderBytes)
		case err != nil:
			return nil, err
		case reply.StatusCode/100 != 1 || reply.StatusCode == http.StatusSwitchingProtocols:
			c.allowance.N = math.MaxInt64
			return reply, nil
		}
	}
}
