package oauth

import (
	"cmp"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/endpoints"

	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/outbound"
)

// A preset is a well-known issuer, with the ways in which it departs from the RFCs.
// The zero value keeps to them. No preset is sent a resource unless the config names one.
type preset struct {
	endpoints func(*Config) (_ oauth2.Endpoint, revocationURL string)
	method    AuthMethod // for a client with a secret
	// domains are the hosts of its token endpoint. A client that uses one gets the preset's quirks, even without naming it.
	domains []string

	scopes                     []string          // the scopes needed to get a refresh token
	refusedScopes              []string          // scopes that are left out of every request
	params                     map[string]string // extra parameters for the consent page
	scopeParam, scopeSeparator string
	tokenField                 string            // the object in a reply that holds the user's token
	errors                     map[string]string // maps the issuer's own error codes to standard ones

	implies    func(granted, needed string) bool
	revocation func(client *Client, token string) request
}

var presets = map[string]preset{
	"github": {
		endpoints: func(c *Config) (oauth2.Endpoint, string) {
			return endpoints.GitHub, "https://api.github.com/applications/" + url.PathEscape(c.ClientID) + "/token"
		},
		method:  AuthPost,
		domains: []string{"github.com"},
		errors:  map[string]string{"bad_refresh_token": InvalidGrant, "bad_verification_code": InvalidGrant, "incorrect_client_credentials": InvalidClient},
		implies: gitHubImplies,
		revocation: func(client *Client, token string) request {
			return request{http.MethodDelete, "Basic " + client.basic(), "application/json", string(codec.MustMarshal(map[string]string{"access_token": token}))}
		},
	},
	"google": {
		endpoints: func(*Config) (oauth2.Endpoint, string) {
			return endpoints.Google, "https://oauth2.googleapis.com/revoke"
		},
		method:  AuthPost,
		domains: []string{"oauth2.googleapis.com", "www.googleapis.com", "accounts.google.com"},
		// Google gives a refresh token only for offline access, and only when it shows the consent page.
		params:        map[string]string{"access_type": "offline", "prompt": "consent"},
		refusedScopes: []string{offlineAccess},
		implies: func(granted, needed string) bool {
			return granted == "https://www.googleapis.com/auth/userinfo."+needed
		},
	},
	"microsoft": {
		endpoints: func(c *Config) (oauth2.Endpoint, string) { return endpoints.AzureAD(c.Tenant), "" },
		method:    AuthPost,
		domains: []string{
			"login.microsoftonline.com", "login.microsoftonline.us", "login.partner.microsoftonline.cn", "login.chinacloudapi.cn",
			"login.windows.net", "ciamlogin.com", "b2clogin.com",
		},
		scopes: []string{offlineAccess},
		errors: map[string]string{"interaction_required": InvalidGrant, "authorization_declined": AccessDenied},
		implies: func(granted, needed string) bool {
			const graph = "https://graph.microsoft.com/"
			return strings.EqualFold(strings.TrimPrefix(granted, graph), strings.TrimPrefix(needed, graph))
		},
	},
	"slack": {
		endpoints: func(*Config) (oauth2.Endpoint, string) { return endpoints.Slack, "https://slack.com/api/auth.revoke" },
		method:    AuthBasic,
		// Plain scope would install a bot, whose token is the same for a whole workspace.
		scopeParam: "user_scope", scopeSeparator: ",", tokenField: "authed_user",
		errors: map[string]string{
			"invalid_code": InvalidGrant, "invalid_refresh_token": InvalidGrant, "token_revoked": InvalidGrant,
			"bad_client_secret": InvalidClient, "invalid_client_id": InvalidClient,
		},
		revocation: func(_ *Client, token string) request {
			return request{method: http.MethodPost, authorization: "Bearer " + token}
		},
	},
}

// Presets returns the values that [Config.Preset] may have.
func Presets() []string { return slices.Sorted(maps.Keys(presets)) }

// presetName returns the configured preset, or else the preset that the token endpoint's host belongs to, or "".
func (c *Client) presetName() string {
	if address, err := url.Parse(c.TokenURL); err == nil && c.preset == "" {
		host := "." + strings.ToLower(address.Hostname())
		for name, p := range presets {
			if slices.ContainsFunc(p.domains, func(domain string) bool { return strings.HasSuffix(host, "."+domain) }) {
				return name
			}
		}
	}
	return c.preset
}

func (c *Client) quirks() preset { return presets[c.presetName()] }

// IsWellKnown reports whether the issuer has a preset. All of those support PKCE, though not all advertise it.
func (c *Client) IsWellKnown() bool { return c.presetName() != "" }

// TakesResource reports whether to send a resource by default. It is false for Microsoft's v2 endpoints, where the scopes
// name the audience, and a resource that differs from them is refused.
func (c *Client) TakesResource() bool {
	return c.presetName() != "microsoft" || !strings.Contains(c.TokenURL, "/v2.0/")
}

// audience returns the aud of a client assertion: normally the issuer, so that no other issuer can replay it. Microsoft
// and Okta require the endpoint's URL, which is equally safe on the issuer's own origin. Okta runs on its customers'
// domains, so it is recognised by its paths.
func (c *Client) audience(endpoint string) string {
	issuer, badIssuer := url.Parse(c.Issuer)
	address, badAddress := url.Parse(endpoint)
	if badIssuer != nil || badAddress != nil {
		return c.Issuer
	}
	isOkta := strings.HasPrefix(address.Path, "/oauth2/") && strings.Contains(address.Path, "/v1/")
	if (isOkta || c.presetName() == "microsoft") && (c.Issuer == "" || outbound.SameOrigin(issuer, address)) {
		return endpoint
	}
	return cmp.Or(c.Issuer, c.TokenURL)
}

func (p preset) client(c *Config) Client {
	e, revocationURL := p.endpoints(c)
	return Client{AuthorizeURL: e.AuthURL, TokenURL: e.TokenURL, DeviceURL: e.DeviceAuthURL, RevocationURL: revocationURL, Method: p.method}
}

// gitHubImplies follows GitHub, which leaves out of a grant the scopes that a wider one includes.
func gitHubImplies(granted, needed string) bool {
	switch granted {
	case "repo":
		return strings.HasPrefix(needed, "repo:") || slices.Contains([]string{"public_repo", "repo_deployment", "security_events"}, needed)
	case "user", "project":
		return needed == "read:"+granted || strings.HasPrefix(needed, granted+":")
	}
	level, thing, _ := strings.Cut(granted, ":")
	return needed == "read:"+thing && (level == "write" || level == "admin") || needed == "write:"+thing && level == "admin"
}
