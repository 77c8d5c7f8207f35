package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/fermata/fermata/callbacks"
	"github.com/fermata/fermata/client"
	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/text/terminal"
	"github.com/fermata/fermata/protocol"
)

// A decision is what one command answers.
type decision struct {
	plan    *protocol.PlanAnswer
	answers []protocol.Answer
}

// A decider chooses the answers to an execution's open approvals.
type decider func(ctx context.Context, c *connection, open []protocol.Callback) (decision, error)

// approveFlags say how much one approve command allows.
type approveFlags struct {
	all          bool
	grant        callbacks.GrantTerms
	plan, except string
	response     json.RawMessage
}

func (f *approveFlags) check(cmd *cobra.Command, args []string) error {
	switch grants := cmd.Flags().Changed("grant"); {
	case f.plan != "" && (f.all || grants || f.response != nil):
		return errors.New("--plan goes with none of --all, --grant and --response")
	case cmd.Flags().Changed("except") && (f.plan == "" || len(callbacks.Items(f.except)) == 0):
		return errors.New("--except needs --plan, and numbers of calls such as 2,5-7")
	case f.all && len(args) > 1:
		return errors.New("give a CALLBACK or --all, not both")
	case grants && f.grant.Calls < 1:
		return errors.New("--grant must be at least 1")
	case grants && f.all:
		return errors.New("--grant goes with one approval, not with --all")
	case cmd.Flags().Changed("fix") && (!grants || len(f.grant.Fixed) == 0):
		return errors.New("--fix needs --grant, and the name of an argument")
	case cmd.Flags().Changed("max") && (!grants || len(f.grant.Max) == 0), cmd.Flags().Changed("total") && (!grants || len(f.grant.Total) == 0):
		return errors.New("--max and --total need --grant, and a bound such as amount=50")
	case f.response != nil && !codec.Valid(f.response):
		return errors.New(`--response must be JSON, such as '{"size": "M"}'`)
	}
	return checkPlanFlag(cmd, args)
}

// checkResponse refuses to approve a form unless --response fills it in validly.
func (f *approveFlags) checkResponse(open []protocol.Callback) error {
	for _, callback := range open {
		request, _ := asApproval(callback)
		switch form := callbacks.FormOf(request); {
		case form == nil:
		case f.response == nil:
			return protocol.Errorf(protocol.CodeInvalidParams, "approval %s is a form, and nothing was approved", callback.ID).
				WithHint("Give its fields with --response JSON.")
		default:
			if err := form.Check(f.response); err != nil {
				return fmt.Errorf("--response: %w", err)
			}
		}
	}
	return nil
}

func (a *app) approveCommand() *cobra.Command {
	var flags approveFlags
	cmd := &cobra.Command{
		Use:   "approve ID [CALLBACK]",
		Short: "Approve what a paused execution waits for, and follow it to its next pause or its end",
		Long: `Approve what a paused execution waits for, and follow it to its next pause or its end.

With the data folder's own key, the terminal shows the plan or each approval, and asks.
Unattended use needs an explicit key. Then it approves the one open approval, a CALLBACK, or
--all that are open now. Calls still to come take --plan, with the id printed above their list.

The exit status is the execution's, as for "fermata run".`,
		Args: takes(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := flags.check(cmd, args); err != nil {
				return usageError(cmd, err)
			}
			return a.answer(args, func(ctx context.Context, c *connection, open []protocol.Callback) (decision, error) {
				if flags.plan != "" {
					return a.approvePlan(ctx, c, args[0], &flags)
				}
				return a.approveOpen(ctx, c, open, &flags, len(args) == 1)
			})
		},
	}
	cmd.Flags().BoolVar(&flags.all, "all", false, "with an explicit key, approve every approval that is open now")
	cmd.Flags().StringVar(&flags.plan, "plan", "", "approve the calls of the plan with this `ID`")
	cmd.Flags().StringVar(&flags.except, "except", "", "deny these `calls` of the plan, such as 2,5-7")
	cmd.Flags().IntVar(&flags.grant.Calls, "grant", 0, "also allow up to `N` more calls of the same tool, in this execution")
	cmd.Flags().StringSliceVar(&flags.grant.Fixed, "fix", nil, "`names` of arguments that granted calls must share with this one")
	cmd.Flags().StringSliceVar(&flags.grant.Max, "max", nil, "the most that a numeric argument may be in each granted call, as `NAME=NUMBER`")
	cmd.Flags().StringSliceVar(&flags.grant.Total, "total", nil, "the most that it may add up to over the granted calls, as `NAME=NUMBER`")
	cmd.Flags().Func("response", "with an explicit key, `JSON` for the asker, such as the fields of a form", func(value string) error {
		flags.response = append(json.RawMessage{}, value...)
		return nil
	})
	return a.addConnectionFlags(cmd)
}

func (a *app) approvePlan(ctx context.Context, c *connection, id string, flags *approveFlags) (decision, error) {
	plan, err := a.namedPlan(ctx, c, id, flags.plan)
	if err != nil {
		return decision{}, err
	}
	denied, err := callbacks.ReadRows(flags.except, plan)
	if err != nil {
		return decision{}, fmt.Errorf("--except: %w", err)
	}
	if a.explicitKey() == "" {
		return confirmPlan(ctx, plan, denied)
	}
	return decision{plan: &protocol.PlanAnswer{ID: plan.ID, Deny: denied}}, nil
}

// approveOpen approves open callbacks. It offers a plan only at the terminal, and only if mayPlan is set.
func (a *app) approveOpen(ctx context.Context, c *connection, open []protocol.Callback, flags *approveFlags, mayPlan bool) (decision, error) {
	var grant *protocol.Grant
	var err error
	if flags.grant.Calls > 0 {
		request, _ := asApproval(open[0])
		grant, err = callbacks.NewGrant(request, flags.grant)
	}
	switch {
	case err != nil:
		return decision{}, err
	case a.explicitKey() == "" && flags.response != nil:
		return decision{}, errors.New("--response is for unattended use, with an explicit key; without it, the terminal asks for a form's fields")
	case a.explicitKey() == "":
		if mayPlan && grant == nil {
			if plan := planOf(ctx, c, open); plan != nil {
				return confirmPlan(ctx, plan, nil)
			}
		}
		return confirmEach(ctx, open, grant)
	}
	writeCallbacks(a.stderr, open, a.summarizer(open[0].ExecutionID))
	if len(open) > 1 && !flags.all {
		return decision{}, protocol.Errorf(protocol.CodeInvalidParams, "%d approvals are open, and none was approved", len(open)).
			WithHint("Name one after the execution's id, or pass --all.")
	}
	if err := flags.checkResponse(open); err != nil {
		return decision{}, err
	}
	fmt.Fprint(a.stderr, terminal.DescribeGrant(grant))
	return answerEach(open, protocol.Approval{Approved: true, Grant: grant, Response: flags.response}), nil
}

func (a *app) denyCommand() *cobra.Command {
	var reason, planID string
	cmd := &cobra.Command{
		Use:   "deny ID [CALLBACK]",
		Short: "Refuse one or all of a paused execution's approvals; the script may carry on",
		Args:  takes(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := checkPlanFlag(cmd, args); err != nil {
				return usageError(cmd, err)
			}
			return a.answer(args, func(ctx context.Context, c *connection, open []protocol.Callback) (decision, error) {
				if planID == "" {
					return answerEach(open, protocol.Approval{Reason: reason}), nil
				}
				plan, err := a.namedPlan(ctx, c, args[0], planID)
				if err != nil {
					return decision{}, err
				}
				return decision{plan: &protocol.PlanAnswer{ID: plan.ID, Deny: callbacks.AllRows(plan), Reason: reason}}, nil
			})
		},
	}
	cmd.Flags().StringVar(&reason, "reason", "", "`text` that tells the script why")
	cmd.Flags().StringVar(&planID, "plan", "", "refuse every call of the plan with this `ID`, those still to come too")
	return a.addConnectionFlags(cmd)
}

// answer runs approve or deny. Args are an execution's id and, optionally, a callback's. The client has no
// approval handler, so an approval that opens later is never answered unseen.
func (a *app) answer(args []string, decide decider) error {
	ctx := a.untilEither("stopping, and leaves the execution as it is", "draining")
	c, err := a.connect(toContinue, client.Options{OnEvent: terminal.NewFeed(a.stderr).Show})
	if err != nil {
		return err
	}
	defer a.disconnect(c)
	x, err := c.Get(ctx, args[0])
	if err != nil {
		return err
	}
	open := approvalsOf(x)
	if len(args) > 1 && !x.Status.Ended() {
		open = slices.DeleteFunc(open, func(callback protocol.Callback) bool { return callback.ID != args[1] })
		if len(open) == 0 {
			return protocol.Errorf(protocol.CodeNotFound, "execution %s has no open approval %s", x.ID, args[1]).
				WithHint("It may have been answered already. See: %s", a.commandLine("executions show", x.ID))
		}
	}
	var decided decision
	if len(open) == 0 {
		a.note("No approval is open, so nothing was answered.")
	} else if decided, err = decide(ctx, c, open); err != nil {
		return err
	}
	if ctx.Err() != nil {
		return a.report(ctx, c, x) // an interrupt drops the answers given so far
	}
	// Even with no answers, this resumes an execution whose process died after its last answer.
	if !x.Status.Ended() {
		ctx, stop := c.untilLongSleep(ctx, x.ID)
		defer stop()
		if decided.plan != nil {
			x, err = c.ResumePlan(ctx, x.ID, *decided.plan)
		} else {
			x, err = c.Resume(ctx, x.ID, decided.answers...)
		}
		if err != nil && ctx.Err() != nil {
			return a.reportAfterSignal(c, args[0], context.Cause(ctx)) // the answers may have been taken
		}
		if err != nil {
			return err
		}
	}
	if stillOpen(x, decided.answers) {
		a.note("The answer is stored, but the execution could not be continued here.\n%s", needsItsSources)
		return cmp.Or[error](a.printResult(x), exitPaused)
	}
	return a.report(ctx, c, x)
}

func stillOpen(x *protocol.Execution, answers []protocol.Answer) bool {
	return slices.ContainsFunc(x.Callbacks, func(callback protocol.Callback) bool {
		return slices.ContainsFunc(answers, func(answer protocol.Answer) bool { return answer.ID == callback.ID })
	})
}

func confirmPlan(ctx context.Context, plan *protocol.Plan, denied []int) (decided decision, err error) {
	prompt, err := openPrompt("a person must confirm an approval")
	if err != nil {
		return decided, err
	}
	defer prompt.Close()
	if answer, err := prompt.Review(ctx, plan, denied); err == nil {
		decided.plan = &answer
	}
	return decided, nil
}

// confirmEach asks a person about each approval. A given grant goes with the first. It stops after any grant, since that
// may settle the remaining approvals.
func confirmEach(ctx context.Context, open []protocol.Callback, grant *protocol.Grant) (decision, error) {
	prompt, err := openPrompt("a person must confirm an approval")
	if err != nil {
		return decision{}, err
	}
	defer prompt.Close()
	var answers []protocol.Answer
	for _, callback := range open {
		request, _ := asApproval(callback)
		approval, err := prompt.ApproveWith(ctx, request, grant)
		if err == nil {
			answers = append(answers, protocol.Answer{ID: callback.ID, Result: codec.MustMarshal(approval)})
		}
		if grant != nil || approval.Grant != nil {
			break
		}
	}
	return decision{answers: answers}, nil
}

func answerEach(open []protocol.Callback, approval protocol.Approval) (decided decision) {
	for _, callback := range open {
		decided.answers = append(decided.answers, protocol.Answer{ID: callback.ID, Result: codec.MustMarshal(approval)})
	}
	return decided
}
