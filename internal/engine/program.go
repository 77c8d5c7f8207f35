package engine

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/fermata/fermata/internal/engine/history"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/runner"
	"github.com/fermata/fermata/internal/engine/state"
	"github.com/fermata/fermata/protocol"
	"github.com/fermata/fermata/sandbox"
)

const (
	// maxCrashes is how many worker deaths in a row, while no other script is running, are retried before the script fails.
	maxCrashes = 8
	// The delay before a replay of a script that lost its worker while others ran.
	minReplayDelay, maxReplayDelay = 50 * time.Millisecond, 2 * time.Second
)

// A program is a [state.Run], and what runs it in this process.
type program struct {
	*state.Run
	progress journal.Progress // ahead of the journal's until the next commit

	machine     runner.Machine  // nil while a step has it, or until a replay
	interrupt   func()          // set during a step
	stepContext context.Context // cancelled by interrupt; the step's goroutine may read this field
	emitted     int             // events since the machine was started
	meterOn     time.Time       // when charging of its time budget began; zero while not charged

	modelCalls  map[int]*runner.ModelCall // a loop's open model calls, by Seq
	needsReplay bool                      // a replay must rebuild a model call's prompt, which is not journalled

	alone     bool // it needs a worker of its own
	crashes   int
	crowdedAt time.Time // when it first lost its worker while others ran, since its last step
	notBefore time.Time

	returned  bool
	value     []byte
	unhandled *protocol.Error
}

func (x *execution) program(r *state.Run) *program {
	p := x.programs[r]
	if p == nil {
		p = &program{Run: r, progress: r.Progress}
		x.programs[r] = p
	}
	return p
}

// behind reports whether the program has yet to start, or to take a result.
func (p *program) behind() bool { return p.needsReplay || p.progress.Steps <= len(p.Results) }

// replayCost is the extra time that a replay gets, to redo the computing that was already charged.
func (p *program) replayCost() time.Duration {
	return 2*time.Duration(p.progress.Computed)*time.Microsecond + 10*time.Millisecond
}

// awaitsDelivery reports whether c's program is still to take its result.
func (x *execution) awaitsDelivery(c *state.Call) bool {
	if c.Parent.Run == nil || c.Parent.Result != nil {
		return false
	}
	p := x.program(c.Parent.Run)
	return slices.Contains(p.Results[max(p.progress.Steps-1, 0):], c)
}

// rest offers the program's worker to others, if a replay would be quick.
func (p *program) rest() {
	const fewResults, littleCompute = 16, 250 * time.Millisecond
	if p.machine != nil && len(p.Results) <= fewResults && p.progress.Computed < littleCompute.Microseconds() {
		p.machine.Rest()
	}
}

func (p *program) stop() {
	if p.interrupt != nil {
		p.interrupt()
	}
	if p.machine != nil {
		p.machine.Close()
		p.machine = nil
	}
}

func (x *execution) anyBehind() bool {
	return slices.ContainsFunc(x.Runs, func(r *state.Run) bool { return x.program(r).behind() })
}

func (x *execution) computing() bool { return len(x.reusable) > 0 || x.anyBehind() }

func (x *execution) writeProgress(p *program) {
	if p.progress != p.Progress {
		x.write(journal.Entry{Call: p.Call.ID, Progress: new(p.progress)})
	}
}

// finishStep takes a step's outcome into the journal.
func (x *execution) finishStep(s *step) {
	p, outcome := s.program, s.outcome
	p.machine, p.interrupt = s.machine, nil
	if s.err != nil || p.Call.Result != nil {
		p.stop()
		x.stepFailed(p, s.err)
		return
	}
	took := max(outcome.Took-s.free, 0).Microseconds()
	p.progress.Spent += took
	p.progress.Computed += took
	p.progress.Steps, p.progress.Drawn = s.taken+1, max(p.progress.Drawn, outcome.Drawn)
	p.crashes, p.crowdedAt = 0, time.Time{}

	fresh, failure := outcome.Calls, outcome.Failure
	if s.runner != nil {
		fresh, failure = compareReplay(p.Call.Inner, outcome)
	}
	if failure != nil {
		if failure.Code == protocol.CodeTimeout && failure.Name == "" { // the time limit, not an error that the script threw
			whole := x.timedOut(failure.Hint) // the sandbox knew only the remaining time, not the limit
			failure.Message, failure.Hint = whole.Message, whole.Hint
			p.progress.Spent = max(p.progress.Spent, x.Timeout().Microseconds())
		}
		x.conclude(p.Call, journal.Result{Err: failure})
		return
	}
	if outcome.Compiled != nil && p.Compiled == nil {
		x.write(journal.Entry{Call: p.Call.ID, Compiled: outcome.Compiled})
	}
	for _, made := range fresh {
		if x.open(p.Call, s.request(made, x.Start.Inheritance != nil)) == nil {
			return
		}
	}
	x.takeModelCalls(p)
	for _, seq := range outcome.Cleared {
		if c := x.Calls[p.Call.InnerID(seq)]; c != nil && c.Op == sandbox.OpTimer && c.Result == nil {
			x.giveUp(c, nil)
		}
	}
	if outcome.Returned {
		p.returned, p.value = true, outcome.Value
	}
	p.unhandled = outcome.Unhandled
	x.concludeIfDone(p)
}

// compareReplay checks a replay's calls against the journal's, and returns those that are new.
func compareReplay(known []*state.Call, outcome sandbox.Step) ([]sandbox.Call, *protocol.Error) {
	made := outcome.Calls
	for i, c := range known[:min(len(known), len(made))] {
		if m := made[i]; !c.Is(m.Op, m.Tool, m.Args) {
			return nil, history.Diverged("call %s differs from the journal's %s", c.ID, c.Name())
		}
	}
	switch {
	case outcome.Failure != nil:
		return nil, outcome.Failure
	case len(made) < len(known):
		return nil, history.Diverged("the script made %d calls, and the journal has %d", len(made), len(known))
	}
	return made[len(known):], nil
}

// concludeIfDone ends a program that has nothing left to wait for. One that has returned
// still waits for its calls, but not for timers or its own requests for approval.
func (x *execution) concludeIfDone(p *program) {
	done := p.returned && p.Call.Waiting == p.Timers+p.Approvals
	switch {
	case p.behind():
	case done && p.unhandled == nil:
		x.conclude(p.Call, journal.Result{Value: p.value})
	case done, p.Call.Waiting == 0:
		x.conclude(p.Call, journal.Result{Err: cmp.Or(p.unhandled, errNeverSettles)})
	}
}

// stepFailed leaves the program without a machine, so that its next step is a replay.
func (x *execution) stepFailed(p *program, err error) {
	switch {
	case p.Call.Result != nil, errors.Is(err, sandbox.ErrEvicted):
		p.alone = p.alone || errors.Is(err, sandbox.ErrCrowded)
	case protocol.CodeOf(err) == protocol.CodeStoreUnavailable:
		p.notBefore = time.Now().Add(retryInterval)
	case errors.Is(err, sandbox.ErrWorkerLost) && x.engine.steps.Load() > 0 && p.delayReplay() < x.limits().MaxTimeout:
	case errors.Is(err, sandbox.ErrWorkerLost) && p.crashes < maxCrashes:
		p.crashes++
	default:
		x.engine.options.Logger.Error("cannot run a script", "execution", x.ID, "error", err)
		x.conclude(p.Call, journal.Result{Err: protocol.AsError(err, protocol.CodeSandboxCrashed)})
	}
}

// delayReplay backs off, as the pool may have killed the worker to give its memory to another
// script. It returns how long the program has been held up in this way.
func (p *program) delayReplay() time.Duration {
	now := time.Now()
	if p.crowdedAt.IsZero() {
		p.crowdedAt = now
	}
	waited := now.Sub(p.crowdedAt)
	p.notBefore = now.Add(min(max(waited, minReplayDelay), maxReplayDelay))
	return waited
}
