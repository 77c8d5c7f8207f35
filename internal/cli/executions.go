package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/text/terminal"
	"github.com/fermata/fermata/protocol"
)

func (a *app) executionsCommand() *cobra.Command {
	var params protocol.ListParams
	var status, note string
	var results bool
	cmd := &cobra.Command{
		Use:   "executions",
		Short: "List or search executions, newest first",
		Args:  takes(0, 0),
		RunE: request(a, toManage, a.printPage, func(ctx context.Context, c *connection, _ []string) (*protocol.ExecutionPage, error) {
			params.Status = protocol.Status(strings.ToLower(status))
			return c.List(ctx, params)
		}),
	}
	cmd.Flags().StringVar(&status, "status", "", "only those with this `status`: running, paused, success, error, timeout or cancelled")
	cmd.Flags().StringVar(&params.Query, "query", "", "only those with these `words` in their tools, arguments or approvers, or whose id starts so")
	cmd.Flags().StringVar(&params.Script, "script", "", "only the runs of the saved script with this `name`")
	cmd.Flags().Func("since", "only those that started on or after this `date`, such as 2027-01-31 or \"2027-01-31 14:00:00\"", dateInto(&params.Since, 0))
	cmd.Flags().Func("until", "only those that started on or before this `date`", dateInto(&params.Until, 1))
	cmd.Flags().IntVar(&params.Limit, "limit", 50, "the most to list")
	cmd.Flags().StringVar(&params.Cursor, "cursor", "", "go on from where an earlier listing stopped")
	show := &cobra.Command{
		Use:   "show ID",
		Short: "Show an execution's calls, logs, timeline, open questions and outcome",
		Args:  takes(1, 1),
		RunE: request(a, toManage, a.printExecution, func(ctx context.Context, c *connection, args []string) (*protocol.Execution, error) {
			get := c.GetWithTimeline
			if results {
				get = c.GetWithResults
			}
			x, err := get(ctx, args[0])
			if err == nil && x.Plan == nil {
				x.Plan = planOf(ctx, c, x.Callbacks)
			}
			return x, err
		}),
	}
	show.Flags().BoolVar(&results, "results", false, "show every tool call, with its result")
	check := &cobra.Command{
		Use:   "check ID",
		Short: "Record that you have looked into an execution's unknown outcomes",
		Args:  takes(1, 1),
		RunE: request(a, toManage, a.printExecution, func(ctx context.Context, c *connection, args []string) (*protocol.Execution, error) {
			return c.Check(ctx, args[0], note)
		}),
	}
	check.Flags().StringVar(&note, "note", "", "what you found")
	cmd.AddCommand(show, check)
	return a.addConnectionFlags(cmd)
}

// dateInto returns a flag parser for a local time. A date with no time means midnight, the given number of days later.
func dateInto(ms *int64, days int) func(string) error {
	return func(text string) error {
		at, err := time.ParseInLocation(time.DateTime, text, time.Local)
		if day, dayErr := time.ParseInLocation(time.DateOnly, text, time.Local); dayErr == nil {
			at = day.AddDate(0, 0, days)
		} else if err != nil {
			return errors.New("write it as 2027-01-31, or as \"2027-01-31 14:00:00\"")
		}
		*ms = at.UnixMilli()
		return nil
	}
}

func (a *app) cancelCommand() *cobra.Command {
	return a.addConnectionFlags(&cobra.Command{
		Use:   "cancel ID",
		Short: "End an execution, and withdraw whatever it has not yet sent",
		Args:  takes(1, 1),
		RunE: request(a, toCancel, a.reportCancel, func(ctx context.Context, c *connection, args []string) (*protocol.Execution, error) {
			return c.Cancel(ctx, args[0])
		}),
	})
}

func (a *app) reportCancel(x *protocol.Execution) error {
	if err := a.print(x, ""); err != nil {
		return err
	}
	a.warnOfUnknownOutcome(x)
	id := terminal.Line(x.ID)
	switch {
	case x.Status == protocol.StatusCancelled:
		a.note("Execution %s is cancelled.", id)
	case x.Status.Ended():
		a.note("Execution %s had already ended: %s.", id, terminal.Line(string(x.Status)))
		return exitFailed
	default:
		a.note("The cancellation of %s is stored, and takes effect when a server next takes it up.", id)
	}
	return nil
}

func (a *app) printPage(page *protocol.ExecutionPage) error {
	var rows [][]string
	for _, x := range page.Executions {
		detail := strings.TrimSuffix(strings.TrimPrefix(x.Writes+"; "+x.Detail, "; "), "; ")
		if x.OutcomeUnknown {
			detail = "(a write's outcome is unknown) " + detail
		}
		rows = append(rows, []string{x.ID, string(x.Status), localTime(x.CreatedAt), x.User, terminal.Shorten(detail, 80)})
	}
	defer a.noteNextPage("older ones", page.NextCursor)
	return a.printTable(page, "No executions.", "ID STATUS STARTED USER DETAIL", rows)
}

func (a *app) printExecution(x *protocol.Execution) error {
	if a.json {
		return a.printJSON(x)
	}
	var out strings.Builder
	fmt.Fprintf(&out, "Execution  %s\nStatus     %s\nUser       %s\nStarted    %s\n",
		terminal.Line(x.ID), terminal.Line(string(x.Status)), terminal.Line(x.User), localTime(x.CreatedAt))
	fmt.Fprintf(&out, "Used       %.0f ms; tool calls: %d, LLM calls: %d, approvals: %d\n",
		x.Stats.Duration, x.Stats.ToolCalls, x.Stats.LLMCalls, x.Stats.Approvals)
	if x.SleepsUntil > 0 {
		fmt.Fprintf(&out, "Sleeps     until %s\n", localTime(x.SleepsUntil))
	}
	for _, line := range [][2]string{{"Continues", x.Continues}, {"Continued", x.ContinuedBy}} {
		if line[1] != "" {
			fmt.Fprintf(&out, "%-10s %s\n", line[0], terminal.Line(line[1]))
		}
	}
	if checked := x.Checked; checked != nil {
		fmt.Fprintf(&out, "Checked    %s by %s\n", localTime(checked.At), terminal.Line(strings.TrimSuffix(checked.By+": "+checked.Note, ": ")))
	}
	if len(x.Calls) > 0 {
		fmt.Fprintln(&out, "\nCalls")
	}
	for _, call := range x.Calls {
		fmt.Fprintln(&out, terminal.CallLine(call))
		if result := call.Result; call.ResultOmitted {
			fmt.Fprintln(&out, "(its result was not kept, or is too long)")
		} else if call.ErrorInfo != nil {
			fmt.Fprintln(&out, terminal.JSON(codec.MustMarshal(call.ErrorInfo)))
		} else if result != nil {
			fmt.Fprintln(&out, terminal.JSON(result))
		}
	}
	if len(x.Logs) > 0 {
		fmt.Fprintln(&out, "\nLogs")
	}
	for _, entry := range x.Logs {
		fmt.Fprintln(&out, terminal.LogLine(entry))
	}
	writeTimeline(&out, x.Timeline)
	switch {
	case len(x.Callbacks) > 0:
		fmt.Fprintln(&out)
		writeCallbacks(&out, x.Callbacks, terminal.Describe)
	case len(x.Result) > 0:
		fmt.Fprintf(&out, "\nResult\n%s\n", terminal.JSON(x.Result))
	case x.ErrorInfo != nil:
		fmt.Fprintln(&out)
		writeFailure(&out, x)
	}
	if x.Plan != nil {
		fmt.Fprintf(&out, "\nPlan %s\n%s", terminal.Line(x.Plan.ID), terminal.DescribePlan(x.Plan))
	}
	_, err := fmt.Fprint(a.stdout, out.String())
	return err
}

func writeTimeline(out *strings.Builder, events []protocol.AuditEvent) {
	if len(events) == 0 {
		return
	}
	fmt.Fprintln(out, "\nTimeline")
	for _, e := range events {
		words := []string{e.Tool, terminal.Shorten(string(e.Arguments), 100), e.Status}
		if e.Call != "" {
			words[0] = "#" + e.Call + " " + e.Tool
		}
		if e.Type == protocol.AuditCallbackAnswered || e.Type == protocol.AuditExecutionStarted || e.Status == string(protocol.StatusCancelled) {
			words = append(words, "by", e.User)
			if e.Actor != "" {
				words = append(words, "through", e.Actor)
			}
		}
		if e.Detail != "" {
			words = append(words, "("+e.Detail+")")
		}
		fmt.Fprintf(out, "%s  %-17s  %s\n", localTime(e.Time), terminal.Line(e.Type), terminal.Line(strings.Join(words, " ")))
	}
}

func localTime(milliseconds int64) string { return time.UnixMilli(milliseconds).Format(time.DateTime) }
