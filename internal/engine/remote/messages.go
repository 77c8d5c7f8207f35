// Package remote serves a request about an execution that this process does not run.
//
// A stub in this process forwards the request to a proxy in the owner, which serves it as one of
// its own. If there is no owner, or it is silent, the request's signals are left in the store.
package remote

import (
	"encoding/json"
	"time"

	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/request"
	"github.com/fermata/fermata/internal/engine/state"
	"github.com/fermata/fermata/protocol"
)

// Service is the relay's name for these streams. Nodes of two releases exchange the messages
// below, so their JSON names stay, and fields may only be added.
const Service = "executions"

// An opening is the first message to the owner.
type opening struct {
	Execution string
	Caller    protocol.Caller
	Live      bool // a peer is behind the stream
}

// A toOwner is any later message to the owner. Exactly one field is set.
type toOwner struct {
	Request  *forwardedRequest `json:"Errand,omitzero"`
	Forget   int               `json:",omitzero"` // a request that nobody waits for any more
	Answer   *protocol.Answer  `json:",omitzero"`
	Declined string            `json:",omitzero"` // the id of a callback that the peer did not answer
}

// A fromOwner is a message from the owner: a reply to a request, or a message for the peer or the watcher.
type fromOwner struct {
	// Request is the request's number. With no View or Error, the message only acknowledges a slow request.
	Request int                 `json:"Errand,omitzero"`
	View    *protocol.Execution `json:",omitzero"`
	Error   *protocol.Error     `json:",omitzero"`

	Event     *protocol.Event    `json:",omitzero"`
	Callback  *protocol.Callback `json:",omitzero"`
	Withdrawn string             `json:",omitzero"` // a callback's id

	Started  *journal.Program   `json:",omitzero"`
	Noted    *state.Note        `json:",omitzero"`
	Streamed json.RawMessage    `json:",omitzero"`
	Asked    *protocol.Callback `json:",omitzero"`
	Settled  string             `json:",omitzero"` // a callback's id
	Verdict  state.Verdict      `json:",omitzero"`
	At       int64              `json:",omitzero"`
}

// A forwardedRequest is a [request.Request] on its way to the owner.
type forwardedRequest struct {
	Number     int
	Caller     protocol.Caller
	Session    *protocol.ClientServices `json:",omitzero"`
	Services   *protocol.ClientServices `json:",omitzero"`
	OneAtATime bool                     `json:"InTurn,omitzero"`
	Signals    []journal.Signal         `json:"Letters,omitzero"`
	Wait       *int64                   `json:",omitzero"` // a duration in ms, not a deadline, as clocks differ
	Starts     bool                     `json:",omitzero"`
	Tag        string                   `json:",omitzero"`
	WantsNews  bool                     `json:",omitzero"`
	WantsPlan  bool                     `json:",omitzero"`
	Watched    *request.Told            `json:",omitzero"`
}

func forwarded(r *request.Request, number int) *forwardedRequest {
	f := &forwardedRequest{
		Number: number, Caller: r.Caller, Session: r.Services, Services: r.Takes, OneAtATime: r.Terms.OneAtATime,
		Signals: r.Signals, Starts: r.Starts, Tag: r.Tag, WantsNews: r.WantsNews, WantsPlan: r.WantsPlan,
	}
	if !r.Deadline.IsZero() {
		f.Wait = new(max((time.Until(r.Deadline) + time.Millisecond - 1).Milliseconds(), 0)) // rounded up
	}
	if r.Watch != nil {
		f.Watched = new(r.Watch.Told)
	}
	return f
}

func (f *forwardedRequest) request(peer request.Peer, watcher request.Watcher) *request.Request {
	r := &request.Request{
		Client:  request.Client{Caller: f.Caller, Peer: peer, Services: f.Session, Terms: request.Terms{OneAtATime: f.OneAtATime}},
		Signals: f.Signals, Takes: f.Services, Deadline: request.DeadlineIn(f.Wait), Starts: f.Starts, Tag: f.Tag, WantsNews: f.WantsNews, WantsPlan: f.WantsPlan,
	}
	if f.Watched != nil {
		r.Watch = &request.Watch{Watcher: watcher, Told: *f.Watched}
	}
	return r
}
