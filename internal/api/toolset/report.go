package toolset

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fermata/fermata/callbacks"
	"github.com/fermata/fermata/internal/catalog/shape"
	"github.com/fermata/fermata/internal/catalog/typescript"
	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/engine"
	"github.com/fermata/fermata/internal/text/shorten"
	"github.com/fermata/fermata/protocol"
)

const (
	recentExecutions = 10
	previewBytes     = 1500 // of a result that is too large to give

	noModelHint = "Do without, or have the user configure a model in fermata.yaml."
)

// A report is an execution as a model reads it.
type report struct {
	ExecutionID string          `json:"executionId,omitempty"`
	Status      protocol.Status `json:"status,omitempty"`
	SleepsUntil string          `json:"sleepsUntil,omitempty"`
	Result      json.RawMessage `json:"result,omitzero"`
	Error       *protocol.Error `json:"error,omitzero"`
	Plan        *protocol.Plan  `json:"plan,omitzero"`
	WaitingFor  []string        `json:"waitingFor,omitempty"`
	Calls       []string        `json:"calls,omitempty"`
	Logs        []string        `json:"logs,omitempty"`
	Warning     string          `json:"warning,omitempty"`
}

// A footer says what was cut from a reply, and what to do next. The footer itself is never cut.
type footer struct {
	Cut   []string `json:"cut,omitempty"`
	Bytes int      `json:"resultBytes,omitzero"`
	Type  string   `json:"resultType,omitempty"`
	Next  string   `json:"next,omitempty"`
}

// Refusal tells a model why its call was not made.
func (t *Toolset) Refusal(err error) protocol.ToolsetReply {
	return protocol.ToolsetReply{Text: t.fitted(report{Error: protocol.AsError(err, protocol.CodeInternal)}, footer{}), IsError: true}
}

// Recent lists the caller's last executions.
func (t *Toolset) Recent(ctx context.Context, caller protocol.Caller) (protocol.ToolsetReply, error) {
	page, err := t.engine.List(ctx, engine.Client{Caller: caller}, &protocol.ListParams{User: caller.User, Limit: recentExecutions})
	if err != nil {
		return protocol.ToolsetReply{}, err
	}
	return protocol.ToolsetReply{Text: t.fitted(protocol.ExecutionPage{Executions: page.Executions}, footer{})}, nil
}

// Report describes x for a model. If x has not ended, next tells the model how to continue.
func (t *Toolset) Report(x *protocol.Execution, next string) protocol.ToolsetReply {
	var images imageList
	r := report{ExecutionID: x.ID, Status: x.Status, Result: images.takeFrom(x.Result), Error: x.ErrorInfo, Plan: x.Plan}
	if x.SleepsUntil > 0 {
		r.SleepsUntil = time.UnixMilli(x.SleepsUntil).UTC().Format(time.RFC3339)
	}
	for _, callback := range x.Callbacks {
		if waiting := describeCallback(callback); callback.Type != protocol.CallbackOAuth || !slices.Contains(r.WaitingFor, waiting) {
			r.WaitingFor = append(r.WaitingFor, waiting)
		}
	}
	for _, entry := range x.Logs {
		r.Logs = append(r.Logs, strings.TrimPrefix(entry.Level+": "+entry.Message, "log: "))
	}
	if x.OutcomeUnknown {
		r.Warning = "A write was sent, but its outcome is unknown. Check with a read before making it again."
	}
	failed := x.Status.Ended() && x.Status != protocol.StatusSuccess
	if x.Plan != nil {
		next = "This was a dry run: only reads were sent. To make the calls, execute the script without dryRun."
	} else if failed {
		r.Calls, next = describeCalls(x), howToContinue(x)
	}
	if r.Error != nil && r.Error.Code == protocol.CodeServiceNotProvided {
		r.Error = r.Error.WithHint(noModelHint)
	}
	foot := footer{Next: next}
	if len(r.Result) > t.resultBytes/2 && !t.fits(codec.MustMarshal(r), foot) {
		r.Result, foot = t.preview(r)
	}
	return protocol.ToolsetReply{Text: t.fitted(r, foot), Images: images.images, IsError: failed}
}

// preview stands in for a result that is too large. Filling the budget with it would cost
// a model thousands of tokens, and it would still need another script for the rest.
func (t *Toolset) preview(r report) (json.RawMessage, footer) {
	short, cut := shorten.Preview(r.Result, min(previewBytes, t.resultBytes/4), "result")
	return short, footer{
		Cut: cut, Bytes: len(r.Result), Type: typescript.Sketch(shape.Of(r.Result), min(previewBytes/2, t.resultBytes/8)),
		Next: fmt.Sprintf("Another script can read the whole result, with no call repeated: await atp.results.get(%q)", r.ExecutionID),
	}
}

func (t *Toolset) fits(body []byte, foot footer) bool {
	return len(body)+len(codec.MustMarshal(foot)) <= t.resultBytes
}

// fitted returns an object as one JSON text within the budget, ending with its footer.
func (t *Toolset) fitted(object any, foot footer) string {
	body := codec.MustMarshal(object)
	if !t.fits(body, foot) {
		var cut []string
		body, cut = shorten.JSON(body, t.resultBytes-len(codec.MustMarshal(foot))-len(`"cut":,`)-shorten.MaxNoteBytes)
		foot.Cut = append(foot.Cut, cut...)
	}
	if foot.Next == "" && foot.Cut == nil {
		return string(body)
	}
	return string(body[:len(body)-1]) + "," + string(codec.MustMarshal(foot)[1:])
}

func describeCallback(callback protocol.Callback) string {
	if callback.Type == protocol.CallbackOAuth {
		return "the user's account to be linked"
	}
	if callback.Type != protocol.CallbackApproval {
		return fmt.Sprintf("an answer to %s.%s", callback.Type, callback.Operation)
	}
	request := callbacks.Payload[protocol.ApprovalRequest](callback.Payload)
	if request.Gate == nil {
		return "the user's answer to: " + request.Message
	}
	return fmt.Sprintf("approval of %s(%s): %s", request.Gate.Tool, callbacks.CallOf(request).Params, request.Gate.Reason)
}

func describeCalls(x *protocol.Execution) (lines []string) {
	if earlier := x.Stats.ToolCalls - len(x.Calls); earlier > 0 {
		lines = append(lines, fmt.Sprintf("%d earlier calls are not listed", earlier))
	}
	for _, call := range x.Calls {
		lines = append(lines, fmt.Sprintf("%s: %s(%s)", call.Status, call.Tool, cmp.Or(string(call.Arguments), "…")))
	}
	return lines
}

// howToContinue says how to resume a failed execution. It applies even if x made no call, as x may have inherited some.
func howToContinue(x *protocol.Execution) string {
	how := fmt.Sprintf(`To go on without repeating any call that completed, call execute with the whole script, fixed, and resumeFromState: {"executionId": %q}.`, x.ID)
	if x.Status == protocol.StatusCancelled || x.ErrorInfo != nil && x.ErrorInfo.Code == protocol.CodeApprovalDenied {
		return "It was stopped on purpose, so go on only if the user wants that. " + how
	}
	return how
}
