package a2a

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/fermata/fermata/internal/agent"
	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/text/terminal"
	"github.com/fermata/fermata/protocol"
)

var states = map[protocol.Status]a2a.TaskState{
	protocol.StatusRunning:   a2a.TaskStateWorking,
	protocol.StatusPaused:    a2a.TaskStateWorking, // status overrides this if a person must act
	protocol.StatusSuccess:   a2a.TaskStateCompleted,
	protocol.StatusError:     a2a.TaskStateFailed,
	protocol.StatusTimeout:   a2a.TaskStateFailed,
	protocol.StatusCancelled: a2a.TaskStateCanceled,
}

// task converts a run to an A2A task. Its history is just the message that started it.
func (h *handler) task(t *ticket, run *agent.Run, historyLength *int) *a2a.Task {
	task := &a2a.Task{
		ID: t.ID, ContextID: t.ContextID, Status: h.status(t, run),
		Metadata: map[string]any{"runId": run.ID, "executionId": run.ExecutionID},
	}
	if historyLength == nil || *historyLength > 0 {
		task.History = []*a2a.Message{t.message(a2a.MessageRoleUser, t.MessageID, a2a.NewTextPart(run.Input.Text))}
	}
	if run.Status == protocol.StatusSuccess {
		task.Artifacts = []*a2a.Artifact{answer(run.Answer)}
	}
	return task
}

func answer(text string) *a2a.Artifact {
	return &a2a.Artifact{ID: "answer", Name: "answer", Parts: a2a.ContentParts{a2a.NewTextPart(text)}}
}

func (t *ticket) message(role a2a.MessageRole, id string, parts ...*a2a.Part) *a2a.Message {
	return &a2a.Message{ID: id, Role: role, TaskID: t.ID, ContextID: t.ContextID, Parts: parts}
}

// agentMessage builds a message whose id is a hash of its text, so that every process gives it the same id.
func (t *ticket) agentMessage(text string, data any) *a2a.Message {
	return t.message(a2a.MessageRoleAgent, digest(string(t.ID), text), a2a.NewTextPart(text), a2a.NewDataPart(data))
}

func (h *handler) status(t *ticket, run *agent.Run) a2a.TaskStatus {
	status := a2a.TaskStatus{State: states[run.Status], Timestamp: &run.StartedAt}
	switch {
	case run.Status.Ended():
		if status.Timestamp = &run.EndedAt; run.Err != nil {
			status.Message = t.agentMessage(run.Err.Error(), map[string]any{"code": run.Err.Code})
		}
	case waits(run):
		status = h.pause(t, run)
	}
	return status
}

func waits(run *agent.Run) bool { return run.Status == protocol.StatusPaused && len(run.Requests) > 0 }

// pause tells a client what a person must do, and where.
func (h *handler) pause(t *ticket, run *agent.Run) a2a.TaskStatus {
	requests := run.Requests
	status := a2a.TaskStatus{State: a2a.TaskStateAuthRequired, Timestamp: new(requests[len(requests)-1].AskedAt)}
	var lines []string
	var listed []map[string]any
	for _, request := range requests {
		callback := request.Callback
		var asked struct {
			Message string `json:"message"`
			URL     string `json:"url"`
		}
		_ = codec.UnmarshalStored(callback.Payload, &asked) // cannot fail: the engine wrote the payload
		if callback.Type == protocol.CallbackOAuth {
			lines = append(lines, fmt.Sprintf("%s\nA person must link the account at %s", asked.Message, asked.URL))
		} else {
			status.State, asked.URL = a2a.TaskStateInputRequired, h.baseURL+"/agents/hitl/decision"
			lines = append(lines, fmt.Sprintf("%s\nNo A2A message can answer this. A person can, with `fermata approve %s %s --server %s`, or at %s with the request_id %s",
				asked.Message, callback.ExecutionID, callback.ID, terminal.ShellQuote(h.baseURL), asked.URL, request.ID))
		}
		listed = append(listed, map[string]any{"requestId": request.ID, "type": callback.Type, "url": asked.URL, "payload": callback.Payload})
	}
	data := map[string]any{"requests": listed}
	if run.PlanRequest() >= 0 {
		data["plan"] = json.RawMessage(codec.MustMarshal(run.Plan))
		lines = append(lines, fmt.Sprintf("A person can approve all these calls at once, with `fermata approve %s --server %s`:\n%s",
			run.ExecutionID, terminal.ShellQuote(h.baseURL), strings.TrimRight(terminal.SummarizePlan(run.Plan, "The message's data has the whole."), "\n")))
	}
	text := strings.Join(slices.Concat(lines, []string{"The task then goes on by itself."}), "\n\n")
	status.Message = t.agentMessage(text, data)
	return status
}
