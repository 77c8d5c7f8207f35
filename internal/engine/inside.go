package engine

import (
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/state"
)

// isDelegated reports whether c's tool only runs a child program (see [journal.Inside]), and that child has started.
func isDelegated(c *state.Call) bool {
	return c.Decision.Destination == journal.Inside && len(c.Inner) > 0
}

// takeChildResult settles a delegated call with its child's result, in place of the handler that a restart lost.
func (x *execution) takeChildResult(c *state.Call) {
	switch result := c.Inner[0].Result; {
	case result == nil: // c is routed again when the child ends
	case result.Withdrawn:
		x.fail(c, errWithdrawn)
	default:
		x.settle(c, journal.Result{Value: result.Value, Err: result.Err})
	}
}
