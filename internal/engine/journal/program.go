package journal

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/fermata/fermata/protocol"
)

// A Program is what an execution runs: a script, or a Go loop that the engine knows by name.
type Program struct {
	Code    string          `json:"code,omitempty"`
	Loop    string          `json:"loop,omitempty"`
	Context json.RawMessage `json:"context,omitzero"`
	Scope   *Scope          `json:"scope,omitzero"`
	// Requested is a tool that the caller itself has asked to be called. It needs no approval
	// unless a rule says so. A child execution cannot claim this.
	Requested string `json:"requested,omitempty"`
}

// Inside is the Destination of a tool whose handler only returns the result of one
// [protocol.Host.Run]. Its call has no effect and carries no data away: the child's calls
// do, and each of those is judged and recorded.
//
// Once the child has begun, the journal has its code, and the handler is never run again.
// So the tool may change or go during a pause, and no second child repeats the first.
const Inside = "a script on this server"

// A Scope is the tools of a [Program]. An agent's only narrows what policy and the caller's key
// allow. A tool is named "shop.refund", or "shop.*" for all of a source's. A nil Scope has every tool.
type Scope struct {
	Tools []string `json:"tools"`
	// Ask has the tools that need approval whatever policy says, and how many milliseconds
	// that may take. Zero is the server's limit.
	Ask map[string]int64 `json:"ask,omitempty"`

	// Script and Allow are set, instead of the fields above, for a saved script with rights: its name and those rights. They
	// come from the [Decision] on its call, so that no program can claim them.
	Script string           `json:"-"`
	Allow  []protocol.Right `json:"-"`
}

// ScopeInside returns the scope of the script that the call starts, which is nil unless it has rights.
func (d *Decision) ScopeInside() *Scope {
	if len(d.Allow) == 0 {
		return nil
	}
	return &Scope{Script: d.Script, Allow: d.Allow}
}

// Reviewed returns the name of the saved script whose rights s has, or "".
func (s *Scope) Reviewed() string {
	if s == nil {
		return ""
	}
	return s.Script
}

// Narrows reports whether s is an agent's scope, which limits the program to s.Tools.
func (s *Scope) Narrows() bool { return s != nil && s.Script == "" }

// Has reports whether the tool with that full name is in the scope.
func (s *Scope) Has(tool string) bool {
	return !s.Narrows() || slices.Contains(s.Tools, tool) || slices.Contains(s.Tools, wholeSource(tool))
}

// Asks reports whether the tool with that full name is in Ask, and with what time.
func (s *Scope) Asks(tool string) (ms int64, asks bool) {
	if s == nil {
		return 0, false
	}
	if ms, asks = s.Ask[tool]; !asks {
		ms, asks = s.Ask[wholeSource(tool)]
	}
	return ms, asks
}

func wholeSource(tool string) string {
	source, _, _ := strings.Cut(tool, ".")
	return source + ".*"
}
