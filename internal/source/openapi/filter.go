package openapi

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/fermata/fermata/internal/schema/spelling"
)

// A Filter matches operations. Tags and methods match in any letter case.
type Filter struct {
	Tags []string
	// Paths are patterns for paths as the document writes them. A * stands for any text
	// within a segment and ** for any at all, and "/admin/**" also matches "/admin".
	Paths   []string
	Methods []string
}

func (f Filter) validate() error {
	for _, method := range f.Methods {
		if !httpguts.ValidHeaderFieldName(strings.TrimSpace(method)) {
			return unknownMethod(method)
		}
	}
	return nil
}

func unknownMethod(method string) error {
	return fmt.Errorf("a filter has the method %q: use one of %s, or another that the document has", method, strings.Join(methods, ", "))
}

// A matcher is one entry of a filter.
type matcher struct {
	kind, text string
	matches    func(endpoint) bool
}

// lists returns the matchers of each of the filter's lists that is not empty.
func (f Filter) lists() [][]matcher {
	var tags, paths, methods []matcher
	for _, tag := range f.Tags {
		tags = append(tags, matcher{"tag", tag, func(e endpoint) bool { return hasFolded(e.operation.get("tags").strings(), tag) }})
	}
	for _, path := range f.Paths {
		pattern := pathPattern(path)
		paths = append(paths, matcher{"path", path, func(e endpoint) bool { return pattern.MatchString(strings.Trim(e.path, "/")) }})
	}
	for _, method := range f.Methods {
		methods = append(methods, matcher{"method", method, func(e endpoint) bool { return hasFolded([]string{e.method}, method) }})
	}
	return slices.DeleteFunc([][]matcher{tags, paths, methods}, func(list []matcher) bool { return list == nil })
}

func hasFolded(texts []string, want string) bool {
	return slices.ContainsFunc(texts, func(text string) bool { return strings.EqualFold(text, strings.TrimSpace(want)) })
}

// pathPattern matches paths that have no slash at either end.
func pathPattern(pattern string) *regexp.Regexp {
	wildcards := strings.NewReplacer(`/\*\*`, `(/.*)?`, `\*\*/`, `(.*/)?`, `\*\*`, `.*`, `\*`, `[^/]*`)
	literal := regexp.QuoteMeta(strings.ToValidUTF8(strings.Trim(pattern, "/ "), "\uFFFD"))
	return regexp.MustCompile("^" + wildcards.Replace(literal) + "$")
}

// filter keeps the endpoints that the options want. An entry that matches none of the
// document's is probably a typo. In Exclude, that would expose an operation that was meant to be hidden,
// so an entry that nearly matches is an error there.
func (l *loader) filter(all []endpoint) ([]endpoint, error) {
	include, exclude := l.options.Include.lists(), slices.Concat(l.options.Exclude.lists()...)
	for i, m := range slices.Concat(exclude, slices.Concat(include...)) {
		if slices.ContainsFunc(all, m.matches) {
			continue
		}
		if m.kind == "method" && !hasFolded(methods, m.text) {
			return nil, unknownMethod(m.text)
		}
		if near := spelling.Nearest(m.text, entriesFor(m.kind, all), 1); len(near) > 0 && i < len(exclude) {
			return nil, fmt.Errorf("exclude has the %s %q, which matches no operation; did you mean %q? Correct it, or remove it", m.kind, m.text, near[0])
		}
		l.log.Warn("a filter matches no operation", m.kind, m.text)
	}
	return slices.DeleteFunc(all, func(e endpoint) bool {
		matches := func(m matcher) bool { return m.matches(e) }
		misses := func(list []matcher) bool { return !slices.ContainsFunc(list, matches) }
		return slices.ContainsFunc(include, misses) || slices.ContainsFunc(exclude, matches)
	}), nil
}

// entriesFor returns the filter entries of a kind that would match an operation, for spelling suggestions.
func entriesFor(kind string, all []endpoint) (entries []string) {
	for _, e := range all {
		switch kind {
		case "tag":
			entries = append(entries, e.operation.get("tags").strings()...)
		case "path":
			entries = append(entries, e.path)
			for i, r := range e.path {
				if r == '/' && i > 0 {
					entries = append(entries, e.path[:i]+"/**")
				}
			}
		}
	}
	return entries
}
