package providers

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/fermata/fermata/internal/budget/wait"
	"github.com/fermata/fermata/internal/outbound"
	"github.com/fermata/fermata/protocol"
)

const (
	maxPacers = 4096
	// paceLife is how long a pace is kept after the last sign that it is needed.
	paceLife = 10 * time.Second
	// A call fails with its 429 rather than wait longer than this, or be refused more often.
	maxWait     = time.Minute
	maxRefusals = 20
	maxQueued   = 10 * time.Minute
)

// pacers has one for each endpoint that was called lately. The zero value is ready to use.
type pacers struct {
	mu         sync.Mutex
	byEndpoint *simplelru.LRU[string, *pacer]
}

func (l *pacers) of(endpoint string) *pacer {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byEndpoint == nil {
		l.byEndpoint, _ = simplelru.NewLRU[string, *pacer](maxPacers, nil) // fails only for a size below 1
	}
	found, ok := l.byEndpoint.Get(endpoint)
	if !ok {
		found = &pacer{head: make(chan struct{}, 1), eased: wait.NewNotifier(), gap: withMargin(time.Second), oneAtATime: true}
		l.byEndpoint.Add(endpoint, found)
	}
	return found
}

// A pacer spaces out the calls to an endpoint, in order of arrival, unless its replies show that it
// needs no spacing. It never waits for a reply before it sends the next call.
type pacer struct {
	head  chan struct{} // held by the call that leaves next
	eased wait.Notifier // tells that call that it may leave sooner

	mu         sync.Mutex
	next       time.Time // before which no call leaves
	gap        time.Duration
	pacedUntil time.Time
	oneAtATime bool // it allows one call a second, as the stock SDK does, or has yet to show otherwise
}

// errNotSent wraps the error of an attempt that got no further than this process.
type errNotSent struct{ error }

var errStillQueued = protocol.Errorf(protocol.CodeToolUnreachable, "the call was still waiting for the provider's rate limit, and did not run").
	WithHint("Make fewer calls to one provider, or call it again later.")

// send makes an attempt when the pace allows, and again after a 429, which says that the task did not run.
// counts is true if the last attempt belongs in the provider's track record.
func (p *pacer) send(ctx context.Context, call *protocol.Invocation, attempt func() (outbound.RateLimit, error)) (counts bool, err error) {
	for refusals := 1; ; refusals++ {
		if !p.isClear() {
			if err := call.Queue(ctx, func() error { return p.await(ctx) }); err != nil {
				return false, err
			}
		}
		began := time.Now()
		allowance, err := attempt()
		if unsent, ok := errors.AsType[errNotSent](err); ok {
			return false, unsent.error
		}
		if err == nil || protocol.AsError(err, "").Status != http.StatusTooManyRequests {
			p.learn(began, allowance, false)
			return true, err
		}
		allowance.Wait = cmp.Or(allowance.Wait, time.Second)
		if p.learn(time.Now(), allowance, true); allowance.Wait > maxWait || refusals == maxRefusals {
			return false, err
		}
	}
}

// isClear takes the next slot if it is due and nobody is waiting.
func (p *pacer) isClear() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.head) == 0 && p.takeSlotLocked() <= 0
}

// await waits until a call may leave.
func (p *pacer) await(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, maxQueued)
	defer cancel()
	select {
	case p.head <- struct{}{}:
		defer func() { <-p.head }()
	case <-ctx.Done():
		return errStillQueued
	}
	for {
		p.mu.Lock()
		wait := p.takeSlotLocked()
		p.mu.Unlock()
		if wait <= 0 {
			return nil
		}
		select {
		case <-time.After(wait):
		case <-p.eased:
		case <-ctx.Done():
			return errStillQueued
		}
	}
}

// takeSlotLocked takes the next slot if it is due, or else returns how far off it is.
func (p *pacer) takeSlotLocked() (wait time.Duration) {
	now := time.Now()
	if wait = p.next.Sub(now); wait <= 0 && (p.oneAtATime || now.Before(p.pacedUntil)) {
		p.next = now.Add(p.gap)
	}
	return wait
}

// learn adjusts the pace to the rate limit that a reply reported at some time.
func (p *pacer) learn(at time.Time, allowance outbound.RateLimit, refused bool) {
	if allowance.Wait > maxWait {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if allowance.Wait == 0 {
		if p.oneAtATime && at.After(p.pacedUntil) {
			p.next = time.Time{}
			p.eased.Notify()
		}
		p.oneAtATime = false
		return
	}
	wait := withMargin(allowance.Wait)
	// Calls that are spaced out already use up each allowance just as it ends.
	if next := at.Add(wait); next.After(p.next) && (refused || at.After(p.pacedUntil)) {
		p.next = next
	}
	p.gap, p.pacedUntil, p.oneAtATime = wait/time.Duration(max(allowance.Limit, 1)), p.next.Add(paceLife), allowance.Limit == 1
}

// withMargin allows for our clock starting before the provider's.
func withMargin(wait time.Duration) time.Duration { return wait + wait/20 }
