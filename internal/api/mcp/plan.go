package mcp

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/fermata/fermata/callbacks"
	"github.com/fermata/fermata/internal/text/terminal"
	"github.com/fermata/fermata/protocol"
)

// One form shows the first rows of a plan, up to either limit. The rest are asked about later.
const (
	maxFormRows  = 100
	maxFormBytes = 16 << 10 // of arguments
)

const planForm = `{"type":"object","required":["approved"],"properties":{
"approved":{"type":"boolean","title":"Approve","description":"Yes allows the calls that are listed. No refuses every call of the plan."},
"except":{"type":"string","title":"But deny these","description":"Optional. Numbers of calls, such as 2, 5-7."}}}`

// A planQuestion asks about several calls in one form.
type planQuestion struct {
	whole, shown *protocol.Plan
	gate         protocol.Callback // the first open callback that the plan would settle
	mistake      string            // what was wrong with the person's last reply
}

func firstPage(plan *protocol.Plan) *protocol.Plan {
	page, size := *plan, 0
	for i, call := range plan.Calls {
		if size += shownBytes(call.Arguments) + shownBytes(call.Earlier); i == maxFormRows || size > maxFormBytes {
			// An incomplete plan would get a note that more calls may follow, but the form already counts those left out.
			page.Calls, page.Complete = plan.Calls[:i], true
			break
		}
	}
	return &page
}

func shownBytes(arguments json.RawMessage) int {
	summary, leftOut := callbacks.Summarize(arguments, callbacks.SummaryBytes)
	return len(summary) + len(strings.Join(leftOut, "; "))
}

// planFor returns the question for x's plan, or nil if there is no plan worth offering, and calls are asked one by one.
func (f *follower) planFor(ctx context.Context, x *protocol.Execution) *planQuestion {
	plan, err := f.options.Engine.Plan(ctx, f.caller, protocol.PlanParams{ExecutionID: x.ID})
	if err != nil {
		return nil
	}
	page := firstPage(plan)
	if !callbacks.Offered(page, x.Callbacks) {
		return nil
	}
	rows := callbacks.RowsAsking(page)
	first := slices.IndexFunc(x.Callbacks, func(callback protocol.Callback) bool { return rows[callback.ID] > 0 })
	return &planQuestion{whole: plan, shown: page, gate: x.Callbacks[first], mistake: f.mistake}
}

func (r *request) planElicitation(q *planQuestion) *mcp.ElicitParams {
	whole := r.whereWhole(q.gate.ExecutionID)
	notes := []string{terminal.DenialNote, whole}
	if later := len(q.whole.Calls) - len(q.shown.Calls); later > 0 {
		notes = slices.Insert(notes, 0, fmt.Sprintf("%d more calls are not shown. This form does not approve them: they will ask later.", later))
	}
	message := fmt.Sprintf("%sAllow these %d calls?%s\n\n%s", q.mistake, callbacks.Covered(q.shown), verbatim(terminal.SummarizePlan(q.shown, whole)), strings.Join(notes, " "))
	return &mcp.ElicitParams{Mode: "form", Message: message, RequestedSchema: json.RawMessage(planForm)}
}

// read converts a reply to an answer, or nil if there is no clear one. It sets q.mistake if the person should be asked again.
func (q *planQuestion) read(reply *mcp.ElicitResult) *protocol.PlanAnswer {
	approved, decided := yesOrNo(reply)
	switch q.mistake = ""; {
	case !decided:
		return nil
	case !approved:
		return &protocol.PlanAnswer{ID: q.whole.ID, Deny: callbacks.AllRows(q.whole)}
	}
	denied, err := callbacks.ReadRows(typed(reply, "except"), q.shown)
	if err != nil {
		q.mistake = "Nothing was approved: " + terminal.Line(err.Error()) + ".\n\n"
		return nil
	}
	return &protocol.PlanAnswer{ID: q.whole.ID, Deny: denied, Through: &q.shown.Calls[len(q.shown.Calls)-1].N}
}

// askPlan returns the asker of a plan, for a host with a session.
func (r *request) askPlan(q *planQuestion) asker {
	return func(ctx context.Context, gate protocol.Callback) bool {
		for range maxRounds {
			reply, err := r.elicit(ctx, r.planElicitation(q))
			if err != nil {
				return false
			}
			if answer := q.read(reply); answer != nil {
				return r.store(ctx, protocol.ResumeParams{ExecutionID: gate.ExecutionID, Plan: answer})
			} else if q.mistake == "" {
				break
			}
		}
		return false
	}
}

// takePlanReply stores the reply to a round's plan. If the plan has changed, the reply is dropped and the new plan is asked.
func (f *follower) takePlanReply(ctx context.Context, x *protocol.Execution, planID string, reply *mcp.ElicitResult) {
	q := f.planFor(ctx, x)
	if q == nil || q.whole.ID != planID {
		return
	}
	if answer := q.read(reply); answer != nil {
		f.store(ctx, protocol.ResumeParams{ExecutionID: x.ID, Plan: answer}) // if this fails, the plan is asked again
	} else if f.mistake = q.mistake; q.mistake == "" {
		f.dismissed = true
	}
}
