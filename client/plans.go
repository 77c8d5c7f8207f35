package client

import (
	"context"
	"maps"
	"slices"

	"github.com/fermata/fermata/callbacks"
	"github.com/fermata/fermata/protocol"
)

// A PlanHandler shows a person the calls that a script is about to make, and returns one answer for them all. The answer
// needs no ID. If there is an [ApprovalHandler] too, it gets one-call plans, and approvals that no plan covers.
type PlanHandler func(ctx context.Context, plan *protocol.Plan) (protocol.PlanAnswer, error)

// ResumePlan is [Client.Resume] with the answer to the execution's plan.
func (c *Client) ResumePlan(ctx context.Context, id string, plan protocol.PlanAnswer) (*protocol.Execution, error) {
	return c.resume(ctx, id, &plan, nil)
}

// A review lets the concurrent handlers of one run's policy approvals (gates) share a single question about a plan.
type review struct {
	lock chan struct{} // guards the rest, and is held while the person decides

	rows   map[string]int // by callback id, its row in the last plan that was shown
	answer protocol.PlanAnswer
	err    error
}

type reviewKey struct{}

func (c *Client) approve(ctx context.Context, callback protocol.Callback, request protocol.ApprovalRequest) (protocol.Approval, error) {
	if r, ok := ctx.Value(reviewKey{}).(*review); ok && request.Gate != nil {
		if approval, planned, err := r.settle(ctx, c, callback); planned || err != nil {
			return approval, err
		}
	}
	if c.options.Approval == nil {
		return protocol.Approval{}, ErrDecline
	}
	return c.options.Approval(ctx, request)
}

// settle returns a gate's approval according to the plan's answer. planned is false if the gate must be asked separately.
// The server already has the plan's answer, so the gate's own answer only repeats it.
func (r *review) settle(ctx context.Context, c *Client, gate protocol.Callback) (_ protocol.Approval, planned bool, _ error) {
	select {
	case r.lock <- struct{}{}:
		defer func() { <-r.lock }()
	case <-ctx.Done():
		return protocol.Approval{}, false, ErrDecline
	}
	for r.rows[gate.ID] == 0 {
		plan, err := c.Plan(ctx, gate.ExecutionID)
		if err != nil || callbacks.RowsAsking(plan)[gate.ID] == 0 || callbacks.Covered(plan) < 2 && c.options.Approval != nil {
			return protocol.Approval{}, false, r.checkOpen(ctx, c, gate)
		}
		if r.ask(ctx, c, gate.ExecutionID, plan); ctx.Err() != nil && r.rows[gate.ID] == 0 {
			return protocol.Approval{}, false, ErrDecline
		}
	}
	if slices.Contains(r.answer.Deny, r.rows[gate.ID]) {
		return protocol.Approval{Reason: r.answer.Reason}, true, r.err
	}
	return protocol.Approval{Approved: true}, true, r.err
}

// ask has the handler answer a plan. It records nothing if the execution has moved on meanwhile.
func (r *review) ask(ctx context.Context, c *Client, executionID string, plan *protocol.Plan) {
	rows, id := callbacks.RowsAsking(plan), plan.ID // read these first, as the handler may modify the plan
	answer, err := c.options.Plan(ctx, plan)
	if ctx.Err() != nil {
		return
	}
	if answer.ID = id; err == nil {
		err = c.answerPlan(context.WithoutCancel(ctx), executionID, answer) // ctx ends once the answer closes its gate
		if protocol.CodeOf(err) == protocol.CodeConflict {
			return
		}
	}
	if err == nil && answer.Through != nil {
		maps.DeleteFunc(rows, func(_ string, n int) bool { return n > *answer.Through })
	}
	r.rows, r.answer, r.err = rows, answer, err
}

// checkOpen returns ErrDecline for a gate that opened while a plan was being shown, and was settled by that plan's answer.
func (r *review) checkOpen(ctx context.Context, c *Client, gate protocol.Callback) error {
	if r.rows == nil {
		return nil
	}
	x, err := c.Get(ctx, gate.ExecutionID)
	if err == nil && !slices.ContainsFunc(x.Callbacks, func(open protocol.Callback) bool { return open.ID == gate.ID }) {
		return ErrDecline
	}
	return nil
}

func (c *Client) answerPlan(ctx context.Context, id string, answer protocol.PlanAnswer) error {
	params := protocol.ResumeParams{ExecutionID: id, Plan: &answer, Wait: new(int64(0)), Services: &protocol.ClientServices{}}
	_, err := retry(ctx, c, isTransient, func() (*protocol.Execution, error) { return c.callForExecution(ctx, protocol.MethodResume, params) })
	if isTransient(err) {
		return ErrDecline
	}
	return err
}
