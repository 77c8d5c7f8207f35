package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/fermata/fermata/callbacks"
	"github.com/fermata/fermata/internal/text/terminal"
	"github.com/fermata/fermata/protocol"
)

// planOf returns the plan to put to a person. It returns nil if the open callbacks are better shown
// one by one, or if no plan can be made, as in a process without the sources.
func planOf(ctx context.Context, c *connection, open []protocol.Callback) *protocol.Plan {
	if !slices.ContainsFunc(open, callbacks.IsGate) {
		return nil
	}
	if plan, err := c.Plan(ctx, open[0].ExecutionID); err == nil && callbacks.Offered(plan, open) {
		return plan
	}
	return nil
}

// namedPlan returns the execution's plan if it has the id given by --plan, which proves that the user was shown those calls.
func (a *app) namedPlan(ctx context.Context, c *connection, executionID, planID string) (*protocol.Plan, error) {
	plan, err := c.Plan(ctx, executionID)
	if err == nil && plan.ID != planID {
		return nil, protocol.Errorf(protocol.CodeConflict, "%s is not the plan that execution %s waits on, and nothing was answered", planID, executionID).
			WithHint("It may have moved on. See: %s", a.commandLine("executions show", executionID))
	}
	return plan, err
}

func checkPlanFlag(cmd *cobra.Command, args []string) error {
	if cmd.Flag("plan").Value.String() != "" && len(args) > 1 {
		return errors.New("give a CALLBACK or --plan, not both")
	}
	return refuseEmpty(cmd, "plan")
}

// writePlan lists the open callbacks, and then the plan. A callback that the plan covers is listed only by its id.
func (a *app) writePlan(x *protocol.Execution, plan *protocol.Plan) {
	writeCallbacks(a.stderr, callbacks.Unplanned(plan, x.Callbacks), a.summarizer(x.ID))
	rows := callbacks.RowsAsking(plan)
	for _, callback := range x.Callbacks {
		if rows[callback.ID] > 0 {
			a.note("Approval %s", terminal.Line(callback.ID))
		}
	}
	fmt.Fprintf(a.stderr, "Plan %s\n%s", terminal.Line(plan.ID), terminal.SummarizePlan(plan, a.wholeHint(x.ID)))
}

func (a *app) reportDryRun(x *protocol.Execution) error {
	if err := a.print(x, terminal.DescribePlan(x.Plan)); err != nil {
		return err
	}
	if x.Status != protocol.StatusSuccess {
		writeFailure(a.stderr, x)
		return exitFailed
	}
	if len(x.Plan.Calls) == 0 && x.Plan.Complete {
		a.note("The script only reads.")
	}
	a.note("This was a dry run: only reads were sent.")
	return nil
}
