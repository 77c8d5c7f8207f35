package trigger

import (
	"context"
	"math"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/fermata/fermata/internal/budget/wait"
	"github.com/fermata/fermata/internal/config"
)

const (
	// clockCheck is the longest wait, since a timer does not notice the clock being set or the machine sleeping.
	clockCheck  = time.Second
	ticksAtOnce = 256 // run together, so that they share their commits
	tickTimeout = 30 * time.Second
	retryDelay  = time.Second
)

// Apply replaces the scripts, which are keyed by full name. Their config must have been validated.
func (t *Triggers) Apply(scripts map[string]config.Script) {
	var schedules []*schedule
	for name, script := range scripts {
		if script.Schedule != nil {
			schedules = append(schedules, newSchedule(name, script))
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.scripts, t.schedules, t.applied = scripts, schedules, true
	t.changed.Notify()
}

// Run starts the ticks as they fall due, until [Triggers.Stop].
func (t *Triggers) Run() { t.stop = wait.Spawn(t.loop) }

// Stop waits for the ticks that are being started. Their runs carry on.
func (t *Triggers) Stop() { t.stop() }

func (t *Triggers) loop(ctx context.Context) {
	var ticks errgroup.Group
	ticks.SetLimit(ticksAtOnce)
	defer func() { _ = ticks.Wait() }() // no tick returns an error
	for before := int64(0); ctx.Err() == nil; {
		now := time.Now().UnixMilli()
		due, next, applied := t.takeDue(now, now < before)
		for _, s := range due {
			ticks.Go(func() error {
				t.attend(ctx, s)
				return nil
			})
		}
		if before = now; applied {
			t.forgetRemoved(ctx)
		}
		var alarm <-chan time.Time
		if next > 0 {
			alarm = time.After(time.Until(time.UnixMilli(next)))
		}
		select {
		case <-alarm:
		case <-t.changed:
		case <-ctx.Done():
		}
	}
}

// takeDue returns the due schedules, and skips them until attend has run. next is when to wake, or 0 with no schedules.
func (t *Triggers) takeDue(now int64, clockWentBack bool) (due []*schedule, next int64, applied bool) {
	const taken = math.MaxInt64
	t.mu.Lock()
	defer t.mu.Unlock()
	if applied, t.applied = t.applied, false; len(t.schedules) > 0 {
		next = now + clockCheck.Milliseconds()
	}
	for _, s := range t.schedules {
		if s.wakeAt <= now || clockWentBack && s.wakeAt != taken {
			due, s.wakeAt = append(due, s), taken
		}
		next = min(next, s.wakeAt)
	}
	return due, next, applied
}

func (t *Triggers) attend(ctx context.Context, s *schedule) {
	limited, cancel := context.WithTimeout(ctx, tickTimeout)
	defer cancel()
	wakeAt, err := t.tick(limited, s, time.Now().UnixMilli())
	if err != nil && !s.failing && ctx.Err() == nil {
		t.options.Logger.Error("a schedule is held up, and is tried again", "script", s.name, "error", err)
	}
	if s.failing = err != nil; s.failing {
		wakeAt = time.Now().Add(retryDelay).UnixMilli()
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if s.wakeAt = wakeAt; time.Until(time.UnixMilli(wakeAt)) < clockCheck {
		t.changed.Notify()
	}
}

// forgetRemoved deletes the progress of removed schedules, so that one that is added again does not run a missed tick.
func (t *Triggers) forgetRemoved(ctx context.Context) {
	items, _ := t.progress.Bucket.List(ctx, t.prefix()) // a failure costs at most one late run
	for _, item := range items {
		if script, _ := t.Script(strings.TrimPrefix(item.ID, t.prefix())); script.Schedule == nil {
			_ = t.progress.Put(ctx, item.ID, nil, item.Version, time.Time{})
		}
	}
}
