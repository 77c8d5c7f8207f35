package plan

import (
	"sync"
	"time"

	"github.com/fermata/fermata/internal/catalog"
	"github.com/fermata/fermata/internal/engine/invoke"
	"github.com/fermata/fermata/internal/engine/state"
)

const (
	// slowRead is short enough for a service in the same data centre. With a quicker one, looking ahead costs about what it saves.
	slowRead = 3 * time.Millisecond
	// slowReadsFirst is how many slow reads in a row a line must make before read-ahead starts.
	slowReadsFirst = 2
)

// ReadAhead finds the loops of an execution that await one slow read at a time, and prefetches their next reads.
// Only the execution's goroutine may use it. The zero value is ready.
type ReadAhead struct {
	loop     loop
	prefetch *prefetch    // of loop, or nil
	misses   map[line]int // how often looking ahead from a line was of no use
	refused  bool         // an early read failed, perhaps on a rate limit, so no more are sent
}

// A line is where in a program a tool is called.
type line struct {
	program *state.Call
	number  int
	tool    string
}

func lineOf(c *state.Call) line { return line{c.Parent, c.Line, c.Tool} }

// A loop is a line's slow reads, with no other call between them.
type loop struct {
	line
	last   *state.Call
	reads  int
	waited time.Duration
	seen   map[string]bool // their arguments
}

// Note must be told of every new call. Any but the loop's next read ends the loop, and drops what was prefetched.
func (a *ReadAhead) Note(c *state.Call) {
	if last := a.loop.last; last != nil && (lineOf(c) != a.loop.line || c.Seq != last.Seq+1 || last.Result == nil) {
		a.Stop()
	}
}

// Stop drops what was prefetched.
func (a *ReadAhead) Stop() {
	if p := a.prefetch; p != nil {
		p.cancel()
		if a.refused = p.refused.Load(); !p.used.Load() {
			a.misses[a.loop.line]++
		}
	}
	a.loop, a.prefetch = loop{}, nil
}

// Serve returns the handler for a call that policy allows: either usual, or one that takes the prefetched result.
func (a *ReadAhead) Serve(s *state.State, c *state.Call, tool *catalog.Entry, usual invoke.Func, options func() Options) invoke.Func {
	if !tool.ReadAhead || c.Decision.Write || c.LastAsked != nil || c == a.loop.last || !onlyOpenCall(c) {
		a.Stop()
		return usual
	}
	if p := a.prefetch; p != nil && p.ctx.Err() == nil {
		a.loop.last = c
		return p.serve(tool, usual)
	}
	var took time.Duration
	if last := a.loop.last; last != nil {
		took = time.Duration(last.EndedAt-last.StartedAt) * time.Millisecond
	}
	if a.prefetch != nil || took < slowRead || a.loop.seen[string(c.Args)] {
		a.Stop()
		a.loop.line, a.loop.seen, took = lineOf(c), map[string]bool{}, 0
	}
	l := &a.loop
	l.last, l.reads, l.waited, l.seen[string(c.Args)] = c, l.reads+1, l.waited+took, true
	// Each miss cost a replay, so the next attempt waits eight times as long.
	if l.reads > slowReadsFirst<<(3*a.misses[l.line]) && !a.refused {
		if a.prefetch = startPrefetch(s, *l, options()); a.misses == nil {
			a.misses = map[line]int{}
		}
	}
	return usual
}

// onlyOpenCall reports whether a script made c, and the execution waits for nothing else, such as a write.
func onlyOpenCall(c *state.Call) bool {
	if run := c.Parent.Run; run == nil || run.Program.Loop != "" {
		return false
	}
	for c = c.Parent; c != nil && c.Waiting == 1; {
		c = c.Parent
	}
	return c == nil
}

// Attempts bounds the processor time that each user's read-ahead may waste. The zero value is ready.
type Attempts struct {
	mu     sync.Mutex
	byUser map[string]int
}

const (
	maxAttempts = 2 // of one user at a time
	// An attempt that predicts nothing still counts for missPenalty times its duration, up to maxMissPenalty.
	missPenalty, maxMissPenalty = 50, time.Second
)

// begin starts an attempt, or returns nil if the user has too many under way. The caller must call end once.
func (a *Attempts) begin(user string) (end func(foresaw bool)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.byUser[user] == maxAttempts {
		return nil
	}
	if a.byUser == nil {
		a.byUser = map[string]int{}
	}
	a.byUser[user]++
	began := time.Now()
	return func(foresaw bool) {
		penalty := min(missPenalty*time.Since(began), maxMissPenalty)
		if foresaw {
			penalty = 0
		}
		time.AfterFunc(penalty, func() {
			a.mu.Lock()
			defer a.mu.Unlock()
			if a.byUser[user]--; a.byUser[user] == 0 {
				delete(a.byUser, user)
			}
		})
	}
}
