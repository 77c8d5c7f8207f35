package engine

import (
	"github.com/fermata/fermata/internal/budget"
	"github.com/fermata/fermata/internal/engine/request"
)

// Resident counts the executions in memory.
func (e *Engine) Resident() int {
	e.mu.Lock()
	defer e.mu.Unlock()
	return len(e.resident)
}

// overloaded reports whether a new execution of user is to be refused.
func (e *Engine) overloaded(user string) bool {
	e.mu.Lock()
	own, all := e.residentOf[user], len(e.resident)
	e.mu.Unlock()
	if all >= maxResident || budget.HasShare(own, all, maxResident) || !e.options.Budget.Fits(user, 0) {
		return true
	}
	// Replays bypass this check, so the queue can exceed its limit. A user with nothing queued is still admitted.
	own, all = e.options.Scripts.Queued(user)
	return budget.HasShare(own, all, maxQueued)
}

// register makes x resident. The caller then runs it, or calls [Engine.unregister].
func (e *Engine) register(x *execution) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.draining.Load() {
		x.releaseMemory()
		return request.ErrShuttingDown
	}
	x.account.Set(x.footprint())
	e.resident[x.ID] = x
	e.residentOf[x.user]++
	e.executions.Add(1)
	return nil
}

func (e *Engine) unregister(x *execution) {
	e.idle.Remove(x)
	x.releaseMemory()
	e.mu.Lock()
	delete(e.resident, x.ID)
	if e.residentOf[x.user]--; e.residentOf[x.user] == 0 {
		delete(e.residentOf, x.user)
	}
	e.mu.Unlock()
	close(x.unloaded)
	e.executions.Done()
}

// findResident returns nil if the execution is not in memory.
func (e *Engine) findResident(id string) *execution {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.resident[id]
}

// findOrLock returns the execution if it is in memory. Otherwise the caller alone may adopt it, until it calls unlock.
func (e *Engine) findOrLock(id string) (x *execution, unlock func()) {
	for {
		e.mu.Lock()
		x, other := e.resident[id], e.adopting[id]
		if x == nil && other == nil {
			mine := make(chan struct{})
			e.adopting[id] = mine
			unlock = func() {
				e.mu.Lock()
				defer e.mu.Unlock()
				delete(e.adopting, id)
				close(mine)
			}
		}
		e.mu.Unlock()
		if x != nil || unlock != nil {
			return x, unlock
		}
		<-other
	}
}

func (e *Engine) wakeAll() {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, x := range e.resident {
		x.Wake()
	}
}

// notifyOfSignals makes an execution read its stored signals. It reports false if the execution is not in memory.
func (e *Engine) notifyOfSignals(id string) bool {
	x := e.findResident(id)
	if x != nil {
		x.hasSignals.Store(true)
		x.Wake()
	}
	return x != nil
}
