package main

import (
	"io"
	"path/filepath"
	"time"

	"github.com/fermata/fermata/internal/budget/wait"
)

const (
	coldStartTarget = 50 * time.Millisecond
	idleTarget      = 60e6 // bytes
	// settling is long enough for a spare worker to have started, and too short for any to be retired.
	settling = 500 * time.Millisecond
)

// coldStart starts servers on new data folders, and leaves each idle after one script.
//
// Most of an idle server's memory is its mapped binary. How much Linux maps depends on how the file
// entered the page cache, so a freshly linked binary and a copy are both measured.
func coldStart(l *lab, o options, out io.Writer) {
	rest := min(o.rest, 7*time.Second) // enough for the pool to retire all workers but one
	times, after, idle := l.startIdle(o.schedule.rounds, rest)
	built := l.binary
	defer func() { l.binary = built }()
	l.binary = filepath.Join(l.scratch, "copy")
	must(output(l.command(l.ctx, "cp", built, l.binary)))
	_, _, copied := l.startIdle(1, rest)
	table := l.newSheet(out)
	table.addTime("Start to first result, with a new data folder", times, coldStartTarget)
	table.add("Memory half a second later", after.String(), "none")
	table.addMemory("Memory when idle for "+rest.String()+", with the binary as built", idle, idleTarget)
	table.addMemory("The same, with a copy of the binary", copied, idleTarget)
	table.end()
}

// startIdle returns each start's time, and what the last server held soon after its script and at rest.
func (l *lab) startIdle(rounds int, rest time.Duration) (times []time.Duration, after, idle footprint) {
	var s *instance
	for range rounds {
		if s != nil {
			s.kill()
		}
		s = l.newInstance()
		times = append(times, s.startUp)
		wait.Sleep(l.ctx, settling)
	}
	defer s.kill()
	after = s.footprint()
	wait.Sleep(l.ctx, rest)
	return times, after, s.footprint()
}
