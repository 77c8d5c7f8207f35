package linked

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/fermata/fermata/internal/auth/oauthutil"
	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/outbound"
	"github.com/fermata/fermata/oauth"
	"github.com/fermata/fermata/protocol"
)

const (
	metadataLife = time.Hour
	// A server may name a new issuer each time it is asked, so only its latest few are remembered.
	maxIssuersOfServer, maxConfiguredIssuers = 4, 1024
)

// metadata is an issuer's metadata, as in RFC 8414 and OpenID Connect Discovery.
type metadata struct {
	Issuer          string `json:"issuer"`
	AuthorizeURL    string `json:"authorization_endpoint"`
	TokenURL        string `json:"token_endpoint"`
	DeviceURL       string `json:"device_authorization_endpoint"`
	RevocationURL   string `json:"revocation_endpoint"`
	RegistrationURL string `json:"registration_endpoint"`

	Scopes                  []string           `json:"scopes_supported"`
	Methods                 []oauth.AuthMethod `json:"token_endpoint_auth_methods_supported"`
	ChallengeMethods        []string           `json:"code_challenge_methods_supported"`
	AnnouncesIssuer         bool               `json:"authorization_response_iss_parameter_supported"`
	SupportsClientDocuments bool               `json:"client_id_metadata_document_supported"`

	fetched time.Time
}

// fill gives a client the issuer, and the endpoints that it lacks.
func (m *metadata) fill(c *Client) {
	c.Issuer, c.AnnouncesIssuer, c.Methods, c.SupportedScopes = m.Issuer, m.AnnouncesIssuer, m.Methods, m.Scopes
	c.AuthorizeURL, c.TokenURL = cmp.Or(c.AuthorizeURL, m.AuthorizeURL), cmp.Or(c.TokenURL, m.TokenURL)
	c.DeviceURL, c.RevocationURL = cmp.Or(c.DeviceURL, m.DeviceURL), cmp.Or(c.RevocationURL, m.RevocationURL)
}

func (m *metadata) takesPKCE() bool {
	return slices.Contains(m.ChallengeMethods, "S256") || (&oauth.Client{TokenURL: m.TokenURL}).IsWellKnown()
}

var errNoMetadata = errors.New("publishes no metadata")

// A directory caches the issuer metadata that one HTTP client has fetched.
type directory struct {
	client *outbound.Client
	known  *lru.Cache[string, *metadata] // by issuer
}

func newDirectory(client *outbound.Client, size int) directory {
	known, _ := lru.New[string, *metadata](size) // fails only for a size below 1
	return directory{client, known}
}

// find returns an issuer's metadata. If fetching fails, it returns the cached copy, however old.
func (d *directory) find(ctx context.Context, issuer string) (*metadata, error) {
	cached, ok := d.known.Get(issuer)
	if ok && time.Since(cached.fetched) < metadataLife {
		return cached, nil
	}
	m, err := d.fetch(ctx, issuer)
	if err == nil {
		d.known.Add(issuer, m)
	} else if ok {
		return cached, nil
	}
	return m, err
}

// fetch tries each well-known address. The metadata must name the same issuer. A final slash does not
// count, as both spellings lead to the same address.
func (d *directory) fetch(ctx context.Context, issuer string) (*metadata, error) {
	base, err := outbound.ParseURL("issuer", issuer)
	if err := cmp.Or(err, oauthutil.RequireHTTPS("issuer", issuer)); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, oauthutil.Timeout)
	defer cancel()
	const rfc8414, openID = "/.well-known/oauth-authorization-server", "/.well-known/openid-configuration"
	path := strings.TrimSuffix(base.Path, "/")
	for _, candidate := range slices.Compact([]string{rfc8414 + path, openID + path, path + openID}) {
		address := *base
		address.Path, address.RawPath = candidate, ""
		reply, err := d.client.Do(ctx, &outbound.Request{
			Method: http.MethodGet, URL: &address, Header: http.Header{"Accept": {"application/json"}}, Read: true, MaxBytes: oauthutil.MaxReplyBytes,
		})
		if failure := protocol.AsError(err, ""); failure != nil && oauthutil.IsOutage(failure.Status) {
			return nil, oauthutil.Unavailable(issuer, failure.Message)
		}
		m := &metadata{fetched: time.Now()}
		if err != nil || codec.UnmarshalStored(reply.Body, m) != nil || m.Issuer == "" {
			continue
		}
		tenant, _, _ := strings.Cut(strings.TrimPrefix(path, "/"), "/")
		m.Issuer = strings.Replace(m.Issuer, "{tenantid}", tenant, 1) // Microsoft's multi-tenant metadata has this placeholder
		if strings.TrimSuffix(m.Issuer, "/") != strings.TrimSuffix(issuer, "/") {
			return nil, fmt.Errorf("the issuer %s calls itself %.200q, and the two must match", issuer, m.Issuer)
		}
		return m, nil
	}
	return nil, fmt.Errorf("the issuer %s %w", issuer, errNoMetadata)
}
