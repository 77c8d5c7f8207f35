package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/fermata/fermata/internal/catalog"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/judge"
	"github.com/fermata/fermata/internal/engine/state"
	"github.com/fermata/fermata/internal/policy"
	"github.com/fermata/fermata/internal/text/redact"
	"github.com/fermata/fermata/protocol"
)

// maxRouting is how long one batch of calls may be routed before the execution looks at other events.
const maxRouting = 20 * time.Millisecond

// A check validates one call against its tool's schema and the policy.
//
// A slow one runs on another goroutine, at the cost of the script's time. Later calls wait for
// it, so that they are still asked about and sent in the script's order.
type check struct {
	*judge.Check
	call   *state.Call
	cancel context.CancelFunc // set only for a slow check
}

// check returns c's finished check. If the check is slow, it returns nil, and c is routed again when the check ends.
func (x *execution) check(c *state.Call, tool *catalog.Entry) *check {
	if k := x.checked; k != nil && k.call == c && k.Tool == tool && k.Rules == x.viewer.Policy.Load() {
		x.checked = nil
		return k
	}
	k := &check{call: c, Check: judge.New(x.viewer, judge.Call{
		Tool: tool, Args: c.Args, Taint: c.Taint, Scope: c.Scope(), Requested: c.Parent == x.Root && c.Tool == x.Start.Program.Requested,
	})}
	if time.Since(x.routingSince) < maxRouting && k.Quickly() {
		return k
	}
	ctx, cancel := context.WithCancel(context.Background())
	k.cancel, x.checking = cancel, k
	go func() {
		defer cancel()
		k.Slowly(ctx, x.engine.options.Budget)
		x.send(func() {
			if c.Result == nil {
				x.checked, x.checking, x.unrouted = k, nil, slices.Insert(x.unrouted, 0, c)
			}
		})
	}()
	return nil
}

func (x *execution) targetOf(tool *catalog.Entry) state.Target {
	return x.Target(tool.Destination, judge.Effect(tool))
}

// decide combines policy's verdict with approvals and grants. It returns a gate (an approval request) if a person must approve.
func (x *execution) decide(k *check) (journal.Decision, *protocol.Gate) {
	c, tool, target, decision := k.call, k.Tool, x.targetOf(k.Tool), k.Decision()
	if k.Verdict.Action == policy.Block {
		return decision, nil
	}
	if c.ApprovedFor.Covers(target) {
		decision.Action, decision.Reason = string(policy.Allow), "approved"
		return decision, nil
	}
	gate := &protocol.Gate{Tool: c.Tool, Destination: tool.Destination, Line: c.Line}
	if decision.Write {
		gate.Reason, gate.Earlier = x.MayRepeat(c)
		gate.Reason = cmp.Or(gate.Reason, x.MayBeDenied(c))
	}
	if gate.Reason == "" {
		if k.Verdict.Action == policy.Allow {
			return decision, nil
		}
		if row := c.ApprovedRow(target); row != nil {
			decision.Action, decision.Reason, decision.Grant = string(policy.Allow), fmt.Sprintf("approved as call %d", row.N), row.Plan.ID
			return decision, nil
		}
		if decision.Grant = x.GrantFor(c, c.Args, target); decision.Grant != "" {
			decision.Action, decision.Reason = string(policy.Allow), "granted"
			return decision, nil
		}
		if gate.Grantable, gate.Reason = true, k.Verdict.Reason; c.ApprovedFor != nil {
			gate.Reason = "the tool has changed since this call was approved"
		}
	}
	if !x.Start.Caller.Can(protocol.PermissionAdmin) {
		gate.Destination = redact.Paths(gate.Destination)
	}
	decision.Action, decision.Reason = string(policy.Ask), gate.Reason
	return decision, gate
}
