package catalog

import (
	"slices"
	"strings"
	"time"

	"github.com/fermata/fermata/internal/schema/spelling"
	"github.com/fermata/fermata/protocol"
)

const (
	maxSuggestions = 3
	cachedViews    = 64
)

// A View is a catalogue as one caller sees it. It follows later changes to the catalogue.
type View struct {
	catalog *Catalog
	caller  protocol.Caller
	hidden  func(*Entry) bool
	key     any
	wait    time.Duration // how long to wait for sources to load; default maxLoadWait
}

// View leaves out the server's sources that caller may not use, the tools for which hidden
// is true, and sources with no tool left. hidden may be nil.
func (c *Catalog) View(caller protocol.Caller, hidden func(*Entry) bool) View {
	return View{catalog: c, caller: caller, hidden: hidden}
}

// Keyed lets searches cache, under key, which tools are hidden. Views whose keys are equal
// must hide the same tools.
func (v View) Keyed(key any) View {
	v.key = key
	return v
}

// Waiting sets how long a search, a listing or a description waits for sources to load.
func (v View) Waiting(atMost time.Duration) View {
	v.wait = atMost
	return v
}

// Tool finds a tool by its original full name, such as "shop.list-parts".
func (v View) Tool(fullName string) (*Entry, bool) {
	sourceName, name, _ := strings.Cut(fullName, ".")
	if entry, ok := v.Resolve(sourceName, name); ok && entry.Namespace == sourceName && entry.Name == name {
		return entry, true
	}
	return nil, false
}

// Source returns the original name of a source. It finds one that has yet to load, whose
// tools may all turn out to be hidden.
func (v View) Source(nameOrAlias string) (name string, ok bool) {
	if s := v.source(nameOrAlias); s != nil && (s.absent() || v.showsSource(s)) {
		return s.name, true
	}
	return "", false
}

// Resolve finds a tool as a script names it. Either name may be an alias.
func (v View) Resolve(source, nameOrAlias string) (*Entry, bool) {
	if s := v.source(source); s != nil {
		if entry, ok := s.find(nameOrAlias); ok && v.shows(entry) {
			return entry, true
		}
	}
	return nil, false
}

// List returns the aliases of a source's tools or, given "", of the sources, in order.
// Registered sources come after the others.
func (v View) List(source string) []string {
	aliases := []string{}
	if source == "" {
		for _, s := range v.showing(v.all()) {
			aliases = append(aliases, s.alias)
		}
	} else if s := v.source(source); s != nil {
		for _, entry := range v.visible(s) {
			aliases = append(aliases, entry.Alias)
		}
	}
	return aliases
}

// Nearest returns up to three entries of List(source) that resemble name, the closest first.
func (v View) Nearest(source, name string) []string {
	return spelling.Nearest(name, v.List(source), maxSuggestions)
}

// source returns nil if there is no such source for this caller. A client's own come first,
// so that a source added later cannot take the calls of an execution under way.
func (v View) source(nameOrAlias string) *source {
	if s, ok := v.catalog.client.find(nameOrAlias); ok {
		return s
	}
	configured, registered := v.catalog.server.current.Load(), &v.catalog.server.registered
	if s, ok := configured.sources.find(nameOrAlias); ok && v.caller.CanUse(s.name) {
		return registered.inPlaceOf(v.caller.User, s)
	}
	if s := registered.find(v.caller.User, nameOrAlias); s != nil && v.reaches(s, configured) {
		return s
	}
	return nil
}

// reaches reports whether the caller may use a registered source, and no configured or client source hides it.
func (v View) reaches(s *source, configured *snapshot) bool {
	client := v.catalog.client
	return !s.gone.Load() && !configured.taken[s.alias] && v.caller.CanUse(s.name) && !client.has(s.alias) && !client.has(s.name)
}

func (v View) shows(entry *Entry) bool { return v.hidden == nil || !v.hidden(entry) }

// shown reports, by position, which entries of s are visible. The result must not be changed.
func (v View) shown(s *toolset) []bool {
	if shown, ok := s.shown.Get(v.key); ok {
		return shown
	}
	shown := make([]bool, len(s.entries))
	for i, entry := range s.entries {
		shown[i] = v.shows(entry)
	}
	if v.key != nil {
		s.shown.Add(v.key, shown)
	}
	return shown
}

func (v View) visible(s *source) []*Entry {
	return slices.DeleteFunc(slices.Clone(s.entries), func(entry *Entry) bool { return !v.shows(entry) })
}

// showsSource reports whether s has a visible tool. An empty source is visible if a read tool in it would be.
func (v View) showsSource(s *source) bool {
	if len(s.entries) > 0 {
		return slices.ContainsFunc(s.entries, v.shows)
	}
	read := new(Entry)
	read.Namespace, read.Destination, read.Metadata.OperationType = s.name, s.destination, protocol.Read
	return v.shows(read)
}

// An aliased is a source with the name that scripts use for it, which depends on the other sources.
type aliased struct {
	alias string
	*source
}

func byAlias(a, b aliased) int { return strings.Compare(a.alias, b.alias) }

// fixed returns the configured sources that the caller may use, and the client's, in order.
func (v View) fixed() []aliased {
	var all []aliased
	server, client := v.catalog.server, v.catalog.client
	for alias, s := range server.current.Load().sources.byAlias {
		if v.caller.CanUse(s.name) && !client.has(alias) {
			all = append(all, aliased{alias, server.registered.inPlaceOf(v.caller.User, s)})
		}
	}
	for alias, s := range client.byAlias {
		all = append(all, aliased{alias, s})
	}
	slices.SortFunc(all, byAlias)
	return all
}

// registered returns the registered sources that the caller may use, in order. There may be very many.
func (v View) registered() []aliased {
	var all []aliased
	configured := v.catalog.server.current.Load()
	for _, group := range v.catalog.server.registered.segments(v.caller.User) {
		for _, s := range group.members {
			if v.reaches(s, configured) {
				all = append(all, aliased{s.alias, s})
			}
		}
	}
	slices.SortFunc(all, byAlias)
	return all
}

// all returns the sources that the caller may use, the registered ones last.
func (v View) all() []aliased { return append(v.fixed(), v.registered()...) }

// showing drops the sources that have no visible tool.
func (v View) showing(sources []aliased) []aliased {
	return slices.DeleteFunc(sources, func(s aliased) bool { return !v.showsSource(s.source) })
}

// Registered returns the alias of a registered source. ok is false if the caller can see none of its tools, or if that
// name now leads to another destination.
func (v View) Registered(name, destination string) (alias string, ok bool) {
	s := v.source(name)
	if s == nil || s.alias == "" || s.destination != destination || !v.showsSource(s) {
		return "", false
	}
	return s.alias, true
}
