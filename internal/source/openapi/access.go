package openapi

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/fermata/fermata/internal/outbound"
)

func (o *Options) validate() error {
	switch {
	case o.Location == "" || o.Client == nil:
		return errors.New("it needs a document and an HTTP client")
	case o.Auth.Bearer != "" && o.Auth.Username+o.Auth.Password != "":
		return errors.New("auth has both a bearer token and a username or password: keep one")
	case o.Auth.APIKey == "" && o.Auth.Header+o.Auth.Query != "":
		return errors.New("auth.apiKey has a header or query, but no value")
	}
	for name, value := range o.Headers {
		if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(strings.TrimSpace(value)) {
			return fmt.Errorf("the header %q has a character that HTTP does not allow", name)
		}
	}
	return o.Approval.Validate()
}

func (o *Options) header() http.Header {
	header := http.Header{}
	for name, value := range o.Headers {
		header.Set(name, strings.TrimSpace(value))
	}
	return header
}

// secretHeaders returns the values of the headers whose names suggest a credential.
func (o *Options) secretHeaders() []string {
	var secrets []string
	for name, value := range o.Headers {
		named := func(word string) bool { return strings.Contains(strings.ToLower(name), word) }
		if slices.ContainsFunc([]string{"auth", "key", "token", "secret", "password", "cookie", "session"}, named) {
			value = strings.TrimSpace(value)
			secrets = append(secrets, value, value[strings.LastIndexByte(value, ' ')+1:]) // as in "Bearer abc"
		}
	}
	return secrets
}

// auth returns an operation's credentials. An API key that has no place in the options takes
// that of the operation's security scheme, or else the document's.
func (l *loader) auth(operation *node) (outbound.Auth, error) {
	auth := l.options.Auth
	if auth.APIKey == "" || auth.Header+auth.Query+auth.Cookie != "" {
		return auth, nil
	}
	declared := l.root.get("components").get("securitySchemes")
	takesBearer := false
	for _, requirement := range slices.Concat(operation.get("security").list(), l.root.get("security").list(), []*node{declared}) {
		for name := range requirement.members() {
			scheme, _ := l.resolve(declared.get(name)) // a broken scheme offers no place
			takesBearer = takesBearer || strings.EqualFold(scheme.str("scheme"), "bearer")
			place := map[string]*string{inHeader: &auth.Header, inQuery: &auth.Query, inCookie: &auth.Cookie}[scheme.str("in")]
			if place != nil && strings.EqualFold(scheme.str("type"), "apiKey") && scheme.str("name") != "" {
				*place = scheme.str("name")
				return auth, nil
			}
		}
	}
	if takesBearer && auth.Bearer == "" {
		auth.Bearer, auth.APIKey = auth.APIKey, ""
		return auth, nil
	}
	return auth, errors.New("the document does not say where an API key goes: give auth.apiKey a header or a query, or use auth.bearer")
}

// server returns the address that paths are added to: BaseURL, or else the first server of
// the first scope that has one, with its variables at their defaults.
func (l *loader) server(scopes ...*node) (*url.URL, error) {
	address := l.options.BaseURL
	for _, scope := range scopes {
		if servers := scope.get("servers").list(); address == "" && len(servers) > 0 {
			address = servers[0].str("url")
			for name, variable := range servers[0].get("variables").members() {
				if variable.get("default") != nil {
					address = strings.ReplaceAll(address, "{"+name+"}", variable.str("default"))
				}
			}
		}
	}
	if strings.Contains(address, "{") {
		return nil, errors.New("the server's address has a {variable} with no default: set baseUrl to the full address")
	}
	base, err := url.Parse(cmp.Or(strings.TrimSpace(address), "/"))
	if err == nil && l.options.BaseURL == "" && l.location.Scheme != "" {
		base = (&url.URL{Scheme: l.location.Scheme, Host: l.location.Host, Path: l.location.Path}).ResolveReference(base)
	}
	switch {
	case err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https":
		return nil, errors.New(`it has no full address to call: set baseUrl to one such as "https://api.example.com/v1"`)
	case base.User != nil:
		return nil, errors.New("its address holds credentials: move them to auth.basic")
	}
	return base, nil
}
