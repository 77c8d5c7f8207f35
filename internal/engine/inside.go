package engine

import (
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/state"
)

// isDelegated reports whether c is a call to a tool that is [journal.Inside], and has its child.
func isDelegated(c *state.Call) bool {
	return c.Decision.Destination == journal.Inside && len(c.Inner) > 0
}

// takeChildResult does the work of a delegated call's handler, which a restart has lost.
func (x *execution) takeChildResult(c *state.Call) {
	switch result := c.Inner[0].Result; {
	case result == nil: // the child's end routes c again
	case result.Withdrawn:
		x.fail(c, errWithdrawn)
	default:
		x.settle(c, journal.Result{Value: result.Value, Err: result.Err})
	}
}
