// Package oauth is an OAuth 2.0 client: consent with PKCE, the device flow, client credentials,
// refresh, revocation and dynamic registration, with presets for GitHub, Google, Microsoft and Slack.
//
// A [Config] describes a source's issuer, and its [Client] makes the requests. The package
// stores nothing: a server that is given a Config keeps its users' accounts itself.
package oauth

import (
	"cmp"
	"crypto"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/golang-jwt/jwt/v5"

	"github.com/fermata/fermata/internal/auth/oauthutil"
	"github.com/fermata/fermata/protocol"
)

// A Flow is an OAuth flow: a way to get a token.
type Flow string

// The flows.
const (
	FlowCode              Flow = "code"              // the user consents in a browser
	FlowDevice            Flow = "device"            // the user enters a code at the issuer
	FlowClientCredentials Flow = "clientCredentials" // one token serves all users, and nobody is asked
)

// An AuthMethod is how a client proves itself to its issuer.
type AuthMethod string

// The methods, named as in an issuer's metadata.
const (
	AuthNone          AuthMethod = "none"
	AuthBasic         AuthMethod = "client_secret_basic"
	AuthPost          AuthMethod = "client_secret_post"
	AuthPrivateKeyJWT AuthMethod = "private_key_jwt"
)

// A Config says how a source's accounts are linked. An endpoint that it does not give comes
// from Preset, from Issuer's metadata, or from the source itself. A tag gives the field's key in a config file.
type Config struct {
	// The code flow uses PKCE. With client credentials, one token serves all users and nothing pauses. Default: `code`.
	Flow Flow `key:"flow" oneof:"code device clientCredentials"`
	// `github`, `google`, `microsoft` or `slack`.
	Preset string `key:"preset" as:"preset"`
	// With the preset `microsoft`. Default: `common`.
	Tenant string `key:"tenant"`
	// Its metadata (RFC 8414 or OpenID Connect) gives the endpoints. It must match that document, but for a final slash.
	Issuer string `key:"issuer"`
	// The consent page. Every endpoint is HTTPS, except on loopback. Default: from the preset, the issuer or the source.
	AuthorizeURL string `key:"authorizeUrl"`
	// The token endpoint. Default: as for `authorizeUrl`.
	TokenURL string `key:"tokenUrl"`
	// The device flow's endpoint. Default: as for `authorizeUrl`.
	DeviceURL string `key:"deviceUrl"`
	// Where tokens are revoked. Default: as for `authorizeUrl`.
	RevocationURL string `key:"revocationUrl"`
	// Required, unless the issuer of an MCP server registers clients by itself.
	ClientID string `key:"clientId"`
	// With neither a secret nor a private key, the client is public.
	ClientSecret string `key:"clientSecret"`
	// The client's id at an MCP server's issuer that takes a Client ID Metadata Document, or `false`
	// if the issuer cannot reach this server. Default: the document that a server with an HTTPS address serves.
	ClientMetadataURL string `key:"clientMetadataUrl"`
	// OmitClientMetadata is the Go equivalent of `clientMetadataUrl: false`.
	OmitClientMetadata bool
	// PrivateKey is PEM text that signs in place of ClientSecret.
	PrivateKey string
	// Names the private key to the issuer.
	KeyID string `key:"keyId"`
	// How the client authenticates. Default: what suits the credentials and the issuer.
	AuthMethod AuthMethod `key:"authMethod" oneof:"none client_secret_basic client_secret_post private_key_jwt"`
	// Asked for with every link.
	Scopes []string `key:"scopes"`
	// OmitOfflineAccess is for an issuer that lists the scope offline_access, but refuses it to this client.
	OmitOfflineAccess bool
	// IgnoreOperationScopes is for an OpenAPI document whose operations name the wrong scopes.
	IgnoreOperationScopes bool
	// The token's audience, as in RFC 8707. `false` sends none. Default: the source's address; with a preset, `false`.
	Resource string `key:"resource"`
	// OmitResource is the Go equivalent of `resource: false`.
	OmitResource bool
	// More parameters for consent and for client credentials, such as `audience`. An empty one, such as `prompt: ""`, takes Fermata's own away.
	Params map[string]string `key:"params" as:"blank"`
	// Lets users who are not admins choose the device flow, which cannot tell who entered its code. Default: `false`.
	AllowDevice bool `key:"allowDevice"`
	// The loopback port that a process with no listener opens for consent, for an issuer that matches redirect URIs exactly. Default: any.
	CallbackPort int `key:"callbackPort"`
	// Provider, if set, takes the place of the endpoints and the client.
	Provider protocol.OAuthProvider
	// ScopeChecker, if set, decides which scopes a new token has, in place of the issuer's reply.
	ScopeChecker protocol.OAuthScopeChecker
}

// reservedParams are those that the flows set themselves.
var reservedParams = []string{
	"client_id", "client_secret", "code_challenge", "code_challenge_method", "grant_type", "redirect_uri", "resource",
	"response_mode", "response_type", "scope", "state",
}

// Validate finds the mistakes that show without any I/O. Its error is worded to follow the setting's name.
func (c *Config) Validate() error {
	_, knownPreset := presets[c.Preset]
	switch {
	case !slices.Contains([]Flow{"", FlowCode, FlowDevice, FlowClientCredentials}, c.Flow):
		return fmt.Errorf("has the flow %q; use code, device or clientCredentials", c.Flow)
	case c.Preset != "" && !knownPreset:
		return fmt.Errorf("has the preset %q; use one of %s", c.Preset, strings.Join(Presets(), ", "))
	case c.Tenant != "" && c.Preset != "microsoft":
		return errors.New("has a tenant, which goes only with the preset microsoft")
	case c.Provider != nil && cmp.Or(c.Flow, FlowCode) != FlowCode:
		return errors.New("has a Provider, which serves only the code flow")
	case c.ClientSecret != "" && c.PrivateKey != "":
		return errors.New("takes a clientSecret or a privateKey, not both")
	case c.Flow == FlowClientCredentials && c.ClientSecret+c.PrivateKey == "":
		return errors.New("needs a clientSecret or a privateKey for the flow clientCredentials")
	case !slices.Contains([]AuthMethod{"", AuthNone}, c.AuthMethod) && !slices.Contains(c.credentialMethods(), c.AuthMethod):
		return fmt.Errorf("has the authMethod %s without the clientSecret or privateKey that it takes", c.AuthMethod)
	case c.CallbackPort < 0 || c.CallbackPort > 65535:
		return errors.New("has a callbackPort that is not from 1 to 65535")
	}
	for _, name := range slices.Sorted(maps.Keys(c.Params)) {
		if slices.Contains(reservedParams, name) {
			return fmt.Errorf("has %s among its params, which Fermata sets itself", name)
		}
	}
	client, err := c.Client()
	if err := cmp.Or(err, client.Validate(), oauthutil.CheckScopes(c.Scopes)); err != nil {
		return fmt.Errorf("is not valid: %w", err)
	}
	return nil
}

func (c *Config) credentialMethods() []AuthMethod {
	switch {
	case c.PrivateKey != "":
		return []AuthMethod{AuthPrivateKeyJWT}
	case c.ClientSecret != "":
		return []AuthMethod{AuthBasic, AuthPost}
	}
	return nil
}

// NamesIssuer reports whether the config says where tokens come from.
func (c *Config) NamesIssuer() bool { return c.Provider != nil || c.Preset+c.Issuer+c.TokenURL != "" }

// Client returns the client that the config and its preset describe. It does no I/O, so
// endpoints that only the issuer's metadata names are empty.
func (c *Config) Client() (client Client, err error) {
	if p, ok := presets[c.Preset]; ok {
		// A config that names its own issuer must not send tokens to the preset's endpoints.
		if client.Method = p.method; c.Issuer+c.TokenURL == "" {
			client = p.client(c)
		}
		if c.ClientSecret == "" {
			client.Method = ""
		}
	}
	client.Issuer, client.Resource, client.Method = c.Issuer, c.Resource, cmp.Or(c.AuthMethod, client.Method)
	client.AuthorizeURL, client.TokenURL = cmp.Or(c.AuthorizeURL, client.AuthorizeURL), cmp.Or(c.TokenURL, client.TokenURL)
	client.DeviceURL, client.RevocationURL = cmp.Or(c.DeviceURL, client.DeviceURL), cmp.Or(c.RevocationURL, client.RevocationURL)
	client.ID, client.Secret, client.KeyID = strings.TrimSpace(c.ClientID), strings.TrimSpace(c.ClientSecret), c.KeyID
	client.preset, client.params = c.Preset, c.Params
	if c.PrivateKey != "" {
		client.Key, err = parseKey([]byte(c.PrivateKey))
	}
	return client, err
}

func parseKey(pem []byte) (crypto.Signer, error) {
	if key, err := jwt.ParseECPrivateKeyFromPEM(pem); err == nil {
		return key, nil
	}
	if key, err := jwt.ParseRSAPrivateKeyFromPEM(pem); err == nil {
		return key, nil
	}
	if key, err := jwt.ParseEdPrivateKeyFromPEM(pem); err == nil {
		return key.(crypto.Signer), nil
	}
	return nil, errors.New("privateKey must be an RSA, EC or Ed25519 key in PEM, with no passphrase")
}

// Validate refuses an endpoint that is neither HTTPS nor on loopback.
func (c *Client) Validate() error {
	return cmp.Or(oauthutil.RequireHTTPS("issuer", c.Issuer), oauthutil.RequireHTTPS("authorizeUrl", c.AuthorizeURL), oauthutil.RequireHTTPS("tokenUrl", c.TokenURL),
		oauthutil.RequireHTTPS("deviceUrl", c.DeviceURL), oauthutil.RequireHTTPS("revocationUrl", c.RevocationURL))
}
