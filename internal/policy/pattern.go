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

// ToolMatcher returns a test of whether any pattern matches a tool. restricting says to match as an ask or block rule does.
func ToolMatcher(restricting bool, patterns ...string) func(Use) bool {
	compiled := compilePatterns(patterns)
	return func(use Use) bool { return compiled.matchTool(&use, restricting) }
}

// A pattern is stored as the texts between its stars. A search for tools tries each pattern on
// every tool, and regular expressions are too slow for that.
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

// matchTool matches a tool's name, with or without its source. An alias counts only in a rule that restricts, since it
// can pass to another tool when a source changes.
func (p patterns) matchTool(use *Use, restricting bool) bool {
	source, aliased := use.Tool.Namespace, restricting && use.Alias != "" && use.Alias != use.Tool.Name
	return len(p) == 0 || slices.ContainsFunc(p, func(one pattern) bool {
		return one.matchIn(source, use.Tool.Name, restricting) || aliased && one.matchIn(source, use.Alias, restricting)
	})
}

// matchIn reports whether p matches name or source.name, and avoids building the latter where it can. An allow rule for
// "shop.*" does not match another source's tool that is named "shop.x".
func (p pattern) matchIn(source, name string, restricting bool) bool {
	if p.match(name) && (restricting || !p.namesSource()) {
		return true
	}
	first, last := p[0], p[len(p)-1]
	head, tail := min(len(first), len(source)), min(len(last), len(name))
	return first[:head] == source[:head] && last[len(last)-tail:] == name[len(name)-tail:] && p.match(source+"."+name)
}

func (p pattern) namesSource() bool {
	return slices.ContainsFunc(p, func(text string) bool { return strings.Contains(text, ".") })
}

// reach reports whether any of the patterns could be meant for some tool of a source.
func (p patterns) reach(source string) bool {
	return slices.ContainsFunc(p, func(one pattern) bool {
		return !one.namesSource() || strings.HasPrefix(one[0], source+".") || len(one) > 1 && strings.HasPrefix(source, one[0])
	})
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
