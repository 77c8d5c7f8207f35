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
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/google/uuid"
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/fermata/fermata/internal/catalog/search"
	"github.com/fermata/fermata/internal/schema"
	"github.com/fermata/fermata/protocol"
)

// A Catalog holds the tools of a server. It is safe for concurrent use.
type Catalog struct {
	server    *server
	client    index[*source] // the tools of one execution; see [Catalog.With]
	footprint int64          // the estimated bytes of those tools
}

// server is the state that a catalogue shares with those made from it by [Catalog.With].
type server struct {
	changing   sync.Mutex
	current    atomic.Pointer[snapshot]
	embeddings atomic.Pointer[embeddings] // nil without an embedder
	logger     atomic.Pointer[slog.Logger]

	registered registry
}

// A snapshot holds the configured sources. It never changes once it is published.
type snapshot struct {
	sources      index[*source]
	destinations map[string]string
	taken        map[string]bool // the sources' aliases, with and without a hash suffix
}

// A source's tools and state never change once it is published.
type source struct {
	name, destination string
	state             protocol.SourceState
	failure           string
	replaced          chan struct{} // closed once a snapshot without it is published
	*toolset
	unlisted func(name string) *Entry // may be nil, or return nil
	fetch    *Entry                   // may be nil

	// These are set only for a registered source.
	alias, origin string
	segment       *segment    // guarded by the registry's lock
	gone          atomic.Bool // set once it is unregistered
}

// A toolset is the tools of a source or of a segment, with their search index.
type toolset struct {
	tools   index[*Entry]
	entries []*Entry // in the order of their aliases
	words   func() *search.Index
	shown   *lru.Cache[any, []bool] // by the key of a view; see [View.Keyed]

	identifying sync.Once
	byID        map[uuid.UUID]*Entry // see [View.ToolOfID]
}

// New returns an empty catalogue.
func New() *Catalog {
	c := &Catalog{server: &server{registered: registry{
		byAlias: map[string]map[string]*source{}, pools: map[string]*pool{}, overrides: map[override]*source{}, reserved: map[string]string{},
	}}}
	c.server.current.Store(&snapshot{sources: newIndex(map[string]*source{}, nil), destinations: map[string]string{}})
	return c
}

// SetLogger says where warnings go; by default, to [slog.Default].
func (c *Catalog) SetLogger(logger *slog.Logger) { c.server.logger.Store(logger) }

// Add adds a configured source, or replaces the one of that name, and makes it ready. It sets each tool's
// Namespace, and its Destination if it has none. Schemas are not compiled until they are
// needed, and the tools are indexed for search in the background.
func (c *Catalog) Add(from Source) error {
	added, err := newSource(from)
	if err != nil {
		return fmt.Errorf("source %q: %w", from.Name, err)
	}
	c.server.change(from.Name, func(*source) *source { return added })
	go added.words()
	c.server.embeddings.Load().catchUp()
	return nil
}

// change replaces a configured source with update's result. old is nil if there is no
// such source, and a nil result removes it.
func (s *server) change(name string, update func(old *source) *source) {
	s.changing.Lock()
	defer s.changing.Unlock()
	current := s.current.Load().sources.byName
	old := current[name]
	updated := update(old)
	if updated == old {
		return
	}
	sources := maps.Clone(current)
	delete(sources, name)
	if updated != nil {
		updated.replaced = make(chan struct{})
		sources[name] = updated
	}
	next := &snapshot{sources: newIndex(sources, nil), destinations: map[string]string{}, taken: map[string]bool{}}
	for alias, source := range next.sources.byAlias {
		next.destinations[source.name] = source.destination
		next.taken[alias], next.taken[Alias(source.name)] = true, true
	}
	s.current.Store(next)
	if old != nil {
		close(old.replaced)
	}
}

// Sources maps the name of each configured source to its destination.
// The map is shared, and must not be changed.
func (c *Catalog) Sources() map[string]string { return c.server.current.Load().destinations }

// With returns a catalogue of the server's tools plus those that a client runs itself. A client's source hides a
// registered source of the same name, so that no registration can break a client.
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
	sources, footprint := make(map[string]*source, len(grouped)), int64(len(grouped))*sourceBytes
	for name, tools := range grouped {
		added, err := newSource(Source{Name: name, Tools: tools})
		if err != nil {
			return nil, protocol.AsError(err, protocol.CodeInvalidParams)
		}
		for _, entry := range added.entries {
			input, err := entry.input(schema.Limit{})
			if err != nil {
				return nil, protocol.Errorf(protocol.CodeInvalidParams, "inputSchema of %s: %v", entry.FullName(), err)
			}
			if footprint += entryBytes + textCopies*int64(entry.Size()); input != nil {
				footprint += input.Footprint()
			}
			if footprint > MaxFootprint {
				return nil, protocol.Errorf(protocol.CodeTooLarge, "the declared tools take over %d MiB once their schemas are compiled", MaxFootprint>>20).
					WithHint("Declare only the tools that the script needs, or simplify their schemas.")
			}
		}
		sources[name] = added
	}
	return &Catalog{server: c.server, client: newIndex(sources, served.has), footprint: footprint}, nil
}

// WithoutClient undoes [Catalog.With].
func (c *Catalog) WithoutClient() *Catalog { return &Catalog{server: c.server} }

// MaxFootprint bounds [Catalog.Footprint].
const MaxFootprint = 96 << 20

// Estimates of the memory that a client's tools take, besides their compiled schemas.
const (
	sourceBytes = 2 << 10
	entryBytes  = 1 << 10
	textCopies  = 2 // as declared, and in the search index
)

// Footprint estimates the bytes that a catalogue from [Catalog.With] holds for the client's tools.
func (c *Catalog) Footprint() int64 { return c.footprint }

func newSource(from Source) (*source, error) {
	if from.Name == "" || strings.Contains(from.Name, ".") {
		return nil, protocol.Errorf(protocol.CodeInvalidParams, "a source needs a name with no dot in it")
	}
	if err := from.Approval.Validate(); err != nil {
		return nil, err
	}
	entries := make(map[string]*Entry, len(from.Tools))
	shared := schema.NewDefinitions(from.Definitions)
	for _, tool := range from.Tools {
		entry, err := newEntry(&from, tool)
		if err != nil {
			return nil, err
		}
		if entries[tool.Name] != nil {
			return nil, protocol.Errorf(protocol.CodeInvalidParams, "two tools are named %s", entry.FullName()).
				WithHint("Rename one of them.")
		}
		entry.shared, entries[tool.Name] = shared, entry
	}
	added := &source{name: from.Name, destination: from.Destination, state: protocol.SourceReady, toolset: newToolset(entries)}
	if from.Unlisted != nil {
		added.unlisted = func(name string) *Entry {
			entry, _ := newEntry(&from, from.Unlisted(name)) // an invalid name gives nil, which means not found
			if entry != nil {
				entry.shared = shared
			}
			return entry
		}
	}
	if from.Fetch != nil {
		var err error
		if added.fetch, err = newEntry(&from, from.Fetch.Tool); err != nil {
			return nil, err
		}
		added.fetch.Reach = from.Fetch.Reach
	}
	return added, nil
}

func newEntry(from *Source, tool protocol.Tool) (*Entry, error) {
	tool.Namespace = from.Name
	tool.Destination = cmp.Or(tool.Destination, from.Destination)
	if err := tool.Validate(); err != nil {
		return nil, protocol.Errorf(protocol.CodeInvalidParams, "tool %s: %v", tool.FullName(), err)
	}
	return &Entry{
		Tool: tool, Alias: Alias(tool.Name),
		Approval: from.Approval, Instructions: from.Instructions, Definitions: from.Definitions, ChecksResults: from.ChecksResults, ReadAhead: from.ReadAhead,
	}, nil
}

// find returns the tool of that name or alias, listed or not.
func (s *source) find(nameOrAlias string) (*Entry, bool) {
	entry, found := s.tools.find(nameOrAlias)
	if !found && s.fetch != nil && s.fetch.Name == nameOrAlias {
		return s.fetch, true
	}
	if !found && s.unlisted != nil && !reserved(nameOrAlias) {
		entry = s.unlisted(nameOrAlias)
	}
	return entry, entry != nil
}

func newToolset(byName map[string]*Entry) *toolset {
	tools, entries := newIndex(byName, nil), make([]*Entry, len(byName))
	for i, alias := range slices.Sorted(maps.Keys(tools.byAlias)) {
		entries[i] = tools.byAlias[alias]
		entries[i].Alias, entries[i].position = alias, i
	}
	t := searchable(entries)
	t.tools = tools
	return t
}

func searchable(entries []*Entry) *toolset {
	t := &toolset{entries: entries, words: sync.OnceValue(func() *search.Index { return indexWords(entries) })}
	t.shown, _ = lru.New[any, []bool](cachedViews) // fails only for a size below 1
	return t
}
