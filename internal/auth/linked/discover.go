package linked

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"

	"github.com/fermata/fermata/internal/auth/oauthutil"
	"github.com/fermata/fermata/internal/outbound"
	"github.com/fermata/fermata/oauth"
	"github.com/fermata/fermata/protocol"
)

// A Server is an MCP server, which announces its own OAuth issuer.
type Server struct {
	URL *url.URL
	// Guarded sends the requests to the addresses that the server names.
	Guarded *outbound.Client
	// Challenge returns the server's challenge to a request with no token, or zero if there is none.
	Challenge func(context.Context) (outbound.Challenge, error)
}

// A discovery finds the issuer of one server, and Fermata's identity there.
type discovery struct {
	Server
	accounts *Accounts
	source   *Source
	// issuers caches the metadata of issuers that the server names, which is fetched through the address guard.
	issuers directory
}

// AtServer is [Accounts.At] for an MCP server.
func (a *Accounts) AtServer(source *Source, server Server) ServerSite {
	site := a.newSite(source)
	if !source.Config.NamesIssuer() {
		site.sender = server.Guarded
	}
	if source.Config.Preset == "" {
		site.discovery = &discovery{Server: server, accounts: a, source: source, issuers: newDirectory(server.Guarded, maxIssuersOfServer)}
	}
	return ServerSite{a.add(site)}
}

// complete fills in what the config does not say of a client. It reads the server's own metadata
// every time, as that is how the server moves to another issuer.
func (d *discovery) complete(ctx context.Context, client *Client, inquiry Inquiry) (err error) {
	challenge := inquiry.Challenge
	if challenge.ResourceMetadata == "" && len(challenge.Scopes) == 0 { // no call has been refused yet
		if challenge, err = d.Challenge(ctx); err != nil {
			return err
		}
	}
	resource, err := d.resource(ctx, challenge.ResourceMetadata)
	if err != nil {
		return err
	}
	m, err := d.issuerOf(ctx, client, resource)
	if err != nil {
		return err
	}
	client.Resource = cmp.Or(client.Resource, resource.Resource, outbound.Display(d.URL))
	client.Scopes = d.scopes(challenge, resource)
	switch {
	case client.ID == "":
		return d.identify(ctx, client, m, inquiry.RedirectURL)
	case !d.source.Config.NamesIssuer():
		return d.pinIssuer(ctx, client)
	}
	return nil
}

// issuerOf gives the client its endpoints, and returns what the issuer says of itself.
func (d *discovery) issuerOf(ctx context.Context, client *Client, resource resourceMetadata) (*metadata, error) {
	if d.source.Config.NamesIssuer() {
		if client.Issuer == "" || client.ID != "" {
			return new(metadata), nil
		}
		return d.accounts.issuers.find(ctx, client.Issuer)
	}
	// In revision 2025-03-26 a server is its own issuer, and need publish nothing.
	issuer := origin(d.URL)
	if len(resource.Issuers) > 0 {
		issuer = resource.Issuers[0]
	}
	if err := d.checkAddress(issuer); err != nil {
		return nil, err
	}
	m, err := d.issuers.find(ctx, issuer)
	switch {
	case errors.Is(err, errNoMetadata) && len(resource.Issuers) == 0:
		m = &metadata{Issuer: issuer, AuthorizeURL: issuer + "/authorize", TokenURL: issuer + "/token", RegistrationURL: issuer + "/register"}
	case err != nil:
		return nil, err
	case cmp.Or(d.source.Config.Flow, oauth.FlowCode) == oauth.FlowCode && !m.takesPKCE():
		return nil, fmt.Errorf("the issuer %s does not say that it supports PKCE with S256; if it does, name it as the issuer", issuer)
	}
	for _, address := range []string{m.AuthorizeURL, m.TokenURL, m.DeviceURL, m.RevocationURL, m.RegistrationURL} {
		if err := d.checkAddress(address); err != nil {
			return nil, err
		}
	}
	m.fill(client)
	return m, nil
}

// checkAddress rejects a URL that is not HTTPS or that the guard forbids. This also covers URLs that only a browser opens.
func (d *discovery) checkAddress(address string) error {
	if err := oauthutil.RequireHTTPS("an address that the server or its issuer names", address); err != nil || address == "" {
		return err
	}
	parsed, _ := outbound.ParseURL("", address) // RequireHTTPS has already parsed it
	if err := d.Guarded.CheckURL(parsed); err != nil {
		return fmt.Errorf("the server or its issuer names an address that is refused: %s", err.Error())
	}
	return nil
}

// scopes returns the scopes in the server's challenge or, if neither that nor the config has any, all that it supports.
func (d *discovery) scopes(challenge outbound.Challenge, resource resourceMetadata) []string {
	scopes := challenge.Scopes
	if len(scopes)+len(d.source.Config.Scopes) == 0 {
		scopes = resource.Scopes
	}
	return slices.DeleteFunc(slices.Clone(scopes[:min(len(scopes), maxScopes)]), func(scope string) bool { return oauthutil.CheckScopes([]string{scope}) != nil })
}

func origin(address *url.URL) string { return address.Scheme + "://" + address.Host }

// A ServerSite is the accounts at an MCP server, which may move to another issuer at any time.
type ServerSite struct{ site *Site }

// Linked reports whether a user has an account.
func (s ServerSite) Linked(ctx context.Context, user string) (bool, error) {
	r, err := s.site.accounts.read(ctx, user, s.site.source.Name)
	return err == nil && s.site.holds(r), err
}

// For implements [outbound.Accounts].
func (s ServerSite) For(call *protocol.Invocation, scopes []string) outbound.Account {
	account := s.site.For(call, scopes)
	if user, ok := account.(userAccount); ok {
		return movableAccount{user}
	}
	return account
}

type movableAccount struct{ userAccount }

// Renew also asks for a new link if the server has moved to another issuer, even if the user has only just linked.
func (m movableAccount) Renew(ctx context.Context, refusal outbound.Refusal) (string, error) {
	if token, err := m.userAccount.Renew(ctx, refusal); token != "" || err != nil || refusal.LacksScope {
		return token, err
	}
	t, err := m.linked(ctx, m.user)
	if t == nil {
		return "", err
	}
	client, err := m.client(ctx, t.grant.Terms.Inquiry.with(refusal.Challenge))
	if err != nil || client.identity() == t.grant.Terms.Client {
		return "", err
	}
	m.challenge = refusal.Challenge
	return m.askFor(ctx, t)
}
