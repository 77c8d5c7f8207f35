package judge

import (
	"cmp"
	"context"

	"github.com/fermata/fermata/internal/catalog"
	"github.com/fermata/fermata/internal/policy"
	"github.com/fermata/fermata/protocol"
)

// followLink judges the calls that reading a link is equivalent to, and makes the verdict stricter if they require it.
func (k *Check) followLink() (refusal error) {
	reach, err := k.Tool.Reach(k.use.Caller.User, k.Args)
	if err != nil {
		return k.Tool.Refusal(err)
	}
	for _, call := range reach.Calls {
		reason, err := k.objection(call)
		if err != nil {
			return k.Tool.Refusal(protocol.Errorf("", "the link is a call of %s", protocol.AsError(err, "").Message))
		}
		if reason != "" {
			k.Verdict = policy.Decision{Action: policy.Block, Reason: reason}
			return nil
		}
	}
	if reach.Caution != "" && k.Verdict.Action == policy.Allow {
		cautious := *k.use.Tool
		cautious.Metadata.RequiresApproval, k.use.Tool = true, &cautious
		if k.decide(); k.Verdict.Action == policy.Ask {
			k.Verdict.Reason = reach.Caution
		}
	}
	return nil
}

// objection returns why the link must be blocked, or "" if call is judged no more strictly than the link. A call that
// needs its own approval is blocked and not asked about, since a grant for reading links would then cover it.
func (k *Check) objection(call catalog.Call) (reason string, refusal error) {
	const hidden = "the link leads to an operation that you may not call"
	tool, found := k.viewer.Tools(k.Scope).Tool(k.Tool.Namespace + "." + call.Tool)
	if !found {
		return hidden, nil
	}
	accepted, err := tool.Accept(cmp.Or(k.use.Context, context.Background()), call.Args)
	if err != nil {
		return "", err
	}
	other := New(k.viewer, Call{Tool: tool, Args: accepted.Or(call.Args), Taint: k.Taint, Scope: k.Scope})
	switch other.PolicyAlone(k.use.Context); {
	case other.Verdict.Action == policy.Block:
		return other.Verdict.Reason, nil
	case other.Verdict.Action == policy.Ask && other.Verdict != k.Verdict, other.Decision().Sensitive && !k.Decision().Sensitive:
		return "the link leads to " + tool.FullName() + ", which must be called by its own name", nil
	}
	return "", nil
}
