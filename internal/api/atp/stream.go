package atp

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/protocol"
)

const (
	// maxFrameBytes is about the most that reaches the client in one read. It loses a frame that takes two.
	maxFrameBytes = 60_000
	// maxBacklog is how many events wait for a slow reader. Later ones are dropped; a result never is.
	maxBacklog = 10_000
)

// A feed is the engine's [engine.Peer] for one stream.
type feed struct {
	done  <-chan struct{}
	ready chan struct{}

	mu      sync.Mutex
	backlog []protocol.Event
}

func (f *feed) Event(event protocol.Event) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.backlog) < maxBacklog {
		f.backlog = append(f.backlog, event)
	}
	select {
	case f.ready <- struct{}{}:
	default:
	}
}

func (f *feed) take() (events []protocol.Event) {
	f.mu.Lock()
	defer f.mu.Unlock()
	events, f.backlog = f.backlog, nil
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
	events := &feed{done: c.r.Context().Done(), ready: make(chan struct{}, 1)}
	from.Peer = events
	var x *protocol.Execution
	replied := make(chan struct{})
	go func() {
		defer close(replied)
		x, err = c.Engine.Execute(c.r.Context(), from, run)
	}()
	opened := false
	for waiting := true; waiting; {
		select {
		case <-events.ready:
		case <-replied:
			waiting = false
		}
		for _, event := range events.take() {
			c.sendEvent(event)
			opened = true
		}
	}
	switch {
	case err == nil:
		c.sendResult(x)
	case !opened:
		return nil, err
	default:
		_, refused := c.explain(err)
		c.send("error", map[string]any{"message": refused.Error, "code": refused.Code})
	}
	return nil, nil
}

// sendResult puts a stand-in before a result that the client may lose: it keeps the last that arrives.
func (c *call) sendResult(x *protocol.Execution) {
	r := c.resultOf(x, retry{})
	whole := json.RawMessage(codec.MustMarshal(r))
	if len(whole) > maxFrameBytes {
		c.send("result", result{
			ExecutionID: pause{execution: x.ID, form: formWait}.String(), Status: statusPaused, Stats: r.Stats,
			Hint: "The result is too large for a stream. Call resume with this executionId to get it.",
		})
	}
	c.send("result", whole)
}

type toolEvent struct {
	ToolName string          `json:"toolName"`
	Group    string          `json:"apiGroup"`
	Input    json.RawMessage `json:"input,omitzero"`
	Duration *int64          `json:"duration,omitzero"`
	Success  *bool           `json:"success,omitzero"`
	Error    string          `json:"error,omitempty"`
}

func (c *call) sendEvent(event protocol.Event) {
	switch call := event.Call; event.Type {
	case protocol.EventStarted:
		c.send("start", map[string]string{"message": "Execution started", "executionId": event.ExecutionID})
	case protocol.EventProgress:
		c.send("progress", event.Progress)
	case protocol.EventCallStarted:
		group, name, _ := strings.Cut(call.Tool, ".")
		c.send("tool_start", toolEvent{ToolName: name, Group: group, Input: call.Arguments})
	case protocol.EventCallFinished:
		group, name, _ := strings.Cut(call.Tool, ".")
		c.send("tool_end", toolEvent{ToolName: name, Group: group, Duration: &call.Duration, Success: new(call.Status == protocol.CallSucceeded), Error: call.Error})
	default: // logs and pauses are in the result
	}
}

// send writes a frame in one piece. A client that has gone ends the request's context.
func (c *call) send(event string, data any) {
	c.w.Header().Set("Content-Type", "text/event-stream")
	c.w.Header().Set("Cache-Control", "no-cache, no-transform")
	_, _ = c.w.Write(slices.Concat([]byte("event: "+event+"\ndata: "), codec.MustMarshal(data), []byte("\n\n")))
	_ = http.NewResponseController(c.w).Flush()
}
