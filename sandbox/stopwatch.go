package sandbox

import (
	"sync"
	"time"
)

// A stopwatch times a step against its budget. The monitor reads it while the step runs.
type stopwatch struct {
	mu      sync.Mutex
	budget  time.Duration
	counted time.Duration // before since
	since   time.Time     // zero while paused
}

func (w *stopwatch) start(budget time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.budget, w.counted, w.since = budget, 0, time.Now()
}

func (w *stopwatch) pause() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.counted, w.since = w.counted+time.Since(w.since), time.Time{}
}

func (w *stopwatch) resume() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.since = time.Now()
}

// left is negative once the budget is overspent.
func (w *stopwatch) left() time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.since.IsZero() {
		return w.budget - w.counted
	}
	return w.budget - w.counted - time.Since(w.since)
}
