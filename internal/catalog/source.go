package catalog

import (
	"encoding/json"

	"github.com/fermata/fermata/protocol"
)

// A Source is a named set of tools.
type Source struct {
	Name string
	// Destination tells this source from another of the same name. It holds no credentials.
	Destination string
	Approval    protocol.ApprovalMode
	Tools       []protocol.Tool
	// Instructions are the upstream's guidance for a model, about all its tools.
	Instructions string
	// Definitions are schemas that the tools' schemas share, as "#/$defs/<name>".
	Definitions map[string]json.RawMessage
	// Unlisted, if set, makes the tool for a name that is not among Tools. It is for an
	// upstream that does not announce all that it can do. Policy judges it by that name.
	Unlisted func(name string) protocol.Tool
	Fetch    *Fetch // may be nil
	// ChecksResults promises that the handlers return only JSON that passed [protocol.CheckValue],
	// so the engine need not check a large result again.
	ChecksResults bool
	// ReadAhead lets its reads be sent before a script asks for them, so some may turn out to be unneeded.
	ReadAhead bool

	// The rest concerns only a source that is registered at run time.

	// Owner is the one user who sees the source. Empty is everyone.
	Owner string
	// Origin says what registers it, such as "service" or "provider:<id>". Only a source
	// of the same Origin replaces it.
	Origin string
	// InFront makes it override, for its Owner only, the configured source with the same
	// Name and Destination, for as long as that exists.
	InFront bool
}
