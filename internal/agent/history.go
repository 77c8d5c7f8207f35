package agent

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/fermata/fermata/internal/catalog/typescript"
	"github.com/fermata/fermata/internal/store/kv"
	"github.com/fermata/fermata/protocol"
)

const (
	maxSummaryInput = 500
	maxRefreshers   = 16 // rows refreshed at once, so that they share an fsync
	// startGrace is how long a row is kept while its execution cannot be found.
	startGrace = time.Minute
)

// A Summary is a stored row of an agent's history. The execution is authoritative: a row that has not ended is refreshed
// from it when read.
type Summary struct {
	ID        string          `json:"id"`
	Status    protocol.Status `json:"status"`
	Input     string          `json:"input"` // its beginning
	StartedAt time.Time       `json:"startedAt"`
	EndedAt   time.Time       `json:"endedAt,omitzero"`
}

// Summary returns the run's row.
func (r *Run) Summary() *Summary {
	return &Summary{ID: r.ID, Status: r.Status, Input: typescript.Abridge(r.Input.Text, maxSummaryInput), StartedAt: r.StartedAt, EndedAt: r.EndedAt}
}

// saveRow writes a run's history row, or deletes it if row is nil. A row expires with its execution,
// and one that has not ended is given time for pauses.
func (s *Service) saveRow(ctx context.Context, agentID, runID string, row *Summary) {
	limits := s.engine.Limits()
	expires := time.Now().Add(limits.Retention).Add(limits.Pause).AddDate(0, 1, 0)
	if row != nil && row.Status.Ended() {
		expires = row.EndedAt.Add(limits.Retention)
	}
	if err := s.runs.Put(context.WithoutCancel(ctx), agentID+"/"+runID, row, kv.Any, expires); err != nil {
		s.options.Logger.Warn("an agent's history may be out of date", "run", runID, "error", err)
	}
}

// saveRowLater is saveRow for a caller that must not wait for the disk. [Service.Close] waits for it.
func (s *Service) saveRowLater(ctx context.Context, agentID, runID string, row *Summary) (written <-chan struct{}) {
	done := make(chan struct{})
	s.saving.RLock()
	go func() {
		defer s.saving.RUnlock()
		defer close(done)
		s.saveRow(ctx, agentID, runID, row)
	}()
	return done
}

// Runs returns one page of an agent's history, newest first, and the total number of runs. It loads the executions only
// of the page's rows that are not marked as ended.
func (s *Service) Runs(ctx context.Context, caller protocol.Caller, agentID string, skip, limit int) (rows []*Summary, total int, err error) {
	if _, err := s.Get(ctx, caller, agentID); err != nil {
		return nil, 0, err
	}
	if rows, total, err = s.runs.Last(ctx, agentID+"/", skip, limit); err != nil {
		return nil, 0, err
	}
	refreshing, ctx := errgroup.WithContext(ctx)
	refreshing.SetLimit(maxRefreshers)
	for i := range rows {
		refreshing.Go(func() (err error) {
			rows[i], err = s.refresh(ctx, caller, agentID, rows[i])
			return err
		})
	}
	err = refreshing.Wait()
	read := len(rows)
	rows = slices.DeleteFunc(rows, func(row *Summary) bool { return row == nil })
	return rows, total - read + len(rows), err
}

// refresh returns nil for a run that never began, or has been pruned.
func (s *Service) refresh(ctx context.Context, caller protocol.Caller, agentID string, row *Summary) (*Summary, error) {
	if row.Status.Ended() {
		return row, nil
	}
	switch run, err := s.Run(ctx, caller, row.ID); {
	case protocol.CodeOf(err) == protocol.CodeNotFound:
		if time.Since(row.StartedAt) > startGrace {
			s.saveRow(ctx, agentID, row.ID, nil)
		}
		return nil, nil
	case run == nil:
		return nil, err
	default:
		if row = run.Summary(); row.Status.Ended() {
			s.saveRow(ctx, agentID, row.ID, row)
		}
		return row, nil
	}
}
