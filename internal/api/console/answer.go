package console

import (
	"cmp"
	"encoding/json"
	"strconv"
	"strings"

	"github.com/fermata/fermata/callbacks"
	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/engine/history"
	"github.com/fermata/fermata/protocol"
)

// answerWait is how many milliseconds the next page waits to show what an answer led to.
const answerWait int64 = 500

// answer settles the callback named in the URL. A callback never changes, so the user answers exactly what was shown.
func (v *view) answer() error {
	trace, pause, err := v.pause()
	if err != nil {
		return err
	}
	if pause.ClosedAt != 0 {
		return v.goBackAnswered("late", pause, false)
	}
	answer, err := v.readAnswer(pause.Callback)
	if err != nil {
		return err
	}
	var params protocol.ResumeParams
	for _, same := range sameQuestion(trace, pause) {
		answer.ID = same.ID
		params.Answers = append(params.Answers, answer)
	}
	if pause, err = v.resume(params); err != nil {
		return err
	}
	return v.goBackAnswered(v.outcome(pause), pause, len(params.Answers) > 1 || pause.Answer != nil && pause.Answer.Grant != nil)
}

// resume sends the answers to the engine, and returns the new state of the callback named in the URL.
func (v *view) resume(params protocol.ResumeParams) (*history.Pause, error) {
	params.ExecutionID, params.Wait = v.r.PathValue("id"), new(answerWait)
	params.Services = &protocol.ClientServices{} // offer no services, so that the console takes none of the client's tool calls
	if _, err := v.Engine.Resume(v.ctx(), v.client(), &params); err != nil {
		return nil, err
	}
	_, pause, err := v.pause()
	return pause, err
}

func (v *view) pause() (*history.Trace, *history.Pause, error) {
	trace, err := v.Engine.Trace(v.ctx(), v.caller, v.r.PathValue("id"))
	if err != nil {
		return nil, nil, err
	}
	if pause := trace.Pause(v.r.PathValue("callback")); pause != nil {
		return trace, pause, nil
	}
	return nil, nil, protocol.Errorf(protocol.CodeNotFound, "the execution has no such question").WithHint("Nothing was answered. Reload the page.")
}

// outcome picks the notice from the answer that the journal holds, since someone else's may have come first.
func (v *view) outcome(pause *history.Pause) (notice string) {
	won, denies := pause.Answer, v.field("action") == "deny"
	switch {
	case pause.ClosedAt == 0:
		return "stored"
	case won == nil, won.By != v.caller.User, won.Approved != nil && *won.Approved == denies:
		return "late"
	case won.Approved == nil:
		return "answered"
	case won.Grant != nil:
		return "granted"
	case denies:
		return "denied"
	}
	return "approved"
}

func (v *view) readAnswer(callback protocol.Callback) (answer protocol.Answer, err error) {
	switch action := v.field("action"); {
	case callback.Type == protocol.CallbackApproval:
		var approval protocol.Approval
		approval, err = v.readApproval(action, requestOf(callback))
		answer.Result = codec.MustMarshal(approval)
	case action == "deny":
		answer.Error = &protocol.AnswerError{Message: cmp.Or(v.reason(), "it was declined in the console")}
	case action == "answer" && callback.Type != protocol.CallbackOAuth:
		answer.Result, err = v.readResult(callback)
	default:
		err = errNoAction
	}
	return answer, err
}

var errNoAction = invalid("the form does not say what the answer is").WithHint("Nothing was answered. Use one of its buttons.")

func (v *view) reason() string { return strings.TrimSpace(v.field("reason")) }

func (v *view) readApproval(action string, request protocol.ApprovalRequest) (approval protocol.Approval, err error) {
	switch action {
	case "deny":
		return protocol.Approval{Reason: v.reason()}, nil
	case "approve":
		if form := callbacks.FormOf(request); form != nil {
			approval.Response, err = form.Read(func(input int) string { return v.field("input" + strconv.Itoa(input)) })
		}
	case "grant":
		calls, notNumber := strconv.Atoi(strings.TrimSpace(v.field("calls")))
		if notNumber != nil || calls < 1 {
			return approval, invalid("the number of calls must be a whole number, 1 or more")
		}
		approval.Grant, err = callbacks.NewGrant(request, callbacks.GrantTerms{Calls: calls, Fixed: v.r.PostForm["fix"], Max: v.bounds("max", request), Total: v.bounds("total", request)})
	default:
		return approval, errNoAction
	}
	if err != nil {
		return approval, invalid("%v", err)
	}
	approval.Approved = true
	return approval, nil
}

// bounds returns the grant's filled-in bounds of one kind ("max" or "total"), each like "amount=50".
func (v *view) bounds(kind string, request protocol.ApprovalRequest) (bounds []string) {
	_, numbers := callbacks.ArgumentNames(request)
	for i, name := range numbers {
		if bound := strings.TrimSpace(v.field(kind + strconv.Itoa(i))); bound != "" {
			bounds = append(bounds, name+"="+bound)
		}
	}
	return bounds
}

// readResult reads an answer, and refuses an invalid one so that the person can try again. The engine would instead throw
// an error in the script, as it does for a model's invalid answer.
func (v *view) readResult(callback protocol.Callback) (json.RawMessage, error) {
	result := json.RawMessage(strings.TrimSpace(v.field("result")))
	switch {
	case askOf(callback).Takes == "":
		result = codec.MustMarshal(v.field("result"))
	case len(result) == 0:
		result = nil
	case !codec.Valid(result):
		return nil, invalid("the answer is not JSON").WithHint(`Put text in double quotes, as in {"city": "Oslo"}.`)
	}
	question := callbacks.Question{Type: callback.Type, Operation: callback.Operation, Payload: callback.Payload}
	outcome, err := question.Judge(protocol.Answer{Result: result})
	if err == nil && outcome.Err != nil {
		err = invalid("%s", outcome.Err.Message)
	}
	return result, err
}

func (v *view) check() error {
	if _, err := v.Engine.Check(v.ctx(), v.caller, &protocol.CheckParams{ExecutionID: v.r.PathValue("id"), Note: strings.TrimSpace(v.field("note"))}); err != nil {
		return err
	}
	return v.goBack("checked")
}

func (v *view) cancel() error {
	x, err := v.Engine.Cancel(v.ctx(), v.client(), &protocol.CancelParams{ExecutionID: v.r.PathValue("id")})
	switch {
	case err != nil:
		return err
	case x.Status == protocol.StatusCancelled:
		return v.goBack("cancelled")
	case x.Status.Ended():
		return v.goBack("ended")
	}
	return v.goBack("stopping")
}
