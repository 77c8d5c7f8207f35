// Package judge says what a tool's schema and the policy make of one call.
//
// It knows nothing of approvals or grants, so it serves alike for a real call and a foreseen one.
package judge

import (
	"cmp"
	"context"
	"encoding/json"

	"github.com/fermata/fermata/internal/budget"
	"github.com/fermata/fermata/internal/catalog"
	"github.com/fermata/fermata/internal/engine/discovery"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/policy"
	"github.com/fermata/fermata/internal/schema"
	"github.com/fermata/fermata/protocol"
)

const (
	// Arguments up to this size are checked at once, unless their schema turns out to be slow.
	maxQuickArguments = 8 << 10
	// A decoded value takes up to this many times its size as JSON.
	decodedSize = 24
)

// A Call is what is judged.
type Call struct {
	Tool  *catalog.Entry
	Args  json.RawMessage
	Taint []string
	Scope *journal.Scope
	// Requested says that the caller itself has asked for this tool. See [journal.Program].
	Requested bool
}

// A Check judges one call. Its outcome is set once Quickly, Slowly or PolicyAlone has finished it.
type Check struct {
	Call
	Rules  *policy.Policy
	use    policy.Use
	viewer discovery.Viewer

	// Accepted says what the schema made of the arguments. If it normalized them, Args has the outcome.
	Accepted schema.Accepted
	Refusal  error // why the arguments were refused
	Verdict  policy.Decision
}

// New prepares a check under the policy that is in force.
func New(viewer discovery.Viewer, call Call) *Check {
	k := &Check{Call: call, Rules: viewer.Policy.Load(), use: viewer.Use(call.Tool), viewer: viewer.In(call.Scope)}
	k.use.Catalog = k.userView()
	if k.Tool.Destination == journal.Inside { // it has no effect and carries no data away: its own calls are judged
		k.use.Mode, k.Taint = cmp.Or(k.use.Mode, protocol.ApproveDestructive), nil
	}
	if k.Requested {
		k.use.Mode = protocol.ApproveNever
	}
	return k
}

// Quickly finishes the check, unless that would take long.
func (k *Check) Quickly() (done bool) {
	if len(k.Args) > maxQuickArguments || k.rightsAreLoading() {
		return false
	}
	accepted, done, refusal := k.Tool.AcceptQuickly(k.Args)
	if done {
		k.finish(accepted, refusal)
	}
	return done
}

// Slowly finishes the check, with a refusal if ctx ends first. It draws on the user's memory.
func (k *Check) Slowly(ctx context.Context, memory *budget.Budget) {
	scratch := memory.Open(k.use.Caller.User, budget.Scratch)
	defer scratch.Close()
	k.use.Context = ctx
	k.awaitRights(ctx)
	if k.Refusal = scratch.Wait(ctx, decodedSize*int64(len(k.Args))); k.Refusal == nil {
		k.finish(k.Tool.Accept(ctx, k.Args))
	}
}

// PolicyAlone finishes the check without the schema, for arguments that are not all known.
func (k *Check) PolicyAlone(ctx context.Context) {
	k.use.Context = ctx
	k.awaitRights(ctx)
	k.decide()
}

func (k *Check) finish(accepted schema.Accepted, refusal error) {
	if k.Refusal = refusal; refusal != nil {
		return
	}
	k.Accepted, k.Args = accepted, accepted.Or(k.Args)
	if k.decide(); k.Tool.Reach != nil && k.Verdict.Action != policy.Block {
		k.Refusal = k.followLink()
	} else if k.Verdict.Action == policy.Ask || k.Tool.Metadata.Operation() != protocol.Read {
		k.Refusal = k.Tool.CheckAhead(k.Args)
	}
}

// decide joins policy's verdict with a saved script's rights, the caller's key and an agent's scope.
func (k *Check) decide() {
	name := k.Tool.FullName()
	named, covered := k.rights()
	if k.use.AllowedBy = ""; covered {
		k.use.AllowedBy = k.Scope.Script
	}
	k.Verdict = k.Rules.Decide(k.use, k.Args, k.Taint)
	if beyondKey := !covered && !k.viewer.KeyHas(k.Tool); beyondKey && !named {
		k.Verdict = policy.Decision{Action: policy.Block, Reason: "the caller's key does not reach it"}
	} else if beyondKey && k.Verdict.Action == policy.Allow {
		k.Verdict = policy.Decision{Action: policy.Ask, Reason: "the call is outside the conditions of " + k.Scope.Script}
	} else if named && !covered && k.Verdict.Action == policy.Ask {
		k.Verdict.Reason += ", and the call is outside the conditions of " + k.Scope.Script
	} else if !k.Scope.Has(name) {
		k.Verdict = policy.Decision{Action: policy.Block, Reason: "it is not one of this agent's tools"}
	} else if _, asks := k.Scope.Asks(name); asks && k.Verdict.Action == policy.Allow {
		k.Verdict = policy.Decision{Action: policy.Ask, Reason: "the agent's definition asks for approval"}
	}
}

// Decision is the verdict as the journal has it.
func (k *Check) Decision() journal.Decision {
	inside := k.Tool.Destination == journal.Inside
	decision := journal.Decision{
		Action: string(k.Verdict.Action), Reason: k.Verdict.Reason,
		Write: k.Tool.Metadata.Operation() != protocol.Read && !inside, Sensitive: k.Rules.Sensitive(k.use),
	}
	if decision.Write || k.Verdict.Action == policy.Ask || inside {
		decision.Destination, decision.Effect = k.Tool.Destination, Effect(k.Tool)
	}
	if inside {
		decision.Script, decision.Allow = k.Tool.FullName(), k.Tool.Allow
	}
	return decision
}

// Effect is the value of [journal.Decision.Effect] for a tool.
func Effect(tool *catalog.Entry) string {
	return string(tool.Metadata.Operation()) + ":" + tool.Fingerprint
}
