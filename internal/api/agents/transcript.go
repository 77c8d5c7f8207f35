package agents

import (
	"slices"

	"github.com/fermata/fermata/internal/agent"
	"github.com/fermata/fermata/protocol"
)

// maxTokenRunes keeps a text event small enough for the sample clients, even if every character is escaped.
const maxTokenRunes = 500

// A transcript turns a run into events. Each is labelled twice: with type and status, as the platform's documentation
// describes, and with metadata.kind, which its SDK reads.
type transcript struct {
	agentID, runID string
	send           func(object)
	sent           int
	ignored        []string // the request's fields that have no effect
}

func (t *transcript) emit(kind string, event, metadata object) {
	metadata["kind"] = kind
	event["metadata"], event["task_id"] = metadata, t.runID
	t.sent++
	t.send(event)
}

func (t *transcript) add(e agent.Event) {
	switch e.Kind {
	case agent.EventStarted:
		t.runID = e.RunID
		info := object{"type": "run_info", "run_id": e.RunID, "agent_id": t.agentID}
		if t.ignored != nil {
			info["ignored"] = t.ignored
		}
		t.emit("run_info", info, object{})
	case agent.EventToken:
		for piece := range slices.Chunk([]rune(e.Text), maxTokenRunes) {
			t.emit("token", object{"type": "text", "content": string(piece)}, object{})
		}
	case agent.EventCall:
		t.step(e, object{"content": e.String()}, "running", object{})
	case agent.EventResult:
		t.step(e, object{}, "finished", object{"output": e.Output, "failed": e.Failed})
	case agent.EventWarning:
		t.emit("status_update", object{"type": "warning"}, object{"message": object{"en": e.String()}})
	case agent.EventRequest, agent.EventSettled:
		t.request(e)
	}
}

func (t *transcript) step(e agent.Event, event object, status string, tool object) {
	event["type"], tool["id"], tool["name"], tool["args"] = "tool_use", e.CallID, e.Tool, e.Arguments
	t.emit("agent_step", event, object{
		"status": status, "timestamp": e.At, "agent_name": e.Agent, "sub_agent": e.Nested, "message": object{"en": e.String()}, "tool_info": tool,
	})
}

func (t *transcript) request(e agent.Event) {
	shown := readRequest(e.Request)
	hitl := shown.hitl(e.Verdict)
	event := object{"type": shown.kind}
	if e.Kind == agent.EventRequest {
		event["content"] = shown.message
	}
	t.emit("agent_thinking_step", event, object{"hitl": hitl, "tool_info": object{"id": e.Request.ID, "name": shown.tool, "args": shown.arguments}})
}

// close adds the last events. failure says why the run could be followed no further.
func (t *transcript) close(run *agent.Run, failure *protocol.Error) {
	if run == nil || !run.Status.Ended() {
		if failure == nil {
			failure = protocol.Errorf(protocol.CodeBusy, "the server is shutting down")
		}
		t.fail("interrupted", failure.WithHint("The run carries on. Follow it with GET /agents/%s/runs/%s/stream.", t.agentID, t.runID), object{})
		return
	}
	if failure != nil {
		t.fail("interrupted", failure, object{})
		return
	}
	usage := object{"input_tokens": run.Usage.Input, "output_tokens": run.Usage.Output}
	t.emit("usage", object{"type": "usage", "usage": usage}, object{})
	if run.Status == protocol.StatusSuccess {
		t.emit("final_response", object{"type": "final_response", "content": run.Answer, "is_final": true}, object{})
	}
	summary := object{"chunks_count": t.sent, "total_tokens": run.Usage.Input + run.Usage.Output, "input_tokens": run.Usage.Input, "output_tokens": run.Usage.Output}
	switch run.Status {
	case protocol.StatusSuccess:
		t.emit("status_update", object{"status": "completed", "summary": summary}, object{})
	case protocol.StatusCancelled:
		t.fail("cancelled", run.Err, object{"summary": summary})
	default:
		t.fail("failed", run.Err, object{"summary": summary})
	}
}

func (t *transcript) fail(status string, cause *protocol.Error, event object) {
	kind := "error"
	if cause.Code == protocol.CodeLLMCallLimit {
		kind = "step_limit_exceeded"
	}
	event["type"], event["status"] = "error", status // no "content", which a client would mistake for the answer
	event["error"] = object{"code": cause.Code, "message": cause.Error(), "status": nullIfZero(cause.Status)}
	t.emit(kind, event, object{})
}
