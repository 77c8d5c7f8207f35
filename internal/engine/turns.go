package engine

import (
	"sync"
	"time"
)

// turns lets one goroutine at a time at an execution. There is no goroutine for it: whoever
// brings news takes a turn, and goes on with the job that comes of it. So a script that makes
// one call after another wakes no other thread, which would cost more than the call's own work.
type turns struct {
	turn chan struct{} // full while somebody has it, and for good once the execution has gone
	mail chan func()   // for whoever has the turn, or takes it next
	gone chan struct{} // closed when it has left memory

	// door orders a sender's try for the turn and its holder's last look at the mail, so that one sees the other.
	door sync.Mutex

	kept    job // for whoever has the turn to do afterwards
	alarm   *time.Timer
	ringsAt time.Time
}

// newTurns gives the first turn to its caller.
func newTurns() turns {
	turn := make(chan struct{}, 1)
	turn <- struct{}{}
	return turns{turn: turn, mail: make(chan func(), 16), gone: make(chan struct{})}
}

func (t *turns) tryTurn() bool {
	t.door.Lock()
	defer t.door.Unlock()
	select {
	case t.turn <- struct{}{}:
		return true
	default:
		return false
	}
}

// endTurn reports whether mail has come that nobody may have been summoned for.
func (t *turns) endTurn() (unread bool) {
	t.door.Lock()
	defer t.door.Unlock()
	<-t.turn
	return len(t.mail) > 0
}

// post has f called in a turn, unless the execution leaves memory first.
func (x *execution) post(f func()) {
	x.postLazily(f)
	x.summon()
}

// postLazily is post for what can wait until the next turn.
func (x *execution) postLazily(f func()) {
	select {
	case x.mail <- f:
		return
	default:
		x.summon()
	}
	select {
	case x.mail <- f:
	case <-x.gone:
	}
}

// nudge has the execution look at its flags and the time. It never blocks.
func (x *execution) nudge() {
	select {
	case x.mail <- func() {}:
	default:
	}
	x.summon()
}

// summon sees to it that somebody will read the mail.
func (x *execution) summon() {
	if x.tryTurn() {
		x.engine.crew.run(x.attend)
	}
}

// bring is post for a job's last act.
func (x *execution) bring(f func()) job {
	if x.postLazily(f); !x.tryTurn() {
		return nil
	}
	return x.attend()
}

// awaitTurn reports false if the execution leaves memory first.
func (x *execution) awaitTurn() bool {
	if x.tryTurn() {
		return true
	}
	select {
	case x.turn <- struct{}{}:
		return true
	case <-x.gone:
		return false
	}
}

// attend uses the caller's turn and gives it up. It returns what the caller should do next, if anything.
func (x *execution) attend() job {
	for {
		x.readMail()
		if !x.advance() {
			x.depart()
			return nil
		}
		x.setAlarm()
		next := x.kept
		x.kept = nil
		if unread := x.endTurn(); !unread || !x.tryTurn() {
			return next
		}
		x.engine.crew.run(next)
	}
}

// readMail takes all that has come, so that it shares one step and one commit.
func (x *execution) readMail() {
	x.charge(time.Now())
	for range len(x.mail) {
		(<-x.mail)()
	}
}

// spawn has j done outside the turn. The last of a turn's jobs is kept for the goroutine that has the turn.
func (x *execution) spawn(j job) {
	x.handOff()
	x.kept = j
}

// handOff lets the kept job start now, which it should before the turn waits for anything.
func (x *execution) handOff() {
	x.engine.crew.run(x.kept)
	x.kept = nil
}

// setAlarm leaves alone a timer that would only ring early, since setting one wakes a thread.
func (x *execution) setAlarm() {
	due, now := x.nextAlarm(), time.Now()
	if !due.Before(x.ringsAt) && now.Before(x.ringsAt) {
		return
	}
	wait := due.Sub(now)
	x.ringsAt = now.Add(wait) // by the monotonic clock, which due may lack
	if x.alarm == nil {
		x.alarm = time.AfterFunc(wait, x.nudge)
	} else {
		x.alarm.Reset(wait)
	}
}

func (x *execution) depart() {
	if x.alarm != nil {
		x.alarm.Stop()
	}
	x.handOff()
	x.stopWork()
	x.engine.evict(x)
}
