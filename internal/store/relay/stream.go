package relay

import (
	"context"
	"encoding/json"
	"errors"
	"sync"

	"github.com/fermata/fermata/internal/budget/wait"
	"github.com/fermata/fermata/internal/codec"
)

// ErrEnded says that a stream was closed, or that one of its nodes has died.
var ErrEnded = errors.New("the stream to the other node has ended")

// A frame is one JSON message in a batch. Newlines separate frames.
type frame[T any] struct {
	Stream  string `json:"line"`
	Opens   string `json:"opens,omitempty"` // the service
	Closes  bool   `json:"closes,omitzero"`
	Message T      `json:"message,omitzero"`
}

// A Stream carries JSON messages both ways between two nodes. Any goroutine may send on it,
// and one at a time may receive.
type Stream struct {
	exchange *Exchange
	local    string
	streamKey
	life    context.Context
	end     context.CancelFunc
	arrived wait.Notifier

	mu     sync.Mutex
	inbox  []json.RawMessage
	closed bool // nothing more is sent
}

func (e *Exchange) newStream(local string, key streamKey) *Stream {
	s := &Stream{exchange: e, local: local, streamKey: key, arrived: wait.NewNotifier()}
	s.life, s.end = context.WithCancel(context.Background())
	return s
}

// Context ends with the stream. Messages that came before may still be received.
func (s *Stream) Context() context.Context { return s.life }

// Send never blocks. If a message cannot be sent, the stream closes, so the receiver never sees a gap.
func (s *Stream) Send(message any) { s.send(frame[any]{Message: message}) }

// Close ends the stream. The other end still receives all that was sent before.
func (s *Stream) Close() { s.send(frame[any]{Closes: true}) }

func (s *Stream) send(f frame[any]) {
	f.Stream = s.id
	encoded, err := codec.Marshal(f)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return
	}
	out := &s.exchange.outbox
	if err != nil || out.isFull() {
		f = frame[any]{Stream: s.id, Closes: true}
		encoded = codec.MustMarshal(f)
	}
	out.add(s.local, s.remote, encoded)
	if s.closed = f.Closes; s.closed {
		s.forget()
	}
}

// drop ends a stream whose other end has gone.
func (s *Stream) drop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	s.forget()
}

func (s *Stream) forget() {
	s.end()
	s.exchange.mu.Lock()
	defer s.exchange.mu.Unlock()
	delete(s.exchange.streams, s.streamKey)
}

// Receive decodes the next message. It returns [ErrEnded] once there will be none.
func (s *Stream) Receive(ctx context.Context, into any) error {
	for {
		ended := s.life.Err() != nil // read first, so that no message sent before the end is missed
		if message := s.next(); message != nil {
			return codec.UnmarshalStored(message, into)
		} else if ended {
			return ErrEnded
		}
		select {
		case <-s.arrived:
		case <-s.life.Done():
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (s *Stream) next() (message json.RawMessage) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.inbox) > 0 {
		message, s.inbox[0] = s.inbox[0], nil
		s.inbox = s.inbox[1:]
	}
	return message
}

func (s *Stream) deliver(message json.RawMessage) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.inbox = append(s.inbox, message)
	s.arrived.Notify()
}
