package rpc

import (
	"cmp"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/fermata/fermata/internal/api/httpapi"
	"github.com/fermata/fermata/internal/auth"
	"github.com/fermata/fermata/internal/jsonrpc"
	"github.com/fermata/fermata/protocol"
)

// maxUnauthenticatedBytes bounds a message with no credentials in its headers, which must be read to find any apiKey.
const maxUnauthenticatedBytes = 4 << 20

// ServeHTTP answers a POST, or upgrades a GET to a WebSocket.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	upgrade := r.Method == http.MethodGet && strings.EqualFold(r.Header.Get("Upgrade"), "websocket")
	if r.Method != http.MethodPost && !upgrade {
		w.Header().Set("Allow", http.MethodPost)
		mistake := protocol.Errorf(protocol.CodeInvalidRequest, "this is a JSON-RPC endpoint").WithHint("POST a request, or open a WebSocket.")
		httpapi.WriteJSON(w, http.StatusMethodNotAllowed, jsonrpc.EncodeError(nil, mistake))
		return
	}
	principal, err := s.Identity.FromHeader(r.Context(), r.Header)
	cn := s.newConnection(principal, r.Header)
	cn.socket = httpapi.ConnOf(r)
	switch {
	case err != nil && !errors.Is(err, auth.ErrNoCredentials):
		refuse(w, cmp.Or(s.CountUnauthenticated(w, r), err))
	case upgrade:
		cn.serveWebSocket(w, r)
	default:
		cn.servePost(w, r)
	}
}

func (cn *connection) servePost(w http.ResponseWriter, r *http.Request) {
	if cn.authenticated() {
		_ = cn.Charge(cn.socket, cn.user()) // before reading the body, which may be slow; Admit reports any failure
	}
	bounded, body := cn.Bound(w, r, cn.user(), int64(cn.messageLimit()))
	defer body.Close()
	data, err := io.ReadAll(body)
	if protocol.CodeOf(err) == protocol.CodeTooLarge && !cn.authenticated() {
		err = protocol.AsError(err, "").WithHint("With the API key in a header, the limit is %d.", protocol.MaxMessageBytes)
	}
	if err != nil {
		body.Close()
		refuse(w, err)
		return
	}
	reply := cn.dispatcher().Reply(r.Context(), data, func() { body.Close() })
	if !cn.authenticated() {
		if err := cn.CountUnauthenticated(w, r); err != nil {
			refuse(w, err)
			return
		}
	}
	switch refusal := cmp.Or(cn.refusal, error(auth.ErrNoCredentials)); {
	case !cn.admitted && (cn.refusal != nil || !cn.authenticated()): // only if no request of the batch was admitted
		if reply == nil {
			reply = jsonrpc.EncodeError(nil, protocol.AsError(refusal, protocol.CodeInternal))
		}
		httpapi.WriteJSON(bounded, httpapi.Status(w.Header(), refusal), reply)
	case reply == nil:
		w.WriteHeader(http.StatusNoContent)
	default:
		httpapi.WriteJSON(bounded, http.StatusOK, reply)
	}
}

func (cn *connection) messageLimit() int {
	if cn.authenticated() {
		return protocol.MaxMessageBytes
	}
	return maxUnauthenticatedBytes
}

func refuse(w http.ResponseWriter, err error) {
	httpapi.WriteJSON(w, httpapi.Status(w.Header(), err), jsonrpc.EncodeError(nil, protocol.AsError(err, protocol.CodeInternal)))
}
