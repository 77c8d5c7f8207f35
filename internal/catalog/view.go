package catalog

import (
	"slices"
	"strings"

	"github.com/fermata/fermata/internal/schema/spelling"
	"github.com/fermata/fermata/protocol"
)

const maxSuggestions = 3

// A View is a catalogue as one caller sees it. It follows later changes to the catalogue.
type View struct {
	catalog *Catalog
	caller  protocol.Caller
	hidden  func(*Entry) bool
}

// View leaves out the server's sources that caller may not use, the tools for which hidden
// is true, and sources with no tool left. hidden may be nil.
func (c *Catalog) View(caller protocol.Caller, hidden func(*Entry) bool) View {
	return View{catalog: c, caller: caller, hidden: hidden}
}

// Tool finds a tool by its original full name, such as "shop.list-parts".
func (v View) Tool(fullName string) (*Entry, bool) {
	sourceName, name, _ := strings.Cut(fullName, ".")
	if entry, ok := v.Resolve(sourceName, name); ok && entry.Namespace == sourceName && entry.Name == name {
		return entry, true
	}
	return nil, false
}

// Source returns the original name of a source.
func (v View) Source(nameOrAlias string) (name string, ok bool) {
	if s := v.source(nameOrAlias); s != nil {
		for _, alias := range s.tools.aliases {
			if v.shows(s.tools.byAlias[alias]) {
				return s.name, true
			}
		}
	}
	return "", false
}

// Resolve finds a tool as a script names it. Either name may be an alias.
func (v View) Resolve(source, nameOrAlias string) (*Entry, bool) {
	if s := v.source(source); s != nil {
		if entry, ok := s.tools.find(nameOrAlias); ok && v.shows(entry) {
			return entry, true
		}
	}
	return nil, false
}

// List returns the aliases of a source's tools or, given "", of the sources, in order.
func (v View) List(source string) []string {
	aliases := []string{}
	if source == "" {
		for _, alias := range slices.Concat(v.catalog.server.current.Load().sources.aliases, v.catalog.client.aliases) {
			if _, ok := v.Source(alias); ok {
				aliases = append(aliases, alias)
			}
		}
		slices.Sort(aliases)
		return slices.Compact(aliases)
	}
	if s := v.source(source); s != nil {
		for _, alias := range s.tools.aliases {
			if v.shows(s.tools.byAlias[alias]) {
				aliases = append(aliases, alias)
			}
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
	if s, ok := v.catalog.server.current.Load().sources.find(nameOrAlias); ok && v.caller.CanUse(s.name) {
		return s
	}
	return nil
}

func (v View) shows(entry *Entry) bool { return v.hidden == nil || !v.hidden(entry) }
