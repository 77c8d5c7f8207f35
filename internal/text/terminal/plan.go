package terminal

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/fermata/fermata/callbacks"
	"github.com/fermata/fermata/protocol"
)

// DenialNote goes with every question that can deny a row.
const DenialNote = "A denied call throws an error, and a script that does not catch it stops there."

// DescribePlan lists a plan's calls in the script's order, however long their arguments are.
func DescribePlan(plan *protocol.Plan) string { return layout{}.plan(plan) }

// SummarizePlan is to [DescribePlan] as [Summarize] is to [Describe]. It leaves out no row.
func SummarizePlan(plan *protocol.Plan, whole string) string {
	return layout{limit: callbacks.SummaryBytes, whole: whole}.plan(plan)
}

func (l layout) plan(plan *protocol.Plan) string {
	var out strings.Builder
	width := 1
	if n := len(plan.Calls); n > 0 {
		width = len(strconv.Itoa(plan.Calls[n-1].N))
	}
	note := func(text string) { fmt.Fprintf(&out, "  %*s         %s\n", width, "", Line(text)) }
	said := map[string]string{} // by tool, the last reason and destination shown, so as not to repeat them
	for _, call := range plan.Calls {
		arguments, leftOut := l.cut(call.Arguments)
		fmt.Fprintf(&out, "  %*d  %-5s  %s %s\n", width, call.N, Line(string(call.Decision)), Line(call.Tool), inline(arguments))
		if about := particulars(call); about != said[call.Tool] {
			note(about)
			said[call.Tool] = about
		}
		if len(call.References) > 0 {
			note("Filled in when the call is made: " + strings.Join(call.References, ", "))
		}
		if call.AsksAgain {
			note("It will ask again by itself.")
		}
		if call.Earlier != nil {
			earlier, more := l.cut(call.Earlier)
			fmt.Fprintf(&out, "  %*s         It may repeat the earlier %s\n", width, "", inline(earlier))
			leftOut = append(leftOut, more...)
		}
		if leftOut != nil {
			note("Cut short: " + strings.Join(leftOut, "; ") + ". " + l.whole)
		}
	}
	for _, total := range callbacks.Totals(plan) {
		fmt.Fprintf(&out, "  Total of %s\n", Line(fmt.Sprintf("%s in %s: %s", total.Argument, total.Tool, total.Sum)))
	}
	if !plan.Complete {
		fmt.Fprintf(&out, "  More calls may follow: %s\n", Shorten(plan.Reason, callbacks.SummaryBytes))
	}
	return out.String()
}

func particulars(call protocol.PlannedCall) string {
	reason := "Reason: " + cmp.Or(call.Reason, "the source's approval mode lets it run")
	if call.Destination == "" {
		return reason
	}
	return "Goes to " + callbacks.Destination(call.Tool, call.Destination) + ". " + reason
}

// Review shows a plan, lets the person untick rows, and waits for the answer. It returns [ErrLater] as [Prompt.Approve]
// does. unticked lists the rows that start out denied.
func (p *Prompt) Review(ctx context.Context, plan *protocol.Plan, unticked []int) (protocol.PlanAnswer, error) {
	answer := protocol.PlanAnswer{ID: plan.ID, Deny: unticked, Reason: deniedHere}
	if !p.begin(ctx) {
		return answer, ErrLater
	}
	defer p.end()
	fmt.Fprintf(p.out, "\nApproval needed for %d calls\n%s%s\n", callbacks.Covered(plan), SummarizePlan(plan, viewHint), DenialNote)
	for {
		question := "Approve all? "
		if len(answer.Deny) > 0 {
			question = "Approve all but " + callbacks.ListRows(answer.Deny) + "? "
		}
		typed, ok := p.ask(ctx, question+"[y]es, [n]o to all, [u]ntick some, [l]ater: ")
		if !ok {
			return answer, p.later(ctx)
		}
		switch strings.ToLower(typed) {
		case "l", "later":
			return answer, ErrLater
		case "y", "yes":
			return answer, nil
		case "n", "no":
			answer.Deny = callbacks.AllRows(plan)
			return answer, nil
		case "v", "view":
			fmt.Fprint(p.out, DescribePlan(plan))
		case "u", "untick":
			if answer.Deny, ok = p.askRows(ctx, plan); !ok {
				return answer, p.later(ctx)
			}
		}
	}
}

func (p *Prompt) askRows(ctx context.Context, plan *protocol.Plan) ([]int, bool) {
	for {
		typed, ok := p.ask(ctx, "Which calls are denied? (such as 2, 5-7; Enter for none): ")
		rows, err := callbacks.ReadRows(typed, plan)
		if err == nil || !ok {
			return rows, ok
		}
		fmt.Fprintln(p.out, Line(err.Error()))
	}
}
