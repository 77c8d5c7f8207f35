package plan

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/fermata/fermata/internal/codec/placeholder"
	"github.com/fermata/fermata/internal/engine/builtin"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/judge"
	"github.com/fermata/fermata/internal/engine/state"
	"github.com/fermata/fermata/internal/policy"
	"github.com/fermata/fermata/protocol"
	"github.com/fermata/fermata/sandbox"
)

// An answer is what a call gets in place of its real result.
type answer struct {
	journal.Result
	row         journal.Row // for the call, should it need a placeholder
	placeholder int
	read        *read // set if the call is a read that is really made
}

// answerAll answers a step's calls, which were made at the time now.
func (l *Lookahead) answerAll(ctx context.Context, p *program, calls []sandbox.Call, now int64) (results []sandbox.Result, err error) {
	var reading errgroup.Group
	reading.SetLimit(maxAtOnce)
	answers := make([]answer, len(calls))
	for i := 0; i < len(calls) && err == nil; i++ {
		c, a := calls[i], &answers[i]
		a.row = journal.Row{Op: c.Op, Tool: c.Tool, Line: c.Line, Args: c.Args, Now: state.TimeIn(c.Args, now)}
		if open := p.open[c.Seq]; open != nil && open.underWay {
			err = l.answerOpen(ctx, open, a)
		} else if err = l.count(ctx); err == nil {
			err = l.answerNew(ctx, p, c, a)
		}
		if r := a.read; r != nil && !r.started {
			r.started = true
			reading.Go(func() error { return l.makeWithinBounds(ctx, r) })
		}
	}
	if err = cmp.Or(err, reading.Wait(), context.Cause(ctx)); err != nil {
		return nil, err
	}
	for i := range answers {
		a := &answers[i]
		if a.read != nil {
			if a.Result = a.read.result; !a.read.made {
				l.guess(a, false)
			}
		}
		if a.row.Decision.Sensitive {
			a.Taint = append(slices.Clip(a.Taint), sourceOf(a.row.Tool))
		}
		l.addTaint(a.Taint...)
		results = append(results, sandbox.Result{Seq: calls[i].Seq, Value: a.Value, Err: a.Err, Placeholder: a.placeholder})
	}
	return results, nil
}

func (l *Lookahead) addTaint(sources ...string) {
	for _, source := range sources {
		if !slices.Contains(l.taint, source) {
			l.taint = append(slices.Clip(l.taint), source)
		}
	}
}

// guess answers with a placeholder.
func (l *Lookahead) guess(a *answer, listed bool) {
	a.placeholder, l.guessed = l.addRow(a.row, listed), true
}

// answerOpen leaves the call to the real execution, and follows the scripts that it has started.
func (l *Lookahead) answerOpen(ctx context.Context, open *openCall, a *answer) (err error) {
	a.row.Call, a.row.Args, a.row.Now, a.row.Decision.Sensitive = open.id, nil, "", open.sensitive
	for _, child := range open.children {
		if a.Result, err = l.follow(ctx, child); err != nil || open.delegated {
			return err
		}
	}
	if a.Result, a.placeholder, l.guessed = (journal.Result{}), open.row, true; open.row == 0 {
		l.guess(a, false)
	}
	return nil
}

func (l *Lookahead) answerNew(ctx context.Context, p *program, c sandbox.Call, a *answer) error {
	references, ok := placeholder.References(c.Args)
	if !ok || slices.ContainsFunc(references, func(r placeholder.Reference) bool { return r.Call < 1 || r.Call > len(l.plan.Rows) }) {
		return stopAt(c.Line, "passes a value that is worked out from a result that is not known yet")
	}
	exact := len(references) == 0
	outlook := l.fork.Make(p.scope, journal.Request{Op: c.Op, Tool: c.Tool, Args: c.Args})
	switch function := builtin.Funcs[c.Op]; {
	case outlook.Reused != nil:
		a.Result = *outlook.Reused
	case c.Op == sandbox.OpTool:
		return l.answerTool(ctx, p, c, a, exact, outlook)
	case exact && function.SharesResults && !function.Changes && !p.scope.Narrows(): // other builtins write, or may call a model
		var err error
		if a.Result, err = function.Serve(ctx, builtin.Call{Op: c.Op, Args: c.Args, Taint: l.taint, Viewer: l.Viewer, Scope: p.scope, Services: l.Builtins}); err != nil {
			a.Err = protocol.AsError(err, protocol.CodeToolFailed)
		}
	default:
		l.guess(a, false)
	}
	return nil
}

func (l *Lookahead) answerTool(ctx context.Context, p *program, c sandbox.Call, a *answer, exact bool, outlook state.Outlook) error {
	source := sourceOf(c.Tool)
	l.Viewer.In(p.scope).Prepare(ctx, sandbox.Query{Source: source, List: true})
	tool, found := l.Viewer.In(p.scope).All().Tool(c.Tool)
	if !found {
		return stopAt(c.Line, "calls "+c.Tool+", which is not available now")
	}
	k := judge.New(l.Viewer, judge.Call{Tool: tool, Args: c.Args, Taint: l.taint, Scope: p.scope})
	if !exact {
		k.PolicyAlone(ctx)
	} else if !k.Quickly() {
		k.Slowly(ctx, l.Budget)
	}
	if k.Refusal != nil {
		a.Err = protocol.AsError(k.Refusal, protocol.CodeInvalidArguments)
		return nil
	}
	row, action := &a.row, k.Verdict.Action
	row.Decision, row.Taint, row.Normalized = k.Decision(), l.taint, k.Accepted.Normalized
	if !exact && action == policy.Block && k.Verdict.Rule > 0 { // the real arguments may pass the rule, so do not show "blocked"
		row.Decision.Action = string(policy.Ask)
		row.Decision.Reason = cmp.Or(k.Rules.Leak(k.Taint, source), fmt.Sprintf("policy rule %d may block it, once its arguments are known", k.Verdict.Rule))
	}
	asks := row.Decision.Action == string(policy.Ask)
	if row.Decision.Write && row.Decision.Action != string(policy.Block) && outlook.Repeats != "" {
		row.Decision.Action, row.Decision.Reason, row.Earlier, row.AsksAgain = string(policy.Ask), outlook.Repeats, outlook.Earlier, true
	}
	if !exact { // an approver cannot see what sensitive data a reference will carry
		row.Taint, row.AsksAgain = l.known, row.AsksAgain || asks && len(l.taint) > len(l.known)
	}
	switch {
	case outlook.Denied:
		a.Err, l.guessed = protocol.Errorf(protocol.CodeApprovalDenied, "%s was denied", c.Tool), true
	case action == policy.Block && exact && !l.start.DryRun: // a dry run goes on, to show every decision
		l.addRow(*row, true)
		a.Err = protocol.Errorf(protocol.CodeBlocked, "%s is blocked: %s", c.Tool, k.Verdict.Reason)
	case action != policy.Allow || row.Decision.Write:
		l.guess(a, !outlook.Approved || row.AsksAgain)
		if tool.Destination == journal.Inside && action != policy.Block {
			a.placeholder = 0
			return l.answerSaved(ctx, p, c, k, a)
		}
	case tool.Destination == journal.Inside:
		return l.answerSaved(ctx, p, c, k, a)
	case !exact || tool.Handler == nil:
		l.guess(a, false)
	default:
		a.read = l.readOf(k)
	}
	return nil
}

// answerSaved follows the script that a tool would start.
func (l *Lookahead) answerSaved(ctx context.Context, p *program, c sandbox.Call, k *judge.Check, a *answer) (err error) {
	host := &toolHost{}
	if _, _ = k.Tool.Handler(ctx, l.invocation(k.Args, host)); host.child == nil { // the handler only calls host.Run, so this has no effect
		return stopAt(c.Line, "calls "+c.Tool+", whose model decides what follows")
	}
	if p.depth == maxNesting {
		return stop(fmt.Sprintf("looking ahead stops %d saved scripts deep", maxNesting))
	}
	if a.row.Decision.Sensitive { // what a sensitive tool passes to its script is sensitive too
		l.addTaint(sourceOf(c.Tool))
	}
	id := strings.TrimPrefix(p.id+"."+strconv.Itoa(c.Seq)+".1", ".")
	a.Result, err = l.follow(ctx, &program{id: id, script: l.Child(id, *host.child), scope: a.row.Decision.ScopeInside(), depth: p.depth + 1})
	return err
}

func (l *Lookahead) invocation(args json.RawMessage, host protocol.Host) *protocol.Invocation {
	return &protocol.Invocation{Arguments: args, Caller: l.start.Caller, ExecutionID: l.id, Host: host}
}

func sourceOf(tool string) string {
	source, _, _ := strings.Cut(tool, ".")
	return source
}
