package engine

import (
	"context"
	"crypto/sha256"
	"time"

	"github.com/fermata/fermata/internal/budget"
	"github.com/fermata/fermata/internal/engine/history"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/runner"
	"github.com/fermata/fermata/internal/engine/state"
	"github.com/fermata/fermata/sandbox"
)

// A step runs a program, from taking its new results until it waits again.
type step struct {
	program *program
	machine runner.Machine
	runner  runner.Runner  // set if there is no machine, and the step replays
	script  sandbox.Script // for the runner
	results []sandbox.Result
	evicted *history.Evicted // nil if all the results are in memory
	taken   int              // how many results the program will have had
	budget  time.Duration
	free    time.Duration // extra budget for a replay: see [program.replayCost]

	outcome sandbox.Step
	err     error
}

// startSteps starts a step for each program that has yet to start, or has new results.
func (x *execution) startSteps(now time.Time) {
	if x.Start.DryRun {
		x.lookAhead()
		return
	}
	if !x.anyBehind() {
		x.reuseOne()
	}
	for _, r := range x.Runs {
		if p := x.program(r); p.behind() && p.interrupt == nil && !now.Before(p.notBefore) && !x.engine.stopping.Load() {
			x.startStep(p)
		}
	}
}

func (x *execution) startStep(p *program) {
	s := &step{program: p, machine: p.machine, taken: len(p.Results), budget: x.remaining(p.Run)}
	from := p.progress.Steps - 1
	if s.machine == nil {
		from, p.emitted = 0, 0
		s.runner, s.script = x.engine.options.Scripts, x.scriptOf(p.Run)
		s.script.Shared = !p.alone
		if p.Program.Loop != "" {
			s.runner = x.engine.options.Loops[p.Program.Loop]
		}
		if p.progress.Steps > 0 {
			x.activity.Replaying()
			s.free = p.replayCost()
		}
	} else if x.Start.Inheritance != nil {
		s.taken = from + 1 // one result at a time, so that [step.request] knows the clock that set a timer
	}
	s.results, s.evicted = history.Results(p.Results[from:s.taken])
	ctx, cancel := context.WithCancel(context.Background())
	p.machine, p.stepContext, p.interrupt = nil, ctx, cancel
	go func() {
		output := x.engine.options.Budget.Open(x.user, budget.Held)
		x.engine.steps.Add(1)
		s.err = s.run(budget.With(ctx, output), x)
		x.engine.steps.Add(-1)
		cancel()
		select {
		case x.stepped <- func() {
			x.finishStep(s)
			x.account.Set(x.footprint()) // the footprint now includes the step's calls
			output.Close()
		}:
		case <-x.unloaded:
			if output.Close(); s.machine != nil {
				s.machine.Close()
			}
		}
	}()
}

func (x *execution) scriptOf(r *state.Run) sandbox.Script {
	script := sandbox.Script{
		Source: r.Program.Code, Compiled: r.Compiled, Context: r.Program.Context,
		Clock: r.Started, Memory: x.limits().Memory, Seed: x.Start.Seed, Owner: x.user,
	}
	if r.Call != x.Root {
		script.Seed = sha256.Sum256(append(script.Seed[:], r.Call.ID...))
	} else if x.Start.Inheritance != nil {
		script.Inherited = x.Start.Inheritance.Draws
	}
	return script
}

// run is on the step's own goroutine.
func (s *step) run(ctx context.Context, x *execution) (err error) {
	if s.evicted != nil {
		scratch := x.engine.options.Budget.Open(x.user, budget.Scratch)
		defer scratch.Close()
		defer s.evicted.Release()
		s.evicted.Open = func() (history.Pages, error) { return x.engine.options.Store.Pages(budget.With(ctx, scratch), x.ID) }
	}
	if s.runner != nil {
		s.machine, s.outcome, err = s.runner.Start(ctx, s.script, s.results, scriptHost{x, s.program}, s.budget+s.free)
	} else {
		s.outcome, err = s.machine.Deliver(ctx, s.results, s.budget)
	}
	return err
}

// request is the journal's form of a call that the step made.
func (s *step) request(made sandbox.Call, inheritsClock bool) journal.Request {
	request := journal.Request{Op: made.Op, Tool: made.Tool, Args: made.Args, Line: made.Line}
	if made.Op != sandbox.OpTimer {
		return request
	}
	const farFuture = 1 << 53
	due, sleeps := made.Timer()
	request.Due, request.Sleeps = min(max(due, 0), farFuture), sleeps
	if inheritsClock { // a continuation's clock may be far behind real time
		clock := s.script.Clock
		if len(s.results) > 0 {
			clock = s.results[len(s.results)-1].Clock
		}
		request.Due += time.Now().UnixMilli() - clock
	}
	return request
}
