package openapi

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/fermata/fermata/internal/outbound"
)

// checkServers refuses a source that has nowhere to call, or a variable that would be ignored.
func (l *loader) checkServers(endpoints []endpoint) error {
	scopes := []*node{l.root}
	for _, e := range endpoints {
		scopes = append(scopes, e.scopes()...)
	}
	for _, name := range slices.Sorted(maps.Keys(l.options.Variables)) {
		if !slices.ContainsFunc(scopes, func(scope *node) bool { return hasVariable(l.chooseServer(scope), name) }) {
			return fmt.Errorf("the variable %q is not in the address that calls go to: remove it, or set baseUrl to an address with {%[1]s}", name)
		}
	}
	// A document may name servers only in its operations.
	_, err := l.server(scopes...)
	return err
}

func hasVariable(server *node, name string) bool {
	return strings.Contains(server.str("url"), "{"+name+"}")
}

// chooseServer returns BaseURL as a server, or else the first server that has the most of the
// options' variables, in the first scope that has any.
func (l *loader) chooseServer(scopes ...*node) *node {
	if l.options.BaseURL != "" {
		return newObject().set("url", newString(l.options.BaseURL))
	}
	given := func(server *node) (count int) {
		for name := range l.options.Variables {
			if hasVariable(server, name) {
				count++
			}
		}
		return count
	}
	for _, scope := range scopes {
		if servers := scope.get("servers").list(); len(servers) > 0 {
			return slices.MaxFunc(servers, func(a, b *node) int { return given(a) - given(b) })
		}
	}
	return nil
}

// server returns the address that an operation's path is added to.
func (l *loader) server(scopes ...*node) (*url.URL, error) {
	server := l.chooseServer(scopes...)
	address := l.options.expand(server.str("url"))
	for name, variable := range server.get("variables").members() {
		value, given := l.options.Variables[name]
		if choices := variable.get("enum").strings(); given && choices != nil && !slices.Contains(choices, value) {
			return nil, fmt.Errorf("the variable %q must be one of %s", name, strings.Join(choices, ", "))
		}
		if variable.get("default") != nil {
			address = strings.ReplaceAll(address, "{"+name+"}", variable.str("default"))
		}
	}
	if _, rest, unfilled := strings.Cut(address, "{"); unfilled {
		name, _, _ := strings.Cut(rest, "}")
		return nil, fmt.Errorf("the server's address has the variable %q, with no default: give it under variables, or set baseUrl", name)
	}
	if relative, err := url.Parse(cmp.Or(strings.TrimSpace(address), "/")); err == nil && l.options.BaseURL == "" && l.location.Scheme != "" {
		address = (&url.URL{Scheme: l.location.Scheme, Host: l.location.Host, Path: l.location.Path}).ResolveReference(relative).String()
	}
	base, err := outbound.ParseURL("baseUrl", address)
	if err != nil {
		return nil, fmt.Errorf("its server's address will not do: %w", err)
	}
	return base, nil
}
