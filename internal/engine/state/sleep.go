package state

import (
	"slices"

	"github.com/fermata/fermata/internal/engine/journal"
)

// WaitsOnTimers reports whether the program waits only for timers other than atp.sleep. That wait uses its time budget.
func (r *Run) WaitsOnTimers() bool {
	return r.Timers > 0 && r.Timers == r.Call.Waiting && r.Sleeps == 0
}

// SleepsUntil returns when the next timer fires if the execution waits only for atp.sleep, and otherwise 0.
func (s *State) SleepsUntil() int64 {
	if len(s.Open) > 0 || !slices.ContainsFunc(s.Runs, func(r *Run) bool { return r.Sleeps > 0 }) || slices.ContainsFunc(s.Runs, (*Run).WaitsOnTimers) {
		return 0
	}
	// Every open call must be a timer, or an ancestor of one.
	around := map[*Call]bool{}
	for _, r := range s.Runs {
		for c := r.Call; r.Timers > 0 && c != nil; c = c.Parent {
			around[c] = true
		}
	}
	if len(s.Timers)+len(around) < s.Pending {
		return 0
	}
	return s.Timers[0].Due
}

// EarliestEnd is the earliest time that the script's clock may show once c has that result.
func (c *Call) EarliestEnd(result *journal.Result) int64 {
	if c.Sleeps && (result.Err != nil || result.Reused) { // it has not slept
		return 0
	}
	return c.Due
}
