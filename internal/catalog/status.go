package catalog

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/fermata/fermata/protocol"
)

// maxLoadWait is how long a search, a listing or a description waits for sources to load.
const maxLoadWait = 10 * time.Second

// Expect declares a source as loading. One that has tools from the same destination stays as it is.
func (c *Catalog) Expect(name, destination string) {
	c.server.change(name, func(old *source) *source {
		if old != nil && old.destination == destination && !old.absent() {
			return old
		}
		return &source{name: name, destination: destination, state: protocol.SourceLoading, toolset: newToolset(nil)}
	})
}

// Fail marks a source as down. It keeps any tools that it has. Callers will read err.
func (c *Catalog) Fail(name string, err error) {
	c.server.change(name, func(old *source) *source {
		if old == nil {
			return nil
		}
		return &source{name: name, destination: old.destination, state: protocol.SourceDown, failure: err.Error(), toolset: old.toolset}
	})
}

// Remove drops a source.
func (c *Catalog) Remove(name string) {
	c.server.change(name, func(*source) *source { return nil })
	c.server.meanings.Load().catchUp()
}

// Status describes a source, counting all its tools whoever asks.
func (c *Catalog) Status(sourceNameOrAlias string) (protocol.SourceStatus, bool) {
	s := c.View(protocol.Caller{}, nil).source(sourceNameOrAlias)
	if s == nil {
		return protocol.SourceStatus{}, false
	}
	return s.status(s.name, len(s.entries)), true
}

// Await waits while a source is loading, or until ctx ends, and returns its [Catalog.Status].
// That is zero if there is no such source.
func (c *Catalog) Await(ctx context.Context, sourceNameOrAlias string) protocol.SourceStatus {
	c.View(protocol.Caller{}, nil).await(ctx, sourceNameOrAlias)
	status, _ := c.Status(sourceNameOrAlias)
	return status
}

func (v View) await(ctx context.Context, nameOrAlias string) {
	for s := v.source(nameOrAlias); s != nil && s.state == protocol.SourceLoading; s = v.source(nameOrAlias) {
		select {
		case <-s.replaced:
		case <-ctx.Done():
			return
		}
	}
}

// loaded returns the visible sources among those named, or all given none, once they have
// loaded or had their time.
func (v View) loaded(ctx context.Context, namesOrAliases ...string) ([]aliased, error) {
	unwanted := func(s aliased) bool {
		return len(namesOrAliases) > 0 && !slices.ContainsFunc(namesOrAliases, s.isCalled)
	}
	waiting, cancel := context.WithTimeout(ctx, maxLoadWait)
	defer cancel()
	for _, s := range slices.DeleteFunc(v.sources(), unwanted) {
		v.await(waiting, s.name)
	}
	return slices.DeleteFunc(v.sources(), func(s aliased) bool { return unwanted(s) || !v.showsSource(s.source) }), context.Cause(ctx)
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

func (s *source) status(name string, tools int) protocol.SourceStatus {
	return protocol.SourceStatus{Name: name, State: s.state, Tools: tools, Error: s.failure}
}
