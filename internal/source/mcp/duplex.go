package mcp

import (
	"context"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/fermata/fermata/internal/budget"
	"github.com/fermata/fermata/protocol"
)

// A duplex is a transport on which all calls share one stream from the server: stdio, or HTTP with SSE.
type duplex struct {
	session *session
	// conn's Write returns a [*protocol.Error] when it knows whether the message was delivered.
	conn    mcp.Connection
	waiting sync.Map // of waiter, by the request's id
}

// A waiter is a request that awaits its response.
type waiter struct {
	ctx   context.Context
	reply chan *jsonrpc.Response
}

func (d *duplex) exchange(ctx context.Context, r *request) (*jsonrpc.Response, error) {
	s := d.session
	if s.ctx.Err() != nil {
		return nil, unsent(context.Cause(s.ctx))
	}
	reply := make(chan *jsonrpc.Response, 1)
	d.waiting.Store(r.ID, waiter{ctx, reply})
	defer d.waiting.Delete(r.ID)
	if err := d.conn.Write(ctx, r.Request); err != nil {
		if ctx.Err() == nil {
			s.retire()
		}
		if code := protocol.CodeOf(err); code == "" || code == protocol.CodeOutcomeUnknown {
			return nil, lost(r, err)
		}
		return nil, protocol.AsError(err, "")
	}
	select {
	case response := <-reply:
		return response, nil
	case <-ctx.Done():
		return nil, lost(r, context.Cause(ctx))
	case <-s.ctx.Done():
		if len(reply) > 0 { // the server answered, and then exited
			return <-reply, nil
		}
		return nil, lost(r, context.Cause(s.ctx))
	}
}

func (d *duplex) send(ctx context.Context, message jsonrpc.Message) error {
	return d.conn.Write(ctx, message)
}

func (d *duplex) serve() {
	var reading sync.WaitGroup
	reading.Go(func() { d.session.end(d.read()) })
	<-d.session.ctx.Done()
	_ = d.conn.Close()
	reading.Wait()
}

func (d *duplex) read() error {
	for {
		message, err := d.conn.Read(d.session.ctx)
		if err != nil {
			return err
		}
		switch message := message.(type) {
		case *jsonrpc.Request:
			d.session.handle(message, nil)
		case *jsonrpc.Response:
			d.deliver(message)
		}
	}
}

// deliver hands a response to its waiter. A large one first waits for the memory budget, which stalls reading from the server.
func (d *duplex) deliver(response *jsonrpc.Response) {
	s := d.session
	s.watchdog.noteReceived()
	s.finishCall(response.ID) // at once, so that a later question is not attributed to this call
	found, ok := d.waiting.LoadAndDelete(response.ID)
	if !ok {
		return
	}
	w := found.(waiter)
	if size := len(response.Result); size > freeBytes {
		_ = s.waitForMemory(w.ctx, budget.From(w.ctx), size) // fails only if the waiter is giving up anyway
	}
	w.reply <- response
}
