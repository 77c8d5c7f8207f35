package direct

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

const (
	maxTestHeaderBytes = 16 << 10
	ok                 = "HTTP/1.1 200 OK\r\n"
	hello              = ok + "Content-Length: 5\r\n\r\nhello"
	chunked            = ok + "Transfer-Encoding: chunked\r\n\r\n"
)

// A rig is a transport whose every dial reaches one upstream on loopback, which the test plays by hand.
type rig struct {
	*testing.T
	transport *http.Transport
	closeIdle func()
	dials     atomic.Int32
	dialled   atomic.Value // the last address
	arrivals  chan arrival
}

// An arrival is a request whose headers have come. Its connection is not read again before it is answered.
type arrival struct {
	*http.Request
	conn     *net.TCPConn
	answered chan struct{}
	hungUp   <-chan struct{} // closed once either side has closed the connection
}

// bothWays holds the direct way to what net/http does. Each option changes the transport.
func bothWays(t *testing.T, test func(r *rig), options ...func(*http.Transport)) {
	t.Run("standard", func(t *testing.T) { test(newRig(t, false, options...)) })
	t.Run("direct", func(t *testing.T) { test(newRig(t, true, options...)) })
}

func newRig(t *testing.T, direct bool, options ...func(*http.Transport)) *rig {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	r := &rig{T: t, arrivals: make(chan arrival, 100)}
	r.transport = &http.Transport{
		MaxIdleConns: 100, MaxIdleConnsPerHost: 100, IdleConnTimeout: time.Hour, MaxResponseHeaderBytes: maxTestHeaderBytes,
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			r.dials.Add(1)
			r.dialled.Store(address)
			return new(net.Dialer).DialContext(ctx, network, listener.Addr().String())
		},
	}
	for _, option := range options {
		option(r.transport)
	}
	if r.closeIdle = r.transport.CloseIdleConnections; direct {
		r.closeIdle = Install(r.transport)
	}
	var serving sync.WaitGroup
	serving.Go(func() {
		for conn, err := listener.AcceptTCP(); err == nil; conn, err = listener.AcceptTCP() {
			serving.Go(func() { r.serve(conn) })
		}
	})
	t.Cleanup(func() { listener.Close(); serving.Wait(); r.closeIdle() })
	return r
}

func (r *rig) serve(conn *net.TCPConn) {
	context.AfterFunc(r.Context(), func() { conn.Close() })
	hungUp := make(chan struct{})
	defer close(hungUp)
	for in := bufio.NewReader(conn); ; {
		request, err := http.ReadRequest(in)
		if err != nil {
			return
		}
		a := arrival{request, conn, make(chan struct{}), hungUp}
		r.arrivals <- a
		select {
		case <-a.answered:
			_, _ = io.Copy(io.Discard, request.Body)
		case <-r.Context().Done():
		}
	}
}

// say answers with text as it is.
func (a arrival) say(text string) arrival {
	_, _ = io.WriteString(a.conn, text)
	close(a.answered)
	return a
}

func (a arrival) hangUp() { _ = a.conn.CloseWrite() }

// await fails the test, rather than let it hang, if nothing comes.
func await[T any](r *rig, what string, from <-chan T) (value T) {
	r.Helper()
	select {
	case value = <-from:
	case <-time.After(30 * time.Second):
		r.Fatalf("still waiting for %s", what)
	}
	return value
}

func (r *rig) next() arrival {
	r.Helper()
	return await(r, "a request", r.arrivals)
}

func (r *rig) request(method, body string) *http.Request {
	return r.requestTo("upstream.test", method, body)
}

func (r *rig) requestTo(host, method, body string) *http.Request {
	request, err := http.NewRequestWithContext(r.Context(), method, "http://"+host+"/", strings.NewReader(body))
	if err != nil {
		r.Fatal(err)
	}
	return request
}

// An outcome is a reply that has been read to its end.
type outcome struct {
	reply *http.Response
	body  []byte
	err   error
}

func (o outcome) String() string {
	switch {
	case o.reply == nil:
		return "no reply"
	case o.err != nil:
		return fmt.Sprintf("%d broken", o.reply.StatusCode)
	}
	return strings.TrimSpace(fmt.Sprintf("%d %s %s", o.reply.StatusCode, o.body, o.reply.Trailer.Get("Sum")))
}

func (r *rig) send(request *http.Request) <-chan outcome {
	done := make(chan outcome, 1)
	go func() {
		var o outcome
		if o.reply, o.err = r.transport.RoundTrip(request); o.err == nil { //nolint:bodyclose // it is, through o
			o.body, o.err = io.ReadAll(o.reply.Body)
			o.reply.Body.Close()
		}
		done <- o
	}()
	return done
}

func (r *rig) expect(sent <-chan outcome, want string) outcome {
	r.Helper()
	got := await(r, "the outcome "+want, sent)
	if got.String() != want {
		r.Fatalf("got %q (%v), want %q", got, got.err, want)
	}
	return got
}

// greet makes a whole round trip, which leaves its connection idle.
func (r *rig) greet(request *http.Request) arrival {
	r.Helper()
	sent := r.send(request)
	a := r.next().say(hello)
	r.expect(sent, "200 hello")
	return a
}

func (r *rig) expectDials(want int32) {
	r.Helper()
	if got := r.dials.Load(); got != want {
		r.Errorf("made %d connections, want %d", got, want)
	}
}
