package shape

import (
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"
)

// The keys of an object may be data: ids, addresses, dates, people. Taking a field for data
// loses a little detail, but taking data for a field stores a value. So a doubtful key counts as data.

const (
	maxNameBytes = 48
	minTableKeys = 12 // this many keys with values of one non-string type make a lookup table
)

// namePattern matches a field's name: words, with at most one short number attached, as in line1 or sha256.
var namePattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^[_$@]*\pL[\pL_-]*(\p{Ll}\d{1,3}[\pL_-]*)?$|^\p{Ll}\d[\pL_-]*$`)
})

func isName(key string) bool {
	capitals := 0
	for _, r := range key {
		if unicode.IsUpper(r) {
			capitals++
		}
	}
	scrambled := capitals >= 5 && capitals*3 >= len(key) && key != strings.ToUpper(key)
	return len(key) <= maxNameBytes && !scrambled && namePattern().MatchString(key)
}

func (s *shape) forgetDataKeys() {
	keys := s.names()
	data := slices.DeleteFunc(slices.Clone(keys), isName)
	if len(keys) > maxFields || len(data) > 0 && len(data)*2 >= len(keys) || s.isTable(keys) {
		s.becomeRecord()
	} else {
		s.forget(data)
	}
}

// isTable reports whether an object is a lookup table, although each of its keys could be a field's name.
func (s *shape) isTable(keys []string) bool {
	if len(keys) == 0 {
		return false
	}
	all := func(holds func(key string) bool) bool {
		return !slices.ContainsFunc(keys, func(key string) bool { return !holds(key) })
	}
	first := s.Fields[keys[0]]
	switch {
	case !all(func(key string) bool { return slices.Equal(s.Fields[key].Types, first.Types) }):
		return false
	case all(isCode):
		return true
	case len(keys) > 1 && len(first.Fields) > 0:
		return all(func(key string) bool { return resemble(s.Fields[key], first) })
	default:
		return len(keys) >= minTableKeys && first.Types[0] != "string"
	}
}

// isCode reports whether a key looks like a code, such as EUR or user7.
func isCode(key string) bool {
	return key == strings.ToUpper(key) && key != strings.ToLower(key) || strings.ContainsFunc(key, unicode.IsDigit)
}

// resemble reports whether two objects have most of their fields in common.
func resemble(a, b *shape) bool {
	return sharedKeys(a.Fields, b.Fields)*3 >= max(len(a.Fields), len(b.Fields))*2
}

// keysVary reports whether two objects share no key, and all their values have one type. Their keys are then data.
func keysVary(a, b map[string]*shape) bool {
	var types []string
	for _, fields := range []map[string]*shape{a, b} {
		for _, field := range fields {
			if types != nil && !slices.Equal(types, field.Types) {
				return false
			}
			types = field.Types
		}
	}
	return len(a) > 0 && len(b) > 0 && sharedKeys(a, b) == 0
}

func sharedKeys(a, b map[string]*shape) int {
	shared := 0
	for key := range a {
		if b[key] != nil {
			shared++
		}
	}
	return shared
}
