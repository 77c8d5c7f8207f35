package engine

import (
	"context"
	"time"

	"github.com/fermata/fermata/protocol"
)

// pollInterval is how often a request looks at an execution that another process owns.
const pollInterval = 50 * time.Millisecond

// A remoteVisit follows an execution that this process does not run.
type remoteVisit struct {
	posted bool
	length int // of the journal, when first seen
}

// poll returns nothing if the visit should look again.
func (r *remoteVisit) poll(ctx context.Context, e *Engine, at location, v *visit) (*protocol.Execution, error) {
	if !r.posted {
		r.posted, r.length = true, at.record.Length
		if err := at.ledger.checkLetters(v); err != nil {
			return nil, err
		}
		if !at.record.Status.Ended() && at.ledger.awaitsAny(v.letters) {
			if e.draining.Load() {
				return nil, errShuttingDown
			}
			if err := e.options.Store.Post(ctx, at.record.ID, v.letters); err != nil {
				return nil, storeUnavailable(err)
			}
		}
	}
	settled := at.record.Status == protocol.StatusPaused && !at.ledger.awaitsAny(v.letters) && (!v.wantsNews || at.record.Length > r.length)
	unattended := !at.record.Owned && !v.wantsNews
	if at.record.Status.Ended() || settled || unattended || v.overdue(time.Now()) || e.draining.Load() {
		return at.ledger.view(at.record.Status, nil), nil
	}
	select {
	case <-time.After(pollInterval):
	case <-ctx.Done():
	}
	return nil, nil
}
