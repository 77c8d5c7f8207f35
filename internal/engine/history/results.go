package history

import (
	"encoding/json"
	"errors"
	"io"

	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/state"
	"github.com/fermata/fermata/protocol"
	"github.com/fermata/fermata/sandbox"
)

// Results converts the calls' results for delivery to their program. If evicted is not nil, the caller must set its Open.
func Results(calls []*state.Call) (results []sandbox.Result, evicted *Evicted) {
	results = make([]sandbox.Result, len(calls))
	for i, c := range calls {
		results[i] = sandbox.Result{Seq: c.Seq, Value: c.Result.Value, Err: c.Result.Err, Clock: c.Result.Clock}
		if c.Evicted {
			if evicted == nil {
				evicted = &Evicted{first: c.ID}
			}
			results[i].Load = func() (json.RawMessage, error) { return evicted.read(c.ID) }
		}
	}
	return results, evicted
}

// Pages returns the next part of a journal at each call.
type Pages = func() ([]journal.Entry, error)

// Evicted reads results back as a replay needs them, so that the journal is never in memory whole.
type Evicted struct {
	Open  func() (Pages, error)
	first string // the call at which a replay begins to read
	next  Pages
	page  []journal.Entry
}

// read returns an evicted result. Results must be read in the journal's order, which is also the order of delivery.
func (v *Evicted) read(call string) (_ json.RawMessage, err error) {
	if call == v.first {
		v.page = nil
		v.next, err = v.Open()
	}
	for err == nil {
		for i, e := range v.page {
			if e.Call == call && e.Result != nil {
				v.page = v.page[i+1:]
				return e.Result.Value, nil
			}
		}
		v.page = nil
		v.page, err = v.next()
	}
	if errors.Is(err, io.EOF) {
		return nil, Diverged("the journal lacks the result of call %s", call)
	}
	return nil, journal.Unavailable(err)
}

// Release drops the part of the journal that was read last.
func (v *Evicted) Release() { v.page = nil }

// Diverged is the error of a replay that does not match its journal.
func Diverged(format string, args ...any) *protocol.Error {
	return protocol.Errorf(protocol.CodeReplayDiverged, "on replay, "+format, args...).
		WithHint("Nothing more was sent. Continue from the completed calls with resumeFromState.")
}
