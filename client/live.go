package client

import (
	"cmp"
	"context"
	"errors"
	"net/http"

	"github.com/coder/websocket"

	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/jsonrpc"
	"github.com/fermata/fermata/protocol"
)

// A callback beyond the capacity is declined, since any other error would be thrown into its script.
var capacity = jsonrpc.Capacity{Requests: 1 << 16, Refusal: protocol.CodeDeclined}

// A connection is a transport that the server can call back on. It does not reconnect.
type connection struct{ *jsonrpc.Conn }

func (c *Client) connect(stream jsonrpc.Transport) *connection {
	conn := jsonrpc.NewConn(stream, jsonrpc.Dispatcher{Handler: c.serve}, capacity)
	if c.options.OnEvent == nil {
		conn.Notify(protocol.MethodSelectEvents, codec.MustMarshal(protocol.EventSelection{}))
	}
	go conn.Serve() //nolint:errcheck // calls on the connection report its end
	return &connection{conn}
}

func (c *connection) call(ctx context.Context, method string, params []byte, result any) error {
	err := c.Call(ctx, method, params, result)
	if unsent := errors.Is(err, jsonrpc.ErrUnsent); unsent || errors.Is(err, jsonrpc.ErrLost) {
		return &transportError{cause: err, unsent: unsent}
	}
	return err
}

func (c *connection) close() { c.Close() }

// A socketTransport opens a WebSocket whenever it needs one.
type socketTransport struct {
	endpoint *endpoint
	connect  func(jsonrpc.Transport) *connection
	lock     chan struct{} // guards the fields below; a channel, so that waiting for it can time out
	current  *connection
	closed   bool
}

func (t *socketTransport) call(ctx context.Context, method string, params []byte, result any) error {
	conn, err := t.open(ctx)
	if err != nil {
		return err
	}
	return conn.call(ctx, method, params, result)
}

func (t *socketTransport) open(ctx context.Context) (*connection, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	select {
	case t.lock <- struct{}{}:
		defer func() { <-t.lock }()
	case <-ctx.Done():
		return nil, &transportError{cause: ctx.Err(), unsent: true}
	}
	switch {
	case t.closed:
		return nil, ErrClosed
	case t.current != nil && t.current.Open():
		return t.current, nil
	}
	e := t.endpoint
	socket, response, err := websocket.Dial(ctx, e.url, &websocket.DialOptions{HTTPClient: &e.http, HTTPHeader: e.header}) //nolint:bodyclose // Dial closes it
	if err != nil && response != nil && response.StatusCode != http.StatusSwitchingProtocols {
		return nil, cmp.Or(e.decode(response, new(any), true), err)
	}
	if err != nil {
		return nil, &transportError{cause: err, unsent: true}
	}
	t.current = t.connect(jsonrpc.WebSocket(socket, func() int { return maxReplyBytes }))
	return t.current, nil
}

func (t *socketTransport) close() {
	t.lock <- struct{}{}
	defer func() { <-t.lock }()
	if t.closed = true; t.current != nil {
		t.current.close()
	}
	t.endpoint.close()
}

// serve takes the server's requests. It ignores members that it does not know, so that it
// keeps working with a newer server.
func (c *Client) serve(request jsonrpc.Request) (jsonrpc.Work, error) {
	switch request.Method {
	case protocol.MethodEvent:
		var event protocol.Event
		if err := codec.Unmarshal(request.Params, &event); err != nil {
			return nil, err
		}
		c.handleEvent(event)
		return nil, nil
	case protocol.MethodCallback:
		var callback protocol.Callback
		if err := codec.Unmarshal(request.Params, &callback); err != nil {
			return nil, err
		}
		follower, _ := c.following.Load(callback.ExecutionID)
		r, _ := follower.(*run)
		t := c.take(callback, r)
		return func(ctx context.Context) (any, error) { return c.replyWith(ctx, t) }, nil
	}
	return nil, request.UnknownMethod([]string{protocol.MethodCallback, protocol.MethodEvent})
}

func (c *Client) handleEvent(event protocol.Event) {
	if starter, ok := c.starting.Load(event.Tag); ok {
		r := starter.(*run)
		r.identify(event.ExecutionID)
		event.Tag = r.userTag
	}
	if event.Type == protocol.EventWithdrawn {
		c.cache.withdraw(keyOf(protocol.Callback{ExecutionID: event.ExecutionID, ID: event.CallbackID}))
	}
	if c.options.OnEvent != nil {
		c.options.OnEvent(event)
	}
}

// replyWith waits for a task's answer until the connection or the client closes. The task keeps running after that.
func (c *Client) replyWith(ctx context.Context, t *task) (any, error) {
	select {
	case <-t.done:
	case <-ctx.Done():
	case <-c.ctx.Done():
	}
	if !t.finished() || t.answer == nil {
		return nil, protocol.Errorf(protocol.CodeDeclined, "%v", ErrDecline)
	}
	if failure := t.answer.Error; failure != nil {
		return nil, &protocol.Error{Code: failure.Code, Message: failure.Message, Data: failure.Data}
	}
	return t.answer.Result, nil
}
