package jsonrpc

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/sourcegraph/jsonrpc2"

	"github.com/fermata/fermata/internal/budget"
)

// unescapeHTML undoes the escapes that jsonrpc2 adds to params, which could take HTML past a size limit.
var unescapeHTML = strings.NewReplacer(`\\`, `\\`, `\u003c`, "<", `\u003e`, ">", `\u0026`, "&", `\u2028`, "\u2028", `\u2029`, "\u2029")

// errNoResult marks a reply with only an id, which is how JavaScript sends undefined. jsonrpc2 would turn it into null.
var errNoResult = &jsonrpc2.Error{Message: "the reply has no result"}

// A caller makes our calls through a jsonrpc2.Conn, and is that connection's ObjectStream.
//
// The peer's requests go to a [Dispatcher] instead, because the library would sort the keys of
// their params and hang up on a batch or a malformed message.
type caller struct {
	rpc     *jsonrpc2.Conn
	send    func(message []byte) bool
	lastID  atomic.Uint64
	replies chan *message
	matched chan bool // for each reply, whether a call was waiting for it
	closed  chan struct{}

	outgoing  *jsonrpc2.Request // guarded by the library, which sends one call at a time
	undecoded *message          // used only by the library's reading goroutine
}

// newCaller takes a send that never blocks, and reports whether it queued the message.
func newCaller(send func(message []byte) bool) *caller {
	c := &caller{send: send, replies: make(chan *message), matched: make(chan bool), closed: make(chan struct{})}
	c.rpc = jsonrpc2.NewConn(context.Background(), c, nil,
		jsonrpc2.OnSend(func(call *jsonrpc2.Request, _ *jsonrpc2.Response) { c.outgoing = call }),
		jsonrpc2.OnRecv(c.received),
		jsonrpc2.SetLogger(log.New(io.Discard, "", 0)))
	return c
}

// call implements [Conn.Call]. Ids start at 1, since a JavaScript peer may treat 0 as no id.
func (c *caller) call(ctx context.Context, method string, params json.RawMessage, result any) error {
	waiter, err := c.rpc.DispatchCall(ctx, method, params, jsonrpc2.PickID(jsonrpc2.ID{Num: c.lastID.Add(1)}))
	if errors.Is(err, jsonrpc2.ErrClosed) {
		return ErrUnsent
	} else if err != nil {
		return err
	}
	var raw json.RawMessage
	err = waiter.Wait(ctx, &raw)
	failure, failed := errors.AsType[*jsonrpc2.Error](err)
	switch {
	case err == nil, failure == errNoResult:
		return decodeResult(raw, result)
	case failed:
		return protocolError(failure)
	case errors.Is(err, jsonrpc2.ErrClosed):
		return ErrLost
	}
	return err
}

// deliver reports whether m is a reply, and passes it to the call that waits for it, if any.
// A bare id counts as a reply only while a call waits for it.
func (c *caller) deliver(m *message) bool {
	if m.method != nil || m.params != nil {
		return false
	}
	if _, err := strconv.ParseUint(string(m.id), 10, 64); err == nil {
		select {
		case c.replies <- m:
			return <-c.matched || m.hasOutcome()
		case <-c.closed:
		}
	}
	return m.hasOutcome()
}

// WriteObject queues the library's call. It uses our encoder, which reads the params once, where the library's takes three passes.
func (c *caller) WriteObject(any) error {
	call := c.outgoing
	c.outgoing = nil
	if !c.send(EncodeRequest(call.ID.Num, call.Method, []byte(unescapeHTML.Replace(string(*call.Params))))) {
		return ErrUnsent
	}
	return nil
}

// ReadObject gives the library the next reply.
//
// The library decodes a reply into Go maps, which can take a hundred times its size, and hangs up on a value that Go
// cannot hold, such as 1e999. So it gets only the id of a large or undecodable reply, and received fills in the rest.
func (c *caller) ReadObject(v any) error {
	select {
	case m := <-c.replies:
		member, value := "result", m.result
		if !isAbsent(m.failure) {
			member, value = "error", m.failure
		}
		if len(value) <= budget.Small && json.Unmarshal(encodeReply(m.id, member, value), v) == nil {
			return nil
		}
		c.undecoded = m
		return json.Unmarshal(encodeReply(m.id, "result", []byte("null")), v)
	case <-c.closed:
		return io.EOF
	}
}

// received runs before the library passes a reply to its call, which is nil if none waits.
func (c *caller) received(call *jsonrpc2.Request, reply *jsonrpc2.Response) {
	switch m := c.undecoded; {
	case m == nil:
	case !isAbsent(m.failure):
		reply.Error = parseErrorObject(m.failure)
	case m.result == nil:
		reply.Error = errNoResult
	default:
		reply.Result = &m.result
	}
	c.undecoded = nil
	c.matched <- call != nil
}

// Close is called once, by the library.
func (c *caller) Close() error {
	close(c.closed)
	return nil
}
