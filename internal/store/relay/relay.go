// Package relay lets the processes on one store talk to each other through it.
//
// What only one process has, such as a running execution or a socket, is reached over a
// [Stream] to that process. Messages arrive once and in order for as long as both ends live,
// and an outage only delays them. They pass through a table, so they must hold no
// credential. The package knows no database: the store implements [Transport].
package relay

import (
	"context"
	"crypto/rand"
	"sync"

	"github.com/fermata/fermata/internal/budget/wait"
)

// A Batch is a group of messages from one node to another, stored together.
type Batch struct {
	From, To string
	Number   int64 // grows with each batch from a node
	Body     []byte
}

// A Transport carries batches between nodes. It is safe for concurrent use.
type Transport interface {
	// Node is this process's name. Leased returns nil while other nodes certainly count that name as alive.
	Node() string
	Leased(node string) error
	Alive(ctx context.Context, node string) (bool, error)
	// OnNodes calls wake whenever a node may have died or got a new name. wake must not block.
	OnNodes(wake func()) (stop func())

	// SendBatches stores all or none, and may be repeated.
	SendBatches(batches []Batch) error
	// Batches returns the undiscarded batches for a node, in order for each sender.
	Batches(ctx context.Context, node string) ([]Batch, error)
	DiscardBatches(batches []Batch) error
	// DiscardUndeliverable deletes the batches for dead nodes.
	DiscardUndeliverable(ctx context.Context) error
	// OnBatches calls wake whenever there may be new batches. wake must not block. If prompt is false, wake is called only
	// after a periodic check, so the caller must poll for low latency.
	OnBatches(wake func()) (stop func(), prompt bool)
}

// An Exchange is one process's end of all its streams. It is safe for concurrent use.
type Exchange struct {
	transport Transport
	outbox    outbox
	traffic   wait.Notifier // something was sent, so a reply is likely
	close     func()
	serving   sync.WaitGroup

	mu       sync.Mutex
	handlers map[string]func(*Stream)
	streams  map[streamKey]*Stream // nil once it is closed
}

type streamKey struct{ remote, id string }

// New starts an exchange, which must be closed before its transport.
func New(transport Transport) *Exchange {
	e := &Exchange{transport: transport, traffic: wait.NewNotifier(), handlers: map[string]func(*Stream){}, streams: map[streamKey]*Stream{}}
	e.outbox.filled = wait.NewNotifier()
	stop := wait.Spawn(e.sendAll, e.receiveAll)
	e.close = sync.OnceFunc(func() {
		e.mu.Lock()
		streams := e.streams
		e.streams = nil
		e.mu.Unlock()
		for _, s := range streams {
			s.end()
		}
		e.serving.Wait()
		stop()
	})
	return e
}

// Close ends every stream, waits for the handlers, and sends their remaining messages.
func (e *Exchange) Close() { e.close() }

// Transport returns the transport that was passed to [New].
func (e *Exchange) Transport() Transport { return e.transport }

// Handle calls serve, on its own goroutine, for each stream that is opened to a service. The stream is closed when serve returns.
func (e *Exchange) Handle(service string, serve func(*Stream)) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.handlers[service] = serve
}

// Dial opens a stream to a service of another node, and sends the first message. It does not
// wait: if there is no such node or service, the stream ends. The caller must close it.
func (e *Exchange) Dial(node, service string, first any) *Stream {
	s := e.newStream(e.transport.Node(), streamKey{node, rand.Text()})
	e.mu.Lock()
	if e.streams == nil {
		s.end()
	} else {
		e.streams[s.streamKey] = s
	}
	e.mu.Unlock()
	s.send(frame[any]{Opens: service, Message: first})
	return s
}
