package jsonrpc

import (
	"context"
	"io"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"
)

const pingInterval = 15 * time.Second

// WebSocket returns the transport that puts one message in each frame of conn. It asks
// limit how many bytes each incoming message may have, and drops a peer that falls silent.
func WebSocket(conn *websocket.Conn, limit func() int) Transport {
	conn.SetReadLimit(-1) // the library's own limit would hang up, not answer
	s := &socket{conn: conn, limit: limit}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	go s.keepAlive()
	return s
}

type socket struct {
	conn    *websocket.Conn
	limit   func() int
	ctx     context.Context // its end interrupts even a closing handshake
	cancel  context.CancelFunc
	heard   atomic.Bool
	writing atomic.Bool
}

func (s *socket) Read() ([]byte, error) {
	_, frame, err := s.conn.Reader(s.ctx)
	if err != nil {
		return nil, err
	}
	limit, body := s.limit(), noting{frame, &s.heard}
	data, err := io.ReadAll(io.LimitReader(body, int64(limit)+1))
	if err != nil || len(data) <= limit {
		return data, err
	}
	if _, err := io.Copy(io.Discard, body); err != nil {
		return nil, err
	}
	return data, TooLarge(limit)
}

func (s *socket) Write(message []byte, _ bool) error {
	s.writing.Store(true)
	defer s.writing.Store(false)
	return s.conn.Write(context.Background(), websocket.MessageText, message) // Close interrupts it
}

func (s *socket) Finish() { _ = s.conn.Close(websocket.StatusNormalClosure, "") }

func (s *socket) Close() {
	s.cancel()
	_ = s.conn.CloseNow()
}

// keepAlive excuses a ping that is stuck behind a long message. A stuck write has its own deadline.
func (s *socket) keepAlive() {
	for {
		select {
		case <-time.After(pingInterval):
		case <-s.ctx.Done():
			return
		}
		s.heard.Store(false)
		ctx, cancel := context.WithTimeout(s.ctx, pingInterval)
		err := s.conn.Ping(ctx)
		cancel()
		if err != nil && !s.heard.Load() && !s.writing.Load() {
			s.Close()
		}
	}
}

// A noting reader sets a flag whenever bytes arrive.
type noting struct {
	reader io.Reader
	flag   *atomic.Bool
}

func (n noting) Read(p []byte) (int, error) {
	defer n.flag.Store(true)
	return n.reader.Read(p)
}
