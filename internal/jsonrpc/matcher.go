package jsonrpc

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/sourcegraph/jsonrpc2"
)

// A matcher pairs our calls with their replies, by way of a jsonrpc2.Conn whose
// ObjectStream it is. The library sees only ids: it would decode and re-encode any payload,
// and it hangs up on what it cannot read.
type matcher struct {
	table   *jsonrpc2.Conn
	lastID  atomic.Uint64
	arrived chan arrival
	claimed chan bool
	current *message // only the library's reading goroutine touches it
	ended   chan struct{}
	end     func() // fails the calls that wait, and all later ones
}

type arrival struct {
	id    uint64
	reply *message
}

func newMatcher() *matcher {
	m := &matcher{arrived: make(chan arrival), claimed: make(chan bool), ended: make(chan struct{})}
	m.end = sync.OnceFunc(func() { close(m.ended) })
	// It needs no handler, as it is never shown a request.
	m.table = jsonrpc2.NewConn(context.Background(), m, nil, jsonrpc2.OnRecv(m.attach), jsonrpc2.SetLogger(log.New(io.Discard, "", 0)))
	return m
}

// call has send put out a request under a new id, and waits for the reply.
// Ids start at 1, since a JavaScript peer may take 0 for none.
func (m *matcher) call(ctx context.Context, send func(id uint64) bool) (*message, error) {
	ctx, abandon := context.WithCancel(ctx)
	defer abandon()
	id := m.lastID.Add(1)
	waiter, err := m.table.DispatchCall(ctx, "", nil, jsonrpc2.PickID(jsonrpc2.ID{Num: id}))
	if err != nil {
		return nil, ErrUnsent
	}
	if !send(id) {
		abandon()
		_ = waiter.Wait(ctx, nil) // takes the id out of the table
		return nil, ErrUnsent
	}
	err = waiter.Wait(ctx, nil)
	if carrier, ok := errors.AsType[*jsonrpc2.Error](err); ok {
		var reply message
		*reply.member(carrier.Message) = *carrier.Data
		return &reply, nil
	}
	if errors.Is(err, jsonrpc2.ErrClosed) {
		return nil, ErrLost
	}
	return nil, err
}

// take reports whether reply is one, and hands it to the call that waits for it, if any.
// A bare id counts as a reply only while a call waits for it.
func (m *matcher) take(reply *message) bool {
	if reply.method != nil || reply.params != nil {
		return false
	}
	if id, err := strconv.ParseUint(string(reply.id), 10, 64); err == nil {
		select {
		case m.arrived <- arrival{id, reply}:
			return <-m.claimed || reply.hasOutcome()
		case <-m.ended:
		}
	}
	return reply.hasOutcome()
}

// attach loads the reply into the library's error value, which alone reaches the waiter undecoded.
func (m *matcher) attach(call *jsonrpc2.Request, response *jsonrpc2.Response) {
	response.Error = &jsonrpc2.Error{Message: "result", Data: &m.current.result}
	if !isAbsent(m.current.failure) {
		response.Error = &jsonrpc2.Error{Message: "error", Data: &m.current.failure}
	}
	m.current = nil
	m.claimed <- call != nil
}

// ReadObject shows the library the id of the next reply.
func (m *matcher) ReadObject(v any) error {
	select {
	case next := <-m.arrived:
		m.current = next.reply
		return json.Unmarshal(fmt.Appendf(nil, `{"id":%d,"result":0}`, next.id), v)
	case <-m.ended:
		return io.EOF
	}
}

// WriteObject has nothing to do: call sends the request, outside the library's lock.
func (m *matcher) WriteObject(any) error { return nil }

// Close has nothing to release.
func (m *matcher) Close() error { return nil }
