package linked

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fermata/fermata/internal/outbound"
	"github.com/fermata/fermata/internal/store"
	"github.com/fermata/fermata/internal/store/kv"
	"github.com/fermata/fermata/oauth"
	"github.com/fermata/fermata/protocol"
)

const (
	mcpAddress      = "https://mcp.example.com/mcp"
	resourcePage    = "mcp.example.com/.well-known/oauth-protected-resource/mcp"
	issuerPage      = "as.example.com/.well-known/oauth-authorization-server"
	usualResource   = `{"resource":"https://mcp.example.com/mcp","authorization_servers":["https://as.example.com"],"scopes_supported":["read"]}`
	usualIssuerPage = `{"issuer":"https://as.example.com","authorization_endpoint":"https://as.example.com/authorize",
		"token_endpoint":"https://as.example.com/token","registration_endpoint":"https://as.example.com/register",
		"code_challenge_methods_supported":["S256"],"client_id_metadata_document_supported":true}`
	loopbackRedirect = "http://127.0.0.1:7070" + CallbackPath
)

// An internet is one server on loopback that answers for every host. Nothing else is ever
// dialled. The hosts whose names begin with "inner" resolve to a private address.
type internet struct {
	pages         sync.Map // by host and path: JSON, a status, or the address to redirect to
	registrations atomic.Int64
	intrusions    atomic.Int64 // requests for an inner host

	accounts *Accounts
	guarded  *outbound.Client
}

func newInternet(t *testing.T) *internet {
	n := new(internet)
	n.pages.Store(resourcePage, usualResource)
	n.pages.Store(issuerPage, usualIssuerPage)
	web := httptest.NewTLSServer(n)
	t.Cleanup(web.Close)
	sender := func(allow ...netip.Prefix) *outbound.Client {
		client := outbound.New(outbound.Options{
			TLS: &tls.Config{InsecureSkipVerify: true}, // its certificate is only for example.com
			Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
				return new(net.Dialer).DialContext(ctx, network, web.Listener.Addr().String())
			},
			Guard: &outbound.Guard{Allow: allow, Resolve: func(_ context.Context, _, host string) ([]netip.Addr, error) {
				if strings.HasPrefix(host, "inner") {
					return []netip.Addr{netip.MustParseAddr("10.0.0.1")}, nil
				}
				return []netip.Addr{netip.MustParseAddr("203.0.113.1")}, nil
			}},
		})
		t.Cleanup(client.Close)
		return client
	}
	stored, err := store.Open(t.Context(), t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { stored.Close() })
	n.guarded = sender()
	n.accounts = New(Options{Bucket: stored.Bucket, Credentials: new(clientVault), Client: sender(netip.MustParsePrefix("10.0.0.0/8"))})
	t.Cleanup(n.accounts.Close)
	return n
}

func (n *internet) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if strings.HasPrefix(r.Host, "inner") {
		n.intrusions.Add(1)
	}
	page, _ := n.pages.Load(r.Host + r.URL.Path)
	switch page := page.(type) {
	case string:
		if strings.HasPrefix(page, "https:") {
			http.Redirect(w, r, page, http.StatusSeeOther)
		} else {
			_, _ = io.WriteString(w, page)
		}
	case int:
		w.WriteHeader(page)
	default:
		if r.URL.Path == "/register" {
			fmt.Fprintf(w, `{"client_id":"client-%d"}`, n.registrations.Add(1))
		} else {
			http.NotFound(w, r)
		}
	}
}

func (n *internet) site(config oauth.Config) *Site {
	address, _ := url.Parse(mcpAddress)
	unrefused := func(context.Context) (outbound.Challenge, error) { return outbound.Challenge{}, nil }
	return n.accounts.AtServer(&Source{Name: "up", Config: config}, Server{URL: address, Guarded: n.guarded, Challenge: unrefused}).site
}

func (n *internet) mustFind(t *testing.T, config oauth.Config, redirectURL string) *Client {
	t.Helper()
	client, err := n.site(config).client(t.Context(), Inquiry{RedirectURL: redirectURL})
	if err != nil {
		t.Fatal(err)
	}
	return client
}

type clientVault struct {
	protocol.AuthProvider
	kept  sync.Map
	payer atomic.Value // the user whose storage the last write counted against
}

func (v *clientVault) GetCredentials(_ context.Context, key string) (*protocol.Credentials, error) {
	found, _ := v.kept.Load(key)
	credentials, _ := found.(*protocol.Credentials)
	return credentials, nil
}

func (v *clientVault) SetCredentials(ctx context.Context, key string, credentials protocol.Credentials) error {
	v.payer.Store(kv.User(ctx))
	v.kept.Store(key, &credentials)
	return nil
}

func (v *clientVault) DeleteCredentials(_ context.Context, key string) error {
	v.kept.Delete(key)
	return nil
}

func TestDiscoveryRefusesWhatAServerMayNotName(t *testing.T) {
	resourceWith := func(old, next string) string { return strings.Replace(usualResource, old, next, 1) }
	issuerWith := func(old, next string) string { return strings.Replace(usualIssuerPage, old, next, 1) }
	for name, c := range map[string]struct {
		announced, page string
		content         any
		want            string
	}{
		"private metadata":       {announced: "https://inner.example.com/about", want: "private or loopback"},
		"loopback metadata":      {announced: "http://localhost:1/about", want: "private or loopback"},
		"plain metadata":         {announced: "http://other.example.com/about", want: "must use https"},
		"redirected metadata":    {"https://" + resourcePage, resourcePage, "https://inner.example.com/about", "no metadata where"},
		"metadata outage":        {"", resourcePage, http.StatusBadGateway, "unavailable"},
		"another resource":       {"", resourcePage, resourceWith("mcp.example", "bank.example"), "not its url"},
		"a neighbour's resource": {"", resourcePage, resourceWith("com/mcp", "com/other"), "not its url"},
		"no issuer":              {"", resourcePage, resourceWith(`"https://as.example.com"`, ""), "names no authorization server"},
		"private issuer":         {"", resourcePage, resourceWith("as.example", "inner.example"), "private or loopback"},
		"link-local issuer":      {"", resourcePage, resourceWith("as.example.com", "169.254.0.1"), "link-local"},
		"redirected issuer":      {"", issuerPage, "https://inner.example.com/about", "private or loopback"},
		"another issuer":         {"", issuerPage, issuerWith("example.com", "example.com/other"), "must match"},
		"no PKCE":                {"", issuerPage, issuerWith("S256", "plain"), "PKCE"},
		"script to consent at":   {"", issuerPage, issuerWith("https://as.example.com/authorize", "javascript:alert(1)"), "full address"},
		"private token address":  {"", issuerPage, issuerWith("as.example.com/token", "10.0.0.1/token"), "private or loopback"},
		"private registration":   {"", issuerPage, issuerWith("as.example.com/register", "inner.example.com/register"), "private or loopback"},
		"no registration":        {"", issuerPage, issuerWith("https://as.example.com/register", ""), "give the clientId"},
		"registration refused":   {"", "as.example.com/register", http.StatusForbidden, "oauth.clientId"},
	} {
		t.Run(name, func(t *testing.T) {
			n := newInternet(t)
			n.pages.Store(c.page, c.content)
			_, err := n.site(oauth.Config{}).client(t.Context(), Inquiry{outbound.Challenge{ResourceMetadata: c.announced}, loopbackRedirect})
			if err == nil || !strings.Contains(err.Error(), c.want) || n.intrusions.Load() > 0 {
				t.Errorf("got %v after %d requests for a private host, want %q after none", err, n.intrusions.Load(), c.want)
			}
		})
	}
}

func TestIssuerThatTheOperatorNamesMayBePrivate(t *testing.T) {
	n := newInternet(t)
	n.pages.Store(strings.Replace(issuerPage, "as.", "inner.", 1), strings.ReplaceAll(usualIssuerPage, "as.example", "inner.example"))
	client := n.mustFind(t, oauth.Config{Issuer: "https://inner.example.com"}, loopbackRedirect)
	if got := fmt.Sprint(client.ID, " ", client.TokenURL, " ", client.Resource, " ", client.Scopes); got != "client-1 https://inner.example.com/token "+mcpAddress+" [read]" {
		t.Errorf("got %s", got)
	}
}

func TestClientIsPreRegisteredElseADocumentElseRegistered(t *testing.T) {
	const public = "https://fermata.example.com"
	for _, c := range []struct {
		config            oauth.Config
		redirectURL, want string
	}{
		{oauth.Config{ClientID: "ours", ClientMetadataURL: public + "/about"}, public + CallbackPath, "ours"},
		{oauth.Config{ClientMetadataURL: public + "/about"}, loopbackRedirect, public + "/about"},
		{oauth.Config{}, public + CallbackPath, public + ClientDocumentPath},
		{oauth.Config{OmitClientMetadata: true}, public + CallbackPath, "client-1"},
		{oauth.Config{}, loopbackRedirect, "client-1"},
	} {
		if got := newInternet(t).mustFind(t, c.config, c.redirectURL).ID; got != c.want {
			t.Errorf("the client of %+v at %s is %q, want %q", c.config, c.redirectURL, got, c.want)
		}
	}
}

func TestClientRegistersOnceForEachRedirectURL(t *testing.T) {
	n := newInternet(t)
	var finding sync.WaitGroup
	for range 4 {
		finding.Go(func() {
			if client, err := n.site(oauth.Config{}).client(t.Context(), Inquiry{RedirectURL: loopbackRedirect}); err != nil || client.ID != "client-1" {
				t.Errorf("got %+v, %v; want the first registration", client, err)
			}
		})
	}
	finding.Wait()
	if got := n.mustFind(t, oauth.Config{}, "http://127.0.0.1:7071"+CallbackPath).ID; got != "client-2" {
		t.Errorf("another redirect URL has the client %q", got)
	}
}

func TestOperatorsClientDoesNotFollowAServerToAnotherIssuer(t *testing.T) {
	n, config := newInternet(t), oauth.Config{ClientID: "ours", ClientSecret: "our secret"}
	n.mustFind(t, config, loopbackRedirect)
	n.pages.Store(resourcePage, strings.Replace(usualResource, "as.example", "new.example", 1))
	n.pages.Store(strings.Replace(issuerPage, "as.", "new.", 1), strings.ReplaceAll(usualIssuerPage, "as.example", "new.example"))
	if _, err := n.site(config).client(t.Context(), Inquiry{RedirectURL: loopbackRedirect}); err == nil || !strings.Contains(err.Error(), "has moved") {
		t.Errorf("got %v, want a refusal", err)
	}
}

func TestTokenRequestIsNotRedirectedToAPrivateAddress(t *testing.T) {
	n := newInternet(t)
	n.pages.Store("as.example.com/token", "https://inner.example.com/token")
	n.pages.Store("inner.example.com/token", `{"access_token":"of this machine"}`)
	got, err := n.mustFind(t, oauth.Config{}, loopbackRedirect).Refresh(t.Context(), "old")
	if err == nil || n.intrusions.Load() > 0 {
		t.Errorf("got the token %q after %d requests for a private host", got.Token, n.intrusions.Load())
	}
}

func TestForgottenClientRegistersAgain(t *testing.T) {
	for id, want := range map[string]string{"": "client-2", "ours": "ours"} {
		n, config := newInternet(t), oauth.Config{ClientID: id}
		n.pages.Store("as.example.com/token", `{"error":"invalid_client"}`)
		site := n.site(config)
		made, _, _ := site.terms(t.Context(), Inquiry{RedirectURL: loopbackRedirect})
		_, err := site.exchangeRefreshToken(t.Context(), made, protocol.Credentials{RefreshToken: "old"})
		if relinks := errors.Is(err, protocol.ErrGrantRevoked); relinks != (id == "") {
			t.Errorf("the refresh of the client %q ended with %v", id, err)
		}
		if got := n.mustFind(t, config, loopbackRedirect).ID; got != want {
			t.Errorf("the next client is %q, want %q", got, want)
		}
	}
}

func TestConsentSuitsTheIssuerThatAServerNames(t *testing.T) {
	const entra = "https://login.microsoftonline.com/"
	for name, c := range map[string]struct {
		config                            oauth.Config
		named, page, metadata             string
		issuer, scope, prompt, accessType string
		resource                          string
	}{
		"Google": {
			config: oauth.Config{Scopes: []string{"read", "offline_access"}},
			named:  "https://accounts.google.com/", page: "accounts.google.com/.well-known/oauth-authorization-server",
			metadata: `"issuer":"https://accounts.google.com","token_endpoint":"https://oauth2.googleapis.com/token","code_challenge_methods_supported":["S256"]`,
			issuer:   "https://accounts.google.com", scope: "read", prompt: "consent", accessType: "offline", resource: mcpAddress,
		},
		"Entra": {
			named: entra + "organizations/v2.0", page: "login.microsoftonline.com/organizations/v2.0/.well-known/openid-configuration",
			metadata: `"issuer":"` + entra + `{tenantid}/v2.0","token_endpoint":"` + entra + `organizations/oauth2/v2.0/token","scopes_supported":["offline_access"]`,
			issuer:   entra + "organizations/v2.0", scope: "read offline_access",
		},
		"one that the operator names": {
			config: oauth.Config{Issuer: "https://as.example.com"}, named: "https://as.example.com", page: issuerPage,
			metadata: `"issuer":"https://as.example.com/","token_endpoint":"https://as.example.com/token","scopes_supported":["offline_access"]`,
			issuer:   "https://as.example.com/", scope: "read offline_access", prompt: "consent", resource: mcpAddress,
		},
		"with no prompt": {
			config: oauth.Config{Issuer: "https://as.example.com", Params: map[string]string{"prompt": ""}}, named: "https://as.example.com", page: issuerPage,
			metadata: `"issuer":"https://as.example.com","token_endpoint":"https://as.example.com/token","scopes_supported":["offline_access"]`,
			issuer:   "https://as.example.com", scope: "read offline_access", resource: mcpAddress,
		},
		"with no offline access": {
			config: oauth.Config{Issuer: "https://as.example.com", OmitOfflineAccess: true}, named: "https://as.example.com", page: issuerPage,
			metadata: `"issuer":"https://as.example.com","token_endpoint":"https://as.example.com/token","scopes_supported":["offline_access"]`,
			issuer:   "https://as.example.com", scope: "read", resource: mcpAddress,
		},
	} {
		t.Run(name, func(t *testing.T) {
			n := newInternet(t)
			n.pages.Store(resourcePage, strings.Replace(usualResource, "https://as.example.com", c.named, 1))
			n.pages.Store(c.page, `{"authorization_endpoint":"https://as.example.com/authorize",`+c.metadata+`}`)
			c.config.ClientID = "ours"
			made, client, err := n.site(c.config).terms(t.Context(), Inquiry{RedirectURL: loopbackRedirect})
			if err != nil {
				t.Fatal(err)
			}
			page, _ := url.Parse(client.AuthCodeURL(protocol.OAuthRequest{Scopes: made.Asked}))
			q := page.Query()
			got := []string{client.Issuer, q.Get("scope"), q.Get("prompt"), q.Get("access_type"), q.Get("resource")}
			if want := []string{c.issuer, c.scope, c.prompt, c.accessType, c.resource}; !slices.Equal(got, want) || q.Has("prompt") != (c.prompt != "") {
				t.Errorf("got %q in %s, want %q", got, page, want)
			}
		})
	}
}

func TestOnlyAServersLatestIssuersAreRemembered(t *testing.T) {
	n := newInternet(t)
	site := n.site(oauth.Config{})
	for i := range 2 * maxIssuersOfServer {
		rename := strings.NewReplacer("as.example.com", fmt.Sprintf("as%d.example.com", i)).Replace
		n.pages.Store(resourcePage, rename(usualResource))
		n.pages.Store(rename(issuerPage), rename(usualIssuerPage))
		if _, err := site.client(t.Context(), Inquiry{RedirectURL: loopbackRedirect}); err != nil {
			t.Fatal(err)
		}
	}
	if got := site.discovery.issuers.known.Len(); got != maxIssuersOfServer {
		t.Errorf("%d issuers are remembered, want %d", got, maxIssuersOfServer)
	}
}

func TestAUsersOwnSourcesHaveBoundedRecordsAndRegistrations(t *testing.T) {
	n := newInternet(t)
	a, ada := n.accounts, protocol.Caller{User: "ada", Permissions: []protocol.Permission{protocol.PermissionExecute}}
	a.options.BaseURL = func(int) (string, error) { return "http://127.0.0.1:7070", nil }
	a.options.Sources = func() []string { return nil }
	a.Attach(nil)
	for i := range maxRecords {
		r := &record{User: ada.User, Source: fmt.Sprint("old", i), Grant: &grant{ID: "g"}}
		if err := a.table.Put(t.Context(), r.id(), r, kv.Absent, time.Time{}); err != nil {
			t.Fatal(err)
		}
	}
	address, _ := url.Parse(mcpAddress)
	unrefused := func(context.Context) (outbound.Challenge, error) { return outbound.Challenge{}, nil }
	a.AtServer(&Source{Name: "new", Owner: ada.User}, Server{URL: address, Guarded: n.guarded, Challenge: unrefused})

	if _, err := a.Link(t.Context(), ada, &protocol.LinkParams{Source: "new"}); protocol.CodeOf(err) != protocol.CodeTooLarge {
		t.Fatalf("a link past the limit gave %v, want TOO_LARGE", err)
	}
	if _, err := a.Unlink(t.Context(), ada, "old0"); err != nil {
		t.Fatal(err)
	}
	if _, err := a.Link(t.Context(), ada, &protocol.LinkParams{Source: "new"}); err != nil {
		t.Fatalf("a link after an unlink gave %v", err)
	}
	if records, _ := a.table.List(t.Context(), userPrefix(ada.User)); len(records) != maxRecords {
		t.Errorf("%d records are stored, want %d", len(records), maxRecords)
	}
	if payer := a.options.Credentials.(*clientVault).payer.Load(); payer != ada.User {
		t.Errorf("the registration counts against %q, want its server's owner", payer)
	}
}
