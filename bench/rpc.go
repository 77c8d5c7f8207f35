package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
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
	Error  json.RawMessage     `json:"error"`
}

func (m *incoming) execution() (*protocol.Execution, error) {
	if m.Result == nil {
		return nil, fmt.Errorf("JSON-RPC error: %s", m.Error)
	}
	return m.Result, nil
}

func request(method string, params any) any {
	return map[string]any{"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
}

func executeRequest(code string) any {
	return request(protocol.MethodExecute, protocol.ExecutionConfig{Code: code, Services: services})
}

func httpRunner(_ *lab, url string) (runner, error) {
	return func(ctx context.Context, code string) (json.RawMessage, error) {
		x, err := callHTTP(ctx, url, executeRequest(code))
		for err == nil && len(x.Callbacks) > 0 {
			x, err = answerHTTP(ctx, url, x)
		}
		return resultOf(x, err)
	}, nil
}

func callHTTP(ctx context.Context, url string, body any) (*protocol.Execution, error) {
	var reply incoming
	if err := post(ctx, url+"/rpc", map[string]string{"X-API-Key": secret}, body, &reply); err != nil {
		return nil, err
	}
	return reply.execution()
}

// answerHTTP answers an execution's first callback, and returns at its next pause or its end.
func answerHTTP(ctx context.Context, url string, x *protocol.Execution) (*protocol.Execution, error) {
	if len(x.Callbacks) == 0 {
		return nil, fmt.Errorf("status %s, with no callback to answer: %s", x.Status, x.Error)
	}
	result, err := answer(x.Callbacks[0])
	if err != nil {
		return nil, err
	}
	answers := []protocol.Answer{{ID: x.Callbacks[0].ID, Result: result}}
	return callHTTP(ctx, url, request(protocol.MethodResume, protocol.ResumeParams{ExecutionID: x.ID, Answers: answers}))
}

func webSocketRunner(l *lab, url string) (runner, error) {
	options := &websocket.DialOptions{HTTPClient: httpClient, HTTPHeader: http.Header{"X-Api-Key": {secret}}}
	socket, _, err := websocket.Dial(l.ctx, url+"/rpc", options) //nolint:bodyclose // the socket owns the body
	if err != nil {
		return nil, err
	}
	conn := websocket.NetConn(l.ctx, socket, websocket.MessageText)
	l.onClose(conn)
	return streamRunner(conn, conn), nil
}

func startStdio(l *lab, documents map[string]string) (runner, error) {
	flags, err := l.prepareFermata(documents)
	if err != nil {
		return nil, err
	}
	cmd := l.fermata(l.ctx, flags, "serve", "--stdio")
	cmd.Stderr = l.progress
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	_, err = l.spawn(cmd)
	return streamRunner(stdout, stdin), err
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
