package engine

import (
	"slices"

	"github.com/fermata/fermata/internal/budget"
	"github.com/fermata/fermata/internal/engine/state"
	"github.com/fermata/fermata/protocol"
)

// An execution draws on the server's memory budget for all that it holds. As the budget fills, it
// first spills to the store and leaves memory when it pauses, then makes one call at a time, and
// fails only if it still grows.

const (
	// The approximate bytes of bookkeeping for an execution, and for each of its calls.
	executionOverhead, callOverhead = 8 << 10, 1 << 10
	// Less than this is not worth a commit or a replay to save.
	worthSpilling = 64 << 10
	// maxHeldRunning is the most bytes of results that an execution keeps for replay, even if the budget has room.
	maxHeldRunning = 48 << 20
)

// memory is the part of an execution that counts its bytes.
type memory struct {
	account   *budget.Account
	counted   int           // the journal's size when it was last counted
	freed     int           // bytes of the journal that are only on disk
	inherited int           // bytes of an earlier execution's calls, which the journal's size leaves out
	held      []*state.Call // the calls whose result values are in memory
	heldBytes int
	// undelivered holds the budget accounts of large results that their programs have yet to take. While such an account is
	// overdrawn, other large results wait, so a slow script cannot pile them up.
	undelivered map[*state.Call]*budget.Account
}

// footprint estimates the bytes that the execution holds. Unsaved entries count three times, as a commit copies them twice.
func (x *execution) footprint() int64 {
	return int64(executionOverhead+callOverhead*len(x.Calls)+x.Size+x.inherited-x.freed+2*x.unsavedBytes) + x.viewer.Catalog.Footprint()
}

func (x *execution) mustSpill() bool {
	return x.unsavedBytes > maxHeldRunning || x.unsavedBytes > worthSpilling && !x.engine.options.Budget.Ample()
}

// worthUnloading reports whether a paused execution should give its memory back at once.
// One that has just been adopted stays for the request that it was adopted for.
func (x *execution) worthUnloading() bool {
	served := x.committed || x.reported > 0
	return served && x.footprint() > worthSpilling && !x.engine.options.Budget.Ample()
}

// countMemory reports whether the execution has grown although the budget is exhausted.
func (x *execution) countMemory() (exhausted bool) {
	for c, account := range x.undelivered {
		if !x.awaitsDelivery(c) {
			account.Close()
			delete(x.undelivered, c)
		}
	}
	x.account.Set(x.footprint())
	grew := x.Size-x.counted > worthSpilling
	x.counted = x.Size
	return grew && x.Root.Result == nil && x.engine.options.Budget.Exhausted(x.user)
}

func (x *execution) releaseMemory() {
	for _, t := range x.tasks {
		t.account.Close()
	}
	for _, account := range x.undelivered {
		account.Close()
	}
	x.account.Close()
}

// holdResult keeps c's result in memory for a replay. t is the task that read it, or nil.
func (x *execution) holdResult(c *state.Call, t *task) {
	size := len(c.Result.Value)
	if size == 0 || c.Parent == nil || c.Parent.Run == nil {
		return
	}
	x.held, x.heldBytes = append(x.held, c), x.heldBytes+size
	if size > worthSpilling && t != nil && t.account != nil {
		if x.undelivered == nil {
			x.undelivered = map[*state.Call]*budget.Account{}
		}
		t.account.Set(0) // x.footprint counts these bytes now
		x.undelivered[c], t.account = t.account, nil
	}
}

// evictResults drops the values that only a replay would need, if all of the journal is stored.
func (x *execution) evictResults(status protocol.Status) {
	if len(x.unsaved) > 0 {
		return
	}
	if x.heldBytes > worthSpilling && (x.waits(status) || x.heldBytes > maxHeldRunning/2 || !x.engine.options.Budget.Ample()) {
		x.held = slices.DeleteFunc(x.held, func(c *state.Call) bool {
			if x.awaitsDelivery(c) {
				return false
			}
			x.heldBytes -= len(c.Result.Value)
			x.Evict(c)
			return true
		})
	}
	x.freed = x.Dropped
}
