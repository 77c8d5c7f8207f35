package mcp

import (
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/fermata/fermata/internal/budget"
	"github.com/fermata/fermata/internal/outbound"
	"github.com/fermata/fermata/protocol"
)

const (
	headerSession  = "Mcp-Session-Id"
	headerRevision = "Mcp-Protocol-Version"
)

// A roundTripFunc sends the requests of an SDK transport through package outbound.
type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// forward sends r with the source's headers and credentials and the session's cookies, to the source's origin only.
// personal says that r may be one user's request, so a shared session must not keep the reply's cookies.
func (s *session) forward(r *http.Request, to *url.URL, read, personal bool) (*http.Response, error) {
	c := s.owner
	home, _ := url.Parse(c.options.URL) // validated
	if !outbound.SameOrigin(to, home) {
		return nil, protocol.Errorf(protocol.CodeToolUnreachable, "the server sends its clients on to %s://%s", to.Scheme, to.Host).
			WithHint("Credentials go only to the origin of the source's url. Put the new address there if you trust it.")
	}
	out := &outbound.Request{Method: r.Method, URL: to, Header: r.Header.Clone(), Read: read}
	for name, value := range c.options.Headers {
		if out.Header.Get(name) == "" {
			out.Header.Set(name, strings.TrimSpace(value))
		}
	}
	s.cookies.addTo(&http.Request{URL: to, Header: out.Header})
	auth := c.options.Auth
	auth.Secrets, out.Credentials = c.secrets.fixed(), &auth
	if with := authOf(r.Context()); with != nil {
		out.Account = signer{with, c.secrets}
	} else if token := c.secrets.lastToken(); token != "" { // reuse the last token: ending a session is not worth a refresh
		auth.Bearer = token
	}
	if r.Body != nil {
		out.Body, _ = io.ReadAll(r.Body) // the body is in memory, so this cannot fail
	}
	reply, err := c.options.Client.Open(r.Context(), out)
	if err == nil && outbound.SameOrigin(reply.Request.URL, home) && (!personal || c.userName() != "") {
		s.cookies.keep(reply)
	}
	return reply, err
}

// openSSE opens the transport of revision 2024-11-05: one long GET, and a POST for each message.
func openSSE(ctx context.Context, s *session) (transport, error) {
	through := roundTripFunc(func(r *http.Request) (*http.Response, error) {
		opening := r.Method == http.MethodGet
		reply, err := s.forward(r, r.URL, opening, !opening)
		if err == nil {
			filterEvents(reply)
		}
		return reply, err
	})
	sdk := &mcp.SSEClientTransport{Endpoint: s.owner.options.URL, HTTPClient: &http.Client{Transport: through}, MaxEventSize: maxMessageBytes}
	conn, err := sdk.Connect(ctx)
	if err != nil {
		return nil, protocol.AsError(err, protocol.CodeToolUnreachable)
	}
	return &duplex{session: s, conn: conn}, nil
}

// A streamable is a transport over Streamable HTTP. Each message gets its own SDK connection, which costs no I/O. So one
// failure affects no other call, and whatever arrives on a connection belongs to that connection's call.
type streamable struct {
	session   *session
	endpoint  atomic.Pointer[url.URL]
	id        atomic.Pointer[string] // nil unless the server keeps sessions
	lastReply atomic.Int64           // Unix nanoseconds
}

func openStreamable(_ context.Context, s *session) (transport, error) {
	address, err := url.Parse(s.owner.options.URL)
	h := &streamable{session: s}
	h.endpoint.Store(address)
	return h, err
}

func (h *streamable) exchange(ctx context.Context, r *request) (*jsonrpc.Response, error) {
	if !r.read && !h.isSessionValid(ctx) {
		return nil, errSessionExpired
	}
	if ctx.Err() != nil { // ctx may have ended during isSessionValid
		return nil, unsent(context.Cause(ctx))
	}
	// The stream is cancelled a moment after the reply, so that it ends cleanly and its connection is reused.
	stream, cut := context.WithCancelCause(authOf(ctx).in(h.session.ctx))
	defer context.AfterFunc(ctx, func() { cut(context.Cause(ctx)) })()
	response, err := h.await(stream, r, budget.From(ctx), cut)
	if err == nil {
		time.AfterFunc(notifyTimeout, func() { cut(nil) })
		return response, nil
	}
	defer cut(nil)
	if stream.Err() != nil && protocol.CodeOf(err) != protocol.CodeToolUnreachable {
		return nil, lost(r, context.Cause(stream))
	}
	failure, known := errors.AsType[*protocol.Error](err)
	if !known {
		failure = lost(r, err)
	}
	if stream.Err() != nil || r.isHandshake() || r.Method == methodListen {
		return nil, failure
	}
	// A server that has forgotten a session should say 404. Many say 400, which may also mean something else.
	switch hasSession := h.id.Load() != nil; {
	case hasSession && failure.Status == http.StatusNotFound:
		h.session.retire()
		return nil, unsent(failure)
	case hasSession && failure.Status == http.StatusBadRequest, failure.Status == 0:
		h.session.retire()
	}
	return nil, failure
}

func (h *streamable) await(ctx context.Context, r *request, account *budget.Account, cut context.CancelCauseFunc) (*jsonrpc.Response, error) {
	var streamed atomic.Bool
	conn := h.connect(ctx, func(out *http.Request) (*http.Response, error) {
		reply, err := h.roundTrip(out, r)
		if err != nil {
			return nil, err
		}
		if r.Method != methodListen || outbound.IsJSON(outbound.MediaType(reply.Header.Get("Content-Type"))) {
			reply.Body = &meter{ReadCloser: reply.Body, session: h.session, ctx: ctx, account: account, limit: maxMessageBytes, onError: cut}
		}
		streamed.Store(filterEvents(reply))
		return reply, nil
	})
	defer conn.Close()
	if err := conn.Write(ctx, r.Request); err != nil {
		return nil, err
	}
	for {
		message, err := conn.Read(ctx)
		if err != nil {
			return nil, errors.New(err.Error()) // drop the code: "not sent" may be true only of the GET that resumes the stream
		}
		switch message := message.(type) {
		case *jsonrpc.Request:
			h.session.handle(message, r.call)
		case *jsonrpc.Response:
			// The SDK reports a broken stream as a response with an error that is not the server's.
			if _, refused := errors.AsType[*jsonrpc.Error](message.Error); message.Error != nil && !refused {
				return nil, message.Error
			}
			if message.ID != r.ID && streamed.Load() {
				continue
			} else if message.ID != r.ID {
				return nil, errors.New("the server answered another request")
			}
			h.session.watchdog.noteReceived()
			h.session.finishCall(r.ID)
			return message, nil
		}
	}
}

func (h *streamable) connect(ctx context.Context, through roundTripFunc) mcp.Connection {
	// The SDK puts its endpoint in errors, so it gets a placeholder that nothing dials.
	sdk := &mcp.StreamableClientTransport{Endpoint: "mcp:", HTTPClient: &http.Client{Transport: through}, MaxRetries: 1, MaxEventSize: maxMessageBytes + 1}
	conn, _ := sdk.Connect(ctx) // it only allocates
	return conn
}

// roundTrip sends an SDK request for r: either r itself, or the GET that resumes r's broken stream.
func (h *streamable) roundTrip(out *http.Request, r *request) (*http.Response, error) {
	out = out.Clone(out.Context())
	if r.Method == methodListen && !h.session.isStateless() {
		out.Method, out.Body = http.MethodGet, nil // how older revisions listen
		out.Header.Set("Accept", "text/event-stream")
	}
	if r.Method == methodInitialize {
		h.id.Store(nil) // forget any session id from an earlier, refused offer
	}
	maps.Copy(out.Header, r.header)
	reply, err := h.forward(out, r.read || out.Method == http.MethodGet, r.call != nil)
	if err != nil {
		return nil, err
	}
	switch {
	case r.isHandshake():
		h.endpoint.Store(reply.Request.URL) // remember a redirect, such as /mcp to /mcp/, since a write follows none
		if id := reply.Header.Get(headerSession); id != "" && r.Method == methodInitialize {
			h.id.Store(&id)
		}
	case r.Method == methodListen:
		h.session.owner.stale.Notify() // the tools may have changed while we were not listening
	}
	reply.Header.Del(headerSession) // otherwise the SDK ends the session when this connection closes
	return reply, nil
}

func (h *streamable) forward(out *http.Request, read, personal bool) (*http.Response, error) {
	if id := h.id.Load(); id != nil {
		out.Header.Set(headerSession, *id)
	}
	if revision := *h.session.revision.Load(); revision != "" {
		out.Header.Set(headerRevision, revision)
	}
	reply, err := h.session.forward(out, h.endpoint.Load(), read, personal)
	if err == nil {
		h.lastReply.Store(time.Now().UnixNano())
	}
	return reply, err
}

var errSessionExpired = unsent(errors.New("the server has forgotten its session"))

// isSessionValid pings an idle session to see if the server still knows it. A write needs this, as it cannot be retried.
func (h *streamable) isSessionValid(ctx context.Context) bool {
	if h.id.Load() == nil || time.Since(time.Unix(0, h.lastReply.Load())) < time.Second {
		return true
	}
	_, _ = h.exchange(ctx, h.session.newRequest(methodPing, nil, nil)) // exchange retires the session if it is forgotten
	return !h.session.isOver()
}

func (h *streamable) send(ctx context.Context, message jsonrpc.Message) error {
	conn := h.connect(ctx, func(out *http.Request) (*http.Response, error) { return h.forward(out.Clone(ctx), false, true) })
	defer conn.Close()
	return conn.Write(ctx, message)
}

func (h *streamable) serve() {
	<-h.session.ctx.Done()
	if h.id.Load() == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), notifyTimeout)
	defer cancel()
	request := &http.Request{Method: http.MethodDelete, Header: http.Header{}}
	if reply, err := h.forward(request.WithContext(ctx), false, false); err == nil {
		reply.Body.Close()
	}
}
