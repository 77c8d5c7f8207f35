// Package catalog finds tools by name and checks their arguments.
//
// Every source and tool has an alias that a script can write after a dot, whatever its
// real name. All reading goes through a [View], in which a tool that the caller may not
// use does not exist. The package calls no tool and decides no policy.
package catalog

import (
	"cmp"
	"fmt"
	"maps"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/fermata/fermata/protocol"
)

// A Catalog holds the tools of a server. It is safe for concurrent use, and reading takes no lock.
type Catalog struct {
	server *server
	client index[*source] // the tools of one execution; see [Catalog.With]
}

// server is the part of a catalogue that its overlays share.
type server struct {
	adding  sync.Mutex
	current atomic.Pointer[snapshot]
}

// A snapshot never changes once it is published.
type snapshot struct {
	sources      index[*source]
	destinations map[string]string
}

type source struct {
	name  string
	tools index[*Entry]
}

// New returns an empty catalogue.
func New() *Catalog {
	c := &Catalog{server: new(server)}
	c.server.current.Store(&snapshot{destinations: map[string]string{}})
	return c
}

// Add adds a source, or replaces the one of that name. It sets each tool's Namespace, and
// its Destination if it has none. Schemas are not compiled until they are needed.
func (c *Catalog) Add(from protocol.Source) error {
	added, err := newSource(from)
	if err != nil {
		return fmt.Errorf("source %q: %w", from.Name, err)
	}
	c.server.adding.Lock()
	defer c.server.adding.Unlock()
	old := c.server.current.Load()
	sources := map[string]*source{}
	maps.Copy(sources, old.sources.byName)
	sources[from.Name] = added
	destinations := maps.Clone(old.destinations)
	destinations[from.Name] = from.Destination
	c.server.current.Store(&snapshot{sources: newIndex(sources, nil), destinations: destinations})
	return nil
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
		for _, entry := range added.tools.byName {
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
	tools := newIndex(entries, nil)
	for alias, entry := range tools.byAlias {
		entry.Alias = alias
	}
	return &source{name: from.Name, tools: tools}, nil
}
