package openapi

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/fermata/fermata/internal/outbound"
)

// This file finds the parameters that a script need not give, though the upstream needs them.

var (
	versionHeader = regexp.MustCompile(`(?i)version$`)
	versionQuery  = regexp.MustCompile(`(?i)^(v|(api[-_.]?)?version)$`)
	tokenName     = regexp.MustCompile(`(?i)^((access|o?auth|api)[-_]?)?token$|^api[-_]?key$`)
	tokenProse    = regexp.MustCompile(`(?i)^\W*(your |the |an? )?(auth(entication|orization)? token|api (key|token))`)
)

func namesVersion(p *node) bool {
	return placeOf(p) == inHeader && versionHeader.MatchString(p.str("name")) || placeOf(p) == inQuery && versionQuery.MatchString(p.str("name"))
}

// presetOf returns the value to send for a parameter that a script omits, or nil. Optional parameters other than versions
// have none, since the upstream applies their defaults itself.
func (l *loader) presetOf(op *operation, p *node) *node {
	if placeOf(p) != inPath && !p.flag("required") && !namesVersion(p) {
		return nil
	}
	value, only := l.defaultOf(p)
	// Never default the last variable of a write's path: it names what is changed, and many defaults are only examples.
	if last := len(op.path) - 2; placeOf(p) == inPath && !op.read && !only && op.path[last] == p.str("name") && strings.Trim(op.path[last+1], "/") == "" {
		return nil
	}
	return value
}

// defaultOf returns a parameter's default or its only value, and whether it is the latter.
func (l *loader) defaultOf(p *node) (value *node, only bool) {
	declared := cmp.Or(p.get("schema"), p)
	target, _ := l.resolve(declared) // a broken reference is reported when the schema is translated
	if parts := target.get("allOf").list(); len(parts) > 0 {
		target, _ = l.resolve(parts[0])
	}
	choices := choicesOf(target)
	if only = len(choices) == 1; only {
		value = choices[0]
	} else {
		value = cmp.Or(declared.get("default"), target.get("default"), p.get("default"))
	}
	allowed := choices == nil || slices.ContainsFunc(choices, func(choice *node) bool { return choice.text == value.scalar() })
	if value.scalar() == "" && len(value.list()) == 0 || !allowed && value.list() == nil {
		return nil, false
	}
	return value, only
}

// commonParameters returns the version and token parameters that most operations declare with the same default.
func (l *loader) commonParameters(endpoints []endpoint) (common []*node) {
	counts := map[[2]string]int{}
	for _, e := range endpoints {
		for _, p := range e.parameters {
			if !namesVersion(p) && !tokenName.MatchString(p.str("name")) {
				continue
			}
			value, _ := l.defaultOf(p)
			key := [2]string{p.str("name"), value.scalar()}
			if counts[key]++; counts[key] == len(endpoints)/2+1 {
				common = append(common, p)
			}
		}
	}
	return common
}

// withVersion adds the document's version header to an operation that forgot it.
func (l *loader) withVersion(parameters []*node) []*node {
	for _, p := range l.common {
		named := func(q *node) bool { return strings.EqualFold(q.str("name"), p.str("name")) }
		if value, _ := l.defaultOf(p); value != nil && placeOf(p) == inHeader && namesVersion(p) && !slices.ContainsFunc(parameters, named) {
			parameters = append(slices.Clip(parameters), p)
		}
	}
	return parameters
}

// repeatsCredentials reports whether a parameter or field duplicates the credentials that the operation already sends. The
// name alone is not enough to tell: "token" may be an invitation's token.
func (l *loader) repeatsCredentials(op *operation, name string, declared *node) bool {
	sends := op.accounts != nil || op.header["Authorization"] != nil ||
		slices.ContainsFunc(op.credentials, func(a outbound.Auth) bool { return a.Bearer+a.APIKey+a.Username+a.Password != "" })
	if !sends || !tokenName.MatchString(name) || placeOf(declared) == inPath {
		return false
	}
	if prose := declared.str("description"); prose != "" {
		return tokenProse.MatchString(prose)
	}
	return placeOf(declared) == inHeader || slices.ContainsFunc(l.common, func(p *node) bool { return p.str("name") == name })
}

// markUnneeded tells a script to leave out an argument that repeats the credentials.
func markUnneeded(schema *node) *node {
	return schema.set("description", newString("Leave it out: the source's credentials are sent."))
}
