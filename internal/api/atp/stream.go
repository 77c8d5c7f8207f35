package atp

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/fermata/fermata/internal/api/httpapi"
	"github.com/fermata/fermata/internal/budget"
	"github.com/fermata/fermata/internal/budget/wait"
	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/protocol"
)

const (
	// readBytes is roughly the most that reaches the client in one read, on loopback. The client loses an event that is split
	// across two reads.
	readBytes = 30_000
	// catchUp is how long the client gets to drain a long stream, so that the result starts a new read.
	catchUp = 50 * time.Millisecond
	// maxBacklog is how many events wait for a slow reader. Later ones are dropped; a result never is.
	maxBacklog = 10_000
)

// A feed is the engine's [engine.Peer] for one stream.
type feed struct {
	done   <-chan struct{}
	ready  wait.Notifier
	unread *budget.Account // charged for the backlog, and for the events last taken

	mu      sync.Mutex
	backlog []protocol.Event
	bytes   int64 // in the backlog
}

func (f *feed) Event(event protocol.Event) {
	f.mu.Lock()
	defer f.mu.Unlock()
	var size int64
	switch {
	case event.Call != nil:
		size = int64(len(event.Call.Arguments) + len(event.Call.Error))
	case event.Progress != nil:
		size = int64(len(event.Progress.Message))
	case event.Type != protocol.EventStarted:
		return // logs and pauses are in the result
	}
	if len(f.backlog) < maxBacklog && f.unread.Queue(size) {
		f.backlog, f.bytes = append(f.backlog, event), f.bytes+size
	}
	f.ready.Notify()
}

func (f *feed) take() (events []protocol.Event) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.unread.Set(f.bytes)
	events, f.backlog, f.bytes = f.backlog, nil, 0
	return events
}

func (f *feed) Callback(context.Context, protocol.Callback) (protocol.Answer, error) {
	return protocol.Answer{}, errors.ErrUnsupported
}

func (f *feed) Done() <-chan struct{} { return f.done }

// stream is execute, with server-sent events on the way to its result.
func (c *call) stream() (any, error) {
	from, run, err := c.readExecution()
	if err != nil {
		return nil, err
	}
	events := &feed{done: c.r.Context().Done(), ready: wait.NewNotifier(), unread: c.Budget.OpenOutput(from.Caller.User)}
	defer events.unread.Close()
	from.Peer = events
	var x *protocol.Execution
	replied := make(chan struct{})
	go func() {
		defer close(replied)
		x, err = c.Engine.Execute(c.r.Context(), from, run)
	}()
	out := &httpapi.EventWriter{To: c.w, Header: map[string]string{
		"Content-Type": "text/event-stream", "Cache-Control": "no-cache, no-transform",
		"Transfer-Encoding": "identity", // net/http would send a long chunk in two writes
	}}
	for waiting := true; waiting; {
		select {
		case <-events.ready:
		case <-replied:
			waiting = false
		}
		for _, event := range events.take() {
			sendEvent(out, event)
		}
	}
	switch {
	case err == nil:
		sendResult(out, x.ID, c.resultOf(x, retry{}))
	case out.Sent() == 0:
		return nil, err
	default:
		refused := c.explain(err)
		out.Send("error", map[string]any{"message": refused.Error, "code": refused.Code})
	}
	return nil, nil
}

// sendResult ends the stream. The client may lose a large result, so a short paused result goes first,
// which says how to fetch it. The client keeps the last result that it reads.
func sendResult(e *httpapi.EventWriter, execution string, r *result) {
	whole := json.RawMessage(codec.MustMarshal(r))
	if e.Sent()+len(whole) > readBytes {
		time.Sleep(catchUp)
	}
	if len(whole) > readBytes {
		e.Send("result", result{
			ExecutionID: execution, Status: statusPaused, Stats: r.Stats,
			Hint: "The result is too large for a stream. Call resume with this executionId to get it.",
		})
	}
	e.Send("result", whole)
}

type toolEvent struct {
	ToolName string          `json:"toolName"`
	Group    string          `json:"apiGroup"`
	Input    json.RawMessage `json:"input,omitzero"`
	Duration *int64          `json:"duration,omitzero"`
	Success  *bool           `json:"success,omitzero"`
	Error    string          `json:"error,omitempty"`
}

func sendEvent(e *httpapi.EventWriter, event protocol.Event) {
	switch call := event.Call; event.Type {
	case protocol.EventStarted:
		e.Send("start", map[string]string{"message": "Execution started", "executionId": event.ExecutionID})
	case protocol.EventProgress:
		e.Send("progress", event.Progress)
	case protocol.EventCallStarted:
		group, name, _ := strings.Cut(call.Tool, ".")
		e.Send("tool_start", toolEvent{ToolName: name, Group: group, Input: call.Arguments})
	case protocol.EventCallFinished:
		group, name, _ := strings.Cut(call.Tool, ".")
		e.Send("tool_end", toolEvent{ToolName: name, Group: group, Duration: &call.Duration, Success: new(call.Status == protocol.CallSucceeded), Error: call.Error})
	}
}
