package engine

import (
	"context"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/fermata/fermata/internal/budget"
	"github.com/fermata/fermata/internal/budget/wait"
	"github.com/fermata/fermata/internal/catalog"
	"github.com/fermata/fermata/internal/engine/activity"
	"github.com/fermata/fermata/internal/engine/discovery"
	"github.com/fermata/fermata/internal/engine/history"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/plan"
	"github.com/fermata/fermata/internal/engine/request"
	"github.com/fermata/fermata/internal/engine/state"
	"github.com/fermata/fermata/protocol"
)

// idleTime is how long a paused execution stays in memory, and this process its owner.
const idleTime = 30 * time.Second

// An execution is a journal that this process owns, and the work under way for it.
// Only the goroutine in [execution.run] touches it. Others send to it, or set its atomic flags.
type execution struct {
	*state.State
	engine *Engine
	user   string
	viewer discovery.Viewer

	inbox    chan func()   // functions for the goroutine in run to call
	stepped  chan func()   // finished steps; unbuffered, so a step knows whether run took over its VM
	woken    wait.Notifier // notified when an atomic flag changes
	unloaded chan struct{} // closed when it has left memory

	unwanted, hasSignals atomic.Bool
	listed               atomic.Bool // the stored status is current

	programs map[*state.Run]*program
	lookups  lookups
	activity activity.Reporter

	stopLooking context.CancelFunc // set while a plan is being made
	readAhead   plan.ReadAhead

	waiters     []*waiter
	attachments []*attachment
	offers      map[*state.Question]offer
	reported    int // the value of [execution.news] when a reply last reported a pause
	announced   int // the value of [execution.news] when a pause event was last published
	idleSince   time.Time

	routing
	commits
	memory
}

func newExecution(e *Engine, record journal.Record, s *state.State, tools *catalog.Catalog) *execution {
	return &execution{
		State: s, engine: e, user: record.User, announced: record.Length - s.Foresight,
		viewer: discovery.Viewer{Directory: &e.directory, Catalog: tools, Caller: s.Start.Caller, Rules: s.ToolRules},
		inbox:  make(chan func(), 16), stepped: make(chan func()), woken: wait.NewNotifier(), unloaded: make(chan struct{}),
		programs: map[*state.Run]*program{}, lookups: lookups{answers: maps.Clone(s.Lookups)},
		activity: activity.NewReporter(e.options.Observer, s, record.User), offers: map[*state.Question]offer{},
		routing: routing{taskOf: map[*state.Call]*task{}, withheld: map[*state.Call]bool{}, parkedUntil: map[*state.Call]time.Time{}},
		commits: commits{record: record},
		memory:  memory{account: e.options.Budget.Open(record.User, budget.Held), counted: s.Size, freed: s.Dropped, inherited: s.Start.Inheritance.Size()},
	}
}

// run owns the execution until it leaves memory. Steps and tool handlers run on other goroutines, and send their results.
func (x *execution) run() {
	defer x.unload()
	alarm := time.NewTimer(time.Hour)
	defer alarm.Stop()
	for x.advance() {
		alarm.Reset(time.Until(x.nextAlarm()))
		var event, step func()
		select {
		case event = <-x.inbox:
		case step = <-x.stepped:
		case <-x.woken:
		case <-alarm.C:
		}
		x.stopMeters()
		if event != nil {
			event()
		}
		// Drain the inbox, so that its events share one commit and a step's logs and lookups precede its outcome.
		for range len(x.inbox) {
			(<-x.inbox)()
		}
		if step != nil {
			step()
		}
	}
}

// send runs f on the execution's goroutine, unless the execution leaves memory first.
func (x *execution) send(f func()) {
	select {
	case x.inbox <- f:
	case <-x.unloaded:
	}
}

// Wake makes the execution look at its flags and the time. It never blocks.
func (x *execution) Wake() { x.woken.Notify() }

// Unloaded is closed when the execution has left memory.
func (x *execution) Unloaded() <-chan struct{} { return x.unloaded }

// advance does all that can be done now, and reports whether the execution stays in memory.
func (x *execution) advance() bool {
	now := time.Now()
	if x.hasSignals.Swap(false) {
		_ = x.readSignals() // on failure the sweep retries, and the senders keep waiting
	}
	x.enforceDeadlines(now)
	x.unrouted, x.parked = append(x.unrouted, x.parked...), nil
	for again := true; again; again = len(x.unrouted) > 0 && x.checking == nil {
		x.routeAll()
		x.offerQuestions()
	}
	x.startQueued()
	x.throwDenials()
	x.startSteps(now)

	status := x.status()
	x.tellWatchers(false)
	x.prepareReplies(status, now)
	leaving := x.shouldLeave(status, now)
	saved := x.commitIfNeeded(status, leaving, now)
	if x.lost || leaving && (saved || x.engine.stopping.Load()) {
		return false
	}
	if exhausted := x.countMemory(); exhausted {
		x.conclude(x.Root, journal.Result{Err: errServerMemory})
		return x.advance()
	}
	x.serveListings(status)
	x.startMeters()
	return true
}

func (x *execution) status() protocol.Status {
	switch {
	case x.Pending == 0:
		return x.Root.Result.Status
	case len(x.Open) > 0 && x.atWork() == 0 && len(x.queued)+len(x.parked) == 0 && x.checking == nil && !x.computing():
		return protocol.StatusPaused
	}
	return protocol.StatusRunning
}

// waits reports whether the execution is paused or asleep, and so needs no owner for now.
func (x *execution) waits(status protocol.Status) bool {
	return status == protocol.StatusPaused || x.SleepsUntil() > 0 && !x.computing()
}

// draining reports whether a shutdown wants the execution to stop at its next pause.
func (x *execution) draining() bool { return x.engine.draining.Load() && x.Start.Pausable }

// shouldLeave reports whether the execution can leave memory after a commit.
func (x *execution) shouldLeave(status protocol.Status, now time.Time) bool {
	e := x.engine
	if status.Ended() || e.stopping.Load() {
		return true
	}
	// A waiter whose reply is ready is answered by this commit, so it is no reason to stay.
	awaited := slices.ContainsFunc(x.waiters, func(w *waiter) bool { return w.view == nil })
	writing := slices.ContainsFunc(x.tasks, func(t *task) bool { return !t.resumable })
	if !x.waits(status) || writing || !x.draining() && (awaited || len(x.offers) > 0) {
		x.idleSince = time.Time{}
		return false
	}
	if x.idleSince.IsZero() {
		x.idleSince = now
		x.unwanted.Store(false)
		e.idle.Add(x, struct{}{})
		for _, r := range x.Runs {
			x.program(r).rest()
		}
	}
	// A long sleep unloads at once, unless the execution was just loaded for a request that has yet to arrive.
	sleepsLong := (x.committed || len(x.unsaved) > 0 || x.owesReply()) && x.SleepsUntil() > now.Add(idleTime).UnixMilli()
	return e.draining.Load() || x.unwanted.Load() || x.worthUnloading() || sleepsLong || now.Sub(x.idleSince) >= idleTime
}

// unload releases workers, cancels handlers and withdraws live callbacks. It writes nothing to the journal.
func (x *execution) unload() {
	if x.checking != nil {
		x.checking.cancel()
	}
	if x.stopLooking != nil {
		x.stopLooking()
	}
	x.readAhead.Stop()
	for _, p := range x.programs {
		p.stop()
	}
	for _, t := range x.tasks {
		t.cancel()
	}
	for _, offered := range x.offers {
		offered.withdraw(request.ErrLeftOpen)
	}
	x.engine.unregister(x)
}

// write appends an entry to the journal. It is on disk after the next commit.
func (x *execution) write(e journal.Entry) {
	e.At = time.Now().UnixMilli()
	var asked *state.Question
	if c := x.Calls[e.Call]; c != nil {
		asked = c.Question
	}
	x.Apply(&e)
	if offered, isOffered := x.offers[asked]; isOffered && !asked.IsOpen() {
		offered.withdraw(nil)
		delete(x.offers, asked)
	}
	x.unsaved, x.unsavedBytes = append(x.unsaved, e), x.unsavedBytes+e.Size()
	x.report(&e)
}

// length counts the journal's entries, including the unsaved ones.
func (x *execution) length() int { return x.record.Length + len(x.unsaved) }

// news counts the journal's entries, except those from looking ahead. A change means that clients have something new to see.
func (x *execution) news() int { return x.length() - x.Foresight }

// limits returns the server's limits, lowered by any that the starting request set.
func (x *execution) limits() Limits {
	limits := x.engine.Limits()
	if memory := x.Start.Memory; memory > 0 {
		limits.Memory = min(limits.Memory, memory)
	}
	if calls := x.Start.LLMCalls; calls != nil {
		limits.LLMCalls = min(limits.LLMCalls, *calls)
	}
	return limits
}

// report passes a new entry to the audit sink and the observer. It runs before the entry's commit, so after a crash they
// may see an event twice, but they never miss one that had a visible effect.
func (x *execution) report(e *journal.Entry) {
	x.engine.audit(x.State, e, x.length()-1)
	x.activity.Applied(e)
}

func (e *Engine) audit(s *state.State, entry *journal.Entry, position int) {
	if e.options.Audit == nil {
		return
	}
	if event, ok := history.AuditEvent(s, entry, position); ok {
		if err := e.options.Audit.Write(context.Background(), event); err != nil {
			e.options.Logger.Error("the audit sink missed an event, which the store still has", "event", event.ID, "error", err)
		}
	}
}
