package jsonrpc

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"sync/atomic"

	"github.com/coder/websocket"
)

const maxCorkedBytes = 32 << 10

// AcceptWebSocket is [websocket.Accept] and then [WebSocket], for a transport that sends messages
// which come together in one write. After an error, the request has been answered.
func AcceptWebSocket(w http.ResponseWriter, r *http.Request, options *websocket.AcceptOptions, limit func() int) (Transport, error) {
	c := &cork{ResponseWriter: w}
	conn, err := websocket.Accept(c, r, options)
	if err != nil {
		return nil, err
	}
	return corkedSocket{WebSocket(conn, limit), &c.frames}, nil
}

type corkedSocket struct {
	Transport
	frames *frames
}

func (s corkedSocket) Write(message []byte, more bool) error {
	s.frames.more.Store(more)
	return s.Transport.Write(message, more)
}

// A cork gets between the library and the connection, since the library flushes every frame.
type cork struct {
	http.ResponseWriter
	frames frames
}

func (c *cork) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffers, err := http.NewResponseController(c.ResponseWriter).Hijack()
	if err == nil {
		c.frames.to = conn
		buffers.Writer.Reset(&c.frames)
	}
	return conn, buffers, err
}

// frames holds back what is written while more is to come.
type frames struct {
	to   io.Writer
	more atomic.Bool
	held []byte // guarded by the library, which writes one frame at a time
}

func (f *frames) Write(data []byte) (int, error) {
	if f.more.Load() && len(f.held)+len(data) <= maxCorkedBytes {
		f.held = append(f.held, data...)
		return len(data), nil
	}
	all := net.Buffers{f.held, data}
	f.held = nil
	if _, err := all.WriteTo(f.to); err != nil {
		return 0, err
	}
	return len(data), nil
}
