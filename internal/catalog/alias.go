package catalog

import (
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"slices"
	"strings"
	"unicode"
)

// An index finds things by name or by alias. It never changes, and its zero value is empty.
type index[T any] struct {
	byName  map[string]T
	byAlias map[string]T
}

// newIndex gives each name an alias that depends only on the set of names. A name that is a
// valid identifier is its own alias. If several other names would get the same alias, each gets a
// hash suffix, so a new tool never receives the calls that were meant for an older one.
// taken, which may be nil, reports aliases that are in use elsewhere.
func newIndex[T any](byName map[string]T, taken func(alias string) bool) index[T] {
	x := index[T]{byName: byName, byAlias: make(map[string]T, len(byName))}
	claims := map[string][]string{}
	for name, item := range byName {
		if alias := Alias(name); alias == name {
			x.byAlias[name] = item
		} else {
			claims[alias] = append(claims[alias], name)
		}
	}
	inUse := func(alias string) bool { return x.has(alias) || taken != nil && taken(alias) }
	for _, wanted := range slices.Sorted(maps.Keys(claims)) {
		names := claims[wanted]
		slices.Sort(names)
		for _, name := range names {
			alias := wanted
			if len(names) > 1 || inUse(alias) {
				sum := sha256.Sum256([]byte(name))
				alias += "_" + hex.EncodeToString(sum[:2])
			}
			for inUse(alias) {
				alias += "_"
			}
			x.byAlias[alias] = byName[name]
		}
	}
	return x
}

func (x index[T]) find(nameOrAlias string) (T, bool) {
	if item, ok := x.byAlias[nameOrAlias]; ok {
		return item, true
	}
	item, ok := x.byName[nameOrAlias]
	return item, ok
}

func (x index[T]) has(nameOrAlias string) bool {
	_, ok := x.find(nameOrAlias)
	return ok
}

// Alias returns name as a script can write it after a dot: issues/list-for-repo
// becomes issuesListForRepo.
func Alias(name string) string {
	var id strings.Builder
	wordStart := false
	for _, r := range name {
		switch {
		case !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '_' && r != '$':
			wordStart = id.Len() > 0
			continue
		case wordStart:
			r = unicode.ToUpper(r)
		case id.Len() == 0 && unicode.IsDigit(r):
			id.WriteByte('_')
		}
		id.WriteRune(r)
		wordStart = false
	}
	if reserved(id.String()) {
		id.WriteByte('_')
	}
	return id.String()
}

// reserved reports whether name is empty, or is a property that JavaScript itself looks up on objects.
func reserved(name string) bool {
	return slices.Contains([]string{"", "then", "toJSON", "__proto__", "constructor"}, name)
}
