package engine

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/fermata/fermata/callbacks"
	"github.com/fermata/fermata/internal/catalog"
	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/engine/builtin"
	"github.com/fermata/fermata/internal/engine/discovery"
	"github.com/fermata/fermata/internal/engine/invoke"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/state"
	"github.com/fermata/fermata/internal/policy"
	"github.com/fermata/fermata/protocol"
	"github.com/fermata/fermata/sandbox"
)

// parkInterval is how often a parked call checks whether its source has loaded.
const parkInterval = 20 * time.Millisecond

// routing tracks the calls that have no result yet.
type routing struct {
	unrouted []*state.Call // new, or changed since they were last routed
	parked   []*state.Call // waiting for their source to load
	reusable []*state.Call // waiting to take a result from the execution that this one continues
	denied   []*state.Call // denied by a plan; see throwDenials
	queued   []*task       // waiting for a free slot among the running tasks
	tasks    []*task       // whose handlers are running

	taskOf      map[*state.Call]*task
	withheld    map[*state.Call]bool // marked as sent, but still waiting for the commit
	parkedUntil map[*state.Call]time.Time

	checking     *check // the slow check in progress, which later calls wait for
	checked      *check // the last slow check to finish
	routingSince time.Time
}

// open adds a call inside parent. It returns nil if that ended the execution.
func (x *execution) open(parent *state.Call, request journal.Request) *state.Call {
	if limit := x.limits().Calls; len(x.Calls) > limit {
		x.conclude(x.Root, journal.Result{Err: protocol.Errorf(protocol.CodeCallLimit, "the script passed the limit of %d calls", limit).
			WithHint("Timers and callbacks count too. Use larger pages or batches, or raise limits.calls.")})
		return nil
	}
	request.Matches = x.Reusable.Match(parent.InnerScope(), request)
	x.write(journal.Entry{Call: parent.InnerID(len(parent.Inner) + 1), Request: &request})
	c := parent.Inner[len(parent.Inner)-1]
	x.readAhead.Note(c)
	x.reroute(c)
	x.emitCall(protocol.EventCallStarted, c)
	return c
}

func (x *execution) reroute(c *state.Call) { x.unrouted = append(x.unrouted, c) }

// routeAll routes the unrouted calls, and charges the time taken to the script's time budget.
func (x *execution) routeAll() {
	if len(x.unrouted) == 0 {
		return
	}
	x.routingSince = time.Now()
	for len(x.unrouted) > 0 && x.checking == nil {
		c := x.unrouted[0]
		if x.unrouted = x.unrouted[1:]; c.Result != nil || x.taskOf[c] != nil {
			continue
		}
		x.route(c)
		// The first of many reads need not wait for the last to be checked. A write must, since a
		// later call may yet end the execution.
		if len(x.queued) == 1 && x.queued[0].call == c && !x.queued[0].commitFirst {
			x.startQueued()
		}
	}
	x.program(x.Root.Run).progress.Spent += time.Since(x.routingSince).Truncate(time.Millisecond).Microseconds()
}

// route sends a call on its way. It looks only at the call's state, so it serves alike
// for one that is new, was just approved, or was cut off by a crash.
func (x *execution) route(c *state.Call) {
	function, isBuiltin := builtin.Funcs[c.Op]
	switch {
	case x.Reusable.Result(c) != nil:
		x.reusable = append(x.reusable, c)
	case c.DeniedRow() != nil && !c.Sent:
		x.denied = append(x.denied, c)
	case c.Op == sandbox.OpTool:
		x.routeTool(c)
	case c.Sleeps && c.Due > time.Now().Add(x.limits().Pause).UnixMilli():
		x.fail(c, sleepsTooLong(x.limits().Pause))
	case c.Op == sandbox.OpTimer, c.Op == journal.OpRun: // State.Timers and State.Runs already track these
	case isBuiltin:
		x.routeBuiltin(c, function)
	case c.Op == journal.OpModel:
		x.routeModelCall(c)
	case c.Op == journal.OpAsk:
		var q callbacks.Question
		_ = codec.UnmarshalStored(c.Args, &q) // the engine encoded these arguments itself
		x.ask(c, q)
	default:
		if q, err := callbacks.FromScript(string(c.Op), c.Args); err != nil {
			x.fail(c, err)
		} else {
			x.ask(c, q)
		}
	}
}

func (x *execution) routeBuiltin(c *state.Call, function builtin.Func) {
	if function.SharesResults && c.Scope().Narrows() {
		x.fail(c, errBeyondScope)
		return
	}
	call := builtin.Call{Op: c.Op, Args: c.Args, Taint: c.Taint, Viewer: x.viewer, Scope: c.Scope(), Services: &x.engine.builtins}
	x.enqueue(&task{
		call: c, resumable: true,
		// Commit before changing the cache, or a replay could read the script's own later write. An execution that is not stored
		// is never replayed.
		commitFirst: function.Changes && x.stored(),
		serve: func(ctx context.Context, _ *protocol.Invocation) (journal.Result, error) {
			result, err := function.Serve(ctx, call)
			return x.engine.invoker.Redacted(result), err
		},
	})
}

func (x *execution) routeTool(c *state.Call) {
	tool, found := x.viewer.In(c.Scope()).All().Tool(c.Tool)
	switch {
	case isDelegated(c):
		x.takeChildResult(c)
		return
	case !found:
		x.routeMissing(c)
		return
	case c.Sent && (!tool.Idempotent || !c.Target.SameTool(x.targetOf(tool))):
		x.giveUp(c, nil)
		return
	case waitsForInner(c):
		return
	}
	if err := x.engine.options.Standing(x.Start.Caller); err != nil {
		x.giveUp(c, protocol.Errorf(protocol.CodeBlocked, "%s is blocked: %s", c.Tool, protocol.AsError(err, "").Message).
			WithHint("It was not run. With another key, continue from the completed calls with resumeFromState."))
		return
	}
	checked := x.check(c, tool)
	if checked == nil {
		return
	}
	if checked.Refusal != nil {
		x.giveUp(c, protocol.AsError(checked.Refusal, protocol.CodeInvalidArguments))
		return
	}
	if !x.adoptArguments(c, checked.Accepted) {
		return
	}
	decision, gate := x.decide(checked)
	blocked := decision.Action == string(policy.Block)
	if q := c.Question; q != nil && q.IsGate == (gate != nil) && !blocked && c.Target.Restores == x.Restores {
		return // the open question is still valid
	}
	x.write(journal.Entry{Call: c.ID, Decision: &decision})
	switch {
	case blocked:
		x.giveUp(c, protocol.Errorf(protocol.CodeBlocked, "%s is blocked: %s", c.Tool, decision.Reason).WithHint("It was not run, and asking again will not help."))
	case gate != nil:
		x.ask(c, callbacks.ForGate(&tool.ToolDefinition, c.Args, *gate))
	case tool.Handler == nil:
		x.ask(c, callbacks.ForTool(&tool.ToolDefinition, c.Args))
	default:
		serve := x.readAhead.Serve(x.State, c, tool, x.engine.invoker.Tool(tool, c.Decision), x.lookOptions)
		x.enqueue(&task{call: c, serve: serve, commitFirst: c.Decision.Write, resumable: !c.Decision.Write || tool.Idempotent})
	}
}

// waitsForInner reports whether all of c's inner calls are open. c's handler is run again only when one of them settles.
func waitsForInner(c *state.Call) bool { return c.Waiting > 0 && c.Waiting == len(c.Inner) }

// routeMissing deals with a call whose tool was there when the script looked it up.
// After a restart, its source has most likely yet to load.
func (x *execution) routeMissing(c *state.Call) {
	if personal := x.viewer.In(c.Scope()).PersonalSource(c.Source()); personal != nil {
		x.routePersonal(c, personal)
		return
	}
	down, now := x.viewer.In(c.Scope()).Unavailable(c.Source()), time.Now()
	if x.parkedUntil[c].IsZero() {
		x.parkedUntil[c] = now.Add(discovery.SourceWait)
		x.viewer.Demand(c.Source())
	}
	switch {
	case down == nil:
		x.giveUp(c, protocol.Errorf(protocol.CodeToolNotFound, "the server no longer has the tool %s", c.Tool))
	case now.Before(x.parkedUntil[c]):
		x.parked = append(x.parked, c)
	default:
		x.giveUp(c, down)
	}
}

// routePersonal deals with a missing tool of a source whose tools depend on the user's account.
func (x *execution) routePersonal(c *state.Call, personal catalog.Personal) {
	source, name, _ := strings.Cut(c.Tool, ".")
	switch tool, isAlias := x.viewer.In(c.Scope()).All().Resolve(source, name); {
	case c.Sent:
		x.giveUp(c, nil)
	case isAlias && c.Alias == "" && c.Decision.Action == "": // once policy has judged the call, it must not switch tools
		x.write(journal.Entry{Call: c.ID, Renamed: tool.FullName()})
		x.reroute(c)
	case c.Question != nil, waitsForInner(c): // c is routed again when the answer comes
	case personal.Pending(x.user):
		x.enqueue(&task{call: c, resumable: true, serve: func(ctx context.Context, call *protocol.Invocation) (journal.Result, error) {
			return journal.Result{}, cmp.Or(personal.Fetch(ctx, call), invoke.ErrRouteAgain)
		}})
	default:
		missing := protocol.Errorf(protocol.CodeToolNotFound, "%s has no tool %.100q for your account", source, name).
			WithHint("List or search the tools to see what there is.")
		if nearest := x.viewer.Tools(c.Scope()).Nearest(source, name); len(nearest) > 0 {
			missing = missing.WithHint("Did you mean %s?", strings.Join(nearest, " or "))
		}
		x.giveUp(c, missing)
	}
}

// reuseOne settles the reusable call that finished first in the earlier execution, so that races have the same winner.
func (x *execution) reuseOne() {
	x.reusable = slices.DeleteFunc(x.reusable, func(c *state.Call) bool { return c.Result != nil })
	if len(x.reusable) == 0 {
		return
	}
	c := slices.MinFunc(x.reusable, func(a, b *state.Call) int { return a.Matches - b.Matches })
	x.reusable = state.Remove(x.reusable, c)
	recorded := x.Reusable.Result(c)
	x.settle(c, journal.Result{Value: recorded.Value, Err: recorded.Err, Reused: true})
}
