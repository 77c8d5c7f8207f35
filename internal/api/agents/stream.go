package agents

import (
	"fmt"
	"time"

	"github.com/tidwall/gjson"

	"github.com/fermata/fermata/callbacks"
	"github.com/fermata/fermata/internal/agent"
	"github.com/fermata/fermata/internal/api/httpapi"
	"github.com/fermata/fermata/protocol"
)

const (
	keepAliveInterval = 10 * time.Second // the platform's SDK gives up after 30 s of silence
	maxWholeEvent     = 3800             // an event this small is sent in one write, as net/http buffers 4 KiB
)

// notForSamples picks the events to hide from the platform's sample clients. Those parse each network
// chunk by itself, so a long event breaks them, and print every content, so the final response would
// repeat the answer. They skip an event with no space after "data:", which a real SSE parser still reads.
func notForSamples(event []byte) bool {
	return len(event) > maxWholeEvent || gjson.GetBytes(event, "is_final").Bool()
}

// A stream sends a run as server-sent events. Until the run has started it writes nothing,
// so that a refusal can still be an HTTP error.
type stream struct {
	transcript
	out    *httpapi.EventWriter
	paused bool // the run has paused at least once

	addPlan func(*agent.Run)
	planned map[string]int // the callbacks of the last plan that was sent
}

func (a agentRoutes) newStream(r request, agentID, runID string) *stream {
	out := &httpapi.EventWriter{To: r.w, KeepAlive: keepAliveInterval, Unspaced: notForSamples, Header: map[string]string{
		"Content-Type": "text/event-stream; charset=utf-8", "Cache-Control": "no-cache", "X-Accel-Buffering": "no", "X-Run-Id": runID, "X-Request-Id": runID,
	}}
	return &stream{
		out: out, transcript: transcript{agentID: agentID, send: func(event object) { out.Send("", event) }},
		addPlan: func(run *agent.Run) { a.service.AddPlan(r.Context(), r.caller, run) },
	}
}

func (s *stream) onEvent(event agent.Event) {
	if s.add(event); event.Kind == agent.EventRequest {
		s.paused = true
		s.sendPlan(event.Request)
	}
}

// sendPlan sends the plan as a separate event, so that the request's event is neither delayed nor too long for sample clients.
func (s *stream) sendPlan(request agent.Request) {
	if s.planned[request.Callback.ID] > 0 {
		return
	}
	run := &agent.Run{ExecutionID: request.Callback.ExecutionID, Requests: []agent.Request{request}}
	if s.addPlan(run); run.Plan != nil {
		s.planned = callbacks.RowsAsking(run.Plan)
		message := fmt.Sprintf("%d calls need approval", callbacks.Covered(run.Plan))
		s.emit("status_update", object{"type": "plan", "request_id": request.ID, "plan": run.Plan}, object{"message": object{"en": message}})
	}
}

// end sends the run's last events. It returns err only if the stream never began.
func (s *stream) end(run *agent.Run, err error) error {
	defer s.out.Close()
	switch {
	case s.out.Sent() > 0:
		s.close(run, protocol.AsError(err, protocol.CodeInternal))
		return nil
	case err == nil:
		return protocol.Errorf(protocol.CodeBusy, "the server is shutting down").WithHint("Look in the agent's runs before you start this one again.")
	}
	return err
}
