package engine

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/fermata/fermata/internal/engine/discovery"
	"github.com/fermata/fermata/internal/engine/history"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/request"
	"github.com/fermata/fermata/internal/engine/state"
	"github.com/fermata/fermata/protocol"
)

// listingPatience is how long a listing waits for busy executions. It then shows them as they are stored.
const listingPatience = 500 * time.Millisecond

// Resume answers callbacks, and returns at the next pause or the end.
func (e *Engine) Resume(ctx context.Context, from Client, params *protocol.ResumeParams) (*protocol.Execution, error) {
	if err := params.Validate(); err != nil {
		return nil, err
	}
	r := &request.Request{Client: from, Takes: params.Services, Deadline: request.DeadlineIn(params.Wait)}
	if plan, by := params.Plan, from.Caller; plan != nil {
		r.Signals = append(r.Signals, journal.Signal{ID: plan.ID, By: by.User, Plan: &journal.PlanAnswer{PlanAnswer: *plan, By: by.User, Actor: by.Actor, Sources: by.Sources}})
	}
	for _, answer := range params.Answers {
		r.Signals = append(r.Signals, journal.Signal{ID: answer.ID, By: from.Caller.User, Actor: from.Caller.Actor, Answer: answer})
	}
	return e.serve(ctx, params.ExecutionID, r)
}

// Get returns an execution's current state. With params.Wait, it first waits that long for a new pause or the end.
func (e *Engine) Get(ctx context.Context, from Client, params *protocol.GetParams) (*protocol.Execution, error) {
	if err := params.Validate(); err != nil {
		return nil, err
	}
	from.Peer = nil // Get must not attach the connection for callbacks
	view, err := e.serve(ctx, params.ExecutionID, &request.Request{Client: from, Takes: params.Services, Deadline: request.DeadlineIn(&params.Wait), WantsNews: true})
	if err != nil || !params.Timeline && !params.Results {
		return view, err
	}
	if params.Results {
		stored, err := e.loadWhole(ctx, from.Caller, view.ID)
		if err != nil {
			return nil, err
		}
		view.Calls = stored.Calls(protocol.MaxValueBytes)
	}
	if view.ContinuedBy, err = e.history.ContinuedBy(ctx, view.ID); err == nil && params.Timeline {
		view.Timeline, err = e.history.Timeline(ctx, from.Caller, view.ID)
	}
	return view, err
}

// Check records that a person has looked into an ended execution's unknown outcomes. The first note stays.
func (e *Engine) Check(ctx context.Context, caller protocol.Caller, params *protocol.CheckParams) (*protocol.Execution, error) {
	if err := cmp.Or(params.Validate(), caller.Require(protocol.PermissionApprove)); err != nil {
		return nil, err
	}
	stored, err := e.loadWhole(ctx, caller, params.ExecutionID)
	if err != nil {
		return nil, err
	}
	if s := stored.State; s.Checked == nil {
		commit, err := stored.MarkChecked(&protocol.Checked{By: caller.User, Actor: caller.Actor, At: time.Now().UnixMilli(), Note: params.Note})
		if err != nil {
			return nil, err
		}
		if commit.Record.Fence, err = e.options.Store.Claim(ctx, stored.Record); err == nil {
			err = e.options.Store.Commit(ctx, commit)
		}
		if err != nil {
			return nil, journal.Unavailable(err)
		}
		s.Apply(&commit.Entries[0])
		e.audit(s, &commit.Entries[0], stored.Length)
	}
	return stored.State.View(stored.Status, nil, caller), nil
}

// RetrySource reconnects now to a source that is down.
func (e *Engine) RetrySource(caller protocol.Caller, source string) error {
	err := caller.Require(protocol.PermissionExecute)
	if err == nil && caller.CanUse(source) {
		e.options.Retry(source)
	}
	return err
}

// Cancel ends an execution, unless it has ended.
func (e *Engine) Cancel(ctx context.Context, from Client, params *protocol.CancelParams) (*protocol.Execution, error) {
	if err := cmp.Or(params.Validate(), from.Caller.Require(protocol.PermissionExecute)); err != nil {
		return nil, err
	}
	return e.serve(ctx, params.ExecutionID, &request.Request{
		Client: Client{Caller: from.Caller}, Takes: &protocol.ClientServices{},
		Signals: []journal.Signal{{By: from.Caller.User, Actor: from.Caller.Actor}},
	})
}

// Watch follows an execution, wherever it runs, until it ends or this process shuts down. When ctx ends, only the watching stops.
func (e *Engine) Watch(ctx context.Context, caller protocol.Caller, id string, watcher Watcher) (*protocol.Execution, error) {
	return e.serve(ctx, id, request.Watching(caller, watcher))
}

// Peek is [Engine.Watch] for what the store has now. It neither waits nor adopts.
func (e *Engine) Peek(ctx context.Context, caller protocol.Caller, id string, watcher Watcher) (view *protocol.Execution, updatedAt int64, err error) {
	if err := mayFollow(caller); err != nil {
		return nil, 0, err
	}
	stored, err := e.history.Load(ctx, caller, id)
	if err != nil {
		return nil, 0, err
	}
	if !caller.CanSee(stored.User) {
		return nil, 0, history.NotFound(id)
	}
	request.Watching(caller, watcher).CatchUp(stored.State, stored.Status == protocol.StatusPaused)
	return stored.State.View(stored.Status, nil, caller), stored.UpdatedAt, nil
}

// Outstanding is [history.Reader.Outstanding].
func (e *Engine) Outstanding(ctx context.Context, id string, callbackIDs []string) (user string, open []protocol.Callback, err error) {
	return e.history.Outstanding(ctx, id, callbackIDs)
}

// loadWhole returns an execution's journal so far, if the caller may see all of it.
func (e *Engine) loadWhole(ctx context.Context, caller protocol.Caller, id string) (history.Stored, error) {
	// Get commits any unsaved entries, and waits for a saveHistory in progress.
	if _, err := e.Get(ctx, Client{Caller: caller}, &protocol.GetParams{ExecutionID: id, Services: &protocol.ClientServices{}}); err != nil {
		return history.Stored{}, err
	}
	stored, err := e.history.Load(ctx, caller, id)
	if err == nil && !stored.State.ShowsCalls(caller) {
		return history.Stored{}, state.ErrOtherSources
	}
	return stored, err
}

// Trace describes an execution without side effects: it adopts nothing, commits nothing and hands out no callback. If
// another process runs the execution, the trace has only what that process has committed.
func (e *Engine) Trace(ctx context.Context, caller protocol.Caller, id string) (*history.Trace, error) {
	if err := mayFollow(caller); err != nil {
		return nil, err
	}
	var tail history.Tail
	if x := e.findResident(id); x != nil && caller.CanReview(x.user) {
		copied := make(chan history.Tail, 1)
		x.send(func() {
			copied <- history.Tail{After: x.record.Length, Entries: slices.Clone(x.unsaved), Status: x.status()}
		})
		select {
		case tail = <-copied:
		case <-x.unloaded:
		case <-ctx.Done():
		}
	}
	return e.history.Trace(ctx, caller, id, tail)
}

// Result is [history.Reader.Result].
func (e *Engine) Result(ctx context.Context, caller protocol.Caller, id, call string) (*journal.Result, error) {
	return e.history.Result(ctx, caller, id, call)
}

// List returns a page of the executions that the caller may see. When a caller who approves for others lists waiting
// executions, the page includes other users' executions that wait for approval.
func (e *Engine) List(ctx context.Context, from Client, params *protocol.ListParams) (*protocol.ExecutionPage, error) {
	if err := cmp.Or(params.Validate(), mayFollow(from.Caller)); err != nil {
		return nil, err
	}
	filter := *params
	filter.Limit = cmp.Or(filter.Limit, 50)
	reviews := from.Caller.ApprovesForOthers() && (filter.NeedsPerson || filter.Status == protocol.StatusPaused)
	if !from.Caller.Can(protocol.PermissionAdmin) && !reviews {
		if filter.User = cmp.Or(filter.User, from.Caller.User); filter.User == "" || filter.User != from.Caller.User {
			return nil, from.Caller.Require(protocol.PermissionAdmin)
		}
	}
	if filter.Cursor == "" && !filter.NeedsPerson { // a pause is always stored
		e.commitUnlisted(ctx, filter.User)
	}
	return e.history.List(ctx, from.Caller, filter)
}

// commitUnlisted stores the executions in memory that a listing would miss or misreport.
func (e *Engine) commitUnlisted(ctx context.Context, user string) {
	committed := map[*execution]chan struct{}{}
	e.mu.Lock()
	for _, x := range e.resident {
		if !x.listed.Load() && (user == "" || user == x.user) {
			committed[x] = make(chan struct{})
		}
	}
	e.mu.Unlock()

	ctx, cancel := context.WithTimeout(ctx, listingPatience)
	defer cancel()
	for x, done := range committed { // all at once, so that they share an fsync
		select {
		case x.inbox <- func() { x.listings = append(x.listings, done) }:
		case <-x.unloaded:
		case <-ctx.Done():
		}
	}
	for x, done := range committed {
		select {
		case <-done:
		case <-x.unloaded:
		case <-ctx.Done():
		}
	}
}

// Tools returns what a script of the caller would see, given its own tools and rules.
func (e *Engine) Tools(caller protocol.Caller, own []protocol.ToolDefinition, rules *protocol.ToolRules) (Tools, error) {
	if err := cmp.Or(caller.Require(protocol.PermissionExecute), rules.Validate()); err != nil {
		return Tools{}, err
	}
	all, err := e.options.Catalog.With(own)
	if err != nil {
		return Tools{}, err
	}
	e.options.Demand("")
	return discovery.Viewer{Directory: &e.directory, Catalog: all, Caller: caller, Rules: state.RuleList(rules)}.Tools(nil), nil
}

// mayFollow requires the execute or the approve permission, even for the caller's own executions.
func mayFollow(caller protocol.Caller) error {
	if caller.Can(protocol.PermissionApprove) {
		return nil
	}
	return caller.Require(protocol.PermissionExecute)
}
