package openapi

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/fermata/fermata/internal/outbound"
)

// credentials are those of the schemes that one request satisfies together.
type credentials []outbound.Auth

// Authorize implements [outbound.Credentials].
func (all credentials) Authorize(request *http.Request) (secrets []string, err error) {
	for _, auth := range all {
		found, err := auth.Authorize(request)
		if secrets = append(secrets, found...); err != nil {
			return secrets, err
		}
	}
	return secrets, nil
}

// occupy reports whether an API key is sent in the given header, query parameter or cookie.
func (all credentials) occupy(in, name string) bool {
	return slices.ContainsFunc(all, func(auth outbound.Auth) bool {
		return in == inHeader && strings.EqualFold(name, auth.Header) || in == inQuery && name == auth.Query || in == inCookie && name == auth.Cookie
	})
}

func (l *loader) declaredSchemes() *node { return l.root.get("components").get("securitySchemes") }

// scheme returns nil for a security scheme that is missing or broken.
func (l *loader) scheme(name string) *node {
	scheme, _ := l.resolve(l.declaredSchemes().get(name))
	return scheme
}

// readSchemes matches each of Options.Schemes to the document's security scheme, which says where to send it.
func (l *loader) readSchemes() error {
	l.schemes = map[string]outbound.Auth{}
	for _, name := range slices.Sorted(maps.Keys(l.options.Schemes)) {
		if l.scheme(name) == nil {
			return fmt.Errorf("the document has no security scheme %q: it has %q", name, l.declaredSchemes().without().keys)
		}
		auth, err := place(l.options.Schemes[name], l.scheme(name))
		if err != nil {
			return fmt.Errorf("the security scheme %q: %w", name, err)
		}
		l.schemes[name] = auth
	}
	if l.options.CertificateFile != "" {
		for name := range l.declaredSchemes().members() {
			if strings.EqualFold(l.scheme(name).str("type"), "mutualTLS") {
				l.schemes[name] = outbound.Auth{}
			}
		}
	}
	if l.generalAuth(nil).LacksPlace() {
		return errors.New("the document does not say where an API key goes: give auth.apiKey a header or a query, or use auth.bearer")
	}
	return nil
}

// place returns credentials in the form that a scheme asks for. A bearer token and an API key are interchangeable.
func place(given outbound.Auth, scheme *node) (outbound.Auth, error) {
	token := strings.TrimSpace(cmp.Or(given.Bearer, given.APIKey))
	kind := strings.ToLower(scheme.str("type"))
	if kind == "http" {
		kind = strings.ToLower(scheme.str("scheme"))
	}
	switch {
	case kind == "basic" && given.Username+given.Password != "":
		return outbound.Auth{Username: given.Username, Password: given.Password}, nil
	case kind == "basic":
		return given, errors.New("it takes a username and a password")
	case kind == "mutualtls":
		return given, errors.New("it takes the source's client certificate, not credentials of its own")
	case kind == "digest" || kind == "negotiate":
		return given, fmt.Errorf("HTTP %s authentication is not supported", kind)
	case token == "":
		return given, errors.New("it takes a token or an API key")
	case kind == "bearer" || kind == "oauth2" || kind == "openidconnect":
		return outbound.Auth{Bearer: token}, nil
	case kind == "apikey":
		auth := outbound.Auth{APIKey: token}
		field := map[string]*string{inHeader: &auth.Header, inQuery: &auth.Query, inCookie: &auth.Cookie}[placeOf(scheme)]
		if field == nil || scheme.str("name") == "" {
			return given, errors.New("the document does not say where its key goes")
		}
		*field = scheme.str("name")
		return auth, nil
	case scheme.str("scheme") != "":
		return outbound.Auth{Header: "Authorization", APIKey: scheme.str("scheme") + " " + token}, nil
	default:
		return given, fmt.Errorf("its type %q is unknown", scheme.str("type"))
	}
}

// credentials returns what an operation sends: the first of its alternative requirements
// whose schemes all have credentials, or else the source's general ones.
func (l *loader) credentials(e endpoint) credentials {
	none := credentials{{Secrets: l.options.Auth.Secrets}}
	own := e.operation.get("security")
	if own.is(kindArray) && len(own.items) == 0 {
		return none
	}
	alternatives := cmp.Or(own, l.root.get("security")).list()
	optional := len(alternatives) == 0
	for _, requirement := range alternatives {
		all := l.satisfy(requirement.keys)
		if all != nil {
			return append(none, all...)
		}
		optional = optional || len(requirement.keys) == 0
	}
	general := l.generalAuth(e.operation)
	switch {
	case general.Bearer+general.Username+general.Password+general.APIKey != "":
		return credentials{general}
	case len(alternatives) == 0: // many documents declare schemes, and forget to require them
		return append(none, l.satisfy(slices.Sorted(maps.Keys(l.schemes)))...)
	case !optional && len(l.options.Schemes) > 0 && l.accounts == nil:
		l.unmet = append(l.unmet, e.label())
	}
	return none
}

// satisfy returns the credentials of the named schemes, or nil unless all of them have some.
func (l *loader) satisfy(names []string) credentials {
	var all credentials
	for _, name := range names {
		auth, ok := l.schemes[name]
		if !ok {
			return nil
		}
		all = append(all, auth)
	}
	return all
}

// generalAuth returns [Options.Auth]. If that does not say where its API key goes, the key goes where the operation's
// nearest API key scheme says or, failing that, is sent as a bearer token.
func (l *loader) generalAuth(operation *node) outbound.Auth {
	auth := l.options.Auth
	if !auth.LacksPlace() {
		return auth
	}
	var places []outbound.Auth
	for _, requirement := range slices.Concat(operation.get("security").list(), l.root.get("security").list(), []*node{l.declaredSchemes()}) {
		for name := range requirement.members() {
			if placed, err := place(outbound.Auth{APIKey: auth.APIKey}, l.scheme(name)); err == nil {
				places = append(places, placed)
			}
		}
	}
	if i := slices.IndexFunc(places, func(placed outbound.Auth) bool { return placed.APIKey != "" }); i >= 0 {
		auth.APIKey, auth.Header, auth.Query, auth.Cookie = places[i].APIKey, places[i].Header, places[i].Query, places[i].Cookie
	} else if places != nil && auth.Bearer == "" {
		auth.Bearer, auth.APIKey = auth.APIKey, ""
	}
	return auth
}
