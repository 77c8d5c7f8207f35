package plan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/fermata/fermata/internal/codec/placeholder"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/runner"
	"github.com/fermata/fermata/internal/engine/state"
	"github.com/fermata/fermata/internal/text/shorten"
	"github.com/fermata/fermata/protocol"
	"github.com/fermata/fermata/sandbox"
)

// A machine is a program's throwaway VM, which is rebuilt if the pool takes its worker.
type machine struct {
	runner.Machine
	host    scriptHost
	results []sandbox.Result // all that it has been given
	calls   int              // that it has made
	compute time.Duration    // for each step, besides a replay
}

// follow runs p to its end. Timers fire at once, but only when nothing else is left.
func (l *Lookahead) follow(ctx context.Context, p *program) (journal.Result, error) {
	if p.isLoop {
		return journal.Result{}, l.followLoop(ctx, p)
	}
	m := &machine{host: scriptHost{ctx, l, p}, results: p.results, compute: maxCompute}
	defer m.close()
	var results []sandbox.Result
	var timers []sandbox.Call
	var end *journal.Result
	now := lastClock(p) // as the script has it
	for clock := max(time.Now().UnixMilli(), now+1); ; now = clock {
		step, err := m.step(ctx, results)
		switch failure := step.Failure; {
		case err != nil:
			return journal.Result{}, err
		case failure != nil && failure.Code == sandbox.CodeValueNeeded:
			return journal.Result{}, stopAt(failure.Line, failure.Message+" a result that is not known yet")
		case failure != nil && failure.Code == protocol.CodeTimeout && failure.Name == "":
			return journal.Result{}, stop("the script computes for too long to look ahead")
		case failure != nil:
			return journal.Result{Err: failure}, nil
		case step.Returned:
			end = &journal.Result{Value: step.Value}
		}
		var calls []sandbox.Call
		for _, c := range step.Calls {
			switch {
			case c.Seq <= p.made && p.open[c.Seq] == nil: // the replay gave it its result
			case c.Op == sandbox.OpTimer:
				timers = append(timers, c)
			default:
				calls = append(calls, c)
			}
		}
		timers = slices.DeleteFunc(timers, func(t sandbox.Call) bool { return slices.Contains(step.Cleared, t.Seq) })
		switch {
		case len(calls) > 0:
			results, err = l.answerAll(ctx, p, calls, now)
		case end != nil:
			return journal.Result{Value: end.Value, Err: step.Unhandled}, nil
		case len(timers) == 0:
			err = stop("the script would wait for ever")
		default:
			next := slices.MinFunc(timers, func(a, b sandbox.Call) int { return cmp.Compare(due(a), due(b)) })
			timers = slices.DeleteFunc(timers, func(t sandbox.Call) bool { return t.Seq == next.Seq })
			results, clock, err = []sandbox.Result{{Seq: next.Seq}}, max(clock, due(next)), l.count(ctx)
		}
		if err != nil {
			return journal.Result{}, err
		}
		for i := range results {
			results[i].Clock = clock
		}
	}
}

// followLoop follows only the scripts that an agent has started, as its model decides the rest.
func (l *Lookahead) followLoop(ctx context.Context, p *program) error {
	for _, seq := range slices.Sorted(maps.Keys(p.open)) {
		for _, child := range p.open[seq].children {
			if _, err := l.follow(ctx, child); err != nil {
				return err
			}
		}
	}
	return stop("the agent's model decides what follows")
}

func lastClock(p *program) int64 {
	if len(p.results) == 0 {
		return p.script.Clock
	}
	return p.results[len(p.results)-1].Clock
}

func due(timer sandbox.Call) int64 {
	at, _ := timer.Timer()
	return at
}

// count counts one more call, and returns an error if looking ahead has passed a limit.
func (l *Lookahead) count(ctx context.Context) error {
	if l.calls++; l.calls > maxCalls {
		return stop(fmt.Sprintf("looking ahead stops after %d calls", maxCalls))
	}
	if l.rowBytes > maxRowBytes {
		return stop(fmt.Sprintf("looking ahead stops after %d MiB of arguments", maxRowBytes>>20))
	}
	return context.Cause(ctx)
}

func stopAt(line int, what string) stop {
	if line == 0 {
		return stop("the script " + what)
	}
	return stop(fmt.Sprintf("line %d %s", line, what))
}

func describe(message string) string {
	if placeholder.In([]byte(message)) {
		return "its error holds a result that is not known yet"
	}
	return shorten.Runes(message, state.MaxShownText)
}

// step delivers results, and returns only the calls that are new.
func (m *machine) step(ctx context.Context, results []sandbox.Result) (step sandbox.Step, err error) {
	m.results = append(m.results, results...)
	if m.Machine != nil {
		step, err = m.Deliver(ctx, results, m.compute)
	}
	if l, p := m.host.l, m.host.p; m.Machine == nil || errors.Is(err, sandbox.ErrEvicted) {
		m.Machine, step, err = l.Scripts.Start(ctx, p.script, m.results, m.host, p.cost+m.compute)
		step.Calls = step.Calls[min(m.calls, len(step.Calls)):]
	}
	m.calls += len(step.Calls)
	return step, err
}

func (m *machine) close() {
	if m.Machine != nil {
		m.Close()
	}
}

// A scriptHost is the [sandbox.Host] of a throwaway VM.
type scriptHost struct {
	ctx context.Context
	l   *Lookahead
	p   *program
}

func (h scriptHost) Lookup(query sandbox.Query) sandbox.Names {
	return h.l.Lookup(h.ctx, h.p.id, h.p.scope, query)
}

func (scriptHost) Emit(protocol.Event) {}
