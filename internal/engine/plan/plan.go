// Package plan looks ahead in an execution, to list the calls that it would make or to send a loop's reads early.
//
// It replays each script into a throwaway VM. Reads that policy allows are made, and every
// other call is answered with a placeholder. It sends no write, model call or callback, and
// the real script never sees a placeholder.
package plan

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/fermata/fermata/internal/budget"
	"github.com/fermata/fermata/internal/catalog"
	"github.com/fermata/fermata/internal/engine/builtin"
	"github.com/fermata/fermata/internal/engine/discovery"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/runner"
	"github.com/fermata/fermata/internal/engine/state"
	"github.com/fermata/fermata/protocol"
	"github.com/fermata/fermata/sandbox"
)

// The bounds of one look-ahead. Calls that are asking already are listed whatever their number.
const (
	patience     = 10 * time.Second // a dry run has its timeout instead
	maxCompute   = 2 * time.Second  // for each step, besides the replay
	maxCalls     = 5000
	maxRowBytes  = 8 << 20
	maxReadBytes = 64 << 20
	maxAtOnce    = 16 // reads
	maxNesting   = 4  // of saved scripts that have yet to start
)

// An Execution is what looking ahead needs of the engine. Only Replay and Computed run on the execution's goroutine.
type Execution interface {
	// Replay returns what would rebuild a program that has started. The results load under ctx.
	Replay(ctx context.Context, r *state.Run) (script sandbox.Script, results []sandbox.Result, cost time.Duration)
	// Computed is the time that a program's steps have taken.
	Computed(r *state.Run) time.Duration
	// Child returns the script that a program would be, under that call id.
	Child(id string, program protocol.Program) sandbox.Script
	// Lookup answers as for the real script, and records nothing.
	Lookup(ctx context.Context, run string, scope *journal.Scope, query sandbox.Query) sandbox.Names
	// Read audits a read, and makes it. An error says that it did not run.
	Read(ctx context.Context, tool *catalog.Entry, decision journal.Decision, call *protocol.Invocation) (journal.Result, error)
}

// Options are the rest of what looking ahead needs. Budget may be nil.
type Options struct {
	Execution
	Scripts  runner.Runner
	Viewer   discovery.Viewer
	Builtins *builtin.Services
	Budget   *budget.Budget
	Attempts *Attempts
}

// A Lookahead is one attempt to foresee an execution's calls.
type Lookahead struct {
	Options
	id    string
	start *journal.Start
	root  *program
	fork  *state.Fork

	plan            journal.Plan
	listed          int
	asking          map[string]bool // the shapes of the calls that are asking already
	calls, rowBytes int
	guessed         bool     // a result was a placeholder, or a denial
	known, taint    []string // the taint at the start, and so far

	reads     map[string]*read // by tool and arguments, so that a loop which polls sends one
	readBytes atomic.Int64
}

// A program is a script that looking ahead follows.
type program struct {
	id      string // of its call
	script  sandbox.Script
	results []sandbox.Result
	cost    time.Duration // of their replay
	isLoop  bool
	scope   *journal.Scope
	depth   int

	made int               // calls that the journal has
	open map[int]*openCall // those with no result, by Seq
}

// An openCall is one that the real execution is working on.
type openCall struct {
	id        string
	row       int        // its placeholder's number, if it is waiting for approval
	underWay  bool       // it is a write that was let through, or waits for something of its own
	sensitive bool       // its result will taint
	delegated bool       // its result is that of its child
	children  []*program // that it has started
}

// New copies what it needs of s, so that [Lookahead.Run] may be called on another goroutine, under the same ctx.
func New(ctx context.Context, s *state.State, options Options) *Lookahead {
	l := &Lookahead{
		Options: options, id: s.ID, start: s.Start, fork: s.Fork(), known: slices.Clip(s.Taint), taint: slices.Clip(s.Taint),
		plan: journal.Plan{Calls: len(s.Calls), ClosedGates: s.ClosedGates}, reads: map[string]*read{}, asking: map[string]bool{},
	}
	l.root = l.copyRun(ctx, s, s.Root.Run)
	return l
}

func (l *Lookahead) copyRun(ctx context.Context, s *state.State, r *state.Run) *program {
	p := &program{id: r.Call.ID, isLoop: r.Program.Loop != "", scope: r.Program.Scope, made: len(r.Call.Inner), open: map[int]*openCall{}}
	if !p.isLoop {
		p.script, p.results, p.cost = l.Replay(ctx, r)
	}
	for _, c := range r.Call.Inner {
		if c.Result != nil {
			continue
		}
		open := &openCall{
			id: c.ID, underWay: c.Decision.Write || c.Question != nil || len(c.Inner) > 0,
			sensitive: c.Decision.Sensitive, delegated: c.Decision.Destination == journal.Inside,
		}
		if q := c.Question; q != nil && q.HoldsTool() {
			row := journal.Row{Op: c.Op, Tool: c.Tool, Line: c.Line, Call: c.ID, Decision: c.Decision, Taint: c.Taint}
			if c.Decision.Write {
				_, row.Earlier = s.MayRepeat(c)
			}
			open.row, l.asking[shapeOf(c.Tool, c.Args, "")] = l.addRow(row, true), true
		}
		for _, inner := range append([]*state.Call{c}, c.Inner...) { // an agent's script is a call of its own
			if inner.Run != nil && inner.Result == nil {
				open.children = append(open.children, l.copyRun(ctx, s, inner.Run))
			}
		}
		p.open[c.Seq] = open
	}
	return p
}

// addRow returns the number of the row's placeholder.
func (l *Lookahead) addRow(row journal.Row, listed bool) int {
	if listed {
		l.listed++
		row.N = l.listed
	}
	l.plan.Rows, l.rowBytes = append(l.plan.Rows, row), l.rowBytes+row.Size()
	return len(l.plan.Rows)
}

// A stop says why looking ahead went no further.
type stop string

func (s stop) Error() string { return string(s) }

// Run returns a plan that has no id yet. It also returns the script's failure, unless a guessed result may have caused it.
func (l *Lookahead) Run(ctx context.Context) (*journal.Plan, *protocol.Error) {
	limit := patience
	if l.start.DryRun {
		limit = time.Duration(l.start.Timeout) * time.Millisecond
	}
	ctx, cancel := context.WithTimeoutCause(ctx, limit, stop("looking ahead ran out of time"))
	defer cancel()
	result, err := l.follow(ctx, l.root)
	if err == nil && result.Err != nil {
		err = stopAt(result.Err.Line, "would fail: "+describe(result.Err.Message))
	}
	if err != nil {
		l.plan.Stopped = "the script could not be replayed"
		if reason, ok := errors.AsType[stop](err); ok {
			l.plan.Stopped = string(reason)
		}
	}
	if l.calls > maxCalls {
		l.dropRepeats()
	}
	for len(l.plan.Rows) > 0 && l.plan.Rows[len(l.plan.Rows)-1].N == 0 { // nothing refers to it
		l.plan.Rows = l.plan.Rows[:len(l.plan.Rows)-1]
	}
	plan := l.plan // copy, so that the journal does not keep the whole Lookahead alive
	if l.guessed {
		return &plan, nil
	}
	return &plan, result.Err
}
