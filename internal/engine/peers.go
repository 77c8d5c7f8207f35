package engine

import (
	"context"
	"slices"

	"github.com/fermata/fermata/internal/budget/wait"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/request"
	"github.com/fermata/fermata/internal/engine/state"
	"github.com/fermata/fermata/protocol"
)

// An attachment is a live connection that follows an execution.
type attachment struct {
	request.Request
	declined map[*state.Question]bool
}

// An offer is an open question that one connection has been given to answer.
type offer struct {
	to       Peer
	withdraw context.CancelCauseFunc
}

// attach makes r's peer the first choice for new callbacks, and offers again what it declined.
func (x *execution) attach(r *request.Request) {
	a := &attachment{}
	if i := slices.IndexFunc(x.attachments, func(a *attachment) bool { return a.Peer == r.Peer }); i >= 0 {
		a = x.attachments[i]
		x.attachments = state.Remove(x.attachments, a)
	}
	*a = attachment{request.Request{Client: r.Client, Takes: r.Takes}, map[*state.Question]bool{}}
	x.attachments = slices.Insert(x.attachments, 0, a)
}

func (a *attachment) closed() bool { return wait.Closed(a.Peer.Done()) }

// offerQuestions gives each open callback to one connection, if one will take it.
func (x *execution) offerQuestions() {
	x.attachments = slices.DeleteFunc(x.attachments, (*attachment).closed)
	if len(x.attachments) == 0 && x.Start.Pausable {
		return
	}
	var untaken []*state.Question
	for _, q := range x.Open {
		if _, offered := x.offers[q]; offered {
			continue
		}
		i := slices.IndexFunc(x.attachments, func(a *attachment) bool { return !a.Terms.OneAtATime && !a.declined[q] && a.Answers(x.State, q) })
		switch {
		case !x.Start.Pausable && i < 0:
			untaken = append(untaken, q)
		case i >= 0 && !x.draining():
			x.offer(q, x.attachments[i])
		}
	}
	for _, q := range untaken {
		if q.IsOpen() {
			x.giveUp(q.Call, errNotPausable)
		}
	}
}

// offer sends q to the peer as a callback, after the next commit.
func (x *execution) offer(q *state.Question, to *attachment) {
	callback, from := x.Callback(q, !x.mayHaveLeft(q.Call)), to.Request
	if q.Type == protocol.CallbackTool {
		x.markSent(q.Call)
	}
	ctx, cancel := context.WithCancelCause(context.Background())
	x.offers[q] = offer{to.Peer, cancel}
	x.outbox = append(x.outbox, func() {
		if !q.IsOpen() {
			return
		}
		delete(x.withheld, q.Call)
		go func() {
			defer cancel(nil)
			answer, err := from.Peer.Callback(ctx, callback)
			from.Signals = []journal.Signal{{ID: q.ID, By: from.Caller.User, Actor: from.Caller.Actor, Answer: answer}}
			x.send(func() {
				if err == nil {
					x.takeReply(&from, q)
				}
				if q.IsOpen() { // unanswered or refused: leave the question open for a resume
					to.declined[q] = true
					delete(x.offers, q)
				}
			})
		}()
	})
}

// takeReply applies a peer's answer to q. If the answer is refused, it sends the peer an event that says why.
func (x *execution) takeReply(from *request.Request, q *state.Question) {
	if err := x.deliverSignals(from); err != nil && q.IsOpen() {
		from.Peer.Event(protocol.Event{ExecutionID: x.ID, Type: protocol.EventRefused, CallbackID: q.ID, Error: protocol.AsError(err, protocol.CodeInternal)})
	}
}

func (x *execution) offeredTo(peer Peer) bool {
	for _, offered := range x.offers {
		if offered.to == peer {
			return true
		}
	}
	return false
}

// publish journals a log or progress event, and tells those who follow the execution.
func (x *execution) publish(c *state.Call, event protocol.Event) {
	event = protocol.Event{Type: protocol.EventLog, Log: event.Log, Progress: event.Progress, Data: event.Data}
	if event.Log == nil {
		event.Type = protocol.EventProgress
	}
	x.write(journal.Entry{Call: c.ID, Event: &event})
	x.emit(x.Root, event)
}

// emit sends an event about c to the peers that may see c.
func (x *execution) emit(c *state.Call, event protocol.Event) {
	event.ExecutionID = x.ID
	for _, a := range x.attachments {
		if event.Type == protocol.EventPaused || x.Shows(c, a.Caller) {
			a.Peer.Event(event)
		}
	}
}

func (x *execution) emitCall(kind protocol.EventType, c *state.Call) {
	if c.Tool != "" && len(x.attachments) > 0 {
		x.emit(c, protocol.Event{Type: kind, Call: new(c.Summary())})
	}
}
