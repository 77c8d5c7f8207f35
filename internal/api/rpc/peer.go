package rpc

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/engine"
	"github.com/fermata/fermata/internal/jsonrpc"
	"github.com/fermata/fermata/protocol"
)

const maxLiveRequests = 4096

// A peer is a live connection as the engine sees it.
type peer struct {
	conn       *jsonrpc.Conn
	connection *connection
}

// attach gives the connection a transport, over which the engine can call back.
func (cn *connection) attach(transport jsonrpc.Transport) *jsonrpc.Conn {
	conn := jsonrpc.NewConn(transport, cn.dispatcher(), jsonrpc.Capacity{Requests: maxLiveRequests, Refusal: protocol.CodeBusy, Urgent: isUrgent})
	cn.peer = &peer{conn, cn}
	return conn
}

// Callback asks the client. It returns an error only if the client gave no answer, which leaves the execution paused.
func (p *peer) Callback(ctx context.Context, callback protocol.Callback) (protocol.Answer, error) {
	answer := protocol.Answer{ID: callback.ID}
	params, err := codec.Marshal(callback)
	if err := cmp.Or(err, p.connection.principal.Load().Check()); err != nil {
		return answer, err
	}
	err = p.conn.Call(ctx, protocol.MethodCallback, params, &answer.Result)
	if expired := p.connection.principal.Load().Check(); expired != nil {
		return answer, expired
	}
	failure, replied := errors.AsType[*protocol.Error](err)
	if err != nil && !replied && ctx.Err() != nil && !errors.Is(context.Cause(ctx), engine.ErrLeftOpen) {
		p.Event(protocol.Event{ExecutionID: callback.ExecutionID, Type: protocol.EventWithdrawn, CallbackID: callback.ID})
	}
	if !replied || failure.Code == protocol.CodeDeclined || failure.Code == protocol.CodeMethodNotFound {
		return answer, err
	}
	answer.Error = &protocol.AnswerError{Message: failure.Message, Code: failure.Code, Data: failure.Data}
	return answer, nil
}

// selectEvents sets the event filter before the next request is read. Events that a client needs in order to find its
// executions and settle their callbacks are always sent.
func (c call) selectEvents() (jsonrpc.Work, error) {
	var selection protocol.EventSelection
	if err := c.Decode(&selection); err != nil {
		return nil, err
	}
	if err := selection.Validate(); err != nil {
		return nil, err
	}
	wanted := slices.Concat(selection.Types, []protocol.EventType{protocol.EventStarted, protocol.EventWithdrawn, protocol.EventRefused})
	slices.Sort(wanted)
	wanted = slices.Compact(wanted)
	c.events.Store(&wanted)
	return func(context.Context) (any, error) { return protocol.EventSelection{Types: wanted}, nil }, nil
}

func (p *peer) Event(event protocol.Event) {
	if wanted := p.connection.events.Load(); wanted != nil && !slices.Contains(*wanted, event.Type) {
		return
	}
	// Events are best effort, so one that cannot be encoded is dropped.
	params, err := codec.Marshal(event)
	switch {
	case err != nil:
	case event.Call != nil, event.Log != nil, event.Progress != nil: // these come in bursts
		p.conn.NotifySoon(protocol.MethodEvent, params)
	default:
		p.conn.Notify(protocol.MethodEvent, params)
	}
}

func (p *peer) Done() <-chan struct{} { return p.conn.Done() }
