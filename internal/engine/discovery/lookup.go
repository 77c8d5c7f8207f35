package discovery

import (
	"context"
	"strings"
	"time"

	"github.com/fermata/fermata/internal/catalog"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/protocol"
	"github.com/fermata/fermata/sandbox"
)

// SourceWait is how long a script waits for a source to load, at no cost to its time budget.
const SourceWait = time.Minute

// tentativeWait is shorter, since the script may never reach the call.
const tentativeWait = 3 * time.Second

// Prepare waits for the source of a script's lookup to load, and fetches the user's own tools there.
func (v Viewer) Prepare(ctx context.Context, query sandbox.Query) {
	all, wait := v.All(), SourceWait
	if query.Tentative {
		wait = tentativeWait
	}
	if _, known := all.Source(query.Source); known && query.Name == "" && !query.List {
		return
	}
	if status, _ := all.Status(query.Source); status.State == protocol.SourceLoading {
		v.Demand(status.Name)
		waiting, cancel := context.WithTimeout(ctx, wait)
		defer cancel()
		all.Await(waiting, query.Source)
	}
	if personal := v.unfetched(query.Source); personal != nil {
		_ = v.fetch(ctx, personal) // the call will fail in the same way, and say why
	}
}

// Lookup answers a script's question about a name in api.
func (v Viewer) Lookup(query sandbox.Query, scope *journal.Scope) sandbox.Names {
	v = v.In(scope)
	tools := v.Tools(scope)
	if query.Name != "" && v.unfetched(query.Source) != nil {
		if _, listed := v.All().Resolve(query.Source, query.Name); !listed {
			tool, found := tools.Presume(query.Source, query.Name)
			return sandbox.Names{Found: found, Tool: tool}
		}
	}
	switch unavailable := v.Unavailable(query.Source); {
	case unavailable != nil && query.Source != "" && (query.List || query.Name != ""):
		return sandbox.Names{Unavailable: unavailable}
	case query.List:
		return sandbox.Names{Found: true, Names: tools.List(query.Source)}
	case query.Name == "":
		if _, found := tools.Source(query.Source); found || v.beyondRights(query, scope) != nil {
			return sandbox.Names{Found: true}
		}
		return sandbox.Names{Names: tools.Nearest("", query.Source)}
	}
	if tool, found := tools.Resolve(query.Source, query.Name); found {
		return sandbox.Names{Found: true, Tool: tool.FullName()}
	}
	return sandbox.Names{Names: tools.Nearest(query.Source, query.Name), Unavailable: v.beyondRights(query, scope)}
}

// beyondRights returns an error that explains why a saved script cannot see a name, if the caller's key is the reason.
func (v Viewer) beyondRights(query sandbox.Query, scope *journal.Scope) *protocol.Error {
	if scope.Reviewed() == "" {
		return nil
	}
	v.Caller.Sources = nil
	all := v.Tools(scope)
	_, found := all.Source(query.Source)
	if query.Name != "" {
		_, found = all.Resolve(query.Source, query.Name)
	}
	if !found {
		return nil
	}
	return protocol.Errorf(protocol.CodeBlocked, "%s.%s is not in the allow list of %s, and the caller's key does not reach it", query.Source, query.Name, scope.Script).
		WithHint("Add it to the list, which must name reads too for such a key.")
}

// Unavailable returns an error if the source exists, but has yet to give its tools.
func (v Viewer) Unavailable(source string) *protocol.Error {
	status, exists := v.All().Status(source)
	switch {
	case !exists || status.State == protocol.SourceReady || status.Tools > 0:
		return nil
	case status.State == protocol.SourceUnlinked:
		return protocol.Errorf(protocol.CodeNotLinked, "%s", status.Error)
	case status.State == protocol.SourceLoading:
		status.Error = "it is still loading"
	}
	return protocol.Errorf(protocol.CodeToolUnreachable, "the source %s is down: %s", status.Name, status.Error).
		WithHint("Nothing was sent to it. The server keeps trying, so run the script again later.")
}

// Find returns the tool that a person names as source.tool. It finds one that policy hides only if hiddenToo is set.
func (v Viewer) Find(ctx context.Context, fullName string, hiddenToo bool) (*catalog.Entry, error) {
	source, name, _ := strings.Cut(strings.TrimPrefix(fullName, "api."), ".")
	if source == "" || name == "" {
		return nil, protocol.Errorf(protocol.CodeInvalidParams, "%.100q is not the full name of a tool", fullName).WithHint("Give its source too, as in shop.refund.")
	}
	v.Prepare(ctx, sandbox.Query{Source: source, Name: name})
	view := v.Tools(nil).View
	if hiddenToo {
		view = v.All()
	}
	if tool, found := view.Resolve(source, name); found {
		return tool, nil
	}
	if down := v.Unavailable(source); down != nil {
		return nil, down
	}
	missing, nearest := protocol.Errorf(protocol.CodeToolNotFound, "there is no tool %.100q", fullName), view.Nearest(source, name)
	if _, known := view.Source(source); !known {
		nearest = view.Nearest("", source)
	}
	if len(nearest) == 0 {
		return nil, missing.WithHint("List or search the tools to see what there is.")
	}
	return nil, missing.WithHint("Did you mean %s?", strings.Join(nearest, " or "))
}
