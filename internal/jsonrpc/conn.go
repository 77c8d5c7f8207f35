package jsonrpc

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/fermata/fermata/internal/budget"
	"github.com/fermata/fermata/internal/budget/wait"
	"github.com/fermata/fermata/protocol"
)

const (
	requestBytes   = 64 << 10 // each this many bytes of params count as one more request against Capacity
	maxQueuedBytes = 256 << 20
	writeTimeout   = 30 * time.Second // for one message, plus its time at minWriteRate
	minWriteRate   = 128 << 10        // bytes a second
	closeTimeout   = 2 * time.Second
	gatherTime     = 2 * time.Millisecond // how long NotifySoon may delay a notification
)

// The errors of a call whose connection has closed.
var (
	ErrUnsent = errors.New("the connection is closed")
	ErrLost   = errors.New("the connection was lost before the reply")
)

var (
	errStalled  = errors.New("the peer has stopped reading, or is too far behind")
	errFinished = errors.New("the connection ended in good order")
)

// A Transport carries whole messages. One goroutine reads and another writes.
type Transport interface {
	// Read returns io.EOF once the peer has closed its output, though it may still be reading. For a message
	// over the size limit or the memory budget, it returns the start of the message and a [protocol.Error],
	// and can be called again.
	Read() ([]byte, error)
	// Charge makes the next Read count against account. Only the reading goroutine calls it.
	Charge(account *budget.Account)
	// Write may hold a message back if more are about to follow.
	Write(message []byte, more bool) error
	// Finish tells the peer, after the last Write, that the end is deliberate.
	Finish()
	// Close closes the connection at once.
	Close()
}

// A Conn is a live connection, on which either side may call the other.
// It is safe for concurrent use.
type Conn struct {
	transport  Transport
	dispatcher Dispatcher
	capacity   Capacity
	calls      *caller
	ctx        context.Context // for the peer's requests; ends with the connection
	drop       context.CancelCauseFunc
	wake       wait.Notifier // tells the writer to look again
	gathered   *time.Timer   // wakes the writer for delayed notifications

	mu       sync.Mutex
	queue    [][]byte
	unread   *budget.Account // counts the queued bytes, once they pass budget.Small
	queued   int             // bytes not yet written
	due      bool            // the queue has a message that must not wait
	requests int             // in progress, weighted by size
	unsent   int             // exchanges whose replies are still to be queued
	ending   bool            // no more requests are taken or made
}

// A Capacity limits how many of the peer's requests may be in progress.
type Capacity struct {
	Requests int
	Refusal  protocol.Code // the error code for a request over the limit, or on a closing connection
	// Urgent, if set, selects the requests that are accepted up to twice the limit.
	Urgent func(Request) bool
}

// NewConn returns a connection that is idle until [Conn.Serve].
func NewConn(transport Transport, dispatcher Dispatcher, capacity Capacity) *Conn {
	c := &Conn{
		transport:  transport,
		dispatcher: dispatcher,
		capacity:   capacity,
		wake:       wait.NewNotifier(),
		gathered:   time.NewTimer(gatherTime),
	}
	c.calls = newCaller(func(message []byte) bool { return c.Open() && c.send(message) })
	c.dispatcher.Handler = c.bounded(dispatcher.Handler)
	c.ctx, c.drop = context.WithCancelCause(context.Background())
	return c
}

// Serve runs the connection to its end, and returns nil if that was orderly.
// When the peer's input ends, its requests in progress still get their replies.
func (c *Conn) Serve() error {
	// Neither goroutine is waited for: closing does not interrupt one that is blocked on stdio.
	go c.read()
	go c.write()
	<-c.ctx.Done()
	c.end()
	c.transport.Close()
	c.update(func() { c.unread.Close() })
	if err := context.Cause(c.ctx); !errors.Is(err, errFinished) {
		return err
	}
	return nil
}

// Close gives the requests in progress a moment to reply, flushes, and ends the connection.
func (c *Conn) Close() {
	c.end()
	defer time.AfterFunc(closeTimeout, func() { c.drop(errFinished) }).Stop()
	<-c.ctx.Done()
}

// Done is closed once nothing more can reach the peer.
func (c *Conn) Done() <-chan struct{} { return c.ctx.Done() }

// Call sends a request with params, which are JSON, and stores its result, if the reply has one.
// The error is the peer's [protocol.Error], [ErrUnsent], [ErrLost] or that of ctx.
func (c *Conn) Call(ctx context.Context, method string, params []byte, result any) error {
	return c.calls.call(ctx, method, params, result)
}

// Notify queues a notification behind all that was sent before. It never blocks.
func (c *Conn) Notify(method string, params []byte) { c.send(EncodeRequest(0, method, params)) }

// NotifySoon is Notify for frequent notifications. It waits up to gatherTime, so that they share a write. Any other
// message sends them at once.
func (c *Conn) NotifySoon(method string, params []byte) {
	c.enqueue(EncodeRequest(0, method, params), false)
}

// Open reports whether a call made now could still be answered.
func (c *Conn) Open() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return !c.ending && c.ctx.Err() == nil
}

// end fails our calls, and lets the writer finish once the peer's requests are answered.
func (c *Conn) end() {
	c.update(func() { c.ending = true })
	_ = c.calls.rpc.Close() // an error means that it is closed already
}

// update runs change under the lock, and wakes the writer if it has work.
func (c *Conn) update(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change()
	if c.due || c.ending {
		c.wake.Notify()
	}
}

// read never waits for a request's work, so replies to our calls always get through.
func (c *Conn) read() {
	for c.ctx.Err() == nil {
		account := c.dispatcher.openAccount()
		c.transport.Charge(account)
		data, err := c.transport.Read()
		if err != nil {
			account.Close()
		}
		refusal, refused := errors.AsType[*protocol.Error](err)
		switch {
		case err == nil:
			c.receive(data, account)
		case refused:
			m, code := parsePartial(data), refusal.Code
			c.send(EncodeError(m.requestID(), refusal))
			if code == protocol.CodeBusy { // the peer may answer again, so the call has not failed for good
				code = protocol.CodeDeclined
			}
			c.failCall(m, code, refusal)
		case err == io.EOF: //nolint:errorlint // a wrapped EOF is a broken connection
			c.end()
			return
		default:
			c.drop(err)
		}
	}
}

// failCall fails the call that the unreadable reply m answers, which would otherwise wait for ever.
func (c *Conn) failCall(m *message, code protocol.Code, unreadable *protocol.Error) {
	if m.hasOutcome() {
		failure := protocol.Errorf(code, "a reply came, but %s", unreadable.Message)
		c.calls.deliver(&message{id: m.id, failure: encodeErrorObject(failure)})
	}
}

func (c *Conn) receive(data []byte, account *budget.Account) {
	messages, batch, err := parse(data)
	if err != nil {
		account.Close()
		c.send(EncodeError(nil, err))
		c.failCall(parsePartial(data), protocol.CodeInvalidAnswer, err)
		return
	}
	c.update(func() { c.unsent++ })
	x := c.dispatcher.begin(messages, batch, c.calls.deliver)
	finish := func() {
		if reply := x.finish(c.ctx, account.Close); reply != nil {
			c.send(reply)
		}
		c.update(func() { c.unsent-- })
	}
	if x.hasWork() {
		go finish()
	} else {
		finish()
	}
}

// bounded refuses requests beyond the capacity. Making them wait would block the reader, and so the
// replies to our calls.
func (c *Conn) bounded(handler Handler) Handler {
	return func(request Request) (Work, error) {
		weight := 1 + len(request.Params)/requestBytes
		err := c.hasRoom(weight, c.capacity.Requests)
		if err != nil && c.capacity.Urgent != nil && c.capacity.Urgent(request) {
			err = c.hasRoom(weight, 2*c.capacity.Requests)
		}
		if err != nil {
			return nil, err
		}
		work, err := handler(request)
		if work == nil {
			return nil, err
		}
		c.update(func() { c.requests += weight })
		return func(ctx context.Context) (any, error) {
			defer c.update(func() { c.requests -= weight })
			return work(ctx)
		}, nil
	}
}

func (c *Conn) hasRoom(weight, room int) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.ending:
		return protocol.Errorf(c.capacity.Refusal, "the connection is closing").WithHint("Send the request on a new one.")
	case c.requests+weight > room:
		return protocol.Errorf(c.capacity.Refusal, "this connection has too many requests at work").WithHint("Wait for a reply, then send it again.")
	}
	return nil
}

// send queues a message and reports whether it could. A peer that is too far behind is dropped.
func (c *Conn) send(message []byte) bool { return c.enqueue(message, true) }

func (c *Conn) enqueue(message []byte, urgent bool) (queued bool) {
	c.update(func() {
		if c.ctx.Err() == nil && !c.holdLocked(len(message)) {
			c.drop(errStalled)
		}
		if queued = c.ctx.Err() == nil; queued {
			if c.due = c.due || urgent; !c.due && len(c.queue) == 0 {
				c.gathered.Reset(gatherTime)
			}
			c.queue = append(c.queue, message)
			c.queued += len(message)
		}
	})
	return queued
}

// holdLocked reports whether the queue has room for more bytes, and counts them.
func (c *Conn) holdLocked(bytes int) bool {
	if c.unread == nil && c.queued+bytes > budget.Small {
		c.unread = c.dispatcher.openAccount().Output()
		c.unread.Set(int64(c.queued))
	}
	return c.queued <= maxQueuedBytes && c.unread.Queue(int64(bytes))
}

func (c *Conn) releaseLocked(bytes int) {
	c.queued -= bytes
	if c.unread.Set(int64(c.queued)); c.queued == 0 {
		c.unread = nil
	}
}

func (c *Conn) write() {
	for {
		select {
		case <-c.wake:
		case <-c.gathered.C:
		case <-c.ctx.Done():
			return
		}
		messages, last := c.dequeue()
		for i, message := range messages {
			if err := c.writeInTime(message, i < len(messages)-1); err != nil {
				c.drop(err)
				return
			}
			messages[i] = nil
			c.update(func() { c.releaseLocked(len(message)) })
		}
		if last {
			c.transport.Finish()
			c.drop(errFinished)
			return
		}
	}
}

func (c *Conn) dequeue() (messages [][]byte, last bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	messages, c.queue, c.due = c.queue, nil, false
	return messages, c.ending && c.unsent == 0
}

func (c *Conn) writeInTime(message []byte, more bool) error {
	timeout := writeTimeout + time.Duration(len(message)/minWriteRate)*time.Second
	defer time.AfterFunc(timeout, func() { c.drop(errStalled) }).Stop()
	return c.transport.Write(message, more)
}
