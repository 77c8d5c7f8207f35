// Package catalog finds tools by name or by search, describes them and checks their arguments.
//
// Every source and tool has an alias that a script can write after a dot, whatever its
// real name. All reading goes through a [View], in which a tool that the caller may not
// use does not exist. The package calls no tool and decides no policy.
package catalog

import (
	"cmp"
	"fmt"
	"log/slog"
	"maps"
	"strings"
	"sync"
	"sync/atomic"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/fermata/fermata/internal/catalog/search"
	"github.com/fermata/fermata/protocol"
)

// A Catalog holds the tools of a server. It is safe for concurrent use, and reading takes no lock.
type Catalog struct {
	server *server
	client index[*source] // the tools of one execution; see [Catalog.With]
}

// server is the part of a catalogue that its overlays share.
type server struct {
	changing sync.Mutex
	current  atomic.Pointer[snapshot]
	meanings atomic.Pointer[meanings] // nil without an embedder
	logger   atomic.Pointer[slog.Logger]
}

// A snapshot never changes once it is published.
type snapshot struct {
	sources      index[*source]
	destinations map[string]string
}

// A source never changes once it is published.
type source struct {
	name, destination string
	state             protocol.SourceState
	failure           string
	replaced          chan struct{} // closed once a snapshot without it is published
	*toolset
}

// A toolset is the tools of a source as they were loaded.
type toolset struct {
	tools   index[*Entry]
	entries []*Entry // in the order of their aliases
	words   func() *search.Index
	shown   *lru.Cache[any, []bool] // by the key of a view; see [View.Keyed]
}

// New returns an empty catalogue.
func New() *Catalog {
	c := &Catalog{server: new(server)}
	c.server.current.Store(&snapshot{destinations: map[string]string{}})
	return c
}

// SetLogger says where warnings go; by default, to [slog.Default].
func (c *Catalog) SetLogger(logger *slog.Logger) { c.server.logger.Store(logger) }

// Add adds a source, or replaces the one of that name, and makes it ready. It sets each tool's
// Namespace, and its Destination if it has none. Schemas are not compiled until they are
// needed, and the tools are indexed for search in the background.
func (c *Catalog) Add(from protocol.Source) error {
	added, err := newSource(from)
	if err != nil {
		return fmt.Errorf("source %q: %w", from.Name, err)
	}
	c.server.change(from.Name, func(*source) *source { return added })
	go added.words()
	c.server.meanings.Load().catchUp()
	return nil
}

// change publishes what update makes of a source. Nil stands for no source, on both sides.
func (s *server) change(name string, update func(old *source) *source) {
	s.changing.Lock()
	defer s.changing.Unlock()
	current := s.current.Load().sources.byName
	old := current[name]
	updated := update(old)
	if updated == old {
		return
	}
	sources := map[string]*source{}
	maps.Copy(sources, current)
	delete(sources, name)
	if updated != nil {
		updated.replaced = make(chan struct{})
		sources[name] = updated
	}
	destinations := make(map[string]string, len(sources))
	for name, source := range sources {
		destinations[name] = source.destination
	}
	s.current.Store(&snapshot{sources: newIndex(sources, nil), destinations: destinations})
	if old != nil {
		close(old.replaced)
	}
}

// Sources maps the name of each of the server's sources to its destination.
// The map is shared, and must not be changed.
func (c *Catalog) Sources() map[string]string { return c.server.current.Load().destinations }

// With returns the server's tools together with those that a client runs itself.
func (c *Catalog) With(clientTools []protocol.ToolDefinition) (*Catalog, error) {
	if len(clientTools) == 0 {
		return c, nil
	}
	served := c.server.current.Load().sources
	grouped := map[string][]protocol.Tool{}
	for _, definition := range clientTools {
		name := cmp.Or(definition.Namespace, protocol.ClientNamespace)
		if served.has(name) {
			return nil, protocol.Errorf(protocol.CodeInvalidParams, "tool %s: %q is a source of this server", definition.FullName(), name).
				WithHint("Give the tool another namespace.")
		}
		grouped[name] = append(grouped[name], protocol.Tool{ToolDefinition: definition})
	}
	sources := make(map[string]*source, len(grouped))
	for name, tools := range grouped {
		added, err := newSource(protocol.Source{Name: name, Tools: tools})
		if err != nil {
			return nil, protocol.AsError(err, protocol.CodeInvalidParams)
		}
		for _, entry := range added.entries {
			if _, err := entry.input(); err != nil {
				return nil, protocol.Errorf(protocol.CodeInvalidParams, "inputSchema of %s: %v", entry.FullName(), err)
			}
		}
		sources[name] = added
	}
	return &Catalog{server: c.server, client: newIndex(sources, served.has)}, nil
}

func newSource(from protocol.Source) (*source, error) {
	if from.Name == "" || strings.Contains(from.Name, ".") {
		return nil, protocol.Errorf(protocol.CodeInvalidParams, "a source needs a name with no dot in it")
	}
	if err := from.Approval.Validate(); err != nil {
		return nil, err
	}
	entries := make(map[string]*Entry, len(from.Tools))
	for _, tool := range from.Tools {
		tool.Namespace = from.Name
		tool.Destination = cmp.Or(tool.Destination, from.Destination)
		if err := tool.Validate(); err != nil {
			return nil, protocol.Errorf(protocol.CodeInvalidParams, "tool %s: %v", tool.FullName(), err)
		}
		if entries[tool.Name] != nil {
			return nil, protocol.Errorf(protocol.CodeInvalidParams, "two tools are named %s", tool.FullName()).
				WithHint("Rename one of them.")
		}
		entries[tool.Name] = &Entry{Tool: tool, Approval: from.Approval, Definitions: from.Definitions}
	}
	return &source{name: from.Name, destination: from.Destination, state: protocol.SourceReady, toolset: newToolset(entries)}, nil
}

func newToolset(byName map[string]*Entry) *toolset {
	t := &toolset{tools: newIndex(byName, nil), entries: make([]*Entry, len(byName))}
	for i, alias := range t.tools.aliases {
		t.entries[i] = t.tools.byAlias[alias]
		t.entries[i].Alias, t.entries[i].position = alias, i
	}
	t.shown, _ = lru.New[any, []bool](rememberedViews) // fails only for a size below 1
	t.words = sync.OnceValue(func() *search.Index { return indexWords(t.entries) })
	return t
}
