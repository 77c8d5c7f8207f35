package history

import (
	"context"

	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/protocol"
	"github.com/fermata/fermata/sandbox"
)

// Calls returns every tool call in order. Arguments and results are included up to a total of room bytes. Check first
// that the requester may see the whole execution.
func (s Stored) Calls(room int) (calls []protocol.CallSummary) {
	fits := func(size int) bool {
		if size > room {
			return false
		}
		room -= size
		return true
	}
	for _, e := range s.Entries {
		if e.Request == nil || e.Request.Op != sandbox.OpTool {
			continue
		}
		c := s.State.Calls[e.Call]
		call := c.Summary()
		if call.Write, call.Arguments = c.Decision.Write, nil; fits(len(e.Request.Args)) {
			call.Arguments = e.Request.Args
		}
		if r := c.Result; r != nil {
			if call.ResultOmitted = r.Omitted || !fits((&journal.Entry{Result: r}).Size()); !call.ResultOmitted {
				call.Result, call.ErrorInfo = r.Value, r.Err
			}
		}
		calls = append(calls, call)
	}
	return calls
}

// ContinuedBy returns the id of the execution that continues this one, or "".
func (r *Reader) ContinuedBy(ctx context.Context, id string) (string, error) {
	next, err := r.Store.Conflicts(ctx, journal.Record{Continues: id})
	if err != nil {
		return "", journal.Unavailable(err)
	} else if len(next) == 0 {
		return "", nil
	}
	return next[0].ID, nil
}

// MarkChecked returns the commit which records that a person has checked the execution's unknown outcomes.
func (s Stored) MarkChecked(checked *protocol.Checked) (journal.Commit, error) {
	switch {
	case !s.State.OutcomeUnknown:
		return journal.Commit{}, protocol.Errorf(protocol.CodeConflict, "execution %s has no unknown outcome", s.ID)
	case !s.Status.Ended():
		return journal.Commit{}, protocol.Errorf(protocol.CodeConflict, "execution %s is still %s", s.ID, s.Status).WithHint("Let it finish, or cancel it.")
	}
	record := s.Record
	record.OutcomeUnknown, record.UpdatedAt = false, checked.At
	return journal.Commit{Record: record, Entries: []journal.Entry{{At: checked.At, Checked: checked}}}, nil
}
