package catalog

import (
	"crypto/sha256"
	"slices"

	"github.com/google/uuid"
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/fermata/fermata/protocol"
)

const (
	// IDVersion is the UUID version of the results of [ID], which tells them from other UUIDs.
	IDVersion      = 8
	cachedPrefixes = 4096
)

// A sourcePrefix is the first bytes of the id of each of a source's tools.
type sourcePrefix [6]byte

func prefixOf(source string) sourcePrefix {
	sum := sha256.Sum256([]byte(source))
	return sourcePrefix(sum[:])
}

// ID returns a UUID that depends on nothing but a tool's original names.
// Agents are stored with it, so it must never change.
func ID(source, tool string) uuid.UUID {
	id, prefix := uuid.NewHash(sha256.New(), uuid.Nil, []byte(source+"."+tool), IDVersion), prefixOf(source)
	copy(id[:], prefix[:])
	return id
}

var sourceByPrefix, _ = lru.New[sourcePrefix, string](cachedPrefixes) // fails only for a size below 1

// SourceOfID returns the name of the source that an [ID] was made with, as [View.Source] does.
func (v View) SourceOfID(id uuid.UUID) (name string, ok bool) {
	prefix := sourcePrefix(id[:])
	if name, ok := sourceByPrefix.Get(prefix); ok && v.source(name) != nil {
		return v.Source(name)
	}
	for _, s := range v.all() {
		if prefixOf(s.name) == prefix {
			sourceByPrefix.Add(prefix, s.name)
			return v.Source(s.name)
		}
	}
	return "", false
}

// ToolOfID finds one of a source's tools by its [ID].
func (v View) ToolOfID(source string, id uuid.UUID) (*Entry, bool) {
	s := v.source(source)
	if s == nil {
		return nil, false
	}
	s.identifying.Do(func() {
		s.byID = make(map[uuid.UUID]*Entry, len(s.entries))
		for _, entry := range s.entries {
			s.byID[ID(s.name, entry.Name)] = entry
		}
	})
	entry := s.byID[id]
	return entry, entry != nil && v.shows(entry)
}

// Entries returns the tools of the sources that have loaded, in order.
func (v View) Entries() (entries []*Entry) {
	for _, s := range slices.SortedFunc(slices.Values(v.all()), byAlias) {
		entries = append(entries, v.visible(s.source)...)
	}
	return entries
}

// Taken reports whether [Catalog.Register] would refuse a name to an owner and an origin.
// A source of that same origin does not count, so that it can be renamed.
func (c *Catalog) Taken(owner, name, origin string) bool {
	alias := Alias(name)
	holder := c.server.registered.find(owner, alias)
	return holder != nil && holder.origin != origin || c.server.current.Load().taken[alias] || alias == protocol.ClientNamespace
}
