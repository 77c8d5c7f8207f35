package sandbox

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/fermata/fermata/sandbox/internal/wire"
)

const (
	// One goroutine watches all steps, so that a short step costs no timer of its own.
	watchEvery = 4 * time.Millisecond
	sweepEvery = time.Second
	// A worker with safeHeadroom left cannot use it up within safeInterval, so it is measured no more often than that.
	safeHeadroom, safeInterval = 256 << 20, 20 * time.Millisecond

	// killGrace lets a worker time out by itself first, which reports the script's line.
	killGrace = 200 * time.Millisecond

	// Go returns memory slowly, so an idle worker that has grown past largeWorkerBytes is soon replaced.
	largeWorkerBytes = 24 << 20
	largeIdleFor     = 2 * time.Second
	surplusIdleFor   = 5 * time.Second
)

func (p *Pool) monitor() {
	watch, sweep := time.NewTimer(watchEvery), time.NewTicker(sweepEvery)
	defer watch.Stop()
	defer sweep.Stop()
	for {
		select {
		case <-p.ctx.Done():
			return
		case <-p.wake:
			watch.Reset(watchEvery)
		case <-watch.C:
			if p.watch() {
				watch.Reset(watchEvery)
			}
		case <-sweep.C:
			p.sweep(time.Now())
		}
	}
}

// wakeMonitorLocked tells the monitor that a step has begun.
func (p *Pool) wakeMonitorLocked() {
	if p.active = true; !p.polling {
		p.polling = true
		p.wake.Notify()
	}
}

// watch kills the steps that must stop, and reports whether to look again soon.
func (p *Pool) watch() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.polling, p.active = p.active, false
	now, brief := time.Now(), p.briefLocked()
	for _, s := range p.slots {
		if s.state != running || s.killReason != nil {
			continue
		}
		p.polling = true
		vm, limit, ran := s.current, s.process.memory, now.Sub(s.since)
		if s.crowded { // near the full limit, garbage collection would use up the script's time budget
			limit /= 2
		}
		if limit-s.used < safeHeadroom || now.Sub(s.measured) >= safeInterval {
			s.used, s.measured = s.process.gauge.read(), now
		}
		switch {
		case vm.ctx.Err() != nil && (!s.crowded || ran > brief):
			s.kill(interruption{context.Cause(vm.ctx)})
		case s.used > limit:
			s.kill(memoryLimit(s.process.memory))
		case vm.conn.time.left() < -killGrace:
			s.kill(wire.Timeout())
		}
		for _, other := range slices.Clone(s.ready) {
			if ran > max(brief, other.took) { // other has waited longer than its replay elsewhere would take
				p.evictLocked(other)
			}
		}
	}
	p.freeMemoryLocked()
	return p.polling
}

// An interruption is the end of a step's context, or a failure to load a result. It is never the script's own failure.
type interruption struct{ error }

func (s *slot) kill(killReason error) {
	s.killReason, s.used = killReason, 0
	s.process.kill()
}

// freeMemoryLocked ends workers until the pool is within its budget: first idle ones, then waiting ones,
// then running ones. The largest running one is kept, so that one script always finishes.
func (p *Pool) freeMemoryLocked() {
	for p.overBudgetLocked() {
		if s, _ := p.oldestNewestLocked(idle); s != nil {
			p.removeLocked(s)
		} else if s, _ := p.oldestNewestLocked(waiting); s != nil {
			p.removeLocked(s)
		} else if s := p.secondLargestLocked(); s != nil {
			s.kill(ErrWorkerLost)
		} else {
			return
		}
	}
	p.dispatchLocked()
}

func (p *Pool) secondLargestLocked() *slot {
	large := slices.DeleteFunc(slices.Clone(p.slots), func(s *slot) bool { return s.state != running || s.used < largeWorkerBytes })
	if len(large) < 2 {
		return nil
	}
	slices.SortFunc(large, func(a, b *slot) int { return cmp.Compare(b.used, a.used) })
	return large[1]
}

// sweep measures the workers that are not running, and ends idle ones that are large or surplus.
func (p *Pool) sweep(now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	retired := false
	for _, s := range slices.Clone(p.slots) {
		if s.state != idle && s.state != waiting {
			continue
		}
		s.used = s.process.gauge.read()
		rest := now.Sub(s.since)
		if s.state == idle && (s.used > largeWorkerBytes && rest > largeIdleFor || p.countLocked(idle) > 1 && rest > surplusIdleFor) {
			p.removeLocked(s)
			retired = true
		}
	}
	if p.freeMemoryLocked(); retired {
		p.warmLocked()
	}
}
