package policy

import (
	"slices"
	"strings"
)

// Matcher returns a test of whether a list of patterns, as in a [Rule], matches any of some names.
func Matcher(patterns ...string) func(names ...string) bool {
	compiled := compilePatterns(patterns)
	return func(names ...string) bool { return len(compiled) == 0 || slices.ContainsFunc(names, compiled.match) }
}

// A pattern is the texts between its stars. A search tries each on every tool, which
// regular expressions are too slow for.
type pattern []string

type patterns []pattern

func compilePatterns(texts []string) (compiled patterns) {
	for _, text := range texts {
		compiled = append(compiled, strings.Split(text, "*"))
	}
	return compiled
}

// match reports whether there are no patterns, or one matches the name.
func (p patterns) match(name string) bool {
	return len(p) == 0 || slices.ContainsFunc(p, func(one pattern) bool { return one.match(name) })
}

// matchTool is match for any of [Use.Names].
func (p patterns) matchTool(use *Use, restricting bool) bool {
	source, aliased := use.Tool.Namespace, use.aliasCounts(restricting)
	return len(p) == 0 || slices.ContainsFunc(p, func(one pattern) bool {
		return one.matchIn(source, use.Tool.Name) || aliased && one.matchIn(source, use.Alias)
	})
}

// matchIn reports whether p matches name, or source.name. It joins them only if it must.
func (p pattern) matchIn(source, name string) bool {
	if p.match(name) {
		return true
	}
	first, last := p[0], p[len(p)-1]
	head, tail := min(len(first), len(source)), min(len(last), len(name))
	return first[:head] == source[:head] && last[len(last)-tail:] == name[len(name)-tail:] && p.match(source+"."+name)
}

func (p pattern) match(name string) bool {
	rest, ok := strings.CutPrefix(name, p[0])
	if !ok || len(p) == 1 {
		return ok && rest == ""
	}
	for _, text := range p[1 : len(p)-1] {
		if _, rest, ok = strings.Cut(rest, text); !ok {
			return false
		}
	}
	return strings.HasSuffix(rest, p[len(p)-1])
}
