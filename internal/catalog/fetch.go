package catalog

import (
	"encoding/json"

	"github.com/fermata/fermata/protocol"
)

// A Fetch is a tool that reads a link. It is found by name, but is not listed among its source's tools.
type Fetch struct {
	protocol.Tool
	Reach ReachFunc
}

// A ReachFunc says which other tool calls a fetch is equivalent to, or refuses the fetch. It does no I/O.
type ReachFunc func(user string, args json.RawMessage) (Reach, error)

// A Reach is what policy must allow before a link is read.
type Reach struct {
	// Calls are the calls of the source's other tools that the upstream may treat the request as.
	Calls []Call
	// Caution, if set, is why the read counts as one that requires approval.
	Caution string
}

// A Call is a call of a tool of the same source. Any scalar in its arguments may be a string, as in a URL.
type Call struct {
	Tool string
	Args json.RawMessage
}
