package trigger

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/config"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/source/scripts/cron"
	"github.com/fermata/fermata/internal/store/kv"
)

// maxSetback is how far the clock may go back without moving the next tick. After a larger jump, ticks are recomputed.
const maxSetback = 3 * time.Hour

// progress is how far a schedule has got. It is stored, and all processes with the config share it.
type progress struct {
	Line string `json:"line"` // the cron line and the zone that gave Next
	// Next is the first tick after Since. If several ticks are missed, only this one runs.
	Since int64  `json:"since"`
	Next  int64  `json:"next"`
	Last  string `json:"last,omitempty"` // the id of the previous tick's execution
}

// A schedule is this process's state for one scheduled script.
type schedule struct {
	name   string
	script config.Script
	ticks  cron.Schedule

	// These belong to the one goroutine that is in [Triggers.tick].
	stored  bool // our cron line was once in the store, so a different line there is from a newer config
	failing bool

	wakeAt int64 // guarded by Triggers.mu
}

func newSchedule(name string, script config.Script) *schedule {
	ticks, _ := cron.Parse(script.Schedule.Cron, script.Schedule.Timezone) // the config has been checked
	return &schedule{name: name, script: script, ticks: ticks}
}

func (s *schedule) line() string { return s.script.Schedule.Cron + " " + s.script.Schedule.Timezone }

func (s *schedule) next(after int64) int64 { return s.ticks.Next(time.UnixMilli(after)).UnixMilli() }

func (t *Triggers) prefix() string { return strconv.Quote(t.options.Config) }

// NextRun returns the time of a scheduled script's next tick. It is in the past if the tick is waiting for the previous run.
func (t *Triggers) NextRun(ctx context.Context, name string, script config.Script) (int64, error) {
	s := newSchedule(name, script)
	p, _, err := t.load(ctx, s)
	if p.Line != s.line() {
		p.Next = s.next(time.Now().UnixMilli())
	}
	return p.Next, err
}

// load returns a schedule's stored progress, or the zero progress if that is missing or damaged.
func (t *Triggers) load(ctx context.Context, s *schedule) (_ progress, version int64, err error) {
	p, version, err := t.progress.Get(ctx, t.prefix()+s.name)
	if p != nil {
		return *p, version, nil
	} else if errors.Is(err, kv.ErrDamaged) {
		err = nil
	}
	return progress{}, version, err
}

// tick starts the run that is due, if one is, and returns when to call it again.
//
// The run is stored before the progress is. After a crash between the two, the same tick finds the same run.
func (t *Triggers) tick(ctx context.Context, s *schedule, now int64) (wakeAt int64, err error) {
	p, version, err := t.load(ctx, s)
	if err != nil {
		return 0, err
	}
	since := now
	switch {
	case p.Line == "", p.Line != s.line() && !s.stored, p.Since > now+maxSetback.Milliseconds():
		// The schedule is new or changed, or the clock was corrected: count from now.
	case p.Next > now:
		s.stored = true
		return min(p.Next, s.next(now)), nil
	default:
		run, waits, err := t.startDue(ctx, s, p)
		if waits || err != nil { // check less often, the longer the tick is overdue
			return now + min(max((now-p.Next)/20, 200), 30_000), err
		}
		if run.createdAt > now+maxSetback.Milliseconds() { // the run was created while the clock was wrong
			p.Last, since = run.ID, p.Next
		} else if run.ID != "" {
			p.Last, since = run.ID, max(run.createdAt, p.Next)
		}
	}
	p.Line, p.Since, p.Next = s.line(), since, s.next(since)
	if err = t.progress.Put(ctx, t.prefix()+s.name, &p, version, time.Time{}); errors.Is(err, kv.ErrChanged) {
		return now, nil
	}
	s.stored = s.stored || err == nil
	return p.Next, err
}

// startDue starts the due tick, unless the script is suspended. If the previous run is still open, it reports waits instead.
func (t *Triggers) startDue(ctx context.Context, s *schedule, p progress) (_ Run, waits bool, err error) {
	if suspended, err := t.Suspended(ctx, s.name); suspended || err != nil {
		return Run{}, false, err
	}
	if last, err := t.options.Store.Record(ctx, p.Last); err != nil || last.ID != "" && !last.Status.Ended() {
		return Run{}, true, err
	}
	at, input := time.UnixMilli(p.Next).UTC().Format(time.RFC3339), map[string]string{}
	if s.script.Input == nil { // an input schema might refuse the extra field
		input["scheduledAt"] = at
	}
	run, err := t.start(ctx, caller(journal.BySchedule, s.name, s.script.Schedule.User), s.name, t.prefix()+at, codec.MustMarshal(input))
	return run, false, err
}
