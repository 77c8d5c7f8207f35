package a2a

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2aclient"
	"github.com/tidwall/gjson"

	"github.com/fermata/fermata/internal/budget/wait"
	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/source/a2a/a2adata"
	"github.com/fermata/fermata/internal/text/redact"
	"github.com/fermata/fermata/protocol"
)

const (
	firstPoll, lastPoll = 10 * time.Millisecond, time.Second
	// maxMisses is how many polls in a row may fail: enough for an agent to restart.
	maxMisses     = 15
	cancelTimeout = 3 * time.Second
)

// A request is the arguments of any of the tools.
type request struct {
	Text      string          `json:"text"`
	Data      json.RawMessage `json:"data"`
	Files     []File          `json:"files"`
	TaskID    a2a.TaskID      `json:"taskId"`
	ContextID string          `json:"contextId"`
	Wait      *bool           `json:"wait"`
}

// A follower makes one call to an agent, and tracks the state of the resulting task.
type follower struct {
	*wire
	sdk  a2aclient.Transport
	call *protocol.Invocation
	say  func(text string) // if set, receives the answer's text in place of progress events
	task a2a.Task          // a bare message counts as a completed task with no id
	// answered is the status with the question that our message answers. An agent may keep reporting it for a while.
	answered a2a.TaskStatus
}

func (a *Agent) follow(card *Card, call *protocol.Invocation) *follower {
	w := &wire{agent: a, card: card, redactor: redact.New(a.secrets)}
	if a.options.Accounts != nil {
		w.account = a.options.Accounts.For(call, nil)
	}
	return &follower{wire: w, sdk: w.transport(), call: call}
}

// send sends a message and, unless told not to wait, follows its task until that ends or needs something.
func (f *follower) send(ctx context.Context, r request) error {
	message := a2a.NewMessage(a2a.MessageRoleUser)
	message.TaskID, message.ContextID = r.TaskID, r.ContextID
	if r.Text != "" {
		message.Parts = append(message.Parts, a2a.NewTextPart(r.Text))
	}
	if r.Data != nil {
		if f.card.isOld() && !gjson.ParseBytes(r.Data).IsObject() { // A2A 0.3 allows only objects as data
			r.Data = codec.MustMarshal(map[string]any{"value": r.Data})
		}
		message.Parts = append(message.Parts, a2a.NewDataPart(a2adata.Wrapped(r.Data)))
	}
	for _, file := range r.Files {
		if file.URL == "" && f.card.isOldREST() { // some agents expect base64 twice, and we cannot tell which
			return protocol.Errorf(protocol.CodeInvalidArguments, "nothing was sent: the agent has only HTTP+JSON of A2A 0.3, whose SDKs disagree on how a file is encoded").
				WithHint("Give the file's url, or have the agent offer JSON-RPC.")
		}
		message.Parts = append(message.Parts, file.part())
	}
	wait := r.Wait == nil || *r.Wait
	heard, err := f.deliver(ctx, &a2a.SendMessageRequest{Tenant: f.card.chosen.Tenant, Message: message}, wait)
	if heard && wait && !oversize(err) && f.task.ID != "" {
		err = f.await(ctx) // even if the stream broke, since the task keeps running
	}
	if err == nil {
		return nil
	}
	if f.task.ID = cmp.Or(f.task.ID, r.TaskID); f.task.ID != "" && (ctx.Err() != nil || oversize(err)) {
		f.abandon(ctx)
	}
	if err = f.explain(err, protocol.CodeOutcomeUnknown); !heard {
		return err
	}
	// The agent has the message, so the error must not suggest sending it again.
	lost := protocol.Errorf(protocol.CodeOutcomeUnknown, "the agent took the message, but its task could not be followed: %s", protocol.AsError(err, "").Message)
	lost.Data = f.redactor.Result(codec.MustMarshal(f.handle()))
	return lost.WithHint("Do not send it again. Call wait with the taskId in this error's data.")
}

// deliver makes the one request that carries the message. heard reports that the agent received it.
func (f *follower) deliver(ctx context.Context, send *a2a.SendMessageRequest, wait bool) (heard bool, _ error) {
	if !wait || !f.card.Capabilities.Streaming {
		// A blocking request reveals the task's id only at the end, too late to cancel the task.
		send.Config = &a2a.SendMessageConfig{ReturnImmediately: true, HistoryLength: new(0)}
		result, err := f.sdk.SendMessage(ctx, nil, send)
		if err != nil {
			return false, err
		}
		if f.apply(result); stale(result, send.Message) {
			f.answered = f.task.Status
		}
		return true, f.checkIdentified()
	}
	for event, err := range f.sdk.SendStreamingMessage(ctx, nil, send) {
		if err != nil {
			return heard, err
		}
		first := !heard
		heard = true
		if f.apply(event); first && stale(event, send.Message) {
			f.answered = f.task.Status
		} else if f.settled() {
			break
		}
	}
	return heard, f.checkIdentified()
}

// stale reports whether an event may show a task as it was before the message that continues it.
func stale(event a2a.Event, message *a2a.Message) bool {
	task, ok := event.(*a2a.Task)
	return ok && message.TaskID != "" && interrupted(task.Status.State)
}

// checkIdentified fails if the agent has named no task to follow, and has not answered either.
func (f *follower) checkIdentified() error {
	if f.task.ID == "" && !f.settled() {
		return errors.New("it has neither a task nor a message")
	}
	return nil
}

// await polls until the task is settled.
func (f *follower) await(ctx context.Context) error {
	waits := backoff.ExponentialBackOff{InitialInterval: firstPoll, MaxInterval: lastPoll, Multiplier: 2}
	for misses := 0; !f.settled(); {
		delay := waits.NextBackOff()
		if !wait.Sleep(ctx, delay) {
			return context.Cause(ctx)
		}
		switch err := f.refresh(ctx); {
		case err == nil:
			misses = 0
		case misses == maxMisses || !isTemporary(err):
			return err
		default:
			misses++
		}
		if delay == lastPoll {
			f.answered = a2a.TaskStatus{} // after this long, the same status is a new question and not a stale one
		}
	}
	return nil
}

// isTemporary reports whether an error is an outage, and not a refusal.
func isTemporary(err error) bool {
	failure, ok := errors.AsType[*protocol.Error](err)
	return ok && failure.Code != protocol.CodeInvalidArguments && (failure.Status == 0 || failure.Status >= 500)
}

func (f *follower) refresh(ctx context.Context) error {
	if err := f.card.checkID(f.task.ID); err != nil {
		return err
	}
	task, err := f.sdk.GetTask(reading(ctx), nil, &a2a.GetTaskRequest{Tenant: f.card.chosen.Tenant, ID: f.task.ID, HistoryLength: new(0)})
	if err == nil {
		f.apply(task)
	}
	return err
}

func (f *follower) cancel(ctx context.Context) error {
	if err := f.card.checkID(f.task.ID); err != nil {
		return err
	}
	task, err := f.sdk.CancelTask(ctx, nil, &a2a.CancelTaskRequest{Tenant: f.card.chosen.Tenant, ID: f.task.ID})
	if err == nil {
		f.apply(task)
	}
	return err
}

// abandon asks the agent to stop work that nobody waits for.
func (f *follower) abandon(ctx context.Context) {
	ctx, stop := context.WithTimeout(context.WithoutCancel(ctx), cancelTimeout)
	defer stop()
	_ = f.cancel(ctx) // the outcome is unknown either way
}

// checkID rejects a task id that would change the request's URL path, since the SDK does not escape ids.
func (c *Card) checkID(id a2a.TaskID) error {
	if c.chosen.ProtocolBinding == a2a.TransportProtocolHTTPJSON && (strings.ContainsAny(string(id), `/\?#%`) || strings.Trim(string(id), ".") == "") {
		return protocol.Errorf(protocol.CodeInvalidArguments, "%.100q cannot be a task's id", id)
	}
	return nil
}

func interrupted(state a2a.TaskState) bool {
	return state == a2a.TaskStateInputRequired || state == a2a.TaskStateAuthRequired
}

func (f *follower) settled() bool {
	status := f.task.Status
	return status.State.Terminal() || interrupted(status.State) && !reflect.DeepEqual(status, f.answered)
}

// apply updates the task with an event, and reports what is new.
func (f *follower) apply(event a2a.Event) {
	info := event.TaskInfo()
	f.task.ID, f.task.ContextID = cmp.Or(f.task.ID, info.TaskID), cmp.Or(f.task.ContextID, info.ContextID)
	switch event := event.(type) {
	case *a2a.Message:
		f.task.Status = a2a.TaskStatus{State: a2a.TaskStateCompleted, Message: event}
	case *a2a.Task:
		f.task.Artifacts = slices.DeleteFunc(event.Artifacts, func(a *a2a.Artifact) bool { return a == nil })
		f.setStatus(event.Status)
	case *a2a.TaskStatusUpdateEvent:
		f.setStatus(event.Status)
	case *a2a.TaskArtifactUpdateEvent:
		if event.Artifact != nil {
			f.addArtifact(event.Artifact, event.Append)
		}
	}
}

func (f *follower) setStatus(status a2a.TaskStatus) {
	old := f.task.Status
	f.task.Status = status
	if text := messageText(status.Message); status.State != old.State || text != messageText(old.Message) {
		f.report(cmp.Or(text, stateName(status.State)), f.handle())
	}
}

func (f *follower) addArtifact(chunk *a2a.Artifact, appended bool) {
	text := textOf(chunk.Parts)
	switch i := slices.IndexFunc(f.task.Artifacts, func(a *a2a.Artifact) bool { return a.ID == chunk.ID }); {
	case i < 0:
		f.task.Artifacts = append(f.task.Artifacts, chunk)
	case appended:
		f.task.Artifacts[i].Parts = append(f.task.Artifacts[i].Parts, chunk.Parts...)
	default:
		text = strings.TrimPrefix(text, textOf(f.task.Artifacts[i].Parts)) // some agents end by sending the whole text again
		f.task.Artifacts[i] = chunk
	}
	switch {
	case text == "":
	case f.say != nil:
		f.say(string(f.redactor.Result([]byte(text))))
	default:
		f.report(text, map[string]any{"artifactId": chunk.ID})
	}
}

func (f *follower) report(message string, data any) {
	f.call.Emit(protocol.Event{
		Progress: &protocol.Progress{Message: string(f.redactor.Result([]byte(message)))},
		Data:     f.redactor.Result(codec.MustMarshal(data)),
	})
}
