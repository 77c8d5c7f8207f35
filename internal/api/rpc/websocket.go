package rpc

import (
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/coder/websocket"

	"github.com/fermata/fermata/internal/jsonrpc"
	"github.com/fermata/fermata/protocol"
)

// A browser cannot set a WebSocket's headers, so one may open unauthenticated, within these limits.
const (
	maxUnauthenticated         = 64
	maxUnauthenticatedMessages = 4
	unauthenticatedTimeout     = 10 * time.Second
)

func (cn *connection) serveWebSocket(w http.ResponseWriter, r *http.Request) {
	leave := func() {}
	if !cn.authenticated() {
		leave = sync.OnceFunc(func() { cn.unauthenticated.Add(-1) })
		defer leave()
		if cn.unauthenticated.Add(1) > maxUnauthenticated {
			refuse(w, protocol.Errorf(protocol.CodeBusy, "too many connections have yet to authenticate").
				WithHint("Send the API key in a header."))
			return
		}
	} else if err := cn.Charge(cn.socket, cn.user()); err != nil {
		refuse(w, err)
		return
	}
	socket, err := websocket.Accept(w, r, &websocket.AcceptOptions{InsecureSkipVerify: true}) // the server has checked Origin
	if err != nil {
		return
	}
	conn := cn.attach(&authLimiter{Transport: jsonrpc.WebSocket(socket, cn.messageLimit), connection: cn, onAuthenticated: leave})
	cn.endWithKey(cn.principal.Load())
	defer time.AfterFunc(unauthenticatedTimeout, func() {
		if !cn.authenticated() {
			conn.Close()
		}
	}).Stop()
	_ = cn.serve(conn) // however the connection ends, its open callbacks become pauses
}

// An authLimiter ends its input after a few messages, unless its sender has authenticated.
type authLimiter struct {
	jsonrpc.Transport
	connection      *connection
	onAuthenticated func()
	reads           int
}

func (l *authLimiter) Read() ([]byte, error) {
	if l.connection.authenticated() {
		l.onAuthenticated()
	} else if l.reads++; l.reads > maxUnauthenticatedMessages {
		return nil, io.EOF
	}
	return l.Transport.Read()
}
