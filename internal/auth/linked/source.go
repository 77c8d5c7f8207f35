// Package linked keeps each user's own accounts at the sources that take OAuth.
//
// A call that lacks an account fails with [protocol.LinkRequired] before anything is sent.
// Consent counts only once the user who asked for it has confirmed it. An account is refreshed
// by one process at a time, and its tokens go only where they were granted for. All state is
// stored, so any process may take the next step. The package serves no HTTP, and knows
// executions only by their ids. Package oauth makes the requests to issuers.
package linked

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/fermata/fermata/internal/auth/oauthutil"
	"github.com/fermata/fermata/internal/outbound"
	"github.com/fermata/fermata/internal/text/redact"
	"github.com/fermata/fermata/oauth"
	"github.com/fermata/fermata/protocol"
)

// A Source is a place where users have accounts. It must not change once it is in use.
type Source struct {
	Name string
	// Owner, if set, is the one user who has this source; see [Accounts.Leave].
	Owner string
	// Destination is where tokens are sent. An account is valid only for this destination.
	Destination string
	Config      oauth.Config
	// Optional sends a call that has no account without a token, and asks only if it is refused.
	Optional bool
	// Changed, if set, is called when a user has linked or unlinked, in any process. It must not block.
	Changed func(user string)
}

// An Inquiry is the input to discovering a client. It is stored with the account.
type Inquiry struct {
	// Challenge is zero unless the source has refused a request.
	Challenge outbound.Challenge `json:"challenge,omitzero"`
	// RedirectURL is empty in the flows that have no browser.
	RedirectURL string `json:"redirectUrl,omitempty"`
}

// A Client is the OAuth client of a source.
type Client struct {
	oauth.Client
	Scopes []string // to ask for, besides those that are needed or were granted before
	// unregister deletes the stored registration. It is nil unless the client was registered dynamically.
	unregister func(context.Context) error
}

// identity is the issuer and the client id. Codes and tokens are sent only to the identity that they came from.
func (c *Client) identity() string { return cmp.Or(c.Issuer, c.TokenURL) + " " + c.ID }

// client finds the issuer's endpoints, and Fermata's identity there. With a Provider it is empty.
func (s *Site) client(ctx context.Context, inquiry Inquiry) (*Client, error) {
	config := &s.source.Config
	configured, err := config.Client()
	client := Client{Client: configured}
	client.Name, client.HTTP = s.source.Name, s.sender.HTTP()
	if config.Provider != nil {
		return &client, nil
	}
	if err == nil && client.Issuer != "" {
		var m *metadata
		if m, err = s.accounts.issuers.find(ctx, client.Issuer); err == nil {
			m.fill(&client)
		} else if client.TokenURL != "" && errors.Is(err, errNoMetadata) {
			err = nil
		}
	}
	if err == nil && s.discovery != nil {
		err = s.discovery.complete(ctx, &client, inquiry)
	}
	if config.OmitResource || config.Resource == "" && !client.TakesResource() {
		client.Resource = ""
	} else if client.Resource == "" && config.Preset == "" && strings.HasPrefix(s.source.Destination, "http") {
		client.Resource, _, _ = strings.Cut(s.source.Destination, " ")
	}
	switch err = cmp.Or(err, client.Validate()); {
	case protocol.CodeOf(err) != "":
		return nil, err
	case err != nil:
		return nil, s.misconfigured("%v", err)
	case client.TokenURL == "":
		return nil, s.misconfigured("it needs a preset, an issuer or a tokenUrl")
	case client.ID == "":
		return nil, s.misconfigured("it needs a clientId")
	}
	return &client, nil
}

var errOtherClient = protocol.Errorf(protocol.CodeConflict, "the source's issuer or client has changed since consent was asked for").
	WithHint("Ask for a new link.")

// clientOf returns the client that t was made with, or errOtherClient if that has changed.
func (s *Site) clientOf(ctx context.Context, t terms) (*Client, error) {
	if t.Binding != s.binding {
		return nil, errOtherClient
	}
	client, err := s.client(ctx, t.Inquiry)
	if err == nil && client.identity() != t.Client {
		return nil, errOtherClient
	}
	return client, err
}

// terms returns the parameters of a request for the given scopes plus the source's own.
func (s *Site) terms(ctx context.Context, inquiry Inquiry, scopes ...[]string) (terms, *Client, error) {
	client, err := s.client(ctx, inquiry)
	if err != nil {
		return terms{}, nil, err
	}
	asked := union(s.source.Config.Scopes, client.Scopes, union(scopes...))
	if config := &s.source.Config; config.Flow != oauth.FlowClientCredentials && !config.OmitOfflineAccess {
		asked = union(asked, client.OfflineScopes(asked))
	}
	return terms{Binding: s.binding, Client: client.identity(), Inquiry: inquiry, Asked: asked}, client, nil
}

func (s *Site) misconfigured(format string, args ...any) *protocol.Error {
	return oauthutil.Misconfigured(s.source.Name, fmt.Sprintf(format, args...))
}

// programFailure wraps an error from the embedding program's code, with the given secrets redacted.
func (s *Site) programFailure(who string, err error, secrets ...string) error {
	return protocol.Errorf(protocol.CodeToolUnreachable, "%s of %s failed: %s", who, s.source.Name, redact.New(secrets).Text(err.Error()))
}

// CheckIssuer finds the issuer of a source, as the first link would.
// It registers no client, so a source that discovers its issuer passes.
func (a *Accounts) CheckIssuer(ctx context.Context, source string) error {
	site, err := a.site(ctx, source)
	if err == nil && site.discovery == nil {
		_, err = site.client(ctx, Inquiry{})
	}
	return err
}
