// Package crashloop decides whether to resume an execution that may have taken its process down.
//
// An execution that was at work when its process died is a suspect. Each attempt to resume a suspect is committed first,
// and stops counting once the execution makes progress. An execution fails if it was the only suspect in two crashes.
// Other repeat suspects are resumed one at a time, and fail after two crashes in such isolated attempts.
package crashloop

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/fermata/fermata/internal/engine/history"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/state"
	"github.com/fermata/fermata/protocol"
	"github.com/fermata/fermata/sandbox"
)

// backoff delays a suspect's last attempt, so that no execution is blamed if the process dies at every start anyway.
const backoff = 2 * time.Second

// Err ends an execution that is not resumed.
var Err = protocol.Errorf(protocol.CodeSandboxCrashed, "the server died twice while this execution was at the same point, so it was not resumed again").
	WithHint("Its next step may need too much memory. Change the script, and continue from the completed calls with resumeFromState.")

// HasWork reports whether a call, a timer or an expiry is waiting for the execution's owner.
func HasWork(s *state.State) bool {
	if s.NextDue() <= time.Now().UnixMilli() {
		return true
	}
	for _, c := range s.Calls {
		if c.Result == nil && c.Question == nil && c.Run == nil && c.Waiting == 0 && c.Op != sandbox.OpTimer {
			return true
		}
	}
	return false
}

// atWork is false for an execution that only waits for an answer or a timer.
func atWork(x history.Stored) bool {
	behind := slices.ContainsFunc(x.State.Runs, func(r *state.Run) bool { return r.Progress.Steps <= len(r.Results) })
	return x.State.Root.Result == nil && (x.HasSignals || behind || HasWork(x.State))
}

// Headway measures progress: it grows with each result, question, answer and new timer. A timer's firing does not count,
// since that happens in every attempt.
func Headway(s *state.State) int {
	count := 2*len(s.Questions) - len(s.Open)
	for _, c := range s.Calls {
		if c.Result != nil || c.Op == sandbox.OpTimer {
			count++
		}
	}
	return count
}

// A Verdict says how to adopt an execution. The zero value is for one that is no suspect.
type Verdict struct {
	Defer, Fail bool
	// Attempt, if set, must be committed before any work. Done must be called once it is over.
	Attempt *journal.Attempt
	Done    func()
}

// A Guard keeps track of suspects. Only the goroutine that sweeps the store may call Survey.
type Guard struct {
	History *history.Reader
	Node    func() string // this process's name as an owner
	Wake    func()        // starts another sweep of the store
	Passive bool          // the process runs only what it is asked about

	// suspects counts each dead node's suspects, stopping at two. Survey replaces the map at each sweep.
	suspects map[string]func() int

	mu       sync.Mutex
	isolated bool                 // a repeat suspect is being tried now
	waiting  map[string]time.Time // the repeat suspects, and when each may be tried
}

// orphaned reports whether the execution's owner died with it.
func (g *Guard) orphaned(r journal.Record) bool {
	return r.Owner != "" && !r.Owned && r.Owner != g.Node()
}

// Judge decides how to adopt x. A repeat suspect is deferred, unless the sweep is asking and no other is being tried.
func (g *Guard) Judge(x history.Stored, sweeping bool) Verdict {
	if !g.orphaned(x.Record) || !atWork(x) {
		return Verdict{}
	}
	wasAlone := func() bool { return sweeping && g.suspects[x.Owner] != nil && g.suspects[x.Owner]() == 1 }
	next := &journal.Attempt{Headway: Headway(x.State)}
	var attempts, alone, isolated int
	for i := range x.Entries {
		if a := x.Entries[i].Attempt; a != nil && a.Headway == next.Headway {
			attempts++
			if a.Alone {
				alone++
			} else if a.Isolated {
				isolated++
			}
		}
	}
	switch next.Isolated = attempts > 0; {
	case attempts == 0:
		next.Alone = wasAlone()
	case isolated >= 2, attempts == alone && wasAlone():
		return Verdict{Fail: true}
	case g.Passive:
	case sweeping && g.isolate(x.ID, time.Duration(isolated)*backoff):
		return Verdict{Attempt: next, Done: g.release}
	default:
		return Verdict{Defer: true}
	}
	return Verdict{Attempt: next, Done: func() {}}
}

// Survey groups the due executions by their dead owner. Call it before adopting any of them.
func (g *Guard) Survey(ctx context.Context, due []journal.Record) {
	orphans, waiting := map[string][]journal.Record{}, map[string]time.Time{}
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, record := range due {
		if g.orphaned(record) {
			orphans[record.Owner] = append(orphans[record.Owner], record)
		}
		if from, ok := g.waiting[record.ID]; ok {
			waiting[record.ID] = from
		}
	}
	g.suspects, g.waiting = map[string]func() int{}, waiting
	for node, records := range orphans {
		g.suspects[node] = sync.OnceValue(func() int { return g.countSuspects(ctx, records) })
	}
}

// countSuspects counts the orphans that were at work, stopping at two. One that is unreadable or has changed counts too.
func (g *Guard) countSuspects(ctx context.Context, orphans []journal.Record) (count int) {
	if len(orphans) == 1 {
		return 1
	}
	for _, orphan := range orphans {
		x, err := g.History.Load(ctx, protocol.Caller{User: orphan.User}, orphan.ID)
		if err != nil || x.Length != orphan.Length || atWork(x) {
			if count++; count == 2 {
				break
			}
		}
	}
	return count
}

// isolate reports whether a repeat suspect may be tried now. Then no other may until release.
func (g *Guard) isolate(id string, delay time.Duration) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if _, known := g.waiting[id]; !known {
		g.waiting[id] = time.Now().Add(delay)
		time.AfterFunc(delay, g.Wake)
	}
	if g.defersLocked(id) {
		return false
	}
	g.isolated = true
	return true
}

// Defers reports whether [Guard.Judge] would defer an execution again, which spares the sweep reading its journal.
func (g *Guard) Defers(id string) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.defersLocked(id)
}

func (g *Guard) defersLocked(id string) bool {
	from, known := g.waiting[id]
	return known && (g.isolated || time.Now().Before(from))
}

func (g *Guard) release() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.isolated = false
	g.Wake()
}
