// Package toolset is what a model sees of a server: the tools search, execute and wait, any tools that the operator
// exposes directly, and the text of their replies.
//
// Every byte here is paid for in a model's context, so each text has a budget. The package knows no transport, and neither
// runs an execution nor answers its callbacks.
package toolset

import (
	"cmp"

	"github.com/fermata/fermata/internal/engine"
	"github.com/fermata/fermata/protocol"
)

// minResultBytes is the smallest budget that leaves room for a result as well as its footer.
const minResultBytes = 4 << 10

// Options configure a [Toolset]. The zero value is ready to use.
type Options struct {
	// ResultBytes bounds the text of a reply; default 24 KiB.
	ResultBytes int
	// Direct names the tools to offer beside execute, as "shop.refund" or "shop.get*".
	Direct []string
}

// A Toolset is safe for concurrent use.
type Toolset struct {
	engine      *engine.Engine
	resultBytes int
	direct      []string
}

// New returns the tools of an engine.
func New(e *engine.Engine, options Options) *Toolset {
	return &Toolset{engine: e, resultBytes: max(cmp.Or(options.ResultBytes, 24<<10), minResultBytes), direct: options.Direct}
}

// A Client is a caller, with any tools and rules of its own.
type Client struct {
	Caller protocol.Caller
	Tools  []protocol.ToolDefinition
	Rules  *protocol.ToolRules
}

func (t *Toolset) toolsOf(c Client) (engine.Tools, error) {
	return t.engine.Tools(c.Caller, c.Tools, c.Rules)
}
