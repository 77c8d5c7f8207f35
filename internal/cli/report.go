package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/text/terminal"
	"github.com/fermata/fermata/protocol"
)

const needsItsSources = "It carries on in a process that has its sources and policy: start its server, or run this again with its --config."

// report says where an execution has got to, and returns the exit status that goes with it.
func (a *app) report(ctx context.Context, c *connection, x *protocol.Execution) error {
	if err := a.printResult(x); err != nil {
		return err
	}
	a.warnOfUnknownOutcome(x)
	switch {
	case x.Status == protocol.StatusSuccess:
		return nil
	case !x.Status.Ended():
		a.reportPause(x, planOf(ctx, c, x.Callbacks))
		return exitPaused
	}
	writeFailure(a.stderr, x)
	// If this run was a continuation, suggest continuing it even if it made no calls: the earlier one cannot be continued twice.
	if x.Stats.ToolCalls+x.Stats.LLMCalls > 0 || a.rerun.continues {
		a.reportCompleted(x)
	}
	return exitFailed
}

// A rerun holds the arguments to repeat in the suggested "run --continue" command.
type rerun struct {
	file      string
	timeout   time.Duration
	continues bool
}

func (a *app) reportCompleted(x *protocol.Execution) {
	done := slices.DeleteFunc(slices.Clone(x.Calls), func(call protocol.CallSummary) bool {
		return call.Status != protocol.CallSucceeded && call.Status != protocol.CallUnknown
	})
	if len(done) > 0 {
		a.note("\nCalls that a fresh run would repeat:")
	}
	for _, call := range done {
		a.note("  %s", terminal.CallLine(call))
	}
	if earlier := x.Stats.ToolCalls - len(x.Calls); earlier > 0 {
		a.note("For the %d calls before these, see: %s", earlier, a.commandLine("executions show", x.ID))
	}
	command := "run " + terminal.ShellQuote(cmp.Or(a.rerun.file, "FILE"))
	if a.rerun.timeout > 0 {
		command += " --timeout " + a.rerun.timeout.String()
	}
	a.note("To go on without repeating a completed call, fix the script and run:\n  %s", a.commandLine(command+" --continue", x.ID))
}

func (a *app) printResult(x *protocol.Execution) (err error) {
	if a.json {
		return a.printJSON(x)
	}
	if len(x.Result) > 0 {
		_, err = fmt.Fprintln(a.stdout, terminal.JSON(x.Result))
	}
	return err
}

func (a *app) warnOfUnknownOutcome(x *protocol.Execution) {
	if x.OutcomeUnknown {
		a.note("Warning: a write was sent but no reply came, so it may have taken effect. See: %s", a.commandLine("executions show", x.ID))
	}
}

func (a *app) reportPause(x *protocol.Execution, plan *protocol.Plan) {
	if x.SleepsUntil > 0 {
		a.note("Execution %s sleeps until %s. A server with its sources then carries it on.", terminal.Line(x.ID), localTime(x.SleepsUntil))
		return
	}
	a.note("Execution %s is %s.", terminal.Line(x.ID), terminal.Line(string(x.Status)))
	planFlag := ""
	if plan == nil {
		writeCallbacks(a.stderr, x.Callbacks, a.summarizer(x.ID))
	} else {
		a.writePlan(x, plan)
		planFlag = " --plan " + terminal.ShellQuote(terminal.Line(plan.ID))
	}
	if len(x.Callbacks) == 0 && x.Status == protocol.StatusPaused {
		a.note("It waits for an answer that this key cannot give, and then carries on. Do not run it again; follow it with: %s", a.commandLine("executions show", x.ID))
	} else if len(x.Callbacks) == 0 {
		a.note(needsItsSources)
	}
	if len(approvalsOf(x)) > 0 {
		a.note("To continue: %s", a.commandLine("approve", x.ID)+planFlag)
		a.note("To refuse:   %s", a.commandLine("deny", x.ID)+planFlag)
		if plan != nil {
			a.note("To deny only some, approve with --except and their numbers. %s", terminal.DenialNote)
		}
		if a.serverFlag != "" {
			a.note("In a browser: %s/console/executions/%s", webAddress(a.serverFlag), terminal.Line(x.ID))
		}
	}
	for _, source := range unlinkedSources(x.Callbacks) {
		a.note("To link it and continue: %s", a.commandLine("link "+terminal.ShellQuote(terminal.Line(source))+" --execution", x.ID))
	}
}

func writeFailure(w io.Writer, x *protocol.Execution) {
	e := x.ErrorInfo
	if e == nil {
		fmt.Fprintf(w, "%s %s\n", terminal.Line(string(x.Status)), terminal.Indent(x.Error, "  | "))
		return
	}
	heading := string(e.Code)
	if e.Line > 0 {
		heading += fmt.Sprintf(" at line %d", e.Line)
	}
	if e.Column > 0 {
		heading += fmt.Sprintf(", column %d", e.Column)
	}
	if e.Name != "" && e.Name != "Error" {
		heading += ": " + e.Name
	}
	fmt.Fprintf(w, "%s: %s\n", terminal.Line(heading), terminal.Indent(e.Message, "  | "))
	if e.Excerpt != "" {
		fmt.Fprintf(w, "  %s\n", terminal.Indent(e.Excerpt, "  "))
	}
	if e.Hint != "" {
		fmt.Fprintf(w, "Hint: %s\n", terminal.Indent(e.Hint, "  | "))
	}
}

// summarizer describes the approvals of an execution in brief.
func (a *app) summarizer(id string) func(protocol.ApprovalRequest) string {
	return func(request protocol.ApprovalRequest) string { return terminal.Summarize(request, a.wholeHint(id)) }
}

func (a *app) wholeHint(id string) string {
	return "For the whole: " + a.commandLine("executions show", id)
}

func writeCallbacks(w io.Writer, callbacks []protocol.Callback, describe func(protocol.ApprovalRequest) string) {
	for _, callback := range callbacks {
		if request, ok := asApproval(callback); ok {
			fmt.Fprintf(w, "Approval %s\n%s", terminal.Line(callback.ID), describe(request))
		} else if callback.Type != protocol.CallbackOAuth {
			fmt.Fprintln(w, terminal.Line(fmt.Sprintf("Callback %s waits for its client: %s %s", callback.ID, callback.Type, callback.Operation)))
		}
	}
	for _, source := range unlinkedSources(callbacks) {
		fmt.Fprintf(w, "It waits for its user's account at %s.\n", terminal.Line(source))
	}
}

func asApproval(callback protocol.Callback) (request protocol.ApprovalRequest, ok bool) {
	ok = callback.Type == protocol.CallbackApproval && codec.Unmarshal(callback.Payload, &request) == nil
	return request, ok
}

func approvalsOf(x *protocol.Execution) []protocol.Callback {
	return slices.DeleteFunc(slices.Clone(x.Callbacks), func(callback protocol.Callback) bool {
		_, ok := asApproval(callback)
		return !ok
	})
}

// commandLine is a command that reaches the same execution. It holds no key.
func (a *app) commandLine(command, id string) string {
	words := []string{"fermata", command, terminal.ShellQuote(terminal.Line(id))}
	if a.serverFlag != "" {
		words = append(words, "--server", terminal.ShellQuote(a.serverFlag))
	} else if path := a.configPath(); path != "" {
		words = append(words, "--config", terminal.ShellQuote(path))
	}
	if a.dataFlag != "" {
		words = append(words, "--data", terminal.ShellQuote(absolute(a.dataFlag)))
	}
	return strings.Join(words, " ")
}
