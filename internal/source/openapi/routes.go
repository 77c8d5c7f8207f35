package openapi

import (
	"cmp"
	"fmt"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/fermata/fermata/internal/source/effect"
	"github.com/fermata/fermata/protocol"
)

// This file tells which operation an address belongs to, so that a call that was judged as one
// operation does not arrive at another, by a redirect or by a value in its path.

// A route is an operation's address. Every operation has one, even if a filter leaves it out.
type route struct {
	label, method string
	metadata      protocol.ToolMetadata
	anyMethod     bool // the path names a change, as /chat.delete does; many such servers accept GET too
	literal       int  // length of the template's fixed text; of two matching routes, servers prefer the longer
	query         url.Values
	pattern       func() *regexp.Regexp
}

// routes are those of one document.
type routes struct {
	all []*route
	// guarded holds, by method, the routes that policy may treat more strictly than a plain read.
	guarded map[string][]*route
}

var pathVariable = regexp.MustCompile(`\{[^}]*\}`)

func (rs *routes) add(e endpoint, metadata protocol.ToolMetadata) *route {
	basePath := cmp.Or(e.server, new(url.URL)).Path
	// Zero bytes hold the places of the variables while the path is cleaned.
	texts := strings.Split(path.Join("/", basePath, strings.Join(e.template.texts, "\x00")), "\x00")
	variables := e.template.variables
	r := &route{label: e.label(), method: e.method, metadata: metadata, anyMethod: effect.OfName(e.pathEnd()) != protocol.Read}
	r.query, _ = url.ParseQuery(e.template.query) // it keeps the pairs that are well formed
	r.literal = len(strings.Join(texts, "")) + len(r.query.Encode())
	for _, v := range variables {
		r.literal += len(strings.ReplaceAll(v.glob, "*", ""))
	}
	r.pattern = sync.OnceValue(func() *regexp.Regexp {
		var pattern strings.Builder
		for i, text := range texts {
			pattern.WriteString(regexp.QuoteMeta(strings.ToValidUTF8(text, "\uFFFD")))
			if i < min(len(texts)-1, len(variables)) {
				pattern.WriteString(variables[i].pattern())
			}
		}
		return regexp.MustCompile("(?is)^" + pattern.String() + "$")
	})
	rs.all = append(rs.all, r)
	if r.exceeds(&route{}) {
		rs.guarded[r.method] = append(rs.guarded[r.method], r)
	}
	return r
}

// matches is as lenient as any server: letter case, spare slashes and escapes make no
// difference. Nor does the host, since one server may have several names.
func (r *route) matches(address *url.URL) bool {
	if !r.pattern().MatchString(path.Join("/", address.Path)) {
		return false
	}
	for name := range r.query {
		if !hasFolded(address.Query()[name], r.query.Get(name)) {
			return false
		}
	}
	return true
}

// exceeds reports whether policy could be stricter for a call of r than for a call of from.
func (r *route) exceeds(from *route) bool {
	return r != from && (r.metadata.OperationType != protocol.Read ||
		r.metadata.RequiresApproval && !from.metadata.RequiresApproval ||
		r.metadata.SensitivityLevel == protocol.Sensitive && from.metadata.SensitivityLevel != protocol.Sensitive)
}

// check refuses a request, made for a call of from, that would reach an operation with a stricter policy.
func (rs *routes) check(from *route, method string, address *url.URL) error {
	reached := rs.closest(address, func(r *route) bool { return r.method == method })
	if reached == nil {
		reached = rs.closest(address, func(r *route) bool { return r.anyMethod })
	}
	i := slices.IndexFunc(reached, func(r *route) bool { return r.exceeds(from) })
	if i < 0 || slices.Contains(reached, from) {
		return nil
	}
	return fmt.Errorf("it leads to the operation %q, which is no plain read and must be called by its own name", reached[i].label)
}

// checkOwn is [routes.check] for a read's own request, before any redirect. It is cheap if the method has no guarded routes.
func (rs *routes) checkOwn(from *route, address *url.URL) error {
	if !slices.ContainsFunc(rs.guarded[from.method], func(r *route) bool { return r.exceeds(from) && r.matches(address) }) {
		return nil
	}
	return rs.check(from, from.method, address)
}

// checkSpanning refuses a request in which a value with slashes leads to another operation. Even a read is refused, since
// a rule or a filter may forbid that operation by name.
func (rs *routes) checkSpanning(from *route, address *url.URL) error {
	if reached := rs.closest(address, func(r *route) bool { return r.method == from.method && r.literal > from.literal }); reached != nil {
		return fmt.Errorf("it leads to the operation %q, which must be called by its own name", reached[0].label)
	}
	return nil
}

// closest returns the most literal of the eligible routes that match an address.
func (rs *routes) closest(address *url.URL, eligible func(*route) bool) (best []*route) {
	for _, r := range rs.all {
		switch {
		case !eligible(r) || !r.matches(address):
		case best == nil || r.literal > best[0].literal:
			best = []*route{r}
		case r.literal == best[0].literal:
			best = append(best, r)
		}
	}
	return best
}
