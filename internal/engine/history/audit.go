package history

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/fermata/fermata/callbacks"
	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/state"
	"github.com/fermata/fermata/internal/observe/audit"
	"github.com/fermata/fermata/internal/text/shorten"
	"github.com/fermata/fermata/protocol"
	"github.com/fermata/fermata/sandbox"
)

// Timeline is the audit trail that a stored journal amounts to.
func (r *Reader) Timeline(ctx context.Context, caller protocol.Caller, id string) (events []protocol.AuditEvent, err error) {
	_, entries, err := r.load(ctx, caller, id)
	if err != nil {
		return nil, err
	}
	s := state.New(id)
	for i := range entries {
		s.Apply(&entries[i])
		if event, ok := AuditEvent(s, &entries[i], i); ok {
			events = append(events, event)
		}
	}
	return slices.DeleteFunc(events, func(event protocol.AuditEvent) bool { return !s.Shows(s.Calls[event.Call], caller) }), nil
}

// AuditEvent describes the entry that has just been applied to s, if it is worth auditing.
// It holds no results and no prompts.
func AuditEvent(s *state.State, e *journal.Entry, position int) (protocol.AuditEvent, bool) {
	c := s.Calls[e.Call]
	event := protocol.AuditEvent{
		ID: s.ID + "-" + strconv.Itoa(position), Time: e.At, ExecutionID: s.ID,
		User: s.Start.Caller.User, Actor: s.Start.Caller.Actor, Script: c.Script(), Call: e.Call, Tool: c.Name(),
	}
	switch {
	case c.Op == sandbox.OpTimer:
	case e.Start != nil:
		event.Type = protocol.AuditExecutionStarted
		if from := e.Start.Inheritance; from != nil {
			event.Detail = "continues " + from.From
		}
		if e.Start.DryRun {
			event.Status = "dry run"
		}
	case e.Request != nil:
		event.Type = protocol.AuditCallRequested
		if c.Op == sandbox.OpTool {
			event.Arguments = audit.Redact(e.Request.Args)
		}
	case e.Decision != nil:
		event.Type, event.Status, event.Detail = protocol.AuditPolicyDecided, e.Decision.Action, e.Decision.Reason
		if c.Normalized {
			event.Arguments = audit.Redact(c.Args)
		}
		if e.Decision.Grant != "" {
			event.Detail += " with " + e.Decision.Grant
		}
	case e.Question != nil:
		event.Type, event.Status = protocol.AuditCallbackOpened, string(e.Question.Type)
		event.Detail = e.Question.ID + ": " + shorten.Runes(audit.RedactText(c.Question.Title()), state.MaxShownText)
	case e.Answer != nil:
		event.Type, event.User, event.Actor = protocol.AuditCallbackAnswered, e.Answer.By, e.Answer.Actor
		event.Status, event.Detail = DescribeAnswer(e.Answer)
		if grant := e.Answer.Grant; grant != nil && len(grant.Arguments) > 0 {
			event.Arguments = audit.Redact(codec.MustMarshal(grant.Arguments))
		}
	case e.EarlyRead != nil:
		event.Type, event.Tool, event.Arguments = protocol.AuditEarlyRead, e.EarlyRead.Tool, audit.Redact(e.EarlyRead.Args)
	case e.PlanAnswer != nil:
		event.Type, event.User, event.Actor, event.Detail = protocol.AuditPlanAnswered, e.PlanAnswer.By, e.PlanAnswer.Actor, e.PlanAnswer.ID
		if deny := e.PlanAnswer.Deny; len(deny) > 0 {
			event.Detail += shorten.Runes(fmt.Sprint(", less calls ", deny), state.MaxShownText)
		}
	case e.Checked != nil:
		event.Type, event.User, event.Actor, event.Detail = protocol.AuditOutcomeChecked, e.Checked.By, e.Checked.Actor, audit.RedactText(e.Checked.Note)
	case e.Sent:
		event.Type = protocol.AuditCallSent
	case e.Unsent:
		event.Type = protocol.AuditCallUnsent
	case e.Result != nil && c == s.Root:
		event.Type, event.Status, event.Detail = protocol.AuditExecutionEnded, string(e.Result.Status), describeResult(e.Result)
		if e.Result.By != "" {
			event.User, event.Actor = e.Result.By, e.Result.Actor
		}
	case e.Result != nil:
		event.Type, event.Status, event.Detail = protocol.AuditCallFinished, string(c.Status()), describeResult(e.Result)
	}
	return event, event.Type != ""
}

// DescribeAnswer gives the status "answered", "approved" or "denied".
func DescribeAnswer(answer *journal.Answer) (status, detail string) {
	switch {
	case answer.Approved == nil:
		return "answered", ""
	case !*answer.Approved:
		return "denied", answer.Reason
	case answer.Grant != nil && len(answer.Grant.Max)+len(answer.Grant.Total) > 0:
		return "approved", fmt.Sprintf("and %d more calls, with %s", answer.Grant.Calls, callbacks.GrantLimits(answer.Grant))
	case answer.Grant != nil:
		return "approved", fmt.Sprintf("and %d more calls", answer.Grant.Calls)
	}
	return "approved", answer.Reason
}

// describeResult gives an error's code alone, since its message may quote a secret.
func describeResult(result *journal.Result) string {
	switch {
	case result.Reused:
		return "reused"
	case result.Err == nil:
		return ""
	case result.Err.Status != 0:
		return fmt.Sprintf("%s, status %d", result.Err.Code, result.Err.Status)
	}
	return string(result.Err.Code)
}
