// Package services accepts programs that offer their functions over a WebSocket.
//
// A connection needs a key with the register permission, and ends when that key does. The
// key is in the URL, which is therefore never logged or repeated. The package reads no message.
package services

import (
	"cmp"
	"context"
	"net/http"

	"github.com/coder/websocket"

	"github.com/fermata/fermata/internal/api/httpapi"
	"github.com/fermata/fermata/internal/auth"
	"github.com/fermata/fermata/internal/source/services"
	"github.com/fermata/fermata/protocol"
)

// Mount adds /swarm/{token} to mux, and /swarm for a service that can send its key in a header.
func Mount(mux *http.ServeMux, gate *httpapi.Gate, hub *services.Hub) {
	handler := func(w http.ResponseWriter, r *http.Request) {
		// Only the handshake goes through the gate, so an open connection does not count as a request. The hub limits connections.
		var service *auth.Principal
		gate.Handler(httpapi.Route{
			Identify: func(http.ResponseWriter, *http.Request) (*auth.Principal, error) {
				return authenticate(gate, r)
			},
			Refuse: httpapi.RefuseInJSON,
			Serve: func(_ http.ResponseWriter, _ *http.Request, who *auth.Principal) (err error) {
				if err = who.Caller.Require(protocol.PermissionRegister); err == nil {
					service = who
				}
				return err
			},
		}).ServeHTTP(w, r)
		if service == nil {
			return
		}
		conn, err := websocket.Accept(w, r, nil) // Accept refuses pages of other origins
		if err != nil {
			return // Accept has answered
		}
		ctx, stop := service.While(context.WithoutCancel(r.Context()))
		defer stop()
		hub.Serve(ctx, conn, service.Caller)
	}
	for _, pattern := range []string{"/swarm", "/swarm/{$}", "/swarm/{token}", "/swarm/{token}/{$}"} {
		mux.HandleFunc(pattern, handler)
	}
}

// authenticate accepts only an API key, since a connection could outlast a session token.
func authenticate(gate *httpapi.Gate, r *http.Request) (*auth.Principal, error) {
	key := cmp.Or(r.PathValue("token"), r.Header.Get("X-Api-Key"), auth.Bearer(r.Header.Get("Authorization")))
	if key == "" {
		return nil, auth.ErrNoCredentials.WithHint("Connect to /swarm/<key>, with a key that has the register permission.")
	}
	return gate.FromKey(key, r.Header)
}
