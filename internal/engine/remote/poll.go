package remote

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/request"
	"github.com/fermata/fermata/internal/engine/state"
	"github.com/fermata/fermata/internal/store/relay"
	"github.com/fermata/fermata/protocol"
)

const (
	// pollInterval is how often a request looks at an execution that no process will tell it about.
	pollInterval = 100 * time.Millisecond
	// answerPatience is how long past its deadline a request with answers waits for a silent owner. It is longer than a lease.
	answerPatience = 20 * time.Second
)

var errOwnerSilent = protocol.Errorf(protocol.CodeBusy, "the process that has the execution does not respond").
	WithHint("The answers are stored, and count unless others reached it first. Send them again to learn which did.")

// A Store keeps signals for whichever process has an execution, now or next.
type Store interface {
	Post(ctx context.Context, id string, signals []journal.Signal) error
	Signals(ctx context.Context, id string) ([]journal.Signal, error)
}

// A Client reaches the executions of other processes. It is safe for concurrent use.
type Client struct {
	Store Store
	Relay *relay.Exchange // may be nil
	// Accepting ends when this process begins to shut down.
	Accepting context.Context

	mu    sync.Mutex
	stubs map[stubKey]*stub
}

// A Poll is one request's attempts to be served.
type Poll struct {
	client  *Client
	request *request.Request

	begun, posted bool
	length        int  // of the journal, when first seen
	wasSilent     bool // the owner did not respond to the last attempt
	// hungUpAt is the fence of the last owner whose stream ended with no reply.
	hungUpAt *int64
}

// Poll prepares to serve r.
func (c *Client) Poll(r *request.Request) Poll { return Poll{client: c, request: r} }

// Try makes one attempt. It returns (nil, nil) or [request.ErrUnloaded] if the caller should reload the execution and retry.
func (p *Poll) Try(ctx context.Context, record journal.Record, s *state.State) (*protocol.Execution, error) {
	for _, c := range s.Calls { // a long wait would keep the results in memory
		if c.Result != nil && c != s.Root {
			s.Evict(c)
		}
	}
	if !p.begun {
		p.begun, p.length = true, record.Length
		if err := s.CheckSignals(p.request.Caller, p.request.Signals); err != nil {
			return nil, err
		}
	}
	if record.Owned && p.client.Relay != nil && p.client.Accepting.Err() == nil && !p.wasSilent && !p.onlyLooks(s) {
		return p.askOwner(ctx, record, s)
	}
	p.wasSilent = false
	posted := p.posted
	view, err := p.readStore(ctx, record, s)
	if err == nil && p.posted != posted {
		return nil, nil // reload: a new owner may have read the signals before these were stored
	}
	if view == nil && err == nil {
		select {
		case <-time.After(pollInterval):
		case <-ctx.Done():
		}
	}
	return view, err
}

// onlyLooks reports whether the request needs nothing but what is stored.
func (p *Poll) onlyLooks(s *state.State) bool {
	r := p.request
	return r.Overdue(time.Now()) && len(r.Signals) == 0 && r.Peer == nil &&
		!slices.ContainsFunc(s.Open, func(q *state.Question) bool { return !q.Call.Sent && r.RunsTool(s, q) })
}

func (p *Poll) askOwner(ctx context.Context, record journal.Record, s *state.State) (*protocol.Execution, error) {
	if len(s.Open) > 0 && time.Until(time.UnixMilli(s.Open[0].ExpiresAt)) < silenceLimit {
		if err := p.post(ctx, record, s); err != nil { // store it first, so that it cannot expire in transit
			return nil, err
		}
	}
	view, err := p.client.forward(ctx, record, p.request)
	p.wasSilent = errors.Is(err, errSilent)
	if errors.Is(err, request.ErrUnloaded) { // an owner that hangs up twice, and still owns it, cannot serve
		p.wasSilent, p.hungUpAt = p.hungUpAt != nil && *p.hungUpAt == record.Fence, &record.Fence
	}
	if p.wasSilent {
		return nil, nil
	}
	return view, err
}

// untaken reports whether any of the request's signals would still change something.
func (p *Poll) untaken(record journal.Record, s *state.State) bool {
	return !record.Status.Ended() && slices.ContainsFunc(p.request.Signals, s.Awaits)
}

func (p *Poll) post(ctx context.Context, record journal.Record, s *state.State) error {
	if p.posted || !p.untaken(record, s) {
		return nil
	}
	if err := p.client.Store.Post(ctx, record.ID, p.request.Signals); err != nil {
		return journal.Unavailable(err)
	}
	p.posted = true
	return nil
}

// readStore serves the request from the stored state. Calls to client tools are marked redelivered, which is always safe.
func (p *Poll) readStore(ctx context.Context, record journal.Record, s *state.State) (*protocol.Execution, error) {
	r, now, untaken, draining := p.request, time.Now(), p.untaken(record, s), p.client.Accepting.Err() != nil
	if untaken && draining {
		return nil, request.ErrShuttingDown
	}
	if err := p.post(ctx, record, s); err != nil {
		return nil, err
	}
	paused := record.Status == protocol.StatusPaused
	r.CatchUp(s, paused)
	// A live owner may be committing another answer, so a stored signal may yet lose.
	if untaken && record.Owned {
		if r.Overdue(now.Add(-answerPatience)) {
			return nil, errOwnerSilent
		}
		return nil, nil
	}
	settled := paused && r.Watch == nil && !untaken && (!r.WantsNews || record.Length > p.length)
	unattended := !record.Owned && !r.WantsNews
	if !record.Status.Ended() && !settled && !unattended && !r.Overdue(now) && !draining {
		return nil, nil
	}
	if untaken {
		if err := p.checkPosted(ctx, record.ID); err != nil {
			return nil, err
		}
	}
	view := s.View(record.Status, nil, r.Caller)
	if r.WantsPlan {
		view.Plan = s.CurrentPlan(r.Caller, 0)
	}
	return view, nil
}

// checkPosted returns a conflict if a different answer, or a cancellation, was stored first and no owner has applied it yet.
func (p *Poll) checkPosted(ctx context.Context, id string) error {
	stored, err := p.client.Store.Signals(ctx, id)
	if err != nil {
		return journal.Unavailable(err)
	}
	for _, first := range stored {
		for _, own := range p.request.Signals {
			if own.ID != "" && (first.ID == "" || first.ID == own.ID && !bytes.Equal(codec.MustMarshal([]any{first.Answer, first.Plan}), codec.MustMarshal([]any{own.Answer, own.Plan}))) {
				return protocol.Errorf(protocol.CodeConflict, "%s answered callback %s, or cancelled the execution, first", first.By, own.ID).
					WithHint("That is stored, and takes effect when a process with the execution's sources runs.")
			}
		}
	}
	return nil
}
