package engine

import (
	"context"
	"slices"
	"time"

	"github.com/fermata/fermata/callbacks"
	"github.com/fermata/fermata/internal/budget"
	"github.com/fermata/fermata/internal/catalog"
	"github.com/fermata/fermata/internal/engine/history"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/plan"
	"github.com/fermata/fermata/internal/engine/request"
	"github.com/fermata/fermata/internal/engine/state"
	"github.com/fermata/fermata/protocol"
	"github.com/fermata/fermata/sandbox"
)

// Plan returns the calls that an execution waits to have approved, and those that would follow.
// It looks ahead unless an earlier plan still stands.
func (e *Engine) Plan(ctx context.Context, caller protocol.Caller, params protocol.PlanParams) (*protocol.Plan, error) {
	if err := params.Validate(); err != nil {
		return nil, err
	}
	view, err := e.serve(ctx, params.ExecutionID, &request.Request{Client: Client{Caller: caller}, Takes: &protocol.ClientServices{}, WantsPlan: true})
	if err != nil {
		return nil, err
	}
	if view.Plan == nil {
		return nil, errNoPlanner
	}
	return view.Plan, nil
}

// lookAhead starts making a plan, unless one is being made. A dry run does nothing else, and ends with its plan.
func (x *execution) lookAhead() {
	if x.stopLooking != nil || x.Root.Result != nil {
		return
	}
	scratch := x.engine.options.Budget.Open(x.user, budget.Held)
	ctx, cancel := context.WithCancel(budget.With(context.Background(), scratch))
	x.stopLooking = cancel
	look := plan.New(ctx, x.State, x.lookOptions())
	go func() {
		defer scratch.Close()
		defer cancel()
		made, failure := look.Run(ctx)
		x.send(func() {
			if x.stopLooking = nil; !x.Start.DryRun {
				made.ID = newID("pl")
			}
			if x.Root.Result == nil {
				x.write(journal.Entry{Plan: made})
			}
			if x.Start.DryRun {
				x.conclude(x.Root, journal.Result{Err: failure})
			}
		})
	}()
}

// takePlanAnswer answers the open approvals that the plan listed. The plan's other rows apply when their calls are routed.
func (x *execution) takePlanAnswer(answer *journal.PlanAnswer) {
	p := x.Answerable(answer.ID)
	if p == nil {
		return
	}
	x.write(journal.Entry{PlanAnswer: answer})
	x.dirty = true
	for _, q := range slices.Clone(x.Open) {
		if approved, decided := p.Verdict(q); decided {
			approval := &protocol.Approval{Approved: approved}
			if !approved {
				approval.Reason = answer.Reason
			}
			x.answer(q, &journal.Answer{By: answer.By, Actor: answer.Actor}, callbacks.Outcome{Approval: approval})
		} else if q.HoldsTool() && p.Has(q.Call) {
			x.reroute(q.Call)
		}
	}
}

// throwDenials fails the calls that a plan denies, once no other call is waiting to be sent. Otherwise a script that
// ends at the denial would withdraw the approved calls that it made at the same time.
func (x *execution) throwDenials() {
	if len(x.queued)+len(x.parked) > 0 || x.checking != nil {
		return
	}
	for _, c := range x.denied {
		if c.Result == nil {
			x.giveUp(c, denied(c.Name(), c.DeniedRow().Plan.Answer.Reason))
		}
	}
	x.denied = nil
}

// A lookahead adapts an execution to [plan.Execution].
type lookahead struct{ x *execution }

func (x *execution) lookOptions() plan.Options {
	e := x.engine
	return plan.Options{Execution: lookahead{x}, Scripts: e.options.Scripts, Viewer: x.viewer, Builtins: &e.builtins, Budget: e.options.Budget, Attempts: &e.readAheads}
}

func (l lookahead) Computed(r *state.Run) time.Duration {
	return time.Duration(l.x.program(r).progress.Computed) * time.Microsecond
}

func (l lookahead) Replay(ctx context.Context, r *state.Run) (sandbox.Script, []sandbox.Result, time.Duration) {
	results, evicted := history.Results(r.Results)
	if evicted != nil {
		evicted.Open = func() (history.Pages, error) { return l.x.engine.options.Store.Pages(ctx, l.x.ID) }
	}
	return l.x.scriptOf(r), results, l.x.program(r).replayCost()
}

func (l lookahead) Child(id string, program protocol.Program) sandbox.Script {
	return l.x.scriptOf(&state.Run{
		Call: &state.Call{ID: id}, Program: journal.Program{Code: program.Code, Context: program.Context}, Started: time.Now().UnixMilli(),
	})
}

func (l lookahead) Lookup(ctx context.Context, run string, scope *journal.Scope, query sandbox.Query) sandbox.Names {
	names, _ := l.x.lookup(ctx, run, scope, query)
	return names
}

func (l lookahead) Read(ctx context.Context, tool *catalog.Entry, decision journal.Decision, call *protocol.Invocation) (journal.Result, error) {
	x, e := l.x, l.x.engine
	if err := e.options.Standing(call.Caller); err != nil {
		return journal.Result{}, err
	}
	audited := make(chan struct{})
	x.send(func() {
		if ctx.Err() == nil && x.Root.Result == nil {
			x.write(journal.Entry{EarlyRead: &journal.Request{Op: sandbox.OpTool, Tool: tool.FullName(), Args: call.Arguments}})
			close(audited)
		}
	})
	select {
	case <-audited:
	case <-ctx.Done(): // ctx also ends when the execution leaves memory
		return journal.Result{}, ctx.Err()
	}
	return e.invoker.Call(ctx, e.invoker.Tool(tool, decision), call, tool.FullName(), false)
}
