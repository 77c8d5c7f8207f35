package auth

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"

	"github.com/fermata/fermata/internal/auth/oauthutil"
	"github.com/fermata/fermata/internal/outbound"
	"github.com/fermata/fermata/protocol"
)

// OIDC lets callers show the JWTs of an issuer in place of API keys.
type OIDC struct {
	// Exactly as in the tokens' `iss`. HTTPS, unless it is on loopback.
	Issuer string `key:"issuer,required"`
	// What `aud` must hold. MCP hosts ask for a token for the URL of `/mcp`.
	Audience string `key:"audience,required"`
	// Where the signing keys are. Default: from `/.well-known/openid-configuration`.
	JWKSURL string `key:"jwksUrl"`
	// The scopes that an MCP host is told to ask for.
	Scopes []string `key:"scopes"`
	// A user's name is `oidc:` and then this claim, so choose one that users cannot edit.
	// With `email`, `email_verified` must be true. Default: `sub`.
	UserClaim string `key:"userClaim"`
	// Those of everyone with a token. An empty list admits only users with a role. Default: `execute`.
	Permissions []protocol.Permission `key:"permissions"`
	// The sources that these users may use. Default: all.
	Sources []string `key:"sources"`
	// The claim that holds roles, as a list or as words with spaces between. Dots lead into an object. Default: `scope`.
	RolesClaim string `key:"rolesClaim"`
	// The permissions that each role adds.
	Roles map[string][]protocol.Permission `key:"roles"`
}

// Validate checks the settings. Its error is worded to follow the setting's name.
func (o *OIDC) Validate() error {
	switch {
	case o.Audience == "":
		return errors.New("needs an audience, or a token meant for any other service would do")
	case o.Sources != nil && len(o.Sources) == 0:
		return errors.New("has no sources: name some, or leave the key out to allow all")
	}
	for _, permission := range slices.Concat(append(slices.Collect(maps.Values(o.Roles)), o.Permissions)...) {
		if err := permission.Validate(); err != nil {
			return fmt.Errorf("is mistaken: %w", err)
		}
	}
	_, err := issuerURL("issuer", o.Issuer)
	if err == nil && o.JWKSURL != "" {
		_, err = issuerURL("jwksUrl", o.JWKSURL)
	}
	if err != nil {
		return fmt.Errorf("is mistaken: %w", err)
	}
	return nil
}

// issuerURL parses an issuer's URL. It requires HTTPS except on loopback, so that nobody in between can swap the keys.
func issuerURL(setting, text string) (*url.URL, error) {
	address, err := outbound.ParseURL(setting, text)
	if err != nil {
		return nil, err
	}
	if address.Scheme != "https" && !oauthutil.OnLoopback(address) {
		return nil, fmt.Errorf("%s must be https, unless it is on this machine", setting)
	}
	return address, nil
}
