package mcp

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"reflect"
	"strings"

	"github.com/fermata/fermata/internal/auth"
	"github.com/fermata/fermata/internal/budget"
	"github.com/fermata/fermata/internal/jsonrpc"
	"github.com/fermata/fermata/internal/store/relay"
	"github.com/fermata/fermata/protocol"
)

// Hosts before [firstStateless] have a session, which lives in the memory of the node named in its id. Other nodes forward
// the session's requests there, so that a load balancer need not know of sessions.
const (
	sessionHeader  = "Mcp-Session-Id"
	sessionService = "mcp sessions"
)

// sessionNode returns the living node that has a request's session, unless that is this one.
func (s *Server) sessionNode(r *http.Request) (node string, err error) {
	_, node, _ = strings.Cut(r.Header.Get(sessionHeader), "@")
	if node == s.options.Relay.Transport().Node() || !couldBeNode(node) {
		return "", nil
	}
	if alive, err := s.options.Relay.Transport().Alive(r.Context(), node); !alive {
		return "", err
	}
	return node, nil
}

// couldBeNode checks a node name from a host. Node names become file names in the data folder, so paths must not pass.
func couldBeNode(name string) bool {
	return name != "" && len(name) <= 64 && strings.Trim(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.") == ""
}

func (s *Server) serveAnywhere(w http.ResponseWriter, r *http.Request, who *auth.Principal) error {
	body, err := readBody(r)
	decoded := s.options.Budget.Open(who.Caller.User, budget.Held)
	defer decoded.Close()
	if err := cmp.Or(err, jsonrpc.ReserveItems(decoded, body, reflect.TypeFor[message]())); err != nil {
		return err
	}
	node, err := s.sessionNode(r)
	if err != nil {
		return protocol.Errorf(protocol.CodeStoreUnavailable, "the store cannot be reached").WithHint("Try again shortly.")
	} else if node == "" {
		s.serveHere(w, r, who)
		return nil
	}
	request := relay.Request[protocol.Caller]{From: who.Caller, Method: r.Method, URL: r.URL.Path, Header: http.Header{}, Body: body}
	for name, values := range r.Header { // an allowlist, so that no credential is forwarded
		if strings.HasPrefix(name, "Mcp-") || name == "Accept" || name == "Content-Type" || name == "Last-Event-Id" || name == "Traceparent" || name == "Tracestate" {
			request.Header[name] = values
		}
	}
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	if r.Method == http.MethodGet { // this stream never ends by itself, so end it on shutdown
		defer context.AfterFunc(s.open, cancel)()
	}
	switch {
	case relay.Forward(ctx, s.options.Relay, node, sessionService, request, w):
	case r.Method == http.MethodPost: // not 404, after which a host may repeat the request in a new session
		http.Error(w, "The server that has the session did not answer. The request may have been carried out.", http.StatusBadGateway)
	case s.open.Err() != nil:
		http.Error(w, "The server is shutting down. Try again.", http.StatusServiceUnavailable)
	default:
		http.Error(w, "The session has ended with the server that had it. Start a new one.", http.StatusNotFound)
	}
	return nil
}

// A message tells [jsonrpc.CheckItems] that a tool's arguments are not decoded, and so need no limit on items.
type message struct {
	Params struct {
		Arguments json.RawMessage `json:"arguments"`
	} `json:"params"`
}

// A bufferedBody is a body that is in memory.
type bufferedBody struct {
	io.ReadCloser
	data []byte
}

// readBody returns the request's body, and buffers it so that it can be read again.
func readBody(r *http.Request) ([]byte, error) {
	if body, ok := r.Body.(bufferedBody); ok {
		return body.data, nil
	}
	data, err := io.ReadAll(r.Body)
	if err != nil {
		return nil, err
	}
	r.Body = bufferedBody{io.NopCloser(bytes.NewReader(data)), data}
	return data, nil
}
