package configured

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/fermata/fermata/internal/auth/linked"
	"github.com/fermata/fermata/internal/config"
	"github.com/fermata/fermata/internal/outbound"
	"github.com/fermata/fermata/internal/source/openapi"
	"github.com/fermata/fermata/internal/text/redact"
	"github.com/fermata/fermata/oauth"
	"github.com/fermata/fermata/protocol"
)

// Linkable names the sources where a user may have an account.
func (s *Sources) Linkable() (names []string) {
	for name, cfg := range s.config.ToolOAuth {
		if cfg.Flow != oauth.FlowClientCredentials {
			names = append(names, name)
		}
	}
	for name, source := range s.Plan().Sources {
		if takesOAuth(source) && cmp.Or(source.Auth.OAuth, &oauth.Config{}).Flow != oauth.FlowClientCredentials {
			names = append(names, name)
		}
	}
	return names
}

// takesOAuth reports whether a source may use OAuth. An MCP server with no credentials may, since it asks for OAuth if it
// needs it. One with a shared session may not, since that would mix users' accounts.
func takesOAuth(s config.Source) bool {
	if s.Auth.OAuth != nil {
		return true
	}
	return s.MCP != nil && s.MCP.URL != "" && !s.MCP.Shared && s.Auth.Bearer+s.Auth.Username+s.Auth.APIKey == "" &&
		!slices.ContainsFunc(slices.Sorted(maps.Keys(s.Headers)), redact.SuggestsSecret)
}

// accountsAt returns a source's accounts, or nil if cfg is nil. own is Fermata's own account, in the client credentials flow.
func (s *Sources) accountsAt(name, destination string, cfg *oauth.Config) (users outbound.Accounts, own outbound.Account) {
	if cfg == nil {
		return nil, nil
	}
	users = s.Accounts.At(&linked.Source{Name: name, Destination: destination, Config: *cfg})
	if cfg.Flow == oauth.FlowClientCredentials {
		own = users.For(&protocol.Invocation{}, nil)
	}
	return users, own
}

func (s *Sources) openAPIOAuth(name string, cfg oauth.Config) *openapi.OAuth {
	accounts := func(destinations []string, declared openapi.Endpoints) (outbound.Accounts, error) {
		cfg := withDeclared(cfg, declared)
		if err := config.ValidateOAuth(&cfg, false, true); err != nil {
			return nil, fmt.Errorf("auth.oauth, with what the document adds, %w", err)
		}
		return s.Accounts.At(&linked.Source{Name: name, Destination: strings.Join(destinations, " "), Config: cfg}), nil
	}
	return &openapi.OAuth{Accounts: accounts, Scopes: cfg.Scopes, IgnoreScopes: cfg.IgnoreOperationScopes}
}

// withDeclared takes the issuer from a document, unless the config names one.
func withDeclared(cfg oauth.Config, declared openapi.Endpoints) oauth.Config {
	if cfg.NamesIssuer() {
		return cfg
	}
	flows := map[oauth.Flow]openapi.Flow{oauth.FlowDevice: declared.Device, oauth.FlowClientCredentials: declared.ClientCredentials}
	if cfg.TokenURL = cmp.Or(flows[cfg.Flow].TokenURL, declared.Code.TokenURL); cfg.TokenURL == "" {
		cfg.Issuer = declared.Issuer
		return cfg
	}
	cfg.AuthorizeURL = cmp.Or(cfg.AuthorizeURL, declared.Code.ConsentURL)
	cfg.DeviceURL = cmp.Or(cfg.DeviceURL, declared.Device.ConsentURL)
	return cfg
}
