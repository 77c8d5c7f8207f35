// Package history reads stored executions: their states, listings, traces and audit trails.
//
// It changes nothing, and shows a caller only what that caller may see.
package history

import (
	"context"
	"errors"
	"slices"

	"github.com/fermata/fermata/internal/budget"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/state"
	"github.com/fermata/fermata/protocol"
)

// A Store keeps executions. It is safe for concurrent use.
type Store interface {
	Load(ctx context.Context, id string) (journal.Record, []journal.Entry, error)
	// Record is the zero record if there is no such execution.
	Record(ctx context.Context, id string) (journal.Record, error)
	// Conflicts returns the executions that have a record's Key, or continue the same one.
	Conflicts(ctx context.Context, record journal.Record) ([]journal.Record, error)
	List(ctx context.Context, params protocol.ListParams) (*protocol.ExecutionPage, error)
}

// A Reader is safe for concurrent use.
type Reader struct {
	Store  Store
	Budget *budget.Budget // may be nil
	traces traceCache
}

// A Stored is an execution as the store has it.
type Stored struct {
	journal.Record
	Entries []journal.Entry
	State   *state.State
}

// NotFound is the error for an execution that does not exist, or is another user's.
func NotFound(id string) *protocol.Error {
	return protocol.Errorf(protocol.CodeNotFound, "there is no execution %.80q", id).
		WithHint("Check the id, and that the execution is this user's and on this server. Ended executions are removed after the retention period.")
}

// Load reads an execution that the caller may see, if only in part.
func (r *Reader) Load(ctx context.Context, caller protocol.Caller, id string) (Stored, error) {
	record, entries, err := r.load(ctx, caller, id)
	if err != nil {
		return Stored{}, err
	}
	return Stored{record, entries, state.Fold(id, entries)}, nil
}

func (r *Reader) load(ctx context.Context, caller protocol.Caller, id string) (journal.Record, []journal.Entry, error) {
	scratch := r.Budget.Open(caller.User, budget.Scratch)
	defer scratch.Close()
	record, entries, err := r.Store.Load(budget.With(ctx, scratch), id)
	switch {
	case errors.Is(err, journal.ErrNotFound), err == nil && !caller.CanReview(record.User):
		return record, nil, NotFound(id)
	case err != nil:
		return record, nil, journal.Unavailable(err)
	}
	return record, entries, nil
}

// List returns a page of executions, less what the caller may not see of them.
func (r *Reader) List(ctx context.Context, to protocol.Caller, filter protocol.ListParams) (*protocol.ExecutionPage, error) {
	if filter.Script != "" && !to.CanCall(filter.Script) {
		return &protocol.ExecutionPage{}, nil
	}
	page, err := r.Store.List(ctx, filter)
	if err != nil && protocol.CodeOf(err) == "" {
		return nil, journal.Unavailable(err)
	}
	if err != nil || len(to.Sources) == 0 && to.CanSee(filter.User) {
		return page, err
	}
	rows := page.Executions[:0]
	for _, row := range page.Executions {
		if others := !to.CanSee(row.User); row.Detail != "" || row.Writes != "" || filter.Query != "" || others {
			stored, err := r.Load(ctx, to, row.ID)
			if protocol.CodeOf(err) == protocol.CodeNotFound { // pruned meanwhile
				continue
			} else if err != nil {
				return nil, err
			}
			if !stored.State.ShowsCalls(to) {
				if row.Writes = ""; filter.Query != "" { // a match would tell what the hidden calls hold
					continue
				}
				open := stored.State.OpenTo(to)
				if row.Detail = ""; len(open) > 0 {
					row.Detail = open[0].ShortTitle()
				}
				if (filter.NeedsPerson || others) && !state.NeedPerson(open) {
					continue
				}
			}
		}
		rows = append(rows, row)
	}
	page.Executions = rows
	return page, nil
}

// Outstanding returns an execution's user and, if any of callbackIDs is open, all open callbacks that need a person. It
// fails with NOT_FOUND until those callbacks are committed, which after a crash may be never.
func (r *Reader) Outstanding(ctx context.Context, id string, callbackIDs []string) (user string, open []protocol.Callback, err error) {
	stored, err := r.Load(ctx, protocol.Caller{User: "admin", Permissions: []protocol.Permission{protocol.PermissionAdmin}}, id)
	if err != nil {
		return "", nil, err
	}
	s := stored.State
	if !slices.ContainsFunc(callbackIDs, func(id string) bool { return s.Questions[id] != nil }) {
		return "", nil, NotFound(id)
	}
	if !slices.ContainsFunc(callbackIDs, func(id string) bool { return s.Questions[id] != nil && s.Questions[id].IsOpen() }) {
		return stored.User, nil, nil
	}
	for _, q := range s.Open {
		if q.Type.NeedsPerson() {
			open = append(open, s.Callback(q, false))
		}
	}
	return stored.User, open, nil
}
