package remote

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/request"
	"github.com/fermata/fermata/internal/engine/state"
	"github.com/fermata/fermata/internal/store/relay"
	"github.com/fermata/fermata/protocol"
)

// silenceLimit is how late an owner may be, to acknowledge a request or to end its wait.
const silenceLimit = 2 * time.Second

// errSilent says that an owner is frozen, or dead and not yet known to be.
var errSilent = errors.New("the owner does not respond")

// A stub is this process's end of a stream to the owner of one execution. All requests from a peer share a stub, which
// lasts while the peer follows the execution. A request with no peer gets its own.
type stub struct {
	stream *relay.Stream
	peer   request.Peer
	watch  *request.Watch
	ended  chan struct{} // closed once the last message has been passed on

	mu       sync.Mutex
	requests int
	waiting  map[int]chan *fromOwner
}

type stubKey struct {
	peer             request.Peer
	execution, owner string
}

// forward has the owner serve r.
func (c *Client) forward(ctx context.Context, record journal.Record, r *request.Request) (*protocol.Execution, error) {
	s := c.stubFor(record, r)
	if r.Peer == nil {
		defer func() { s.stream.Close(); <-s.ended }()
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(c.Accepting, func() { cancel(request.ErrUnloaded) })()
	view, err := s.send(ctx, r)
	if err == nil && view.Plan == nil && !view.Status.Ended() && !r.Overdue(time.Now()) && (r.Watch != nil || view.Status == protocol.StatusRunning) {
		return nil, errSilent // the owner replied early because it is shutting down
	}
	return view, err
}

func (c *Client) stubFor(record journal.Record, r *request.Request) *stub {
	key := stubKey{r.Peer, record.ID, record.Owner}
	c.mu.Lock()
	defer c.mu.Unlock()
	if s := c.stubs[key]; s != nil {
		return s
	}
	s := &stub{peer: r.Peer, watch: r.Watch, ended: make(chan struct{}), waiting: map[int]chan *fromOwner{}}
	s.stream = c.Relay.Dial(record.Owner, Service, opening{Execution: record.ID, Caller: r.Caller, Live: r.Peer != nil})
	if r.Peer != nil {
		if c.stubs == nil {
			c.stubs = map[stubKey]*stub{}
		}
		c.stubs[key] = s
		go func() {
			select {
			case <-s.peer.Done():
			case <-c.Accepting.Done():
			case <-s.ended:
			}
			s.stream.Close()
		}()
	}
	go func() {
		defer close(s.ended)
		s.listen()
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.stubs, key)
	}()
	return s
}

// send forwards a request, and waits for its reply.
func (s *stub) send(ctx context.Context, r *request.Request) (*protocol.Execution, error) {
	heard := make(chan *fromOwner, 2) // the acknowledgement, and the reply
	s.mu.Lock()
	s.requests++
	number := s.requests
	s.waiting[number] = heard
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.waiting, number)
	}()

	s.stream.Send(toOwner{Request: forwarded(r, number)})
	for late := time.After(silenceLimit); ; {
		var m *fromOwner
		select {
		case m = <-heard:
		case <-s.ended:
			if len(heard) == 0 {
				return nil, request.ErrUnloaded
			}
			m = <-heard
		case <-late:
			s.stream.Send(toOwner{Forget: number})
			return nil, errSilent
		case <-ctx.Done():
			s.stream.Send(toOwner{Forget: number})
			return nil, context.Cause(ctx)
		}
		switch {
		case m.Error != nil:
			return nil, m.Error
		case m.View != nil:
			return m.View, nil
		case r.Deadline.IsZero():
			late = nil
		default:
			late = time.After(max(time.Until(r.Deadline), 0) + silenceLimit)
		}
	}
}

// listen passes on the owner's messages in order, so that no reply overtakes an event.
func (s *stub) listen() {
	defer s.stream.Close()
	live, leaveOpen := context.WithCancelCause(context.Background())
	defer leaveOpen(request.ErrLeftOpen)
	var offers sync.Map // callback id to its context.CancelFunc
	for {
		m := new(fromOwner)
		if s.stream.Receive(context.Background(), m) != nil {
			return
		}
		switch {
		case m.Request != 0:
			s.mu.Lock()
			heard := s.waiting[m.Request]
			s.mu.Unlock()
			if heard != nil {
				heard <- m
			}
		case m.Event != nil:
			s.peer.Event(*m.Event)
		case m.Callback != nil:
			ctx, withdraw := context.WithCancel(live)
			offers.Store(m.Callback.ID, withdraw)
			go func() {
				defer withdraw()
				reply := s.ask(ctx, *m.Callback)
				offers.Delete(m.Callback.ID) // before sending, since the owner may then offer it again
				s.stream.Send(reply)
			}()
		case m.Withdrawn != "":
			if withdraw, ok := offers.Load(m.Withdrawn); ok {
				withdraw.(context.CancelFunc)()
			}
		case s.watch != nil:
			s.tellWatcher(m)
		}
	}
}

func (s *stub) ask(ctx context.Context, callback protocol.Callback) toOwner {
	answer, err := s.peer.Callback(ctx, callback)
	if err != nil {
		return toOwner{Declined: callback.ID}
	}
	answer.ID = callback.ID
	return toOwner{Answer: &answer}
}

// tellWatcher also keeps the watcher's position, for the next owner.
func (s *stub) tellWatcher(m *fromOwner) {
	switch w := s.watch; {
	case m.Started != nil:
		w.Start = true
		w.Started(*m.Started, m.At)
	case m.Noted != nil:
		w.Notes++
		w.Noted(*m.Noted)
	case m.Streamed != nil:
		w.Streamed(m.Streamed)
	case m.Asked != nil:
		w.Open = append(w.Open, m.Asked.ID)
		w.Asked(*m.Asked, m.At)
	case m.Settled != "":
		w.Open = state.Remove(w.Open, m.Settled)
		w.Settled(m.Settled, m.Verdict)
	}
}
