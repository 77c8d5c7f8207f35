package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"

	"github.com/coder/websocket"

	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/protocol"
)

// These runners speak JSON-RPC themselves, as thinly as the peers' runners speak
// theirs, so the tables show the server's cost apart from any client library's.

// An incoming message is a reply, a callback or an event.
type incoming struct {
	ID     json.RawMessage     `json:"id"`
	Method string              `json:"method"`
	Params json.RawMessage     `json:"params"`
	Result *protocol.Execution `json:"result"`
	Error  struct {
		Data *protocol.Error `json:"data"`
	} `json:"error"`
}

func (m *incoming) execution() (*protocol.Execution, error) {
	if m.Result == nil {
		return nil, fmt.Errorf("JSON-RPC error: %w", m.Error.Data)
	}
	return m.Result, nil
}

func request(method string, params any) any {
	return map[string]any{"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
}

func executeRequest(code string) any {
	return request(protocol.MethodExecute, protocol.ExecutionConfig{Code: code, Services: services})
}

// An rpcClient speaks JSON-RPC over HTTP, as the user of its key.
type rpcClient struct{ url, key string }

func httpRunner(_ *lab, url string) runner { return rpcClient{url, secret}.run }

func (c rpcClient) run(ctx context.Context, code string) (json.RawMessage, error) {
	x, err := c.call(ctx, executeRequest(code))
	for err == nil && len(x.Callbacks) > 0 {
		x, err = c.answer(ctx, x)
	}
	return resultOf(x, err)
}

func (c rpcClient) call(ctx context.Context, body any) (*protocol.Execution, error) {
	var reply incoming
	if err := post(ctx, c.url+"/rpc", map[string]string{"X-API-Key": c.key}, body, &reply); err != nil {
		return nil, err
	}
	return reply.execution()
}

// answer answers an execution's first callback, and returns at its next pause or its end.
func (c rpcClient) answer(ctx context.Context, x *protocol.Execution) (*protocol.Execution, error) {
	if len(x.Callbacks) == 0 {
		return nil, fmt.Errorf("status %s, with no callback to answer: %s", x.Status, x.Error)
	}
	result, err := answer(x.Callbacks[0])
	if err != nil {
		return nil, err
	}
	answers := []protocol.Answer{{ID: x.Callbacks[0].ID, Result: result}}
	return c.call(ctx, request(protocol.MethodResume, protocol.ResumeParams{ExecutionID: x.ID, Answers: answers}))
}

func dialWebSocket(ctx context.Context, url string) (net.Conn, error) {
	options := &websocket.DialOptions{HTTPClient: httpClient, HTTPHeader: http.Header{"X-Api-Key": {secret}}}
	socket, _, err := websocket.Dial(ctx, url+"/rpc", options) //nolint:bodyclose // the socket owns the body
	if err != nil {
		return nil, err
	}
	return websocket.NetConn(ctx, socket, websocket.MessageText), nil
}

func webSocketRunner(l *lab, url string) runner {
	conn := must(dialWebSocket(l.ctx, url))
	l.onClose(conn)
	return streamRunner(conn, conn)
}

// webSocketOnce opens a connection for each script.
func webSocketOnce(url string) runner {
	return func(ctx context.Context, code string) (json.RawMessage, error) {
		conn, err := dialWebSocket(ctx, url)
		if err != nil {
			return nil, err
		}
		defer conn.Close()
		return streamRunner(conn, conn)(ctx, code)
	}
}

// streamRunner runs one script at a time over a live connection.
func streamRunner(in io.ReadCloser, out io.Writer) runner {
	decoder, encoder := json.NewDecoder(in), json.NewEncoder(out)
	return func(ctx context.Context, code string) (json.RawMessage, error) {
		defer context.AfterFunc(ctx, func() { in.Close() })()
		if err := encoder.Encode(executeRequest(code)); err != nil {
			return nil, err
		}
		for {
			var message incoming
			if err := decoder.Decode(&message); err != nil {
				return nil, err
			}
			switch message.Method {
			case "":
				return resultOf(message.execution())
			case protocol.MethodCallback:
				if err := answerLive(encoder, &message); err != nil {
					return nil, err
				}
			}
		}
	}
}

func answerLive(encoder *json.Encoder, message *incoming) error {
	var callback protocol.Callback
	if err := codec.Unmarshal(message.Params, &callback); err != nil {
		return err
	}
	result, err := answer(callback)
	if err != nil {
		return err
	}
	return encoder.Encode(map[string]any{"jsonrpc": "2.0", "id": message.ID, "result": result})
}
