package oauth

import (
	"slices"
	"strings"
)

// offlineAccess is the scope without which many issuers give no refresh token.
const offlineAccess = "offline_access"

// Covers reports whether a granted scope includes a needed one, as GitHub's repo includes public_repo.
func (c *Config) Covers(granted, needed string) bool {
	implies := presets[c.Preset].implies
	return granted == needed || implies != nil && implies(granted, needed)
}

// Unechoed reports whether an issuer may grant the asked scope without listing it. That is so for a scope that requests
// another kind of token, stands for other scopes like Microsoft's .default, or is implied by a listed one.
func Unechoed(asked string, listed []string) bool {
	if slices.Contains([]string{offlineAccess, "offline", "refresh_token", "openid", "profile", "email", ".default"}, asked) || strings.HasSuffix(asked, "/.default") {
		return true
	}
	for _, p := range presets {
		if p.implies != nil && slices.ContainsFunc(listed, func(granted string) bool { return p.implies(granted, asked) }) {
			return true
		}
	}
	return false
}

// OfflineScopes returns the scopes to add to a request for consent, so that it brings a refresh token.
func (c *Client) OfflineScopes(asked []string) []string {
	// Add it only to other scopes: alone, it would replace the issuer's default scopes.
	if len(asked) > 0 && slices.Contains(c.SupportedScopes, offlineAccess) {
		return []string{offlineAccess}
	}
	return slices.Clone(c.quirks().scopes)
}
