package remote

import (
	"context"
	"encoding/json"
	"errors"
	"sync"
	"time"

	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/request"
	"github.com/fermata/fermata/internal/engine/state"
	"github.com/fermata/fermata/internal/store/relay"
	"github.com/fermata/fermata/protocol"
)

var errDeclined = errors.New("the client gave no answer")

// An Execution is one that this process runs.
type Execution interface {
	// Submit hands r over, and returns a function that waits for the reply.
	Submit(r *request.Request) (await func(context.Context) (*protocol.Execution, error))
	// Wake has the execution notice that a peer has gone.
	Wake()
	// Unloaded is closed when the execution has left memory.
	Unloaded() <-chan struct{}
}

// A proxy is the owner's end of a stub's stream. It acts as the peer or the watcher behind the stub.
type proxy struct {
	stream  *relay.Stream
	offers  sync.Map     // a callback's id, to the channel for its answer
	offered sync.RWMutex // read-locked by each callback, so that the stream outlasts its withdrawal
}

// Serve answers another process's requests about one execution, until that leaves memory.
// locate returns nil if this process does not run it, and the other one then looks again.
func Serve(stream *relay.Stream, locate func(ctx context.Context, id string, caller protocol.Caller) Execution) {
	var first opening
	if stream.Receive(stream.Context(), &first) != nil {
		return
	}
	x, p := locate(stream.Context(), first.Execution, first.Caller), &proxy{stream: stream}
	if x == nil {
		return
	}
	var peer request.Peer
	if first.Live {
		peer = p
	}
	resident, stop := context.WithCancel(context.Background())
	var serving sync.WaitGroup
	serving.Go(func() {
		defer stop()
		select {
		case <-x.Unloaded():
		case <-stream.Context().Done():
			x.Wake() // an execution that cannot pause may have lost its only peer
		}
	})
	var requests sync.Map // request number to its context.CancelFunc
	for m := new(toOwner); stream.Receive(resident, m) == nil; m = new(toOwner) {
		switch {
		case m.Request != nil:
			await, number := x.Submit(m.Request.request(peer, p)), m.Request.Number
			ctx, forget := context.WithCancel(stream.Context())
			requests.Store(number, forget)
			serving.Go(func() {
				defer forget()
				defer requests.Delete(number)
				p.reply(ctx, await, number)
			})
		case m.Forget != 0:
			if forget, ok := requests.Load(m.Forget); ok {
				forget.(context.CancelFunc)()
			}
		case m.Answer != nil:
			p.settle(m.Answer.ID, m.Answer)
		default:
			p.settle(m.Declined, nil)
		}
	}
	if resident.Err() == nil && stream.Context().Err() == nil { // Receive failed on a malformed message
		stream.Close()
	}
	serving.Wait()
	p.offered.Lock()
	defer p.offered.Unlock()
	stream.Close()
}

// reply sends the reply to a request. If the execution has left memory it sends none: closing the stream tells the stub.
func (p *proxy) reply(ctx context.Context, await func(context.Context) (*protocol.Execution, error), number int) {
	defer time.AfterFunc(silenceLimit/4, func() { p.stream.Send(fromOwner{Request: number}) }).Stop()
	view, err := await(ctx)
	if refusal, _ := errors.AsType[*protocol.Error](err); err == nil || refusal != nil {
		p.stream.Send(fromOwner{Request: number, View: view, Error: refusal})
	}
}

func (p *proxy) settle(callbackID string, answer *protocol.Answer) {
	if answered, ok := p.offers.LoadAndDelete(callbackID); ok {
		answered.(chan *protocol.Answer) <- answer
	}
}

func (p *proxy) Callback(ctx context.Context, callback protocol.Callback) (protocol.Answer, error) {
	p.offered.RLock()
	defer p.offered.RUnlock()
	answered := make(chan *protocol.Answer, 1)
	p.offers.Store(callback.ID, answered)
	defer p.offers.Delete(callback.ID)
	p.stream.Send(fromOwner{Callback: &callback})
	select {
	case answer := <-answered:
		if answer != nil {
			return *answer, nil
		}
	case <-p.Done():
	case <-ctx.Done():
		if !errors.Is(context.Cause(ctx), request.ErrLeftOpen) {
			p.stream.Send(fromOwner{Withdrawn: callback.ID})
		}
	}
	return protocol.Answer{}, errDeclined
}

func (p *proxy) Event(event protocol.Event) { p.stream.Send(fromOwner{Event: &event}) }

func (p *proxy) Done() <-chan struct{} { return p.stream.Context().Done() }

func (p *proxy) Started(program journal.Program, at int64) {
	p.stream.Send(fromOwner{Started: &program, At: at})
}

func (p *proxy) Noted(note state.Note) { p.stream.Send(fromOwner{Noted: &note}) }

func (p *proxy) Streamed(data json.RawMessage) { p.stream.Send(fromOwner{Streamed: data}) }

func (p *proxy) Asked(callback protocol.Callback, at int64) {
	p.stream.Send(fromOwner{Asked: &callback, At: at})
}

func (p *proxy) Settled(callbackID string, verdict state.Verdict) {
	p.stream.Send(fromOwner{Settled: callbackID, Verdict: verdict})
}
