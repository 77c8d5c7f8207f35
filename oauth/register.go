package oauth

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/fermata/fermata/internal/codec"
)

// clientMetadata describes Fermata to an issuer, as in RFC 7591.
type clientMetadata struct {
	ID              string     `json:"client_id,omitempty"`
	Name            string     `json:"client_name"`
	ApplicationType string     `json:"application_type"`
	RedirectURLs    []string   `json:"redirect_uris"`
	GrantTypes      []string   `json:"grant_types"`
	ResponseTypes   []string   `json:"response_types"`
	Method          AuthMethod `json:"token_endpoint_auth_method"`
}

// describeClient returns Fermata's client metadata. An empty redirectURL means the device flow.
func describeClient(redirectURL string, method AuthMethod) clientMetadata {
	c := clientMetadata{
		Name: "Fermata", ApplicationType: "native", Method: method,
		RedirectURLs: []string{redirectURL}, GrantTypes: []string{"authorization_code", "refresh_token"}, ResponseTypes: []string{"code"},
	}
	if redirectURL == "" {
		c.RedirectURLs, c.ResponseTypes, c.GrantTypes[0] = []string{}, []string{}, deviceGrant
	} else if strings.HasPrefix(redirectURL, "https://") {
		c.ApplicationType = "web"
	}
	return c
}

// ClientDocument returns Fermata's Client ID Metadata Document, to be served at address.
func ClientDocument(address, redirectURL string) []byte {
	c := describeClient(redirectURL, AuthNone)
	c.ID = address
	return codec.MustMarshal(c)
}

// Register registers Fermata at an issuer's registration endpoint, as in RFC 7591, and sets the
// client's ID, Secret and Method. It returns when the secret expires, in Unix milliseconds, or zero.
func (c *Client) Register(ctx context.Context, endpoint, redirectURL string) (expiresAt int64, _ error) {
	withSecret := []AuthMethod{AuthBasic, AuthPost}
	method := AuthNone
	if at := slices.IndexFunc(withSecret, func(m AuthMethod) bool { return slices.Contains(c.Methods, m) }); at >= 0 {
		method = withSecret[at]
	}
	body := codec.MustMarshal(describeClient(redirectURL, method))
	reply, err := c.send(ctx, endpoint, request{method: http.MethodPost, contentType: "application/json", body: string(body)})
	if reply.Get("client_id").Str == "" {
		return 0, cmp.Or(err, errors.New("its reply has no client_id"))
	}
	c.ID, c.Secret = reply.Get("client_id").Str, reply.Get("client_secret").Str
	// The issuer may choose another method than the one asked for.
	c.Method = cmp.Or(AuthMethod(reply.Get("token_endpoint_auth_method").Str), method)
	if c.Secret == "" || !slices.Contains(withSecret, c.Method) {
		c.Method = AuthNone
	}
	return seconds(reply.Get("client_secret_expires_at")).Milliseconds(), nil
}
