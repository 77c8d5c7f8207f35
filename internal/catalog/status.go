package catalog

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/fermata/fermata/internal/text/redact"
	"github.com/fermata/fermata/protocol"
)

// maxLoadWait is how long a search, a listing or a description waits for sources to load.
const maxLoadWait = 10 * time.Second

// Expect marks a source as loading. A source that already has tools from the same destination is left unchanged.
func (c *Catalog) Expect(name, destination string) {
	c.server.change(name, func(old *source) *source {
		if old != nil && old.destination == destination && !old.absent() {
			return old
		}
		return &source{name: name, destination: destination, state: protocol.SourceLoading, toolset: newToolset(nil)}
	})
}

// Fail marks a source as down, with [Catalog.SetState].
func (c *Catalog) Fail(name string, err error) { c.SetState(name, protocol.SourceDown, err.Error()) }

// SetState changes the state of a configured source, which keeps any tools that it has. failure is shown to callers.
func (c *Catalog) SetState(name string, state protocol.SourceState, failure string) {
	c.server.change(name, func(old *source) *source {
		if old == nil {
			return nil
		}
		return &source{
			name: name, destination: old.destination, state: state, failure: failure,
			toolset: old.toolset, unlisted: old.unlisted, fetch: old.fetch,
		}
	})
}

// Remove drops a source.
func (c *Catalog) Remove(name string) {
	c.server.change(name, func(*source) *source { return nil })
	c.server.embeddings.Load().catchUp()
}

// Status is [View.Status] with no caller's restrictions.
func (c *Catalog) Status(sourceNameOrAlias string) (protocol.SourceStatus, bool) {
	return c.View(protocol.Caller{}, nil).Status(sourceNameOrAlias)
}

// Await is [View.Await] with no caller's restrictions.
func (c *Catalog) Await(ctx context.Context, sourceNameOrAlias string) protocol.SourceStatus {
	return c.View(protocol.Caller{}, nil).Await(ctx, sourceNameOrAlias)
}

// Status describes a source, counting its hidden tools too.
func (v View) Status(sourceNameOrAlias string) (protocol.SourceStatus, bool) {
	restoring := v.catalog.server.registered.restoring() != nil // read this first, since restoring may end during the lookup
	switch s := v.source(sourceNameOrAlias); {
	case s != nil:
		return v.status(s, s.name, len(s.entries)), true
	case restoring:
		return protocol.SourceStatus{Name: sourceNameOrAlias, State: protocol.SourceLoading}, true
	}
	return protocol.SourceStatus{}, false
}

// Await waits while a source is loading, or until ctx ends, and returns its [View.Status].
// That is zero if there is no such source.
func (v View) Await(ctx context.Context, sourceNameOrAlias string) protocol.SourceStatus {
	for ctx.Err() == nil {
		change := v.catalog.server.registered.restoring()
		if s := v.source(sourceNameOrAlias); s != nil && s.state == protocol.SourceLoading {
			change = s.replaced
		} else if s != nil || change == nil {
			break
		}
		select {
		case <-change:
		case <-ctx.Done():
		}
	}
	status, _ := v.Status(sourceNameOrAlias)
	return status
}

// loaded returns the visible sources among those named, once they have loaded or the wait has
// timed out. Given no names, it waits for all, and returns those that are not registered.
func (v View) loaded(ctx context.Context, namesOrAliases ...string) ([]aliased, error) {
	waiting, cancel := context.WithTimeout(ctx, cmp.Or(v.wait, maxLoadWait))
	defer cancel()
	for _, name := range namesOrAliases {
		v.Await(waiting, name)
	}
	if len(namesOrAliases) > 0 {
		return v.showing(v.named(namesOrAliases)), context.Cause(ctx)
	}
	for _, s := range v.fixed() {
		v.Await(waiting, s.name)
	}
	v.catalog.AwaitRestored(waiting)
	return v.showing(v.fixed()), context.Cause(ctx)
}

// named returns the sources that go by any of the names, each once and in order.
func (v View) named(namesOrAliases []string) []aliased {
	found := slices.DeleteFunc(v.fixed(), func(s aliased) bool { return !slices.ContainsFunc(namesOrAliases, s.isCalled) })
	for _, name := range namesOrAliases {
		if s := v.source(name); s != nil && s.alias != "" && !slices.ContainsFunc(found, func(s aliased) bool { return s.isCalled(name) }) {
			found = append(found, aliased{s.alias, s})
		}
	}
	slices.SortFunc(found, byAlias)
	return found
}

// scope is [View.loaded] for a request's optional source.
func (v View) scope(ctx context.Context, source string) ([]aliased, error) {
	if source == "" {
		return v.loaded(ctx)
	}
	sources, err := v.loaded(ctx, source)
	if err == nil && len(sources) == 0 {
		err = notFound("source", source, v.Nearest("", source))
	}
	return sources, err
}

func notFound(kind, name string, nearest []string) error {
	err := protocol.Errorf(protocol.CodeNotFound, "there is no %s %.100q", kind, name)
	if len(nearest) == 0 {
		return err.WithHint("List or search the tools to see what there is.")
	}
	return err.WithHint("Did you mean %s?", strings.Join(nearest, " or "))
}

func (s aliased) isCalled(nameOrAlias string) bool {
	return s.alias == nameOrAlias || s.name == nameOrAlias
}

// absent reports whether the source's tools are not known.
func (s *source) absent() bool { return s.state != protocol.SourceReady && len(s.entries) == 0 }

func (v View) status(s *source, name string, tools int) protocol.SourceStatus {
	return protocol.SourceStatus{Name: name, State: s.state, Tools: tools, Error: v.failure(s)}
}

// failure returns why s is down. Only an admin, or the server itself, sees file paths in it.
func (v View) failure(s *source) string {
	if s.failure == "" || v.caller.User == "" || v.caller.Can(protocol.PermissionAdmin) {
		return s.failure
	}
	return redact.Paths(s.failure)
}
