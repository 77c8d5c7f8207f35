package linked

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/fermata/fermata/internal/auth/oauthutil"
	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/outbound"
)

// resourceMetadata is a server's protected resource metadata (RFC 9728). It is zero if the server publishes none.
type resourceMetadata struct {
	Resource string   `json:"resource"`
	Issuers  []string `json:"authorization_servers"`
	Scopes   []string `json:"scopes_supported"`
}

// resource fetches the server's metadata from the URL in its challenge, or else from the well-known paths.
func (d *discovery) resource(ctx context.Context, announced string) (none resourceMetadata, _ error) {
	root := origin(d.URL) + "/.well-known/oauth-protected-resource"
	named := d.source.Config.NamesIssuer()
	if err := oauthutil.RequireHTTPS("the url of a server that takes OAuth", origin(d.URL)); err != nil {
		if named {
			return none, nil
		}
		return none, err
	}
	for _, address := range union([]string{announced, root + strings.TrimSuffix(d.URL.EscapedPath(), "/"), root}) {
		if address == "" {
			continue
		}
		found, err := d.fetchResource(ctx, address)
		switch {
		case err != nil:
			return none, err
		case found.Resource == "":
			continue
		case !d.isServer(found.Resource):
			// Refuse, or this server would receive a token meant for another resource.
			return none, fmt.Errorf("the server's metadata is for %.200q, which is not its url; if that is right, give it as the resource", found.Resource)
		case len(found.Issuers) == 0 && !named:
			return none, errors.New("the server's metadata names no authorization server; give an issuer")
		}
		return found, nil
	}
	if announced != "" && !named {
		return none, errors.New("the server has no metadata where its challenge says; give an issuer")
	}
	return none, nil
}

// isServer reports whether resource is the server's address, its origin, or the configured resource.
func (d *discovery) isServer(resource string) bool {
	address, err := url.Parse(resource)
	return resource == d.source.Config.Resource || err == nil && outbound.SameOrigin(address, d.URL) && address.Fragment == "" &&
		slices.Contains([]string{"", strings.TrimSuffix(d.URL.Path, "/")}, strings.TrimSuffix(address.Path, "/"))
}

// fetchResource returns zero for missing metadata, but an error for an outage, which must not lead to another issuer. It
// follows no redirect to another origin.
func (d *discovery) fetchResource(ctx context.Context, address string) (found resourceMetadata, _ error) {
	ctx, cancel := context.WithTimeout(ctx, oauthutil.Timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return found, fmt.Errorf("the server says that its metadata is at %.200q, which is not an address", address)
	}
	client := d.accounts.options.Client // no guard is needed for the configured origin
	if !outbound.SameOrigin(request.URL, d.URL) {
		if err := d.checkAddress(address); err != nil {
			return found, err
		}
		client = d.Guarded
	}
	request.Header.Set("Accept", "application/json")
	reply, err := client.HTTP().Do(request)
	if err != nil {
		return found, oauthutil.Unavailable(d.source.Name, "the server's metadata cannot be read: "+errors.Unwrap(err).Error()) // omits the URL
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(io.LimitReader(reply.Body, oauthutil.MaxReplyBytes))
	switch {
	case err != nil || oauthutil.IsOutage(reply.StatusCode):
		return found, oauthutil.Unavailable(d.source.Name, fmt.Sprintf("the server's metadata cannot be read (status %d)", reply.StatusCode))
	case reply.StatusCode != http.StatusOK || codec.UnmarshalStored(body, &found) != nil:
		return resourceMetadata{}, nil
	}
	return found, nil
}
