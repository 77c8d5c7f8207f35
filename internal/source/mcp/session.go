package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/fermata/fermata/internal/budget/wait"
	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/protocol"
)

const (
	methodDiscover   = "server/discover"
	methodInitialize = "initialize"
	methodListen     = "subscriptions/listen"
	methodPing       = "ping"
	methodCancelled  = "notifications/cancelled"

	// A result often holds its value twice, as structured content and as escaped text.
	maxMessageBytes = 3 * protocol.MaxValueBytes
	notifyTimeout   = time.Second // for a message that needs no reply
)

var (
	errRetired  = errors.New("the session was replaced")
	errTooLarge = protocol.Errorf(protocol.CodeTooLarge, "the server sent a message of more than %d MiB", maxMessageBytes>>20).
			WithHint("Ask for fewer items or fields at a time.")
)

// A transport carries the messages of one session.
type transport interface {
	// exchange sends a request once, and waits for its response. Its error has the code
	// TOOL_UNREACHABLE if the request provably did not run.
	exchange(ctx context.Context, r *request) (*jsonrpc.Response, error)
	// send delivers a notification or a response.
	send(ctx context.Context, message jsonrpc.Message) error
	// serve returns once the session has ended and all that it held is released.
	serve()
}

type request struct {
	*jsonrpc.Request
	read   bool
	header http.Header // for HTTP
	call   *call       // nil unless it calls a tool
}

func (r *request) isHandshake() bool {
	return r.Method == methodDiscover || r.Method == methodInitialize
}

// A session is one process, or one HTTP session, from its handshake to its end.
type session struct {
	owner        *Connection
	transport    transport
	process      *process // nil over HTTP
	capabilities serverCapabilities
	cookies      *cookieJar
	instructions string
	revision     atomic.Pointer[string]
	lastID       atomic.Int64
	ctx          context.Context
	end          context.CancelCauseFunc
	closed       chan struct{} // closed once the transport has released everything
	watchdog     watchdog
	replying     chan struct{} // holds a token for each response on its way to the server

	mu        sync.Mutex
	refs      int // callers between acquire and release
	retired   bool
	calls     map[jsonrpc.ID]*pendingCall
	abandoned map[string]time.Time // by user: when a call of theirs was last left without a reply
	questions map[jsonrpc.ID]*openQuestion

	writeAbandoned time.Time // when a write was last left without a reply
}

func newSession(owner *Connection) *session {
	s := &session{
		owner: owner, refs: 1, closed: make(chan struct{}), cookies: newCookieJar(),
		replying: make(chan struct{}, maxOpenQuestions), calls: map[jsonrpc.ID]*pendingCall{},
		abandoned: map[string]time.Time{}, questions: map[jsonrpc.ID]*openQuestion{},
	}
	s.ctx, s.end = context.WithCancelCause(owner.ctx)
	s.setRevision("")
	return s
}

func (s *session) setRevision(revision string) { s.revision.Store(&revision) }

func (s *session) isStateless() bool { return *s.revision.Load() == statelessRevision }

// acquire reports whether the session is still open. If so, the caller must release it.
func (s *session) acquire() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.isOverLocked() {
		return false
	}
	s.refs++
	return true
}

func (s *session) release() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.refs--; s.refs == 0 && s.retired {
		s.end(errRetired)
	}
}

// retire sends new calls to a fresh session, and ends this one after those in flight.
func (s *session) retire() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.retired = true; s.refs == 0 {
		s.end(errRetired)
	}
}

func (s *session) isOver() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.isOverLocked()
}

func (s *session) isOverLocked() bool { return s.retired || s.ctx.Err() != nil }

var statelessMeta = object{
	{"io.modelcontextprotocol/protocolVersion", []byte(`"` + statelessRevision + `"`)},
	{"io.modelcontextprotocol/clientCapabilities", []byte(clientCapabilities)},
	{"io.modelcontextprotocol/clientInfo", []byte(clientInfo)},
}

// newRequest builds a request, marked as a read. A tool call's id is also its progress token.
func (s *session) newRequest(method string, params object, c *call) *request {
	number := s.lastID.Add(1)
	var meta object
	if s.isStateless() {
		meta = statelessMeta
	}
	if c != nil {
		meta = meta.with("progressToken", strconv.AppendInt(nil, number, 10))
		c.trace.Write(func(name, value string) { meta = meta.with(name, codec.MustMarshal(value)) })
	}
	if meta != nil {
		params = params.with("_meta", meta.encode())
	}
	id, _ := jsonrpc.MakeID(float64(number)) // cannot fail for a number
	return &request{Request: &jsonrpc.Request{ID: id, Method: method, Params: params.encode()}, read: true, call: c}
}

// query makes a request that changes nothing, and decodes its result.
func (s *session) query(ctx context.Context, method string, params object, into any) error {
	result, err := s.do(ctx, s.newRequest(method, params, nil))
	if err != nil {
		return err
	}
	if err := codec.UnmarshalStored(result, into); err != nil {
		return protocol.Errorf(protocol.CodeToolFailed, "the reply to %s is not what MCP describes: %v", method, err)
	}
	return nil
}

// do makes one request. If ctx ends first, it tells the server to stop.
func (s *session) do(ctx context.Context, r *request) (json.RawMessage, error) {
	s.watchdog.unanswered.Store(true)
	response, err := s.transport.exchange(ctx, r)
	switch {
	case err == nil && response.Error != nil:
		return nil, s.owner.secrets.inResults().Error(refusal(r, response.Error))
	case err == nil:
		return s.owner.secrets.inResults().Result(response.Result), nil
	case ctx.Err() != nil && protocol.CodeOf(err) != protocol.CodeToolUnreachable:
		s.cancel(r)
	}
	return nil, err
}

func (s *session) cancel(r *request) {
	_, closingCancels := s.transport.(*streamable)
	if r.isHandshake() || closingCancels && s.isStateless() {
		return
	}
	ctx, stop := context.WithTimeout(s.ctx, notifyTimeout)
	defer stop()
	params := object{{"requestId", codec.MustMarshal(r.ID.Raw())}}
	_ = s.transport.send(ctx, &jsonrpc.Request{Method: methodCancelled, Params: params.encode()}) // best effort: the call has failed already
}

// refusal turns a JSON-RPC error into a failure whose data is that error.
func refusal(r *request, err error) *protocol.Error {
	failure := protocol.Errorf(protocol.CodeToolFailed, "the server refused %s: %v", r.Method, err)
	if wire, ok := errors.AsType[*jsonrpc.Error](err); ok {
		failure.Data = object{{"code", codec.MustMarshal(wire.Code)}, {"message", codec.MustMarshal(wire.Message)}, {"data", wire.Data}}.encode()
	}
	return failure
}

func unsent(cause error) *protocol.Error {
	return protocol.Errorf(protocol.CodeToolUnreachable, "the request was not sent: %v", cause).
		WithHint("Nothing happened upstream. The next call tries to reach the server afresh.")
}

// lost is the error of a request that may have run.
func lost(r *request, cause error) *protocol.Error {
	switch {
	case !r.read:
		return protocol.Errorf(protocol.CodeOutcomeUnknown, "the call was sent, but no reply could be read: %s", protocol.AsError(cause, "").Message).
			WithHint(hintMayHaveRun)
	case errors.Is(cause, errTooLarge):
		return errTooLarge
	default:
		return protocol.Errorf(protocol.CodeToolFailed, "%s got no reply: %v", r.Method, cause)
	}
}

// handle processes a request or notification from the server, without waiting for a callback's answer. within is the call
// whose stream carried the message, or nil if the transport cannot tell.
func (s *session) handle(message *jsonrpc.Request, within *call) {
	if message.IsCall() {
		s.takeQuestion(message, within)
		return
	}
	params := parseObject(message.Params)
	switch message.Method {
	case "notifications/tools/list_changed", "notifications/subscriptions/acknowledged":
		s.owner.stale.Notify() // the list may also have changed before the subscription began
	case "notifications/progress":
		if pending := s.findCall(idOf(params.get("progressToken"))); pending != nil {
			s.watchdog.noteReceived()
			pending.call.report(params)
		}
	case methodCancelled:
		if q := s.closeQuestion(idOf(params.get("requestId"))); q != nil {
			q.leftUnanswered(errStoppedWaiting)
		}
	case "notifications/message":
		s.owner.log.Debug("the MCP server logged", "severity", params.text("level"), "data", s.owner.excerpt(string(params.get("data"))))
	}
}

// idOf decodes a JSON-RPC id. It returns the zero id if value is not one.
func idOf(value json.RawMessage) jsonrpc.ID {
	var plain any
	_ = codec.Unmarshal(value, &plain)
	id, _ := jsonrpc.MakeID(plain)
	return id
}

// listen keeps open the stream on which the server says that its tools have changed.
func (s *session) listen() {
	if _, isHTTP := s.transport.(*streamable); !isHTTP && !s.isStateless() {
		return // notifications already arrive on the transport's one stream
	}
	wanted := object{{"notifications", []byte(`{"toolsListChanged":true}`)}}
	waits := backoff.ExponentialBackOff{InitialInterval: firstRetry, MaxInterval: lastRetry, Multiplier: 2}
	for first := true; !s.isOver(); first = false {
		began := time.Now()
		_, err := s.transport.exchange(s.ctx, s.newRequest(methodListen, wanted, nil))
		if status := statusOf(err); status >= 400 && status < 500 && status != http.StatusTooManyRequests {
			if !first {
				s.owner.stale.Notify() // the server may have forgotten the session; listing will find out
			}
			return // if it offers no stream, the list is only polled
		}
		if time.Since(began) > lastRetry {
			waits.Reset()
		}
		wait.Sleep(s.ctx, waits.NextBackOff())
	}
}
