package engine

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"time"

	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/engine/discovery"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/request"
	"github.com/fermata/fermata/internal/engine/state"
	"github.com/fermata/fermata/internal/observe/traceparent"
	"github.com/fermata/fermata/protocol"
	"github.com/fermata/fermata/sandbox"
)

// Execute starts a script, and returns at its first pause or its end.
// When ctx ends only the waiting stops; the execution carries on.
func (e *Engine) Execute(ctx context.Context, from Client, config *protocol.ExecutionConfig) (*protocol.Execution, error) {
	if err := config.Validate(); err != nil {
		return nil, err
	}
	x, err := e.prepare(ctx, from, newID("ex"), journal.Program{Code: config.Code, Context: config.Context}, config, nil)
	if err != nil {
		return nil, err
	}
	from.Services = nil // use the services that the execution declares, not the session's
	return e.begin(ctx, x, &request.Request{Client: from, Deadline: request.DeadlineIn(config.Wait), Tag: config.Tag, Starts: true})
}

// Launch starts a program under an id that the caller chose, and then acts as [Engine.Watch]. quoted lists the
// executions whose results are in the program's context. The new execution inherits their taint.
func (e *Engine) Launch(ctx context.Context, caller protocol.Caller, id string, program journal.Program, timeout time.Duration, watcher Watcher, quoted ...string) (*protocol.Execution, error) {
	var taint []string
	for _, earlier := range quoted {
		stored, err := e.history.Load(ctx, caller, earlier)
		if err != nil {
			return nil, err
		}
		taint = append(taint, stored.State.Taint...)
	}
	slices.Sort(taint)
	x, err := e.prepare(ctx, Client{Caller: caller}, id, program, &protocol.ExecutionConfig{Timeout: timeout.Milliseconds()}, slices.Compact(taint))
	if err != nil {
		return nil, err
	}
	x.dirty = true // force a commit, since a watcher is told nothing before the first one
	return e.begin(ctx, x, request.Watching(caller, watcher))
}

// prepare builds an execution that has not started.
func (e *Engine) prepare(ctx context.Context, from Client, id string, program journal.Program, config *protocol.ExecutionConfig, taint []string) (*execution, error) {
	caller, limits, now := from.Caller, e.options.Limits, time.Now().UnixMilli()
	if err := caller.Require(protocol.PermissionExecute); err != nil {
		return nil, err
	}
	if e.overloaded(caller.User) {
		return nil, errBusy
	}
	if err := e.options.Store.CheckQuota(ctx, caller.User); err != nil {
		return nil, err
	}
	start := &journal.Start{
		Format:    journal.Format,
		Sandbox:   sandbox.Version,
		Program:   program,
		Caller:    caller,
		Taint:     taint,
		Clock:     now,
		Timeout:   config.Timeout,
		DryRun:    config.DryRun,
		Pausable:  config.Pausable == nil || *config.Pausable,
		Services:  *cmp.Or(config.Services, &protocol.ClientServices{}),
		Tools:     config.Tools,
		ToolRules: config.ToolRules,
		Trace:     traceparent.From(ctx),
		Memory:    from.Terms.Memory,
		LLMCalls:  from.Terms.LLMCalls,
		// A client that asks for pauses, and names no services, takes on every callback.
		AnyService: config.Services == nil && config.Pausable != nil && *config.Pausable,
	}
	if config.TraceParent != "" {
		start.Trace = traceparent.New(config.TraceParent, config.TraceState)
	}
	start.Services.HasTools = len(config.Tools) > 0
	if string(start.Program.Context) == "null" {
		start.Program.Context = nil
	}
	_, _ = rand.Read(start.Seed[:]) // never fails

	record := journal.Record{Key: config.IdempotencyKey, Config: e.fingerprint()}
	record.ID, record.User, record.CreatedAt = id, caller.User, now
	if continued := config.ResumeFromState; continued != nil {
		record.Continues = continued.ExecutionID
		if err := e.inherit(ctx, start, continued.ExecutionID); err != nil {
			return nil, err
		}
	}
	if config.DryRun { // leave the key and the continuation free for the real run
		record.Key, record.Continues = "", ""
	}
	start.Timeout = min(cmp.Or(start.Timeout, limits.Timeout.Milliseconds()), limits.MaxTimeout.Milliseconds())

	tools, err := e.options.Catalog.With(config.Tools)
	if err != nil {
		return nil, err
	}
	if config.ToolRules != nil {
		viewer := discovery.Viewer{Directory: &e.directory, Catalog: tools, Caller: caller}
		if err := viewer.All().CheckBlocked(ctx, config.ToolRules, viewer.Tools(nil).View, viewer.Demand); err != nil {
			return nil, err
		}
	}
	first := []journal.Entry{{At: now, Start: start}}
	x := newExecution(e, record, state.Fold(id, first), tools)
	x.unsaved, x.unsavedBytes = first, x.Size
	// An inheritance is counted but need not fit, or else a large execution could never be continued.
	if err := x.account.Reserve(x.footprint() - int64(x.inherited)); err != nil {
		return nil, err
	}
	x.account.Set(x.footprint())
	return x, nil
}

// inherit makes start the continuation of an ended execution.
func (e *Engine) inherit(ctx context.Context, start *journal.Start, id string) error {
	earlier, err := e.loadWhole(ctx, start.Caller, id)
	switch {
	case err != nil:
		return err
	case earlier.User != start.Caller.User:
		return protocol.Errorf(protocol.CodeForbidden, "only its owner, %q, can continue execution %s", earlier.User, id)
	case earlier.State.Start.DryRun:
		return protocol.Errorf(protocol.CodeConflict, "execution %s was a dry run", id).WithHint("Run the script without resumeFromState.")
	case !earlier.Status.Ended():
		return protocol.Errorf(protocol.CodeConflict, "execution %s is still %s", id, earlier.Status).
			WithHint("Let it finish, or cancel it and then continue.")
	}
	first := earlier.State.Start
	start.Inheritance, start.Clock = earlier.State.Inheritance(earlier.Entries), first.Clock
	start.Timeout, start.Memory, start.LLMCalls = cmp.Or(start.Timeout, first.Timeout), cmp.Or(start.Memory, first.Memory), cmp.Or(start.LLMCalls, first.LLMCalls)
	if start.Program.Context == nil {
		start.Program.Context = first.Program.Context
	}
	return nil
}

// begin sets a prepared execution going, with r as its first request.
func (e *Engine) begin(ctx context.Context, x *execution, r *request.Request) (*protocol.Execution, error) {
	if err := e.register(x); err != nil {
		return nil, err
	}
	// Store the idempotency key or the continuation before anything runs, so that only one process can win it.
	if x.record.Key != "" || x.record.Continues != "" {
		if err := x.save(false); err != nil {
			e.unregister(x)
			if errors.Is(err, journal.ErrTaken) {
				return e.resolveConflict(ctx, x, r)
			}
			return nil, journal.Unavailable(err)
		}
	}
	x.report(&journal.Entry{At: x.Root.StartedAt, Start: x.Start})
	w, id := newWaiter(r), x.ID
	x.receive(w)
	go x.run()
	view, err := x.await(ctx, w)
	if errors.Is(err, request.ErrUnloaded) {
		return e.serve(ctx, id, r)
	}
	return view, err
}

// resolveConflict handles a start that lost to another execution with the same idempotency key, or the same predecessor.
func (e *Engine) resolveConflict(ctx context.Context, x *execution, r *request.Request) (*protocol.Execution, error) {
	conflicts, err := e.options.Store.Conflicts(ctx, x.record)
	if err != nil {
		return nil, journal.Unavailable(err)
	} else if len(conflicts) == 0 {
		return nil, errBusy // the other execution has just been pruned
	}
	other := conflicts[0]
	if x.record.Key == "" || other.Key != x.record.Key {
		return nil, protocol.Errorf(protocol.CodeConflict, "execution %s has been continued already, by %s", other.Continues, other.ID).
			WithHint("Continue %s instead; it has all the completed calls.", other.ID)
	}
	stored, err := e.history.Load(ctx, r.Caller, other.ID)
	if err != nil {
		return nil, err
	}
	mine, theirs := x.Start.Program, stored.State.Start.Program
	if mine.Code != theirs.Code || codec.Sorted(mine.Context) != codec.Sorted(theirs.Context) || other.Continues != x.record.Continues {
		return nil, protocol.Errorf(protocol.CodeConflict, "idempotencyKey was used for execution %s, with other code or context", other.ID).
			WithHint("Use a new key for a new request.")
	}
	r.Takes = new(x.Start.Services)
	return e.serve(ctx, other.ID, r)
}

// newID returns 130 random bits after a prefix that says what they name.
func newID(prefix string) string { return prefix + "_" + rand.Text() }
