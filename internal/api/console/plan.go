package console

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/fermata/fermata/callbacks"
	"github.com/fermata/fermata/internal/engine/history"
	"github.com/fermata/fermata/protocol"
)

// planWait is short, since planning continues in the background and the page refreshes itself.
const planWait = 500 * time.Millisecond

// A Plan is a [protocol.Plan], with a table for each tool.
type Plan struct {
	*protocol.Plan
	Tables        []*Table
	Ticked        int    // how many calls an approval can cover, which excludes the blocked ones
	Numbers       string // the numbers of all the calls, separated by spaces
	HasReferences bool
	// Gate is the id of the first callback that the plan answers. It is empty in a dry run.
	Gate string
	// Shortened says that the plan is too large to show, so the page has no rows and no approve button.
	Shortened bool
}

// rowBytes is about what a row adds to a page, besides its arguments.
const rowBytes = 200

func planOf(plan *protocol.Plan, maxBytes int) *Plan {
	p, size := &Plan{Plan: plan}, 0
	var numbers []string
	byTool := map[[2]string]*Table{}
	for i := range plan.Calls {
		call := &plan.Calls[i]
		key := [2]string{call.Tool, call.Destination}
		if byTool[key] == nil {
			byTool[key] = &Table{Tool: call.Tool, Destination: callbacks.Destination(call.Tool, call.Destination)}
			p.Tables = append(p.Tables, byTool[key])
		}
		byTool[key].Rows = append(byTool[key].Rows, PlanRow{PlannedCall: call})
		if call.Decision != protocol.DecisionBlock {
			p.Ticked++
		}
		numbers, size = append(numbers, strconv.Itoa(call.N)), size+rowBytes+len(call.Arguments)
		p.HasReferences = p.HasReferences || len(call.References) > 0
	}
	p.Numbers, p.Shortened = strings.Join(numbers, " "), size > maxBytes
	for _, table := range p.Tables {
		if !p.Shortened {
			table.layOut()
		}
	}
	return p
}

func holdsTool(pause *history.Pause) bool {
	return pause.Span.IsTool && pause.Type == protocol.CallbackApproval
}

// room limits how much of a page one execution may take.
type room struct{ cards, cardBytes, planBytes int }

// cardsWithPlan returns the cards for open callbacks. If there is a plan of several calls, one card for the plan replaces
// those of the calls. more counts the questions that did not fit.
func (v *view) cardsWithPlan(frame *Frame, trace *history.Trace, open []*history.Pause, has room) (cards []*Card, more int) {
	var found lookup
	first := slices.IndexFunc(open, holdsTool)
	if first >= 0 && v.query("single") == "" && v.caller.Can(protocol.PermissionApprove) {
		found = v.lookUpPlan(trace)
	}
	if found.plan != nil {
		card := v.card(frame, trace, open[first])
		card.Pause, card.Known, card.Kept = new(*card.Pause), found.name, v.kept(found.plan.ID)
		card.Plan = planOf(found.plan, has.planBytes)
		card.Plan.Gate, card.ID = card.ID, found.plan.ID
		cards, open, first = append(cards, card), slices.DeleteFunc(slices.Clone(open), holdsTool), -1
	}
	for i, pause := range open[:min(len(open), has.cards)] {
		card := v.card(frame, trace, pause)
		if v.addQuestion(card, trace, has.cardBytes); i == first {
			card.Looking, card.Known = found.pending, found.name
		}
		cards = append(cards, card)
	}
	return cards, max(len(open)-has.cards, 0)
}

// A lookup is the result of asking for a plan.
type lookup struct {
	plan    *protocol.Plan // nil for a plan of one call; holds only the id if the page already shows the plan
	pending bool
	// name identifies this result. A refreshing page sends it back, and no new plan is made while the same calls wait.
	name string
}

// lookUpPlan gets the execution's plan. It ignores a failure, since each call can still be answered by itself.
func (v *view) lookUpPlan(trace *history.Trace) lookup {
	waiting := sha256.New()
	for _, pause := range trace.Open {
		waiting.Write([]byte(pause.ID))
	}
	basis := fmt.Sprintf("%.12x:", waiting.Sum(nil))
	for _, name := range v.keptNames() {
		if id, same := strings.CutPrefix(name, basis); same && id == "" {
			return lookup{name: name}
		} else if same && v.kept(id) {
			return lookup{plan: &protocol.Plan{ID: id}, name: name}
		}
	}
	ctx, cancel := context.WithTimeout(v.ctx(), planWait)
	defer cancel()
	switch plan, err := v.Engine.Plan(ctx, v.caller, protocol.PlanParams{ExecutionID: trace.ID}); {
	case err != nil:
		return lookup{pending: ctx.Err() != nil}
	case len(plan.Calls) > 1:
		return lookup{plan: plan, name: basis + plan.ID}
	}
	return lookup{name: basis}
}

// answerPlan denies the rows that were shown and are not ticked, and approves the others.
func (v *view) answerPlan() error {
	_, pause, err := v.pause()
	if err != nil {
		return err
	}
	if pause.ClosedAt != 0 {
		return v.goBackAnswered("late", pause, true)
	}
	notice, ticked := map[string]string{"approve": "approved", "deny": "denied"}[v.field("action")], map[string]bool{}
	if notice == "" || v.field("rows") == "" {
		return errNoAction
	}
	for _, n := range v.r.PostForm["keep"] {
		ticked[n] = notice == "approved"
	}
	answer, approves := &protocol.PlanAnswer{ID: v.field("plan"), Reason: v.reason()}, false
	for row := range strings.FieldsSeq(v.field("rows")) {
		n, err := strconv.Atoi(row)
		if err != nil {
			return errNoAction
		}
		if answer.Through, approves = &n, approves || ticked[row]; !ticked[row] {
			answer.Deny = append(answer.Deny, n)
		}
	}
	switch pause, err = v.resume(protocol.ResumeParams{Plan: answer}); {
	case protocol.CodeOf(err) == protocol.CodeConflict:
		return v.goBack("outdated")
	case err != nil:
		return err
	case pause.ClosedAt == 0:
		notice = "stored"
	case pause.Answer == nil || pause.Answer.By != v.caller.User:
		notice = "late"
	case !approves:
		notice = "denied"
	}
	return v.goBackAnswered(notice, pause, true)
}
