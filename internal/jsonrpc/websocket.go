package jsonrpc

import (
	"context"
	"io"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"
)

const (
	pingInterval = 15 * time.Second
	readTimeout  = 5 * time.Minute // for a message that has begun
)

// WebSocket returns the transport that puts one message in each frame of conn. It asks
// limit how many bytes each incoming message may have, and drops a peer that falls silent.
func WebSocket(conn *websocket.Conn, limit func() int) Transport {
	conn.SetReadLimit(-1) // the library's own limit would hang up instead of answering
	s := &socket{conn: conn, limit: limit}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	go s.keepAlive()
	return s
}

type socket struct {
	metered
	conn    *websocket.Conn
	limit   func() int
	ctx     context.Context // cancelling it interrupts even a closing handshake
	cancel  context.CancelFunc
	heard   atomic.Bool
	writing atomic.Bool
}

func (s *socket) Read() ([]byte, error) {
	_, frame, err := s.conn.Reader(s.ctx)
	if err != nil {
		return nil, err
	}
	defer time.AfterFunc(readTimeout, s.Close).Stop()
	return s.readMessage(s.ctx, activityReader{frame, &s.heard}, s.limit())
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

// keepAlive pings the peer, and closes the socket if no pong comes. It tolerates a ping that is delayed
// behind a long message in either direction; a stuck write has its own deadline.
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

// An activityReader sets a flag whenever bytes arrive.
type activityReader struct {
	reader io.Reader
	flag   *atomic.Bool
}

func (n activityReader) Read(p []byte) (int, error) {
	defer n.flag.Store(true)
	return n.reader.Read(p)
}
