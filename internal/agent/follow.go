package agent

import (
	"context"
	"encoding/json"
	"strings"
	"sync"
	"time"

	"github.com/fermata/fermata/internal/budget"
	"github.com/fermata/fermata/internal/budget/wait"
	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/state"
	"github.com/fermata/fermata/protocol"
)

// A follower makes a [Run] and its events from the engine's notifications about an execution.
// The engine's goroutine only queues work, so a slow reader holds up no run.
type follower struct {
	mu     sync.Mutex
	queue  []func()
	posted wait.Notifier

	// unread charges the user for the run's input, and for the events that they have yet to read.
	unread             *budget.Account
	inputCost, pending int64 // bytes; pending are those in the queue
	overflowed         bool  // an event was dropped, so all later ones are
	stop               context.CancelFunc

	run      Run
	each     func(Event)
	requests map[string]Request // by callback
	askedAt  map[string]time.Time
	turn     int
	streamed strings.Builder // the text streamed so far in that turn
}

func newFollower(runID string, each func(Event)) *follower {
	return &follower{run: Run{ID: runID, ExecutionID: executionID(runID)}, each: each, posted: wait.NewNotifier(), requests: map[string]Request{}, askedAt: map[string]time.Time{}}
}

const (
	eventOverhead = 256 // bytes
	inputCopies   = 3   // in the request, its decoded form, and the [Run]
)

var errUnread = protocol.Errorf(protocol.CodeBusy, "this user has too many events unread").WithHint("The run carries on. Follow it again.")

// follow runs watch on another goroutine, and passes on its events until it returns. It closes unread.
func (f *follower) follow(ctx context.Context, unread *budget.Account, watch func(context.Context) (*protocol.Execution, error)) (*Run, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer unread.Close()
	f.unread, f.stop = unread, cancel
	var view *protocol.Execution
	var err error
	done := make(chan struct{})
	go func() {
		defer close(done)
		view, err = watch(ctx)
	}()
	for {
		select {
		case <-f.posted:
			f.drain()
		case <-done:
			if overflowed := f.drain(); overflowed {
				return nil, errUnread
			}
			return f.finish(view, time.Now(), err)
		}
	}
}

var errOtherSources = protocol.Errorf(protocol.CodeForbidden, "the run used sources that this key may not").WithHint("Use a key that has them.")

// finish completes the run from the execution's view. If the caller may not see the outcome, it returns the run with a
// FORBIDDEN error, so that the missing answer is not mistaken for an empty one.
func (f *follower) finish(view *protocol.Execution, updated time.Time, err error) (*Run, error) {
	if protocol.CodeOf(err) == protocol.CodeNotFound || err == nil && f.run.AgentID == "" {
		return nil, noSuchRun(f.run.ID)
	} else if err != nil {
		return nil, err
	}
	run := &f.run
	run.Status, run.Answer, run.Err = view.Status, textOf(view.Result), view.ErrorInfo
	if view.Status.Ended() {
		run.EndedAt = updated.UTC().Truncate(time.Millisecond)
		if view.Result == nil && view.ErrorInfo == nil {
			return run, errOtherSources
		}
	}
	for _, callback := range view.Callbacks {
		run.Requests = append(run.Requests, f.request(callback))
	}
	return run, nil
}

// post queues work that holds size bytes. If the user's memory budget has no room for it, following stops.
func (f *follower) post(size int, work func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	cost := int64(size + eventOverhead)
	if f.overflowed = f.overflowed || !f.unread.Queue(cost); f.overflowed {
		f.stop()
		return
	}
	f.queue, f.pending = append(f.queue, work), f.pending+cost
	f.posted.Notify()
}

func (f *follower) drain() (overflowed bool) {
	f.mu.Lock()
	queue := f.queue
	f.queue, f.pending = nil, 0
	f.mu.Unlock()
	for _, work := range queue {
		work()
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.unread.Set(f.inputCost + f.pending)
	return f.overflowed
}

func (f *follower) emit(event Event) {
	if event.RunID = f.run.ID; f.run.AgentID != "" {
		f.each(event)
	}
}

func (f *follower) Started(program journal.Program, at int64) {
	f.post(inputCopies*len(program.Context), func() {
		f.inputCost = int64(inputCopies * len(program.Context))
		var b snapshot
		if program.Loop != "" && codec.UnmarshalStored(program.Context, &b) == nil {
			f.run.AgentID, f.run.Input, f.run.Model, f.run.StartedAt = b.AgentID, b.Input, b.Model, time.UnixMilli(at).UTC()
		}
		f.emit(Event{Kind: EventStarted, Agent: b.Name, At: f.run.StartedAt})
	})
}

func (f *follower) Noted(note state.Note) {
	f.post(len(note.Data), func() {
		event := Event{Nested: note.Nested, At: time.UnixMilli(note.At).UTC()}
		_ = codec.UnmarshalStored(note.Data, &event) // a loop wrote it
		f.run.Usage.Input += event.Usage.Input
		f.run.Usage.Output += event.Usage.Output
		if event.Kind == EventTurn && !event.Nested { // send any tokens that the stream missed
			f.begin(event.Turn)
			if rest, agrees := strings.CutPrefix(event.Text, f.streamed.String()); agrees && rest != "" {
				f.emit(Event{Kind: EventToken, Turn: event.Turn, Text: rest})
			}
		}
		f.emit(event)
	})
}

func (f *follower) Streamed(data json.RawMessage) {
	f.post(len(data), func() {
		var token Event
		_ = codec.UnmarshalStored(data, &token) // tokenStreamer wrote it
		if f.begin(token.Turn); token.Offset == f.streamed.Len() && token.Text != "" {
			f.streamed.WriteString(token.Text)
			f.emit(token)
		}
	})
}

func (f *follower) begin(turn int) {
	if turn != f.turn {
		f.turn = turn
		f.streamed.Reset()
	}
}

func (f *follower) Asked(callback protocol.Callback, at int64) {
	f.post(len(callback.Payload), func() {
		f.askedAt[callback.ID] = time.UnixMilli(at).UTC()
		f.requests[callback.ID] = f.request(callback)
		f.emit(Event{Kind: EventRequest, Request: f.requests[callback.ID]})
	})
}

func (f *follower) Settled(callbackID string, verdict state.Verdict) {
	f.post(len(callbackID), func() { f.emit(Event{Kind: EventSettled, Request: f.requests[callbackID], Verdict: verdict}) })
}
