// Package rpc serves JSON-RPC over HTTP, WebSocket and streams such as stdio.
//
// Every transport reaches the same methods, and nothing reaches the engine without a
// caller. The package only translates: the rules of an execution are the engine's.
package rpc

import (
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/fermata/fermata/internal/api/httpapi"
	"github.com/fermata/fermata/internal/api/toolset"
	"github.com/fermata/fermata/internal/auth"
	"github.com/fermata/fermata/internal/auth/linked"
	"github.com/fermata/fermata/internal/engine"
	"github.com/fermata/fermata/internal/jsonrpc"
	"github.com/fermata/fermata/internal/source/providers"
	"github.com/fermata/fermata/internal/source/scripts/saved"
	"github.com/fermata/fermata/internal/source/services"
	"github.com/fermata/fermata/protocol"
)

// Options configure a [Server]. All are required.
type Options struct {
	Engine  *engine.Engine
	Toolset *toolset.Toolset
	*httpapi.Gate
	Accounts  *linked.Accounts
	Services  *services.Hub
	Providers *providers.Registry
	Scripts   *saved.Scripts
	// ConsoleLink makes a link that signs a browser in.
	ConsoleLink func(context.Context, *auth.Principal) (*protocol.ConsoleLink, error)
	Logger      *slog.Logger
}

// A Server answers JSON-RPC. It is safe for concurrent use.
type Server struct {
	Options
	methods         map[string]method
	openRPC         func() (json.RawMessage, error)
	unauthenticated atomic.Int64 // counts the open WebSockets that have not authenticated

	life    context.Context // ends with Close
	end     context.CancelFunc
	serving sync.RWMutex // read-locked by each live connection, so that Close can wait
}

// New returns a server in front of an engine.
func New(options Options) *Server {
	s := &Server{Options: options}
	s.methods, s.openRPC = s.methodTable(), sync.OnceValues(s.describeMethods)
	s.life, s.end = context.WithCancel(context.Background())
	return s
}

// ServeStream speaks JSON-RPC with caller, a message to a line, until the stream's input
// has ended and been answered, or ctx ends, or the server is closed. It closes the stream.
func (s *Server) ServeStream(ctx context.Context, stream io.ReadWriteCloser, caller protocol.Caller) error {
	cn := s.newConnection(&auth.Principal{Caller: caller}, nil)
	conn := cn.attach(jsonrpc.Lines(stream, protocol.MaxMessageBytes))
	defer context.AfterFunc(ctx, conn.Close)()
	return s.serve(conn)
}

// Close flushes and ends the live connections, and any that come later. Shut the engine
// down first, so that waiting requests have their replies.
func (s *Server) Close() {
	s.end()
	s.serving.Lock()
	defer s.serving.Unlock()
}

func (s *Server) serve(conn *jsonrpc.Conn) error {
	s.serving.RLock()
	defer s.serving.RUnlock()
	defer context.AfterFunc(s.life, conn.Close)()
	return conn.Serve()
}
