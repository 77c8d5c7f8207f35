package catalog

import (
	"context"

	"github.com/fermata/fermata/protocol"
)

// A Personal source has tools that depend on the user's account. They enter the catalogue,
// in place of the tools that everyone sees, when that user first needs them.
type Personal interface {
	// Pending reports whether user may have tools that have yet to be fetched. It does no I/O.
	Pending(user string) bool
	// Fetch brings in the tools of a call's user. If that takes an account, it returns a
	// [*protocol.LinkRequired] or, for a call of no execution, NOT_LINKED.
	Fetch(ctx context.Context, call *protocol.Invocation) error
}

// Presume returns the full name that a [Personal] source's tool would have once the user's tools are fetched. ok is false
// if the caller could not see such a tool.
func (v View) Presume(source, nameOrAlias string) (fullName string, ok bool) {
	s := v.source(source)
	if s == nil || reserved(nameOrAlias) {
		return "", false
	}
	read := protocol.Tool{ToolDefinition: protocol.ToolDefinition{Name: nameOrAlias, Metadata: protocol.ToolMetadata{OperationType: protocol.Read}}}
	entry, err := newEntry(&Source{Name: s.name, Destination: s.destination}, read)
	if err != nil || !v.shows(entry) {
		return "", false
	}
	return entry.FullName(), true
}
