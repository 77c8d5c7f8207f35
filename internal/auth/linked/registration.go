package linked

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/fermata/fermata/internal/auth/oauthutil"
	"github.com/fermata/fermata/internal/store/kv"
	"github.com/fermata/fermata/oauth"
	"github.com/fermata/fermata/protocol"
)

// ClientDocumentPath is where an issuer finds the [ClientDocument], below [Options.BaseURL].
const ClientDocumentPath = "/oauth/client.json"

// ClientDocument returns the Client ID Metadata Document of a server at baseURL.
func ClientDocument(baseURL string) []byte {
	return oauth.ClientDocument(baseURL+ClientDocumentPath, baseURL+CallbackPath)
}

// identify gets a client id when none is configured: a metadata document's URL, or else by dynamic registration.
func (d *discovery) identify(ctx context.Context, client *Client, issuer *metadata, redirectURL string) error {
	config := &d.source.Config
	document := config.ClientMetadataURL
	if document == "" && strings.HasPrefix(redirectURL, "https://") {
		document = strings.TrimSuffix(redirectURL, CallbackPath) + ClientDocumentPath
	}
	switch {
	case config.Flow == oauth.FlowClientCredentials: // issuers do not grant this flow to self-registered clients
		return nil
	case issuer.SupportsClientDocuments && document != "" && !config.OmitClientMetadata:
		client.ID, client.Secret = document, ""
		return nil
	case issuer.RegistrationURL == "":
		return fmt.Errorf("its issuer does not register clients by itself; register the redirect URL %s there, and give the clientId", redirectURL)
	}
	key := memoryKey("client", client.Issuer, redirectURL)
	registered, err := d.remembered(ctx, key, func() (protocol.Credentials, error) { return d.register(ctx, client.Client, issuer, redirectURL) })
	client.unregister = func(ctx context.Context) error { return d.forget(ctx, key, registered.Metadata["id"]) }
	client.ID, client.Secret, client.Method = registered.Metadata["id"], registered.Token, oauth.AuthMethod(registered.Metadata["method"])
	return err
}

// register returns the registration in the form in which it is stored.
func (d *discovery) register(ctx context.Context, client oauth.Client, issuer *metadata, redirectURL string) (none protocol.Credentials, _ error) {
	if err := oauthutil.RequireHTTPS("the issuer's registration endpoint", issuer.RegistrationURL); err != nil {
		return none, err
	}
	expiresAt, err := client.Register(ctx, issuer.RegistrationURL, redirectURL)
	if why := protocol.AsError(err, ""); why != nil {
		return none, protocol.Errorf(protocol.CodeToolUnreachable, "%s wants credentials, and Fermata could not register as its OAuth client: %s", d.source.Name, why.Message).
			WithHint("If this lasts, the operator must give sources.%s.auth a bearer token or an oauth.clientId.", d.source.Name)
	}
	return protocol.Credentials{Token: client.Secret, ExpiresAt: expiresAt, Metadata: map[string]string{"id": client.ID, "method": string(client.Method)}}, nil
}

// pinIssuer fails if the server names another issuer than it first did, so that the client secret goes to no other.
func (d *discovery) pinIssuer(ctx context.Context, client *Client) error {
	first, err := d.remembered(ctx, memoryKey("issuer", d.source.Destination, client.ID), func() (protocol.Credentials, error) {
		return protocol.Credentials{Metadata: map[string]string{"issuer": client.Issuer}}, nil
	})
	if err == nil && first.Metadata["issuer"] != client.Issuer {
		return fmt.Errorf("the server has moved from the issuer %s to %s; if the clientId is for that one, name it as the issuer", first.Metadata["issuer"], client.Issuer)
	}
	return err
}

// checkRefusal returns the error of a request, which may be nil. If the issuer no longer knows a
// dynamically registered client, it deletes the registration and reports the grant as invalid.
func (c *Client) checkRefusal(ctx context.Context, err error) error {
	if oauth.ErrorCode(err) != oauth.InvalidClient || c.unregister == nil {
		return err
	}
	if err := c.unregister(ctx); err != nil {
		return err
	}
	return &oauth.Error{Code: oauth.InvalidGrant, Err: protocol.Errorf(protocol.CodeToolUnreachable, "the issuer of %s has forgotten Fermata's registration", c.Name).
		WithHint("Try again, and Fermata will register anew.")}
}

// checkRegistration tests whether the issuer still knows our client, after a browser failed to return. An issuer does not
// redirect back for a forgotten client, so only a token request can tell.
func (s *Site) checkRegistration(ctx context.Context, t terms) {
	if client, err := s.clientOf(ctx, t); err == nil && client.unregister != nil {
		_, err = client.Refresh(ctx, rand.Text())
		_ = client.checkRefusal(ctx, err) // a random token is always refused; only the reason matters
	}
}

func memoryKey(name ...string) string {
	return fmt.Sprintf("oauth-clients/%x", sha256.Sum256(fmt.Appendf(nil, "%q", name)))
}

// remembered returns the credentials stored under key. If they are missing or expired, one process creates and stores them.
func (d *discovery) remembered(ctx context.Context, key string, create func() (protocol.Credentials, error)) (none protocol.Credentials, _ error) {
	vault := d.accounts.options.Credentials
	unlock, err := d.accounts.table.Bucket.Lock(ctx, key+"/creation")
	if err != nil {
		return none, err
	}
	defer unlock()
	stored, err := vault.GetCredentials(ctx, key)
	if err != nil {
		return none, err
	}
	if stored != nil && (stored.ExpiresAt == 0 || stored.ExpiresAt > now()) {
		return *stored, nil
	}
	created, err := create()
	if err == nil {
		// A server that a user added may name ever new issuers, so its registrations count against that user's storage.
		err = vault.SetCredentials(kv.ForUser(ctx, d.source.Owner), key, created)
	}
	return created, err
}

// forget deletes a registration, unless another process has replaced it.
func (d *discovery) forget(ctx context.Context, key, clientID string) error {
	vault := d.accounts.options.Credentials
	unlock, err := d.accounts.table.Bucket.Lock(ctx, key+"/creation")
	if err != nil {
		return err
	}
	defer unlock()
	stored, err := vault.GetCredentials(ctx, key)
	if stored == nil || stored.Metadata["id"] != clientID {
		return err
	}
	return vault.DeleteCredentials(ctx, key)
}
