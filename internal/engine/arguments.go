package engine

import (
	"strings"

	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/state"
	"github.com/fermata/fermata/internal/schema"
	"github.com/fermata/fermata/protocol"
)

// adoptArguments gives c the arguments that policy judged, so that those are what is shown, granted
// and sent. It reports false if it had to fail the call.
func (x *execution) adoptArguments(c *state.Call, accepted schema.Accepted) bool {
	if decided := c.Decision.Action != ""; decided && accepted.Normalized != nil { // a person may have approved the old arguments
		x.giveUp(c, protocol.Errorf(protocol.CodeInvalidArguments, "%s has changed, and the arguments no longer fit it", c.Tool))
		return false
	} else if decided {
		return true
	}
	if accepted.Normalized != nil {
		x.write(journal.Entry{Call: c.ID, Normalized: accepted.Normalized})
	}
	if accepted.Undeclared == nil {
		return true
	}
	message := c.Tool + " may ignore what its schema lacks: " + strings.Join(accepted.Undeclared, ", ")
	if warning := (protocol.LogEntry{Level: "warn", Message: message}); !x.HasLogged(warning) {
		x.publish(c, protocol.Event{Log: &warning})
	}
	return true
}
