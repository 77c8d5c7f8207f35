package judge

import (
	"cmp"
	"context"
	"encoding/json"
	"time"

	"github.com/fermata/fermata/internal/budget"
	"github.com/fermata/fermata/internal/engine/discovery"
	"github.com/fermata/fermata/protocol"
)

const explainTimeout = 10 * time.Second

// Explain judges a call as if it were a script's first, without making it. hiddenToo is as in [discovery.Viewer.Find].
func Explain(ctx context.Context, viewer discovery.Viewer, memory *budget.Budget, params protocol.ExplainParams, hiddenToo bool) (*protocol.Explanation, error) {
	if params.Arguments == nil {
		params.Arguments = json.RawMessage("{}")
	}
	if err := protocol.CheckValue("the arguments", params.Arguments); err != nil {
		return nil, err
	}
	tool, err := viewer.Find(ctx, params.Tool, hiddenToo)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, explainTimeout, protocol.Errorf(protocol.CodeTooLarge, "the arguments take over %v to judge", explainTimeout))
	defer cancel()
	k := New(viewer, Call{Tool: tool, Args: params.Arguments})
	if k.Rules.Hides(k.use) { // a script cannot see a hidden tool, so skip the schema
		k.PolicyAlone(ctx)
	} else {
		k.Slowly(ctx, memory)
	}
	if err := cmp.Or(context.Cause(ctx), k.Refusal); err != nil {
		return nil, err
	}
	return &protocol.Explanation{
		Tool: tool.FullName(), User: viewer.Caller.User, Decision: string(k.Verdict.Action), Rule: k.Verdict.Rule,
		Reason: cmp.Or(k.Verdict.Reason, "no rule matches, and the source's approval mode lets it run"),
	}, nil
}
