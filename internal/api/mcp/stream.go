package mcp

import (
	"context"
	"io"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/fermata/fermata/internal/budget/wait"
	"github.com/fermata/fermata/protocol"
)

// replyGrace is how long requests have for their replies once the input has ended.
const replyGrace = time.Second

// ServeStream speaks MCP with caller, a message to a line, until the stream's input ends,
// or ctx ends, or the server is closed. It closes the stream.
func (s *Server) ServeStream(ctx context.Context, stream io.ReadWriteCloser, caller protocol.Caller) error {
	filtered := newLineFilter(stream)
	lines := &mcp.IOTransport{Reader: filtered, Writer: filtered, MaxLineLength: -1} // the lineFilter limits the length
	ctx, cancel := context.WithCancel(context.WithValue(ctx, callerKey{}, caller))
	defer cancel()
	defer context.AfterFunc(s.alive, cancel)() // Close misses a session that has yet to begin
	err := s.protocol.Run(ctx, &delayedEOF{lines: lines, replied: wait.NewNotifier()})
	if s.open.Err() != nil {
		return nil // the SDK may report its own shutdown as a read error
	}
	return err
}

// A delayedEOF delays the end of its input until the open requests have their replies, since the SDK
// drops those at EOF. So requests that are piped in get their answers.
type delayedEOF struct {
	mcp.Connection
	lines      mcp.Transport
	unanswered atomic.Int64
	replied    wait.Notifier
}

func (d *delayedEOF) Connect(ctx context.Context) (_ mcp.Connection, err error) {
	d.Connection, err = d.lines.Connect(ctx)
	return d, err
}

func (d *delayedEOF) Read(ctx context.Context) (jsonrpc.Message, error) {
	message, err := d.Connection.Read(ctx)
	if request, ok := message.(*jsonrpc.Request); ok && request.IsCall() {
		d.unanswered.Add(1)
	}
	if err != nil {
		grace, cancel := context.WithTimeout(context.Background(), replyGrace)
		defer cancel()
		for d.unanswered.Load() > 0 && grace.Err() == nil {
			d.replied.Wait(grace)
		}
	}
	return message, err
}

func (d *delayedEOF) Write(ctx context.Context, message jsonrpc.Message) error {
	err := d.Connection.Write(ctx, message)
	if _, isReply := message.(*jsonrpc.Response); isReply {
		d.unanswered.Add(-1)
		d.replied.Notify()
	}
	return err
}
