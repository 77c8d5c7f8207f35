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
	// paceLife is how long calls stay spaced out after the last reply that reported a rate limit.
	paceLife = 10 * time.Second
	// A call fails with its 429 if told to wait longer than maxWait, or after maxRefusals refusals.
	maxWait     = time.Minute
	maxRefusals = 20
	maxQueued   = 10 * time.Minute
)

// pacers holds a pacer for each recently called endpoint. The zero value is ready to use.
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
	head  chan struct{} // a lock, held by the next call to be sent
	eased wait.Notifier // tells the holder of head that its wait has become shorter

	mu         sync.Mutex
	next       time.Time // no call is sent before this time
	gap        time.Duration
	pacedUntil time.Time
	oneAtATime bool // assume one call a second, the stock SDK's limit, until a reply shows otherwise
}

// errNotSent wraps the error of an attempt that failed before any request was sent.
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

// learn adjusts the pace to the rate limit that a reply reported. Its wait is counted from at.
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
	// If calls are already spaced out, an exhausted allowance is expected, and only a 429 adds a delay.
	if next := at.Add(wait); next.After(p.next) && (refused || at.After(p.pacedUntil)) {
		p.next = next
	}
	p.gap, p.pacedUntil, p.oneAtATime = wait/time.Duration(max(allowance.Limit, 1)), p.next.Add(paceLife), allowance.Limit == 1
}

// withMargin adds 5% to a wait, since we start counting slightly before the provider does.
func withMargin(wait time.Duration) time.Duration { return wait + wait/20 }
