package openapi

import (
	"cmp"
	"net/url"
	"slices"
	"strings"

	"github.com/fermata/fermata/internal/outbound"
)

// OAuth makes a source's operations use their callers' linked accounts.
type OAuth struct {
	// Accounts is called once the document is read, with every address that the source sends calls to.
	Accounts func(destinations []string, declared Endpoints) (outbound.Accounts, error)
	// Scopes are always requested. Of an operation's security alternatives, the one that needs the fewest extra scopes is used.
	Scopes       []string
	IgnoreScopes bool
}

// Endpoints are what a document's security schemes say of their issuer.
type Endpoints struct {
	Issuer                          string
	Code, Device, ClientCredentials Flow
}

// A Flow is empty if the document does not offer it.
type Flow struct{ ConsentURL, TokenURL string }

func (l *loader) destinations(endpoints []endpoint) (all []string) {
	for _, e := range endpoints {
		if e.server != nil {
			all = append(all, l.options.display(e.server))
		}
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// oauthSchemes takes each flow from the first scheme that has it.
func (l *loader) oauthSchemes() (e Endpoints) {
	for name := range l.declaredSchemes().members() {
		scheme := l.scheme(name)
		flow := func(key, swaggerName, consentKey string) Flow {
			declared := scheme.get("flows").get(key)
			if swaggerName != "" && scheme.str("flow") == swaggerName {
				declared = scheme
			}
			return Flow{l.absolute(declared.str(consentKey)), l.absolute(declared.str("tokenUrl"))}
		}
		if issuer, _, ok := strings.Cut(l.absolute(scheme.str("openIdConnectUrl")), "/.well-known/"); ok {
			e.Issuer = cmp.Or(e.Issuer, issuer)
		}
		e.Code = cmp.Or(e.Code, flow("authorizationCode", "accessCode", "authorizationUrl"))
		e.Device = cmp.Or(e.Device, flow("deviceAuthorization", "", "deviceAuthorizationUrl"))
		e.ClientCredentials = cmp.Or(e.ClientCredentials, flow("clientCredentials", "application", "authorizationUrl"))
	}
	return e
}

// absolute resolves an address against the document's server.
func (l *loader) absolute(address string) string {
	reference, err := url.Parse(strings.TrimSpace(address))
	if address == "" || err != nil {
		return address
	}
	if base, err := l.server(l.root); err == nil {
		reference = base.ResolveReference(reference)
	}
	return reference.String()
}

// takesAccount reports whether an operation uses the caller's OAuth token: not if it is public, or Schemes serve it.
func (l *loader) takesAccount(e endpoint) bool {
	own := e.operation.get("security")
	if l.accounts == nil || own.is(kindArray) && len(own.items) == 0 {
		return false
	}
	return !slices.ContainsFunc(cmp.Or(own, l.root.get("security")).list(), func(requirement *node) bool {
		return l.satisfy(requirement.keys) != nil
	})
}

func (l *loader) requiredScopes(e endpoint) (required []string) {
	if l.options.OAuth.IgnoreScopes {
		return nil
	}
	fewest := -1
	for _, requirement := range cmp.Or(e.operation.get("security"), l.root.get("security")).list() {
		scopes, usesOAuth := l.scopesOf(requirement)
		extra := slices.DeleteFunc(slices.Clone(scopes), func(scope string) bool { return slices.Contains(l.options.OAuth.Scopes, scope) })
		if usesOAuth && (fewest < 0 || len(extra) < fewest) {
			required, fewest = scopes, len(extra)
		}
	}
	return required
}

func (l *loader) scopesOf(requirement *node) (scopes []string, usesOAuth bool) {
	for name, listed := range requirement.members() {
		if kind := strings.ToLower(l.scheme(name).str("type")); kind == "oauth2" || kind == "openidconnect" {
			scopes, usesOAuth = append(scopes, listed.strings()...), true
		}
	}
	scopes = slices.DeleteFunc(scopes, func(scope string) bool { return strings.EqualFold(scope, "none") }) // Slack's way to list none
	slices.Sort(scopes)
	return slices.Compact(scopes), usesOAuth
}
