package request

import (
	"encoding/json"
	"slices"

	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/state"
	"github.com/fermata/fermata/protocol"
)

// A Watcher is told all that an execution has noted and asked, from its start, each thing
// once. It is told nothing before the execution is on disk. No method may block.
type Watcher interface {
	Started(program journal.Program, at int64)
	Noted(state.Note)
	// Streamed receives a handler's streamed output. That is not stored, so some may be missed.
	Streamed(data json.RawMessage)
	// Asked receives a callback at which the execution has paused.
	Asked(callback protocol.Callback, at int64)
	// Settled reports the outcome of a callback that Asked received.
	Settled(callbackID string, verdict state.Verdict)
}

// A Watch is a watcher, and how much it has been told.
type Watch struct {
	Watcher
	Told
}

// Told is a watcher's position in an execution. It passes between processes, so fields may only be added.
type Told struct {
	Start bool `json:"Started"`
	Notes int
	Open  []string `json:"Asked"` // the callbacks that it takes to be open
}

// Watching returns a request that follows an execution to its end, and answers nothing.
func Watching(caller protocol.Caller, watcher Watcher) *Request {
	return &Request{Client: Client{Caller: caller}, Takes: &protocol.ClientServices{}, WantsNews: true, Watch: &Watch{Watcher: watcher}}
}

// CatchUp tells the request's watcher, if it has one, what is new in s. paused says that the pause is on disk.
func (r *Request) CatchUp(s *state.State, paused bool) {
	w := r.Watch
	if w == nil {
		return
	}
	if !w.Start {
		w.Start = true
		w.Started(s.Start.Program, s.Root.StartedAt)
	}
	w.Open = slices.DeleteFunc(w.Open, func(id string) bool {
		q := s.Questions[id]
		if !q.IsOpen() {
			w.Settled(id, q.Verdict())
		}
		return !q.IsOpen()
	})
	for ; w.Notes < len(s.Notes) && s.ShowsAll(r.Caller); w.Notes++ {
		w.Noted(s.Notes[w.Notes])
	}
	for _, q := range s.OpenTo(r.Caller) {
		if paused && !slices.Contains(w.Open, q.ID) {
			w.Open = append(w.Open, q.ID)
			w.Asked(s.Callback(q, false), q.AskedAt)
		}
	}
}
