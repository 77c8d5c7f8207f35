// Package authserver is the OAuth authorization server with which MCP hosts sign in.
//
// Every client is public, and proves itself by PKCE. A person's consent becomes a delegated key,
// so an admin lists and revokes it like any other. The host gets short access tokens that name that
// key, and a refresh token that works once. The console has the consent page.
package authserver

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/go-oauth2/oauth2/v4"
	oautherrors "github.com/go-oauth2/oauth2/v4/errors"
	"github.com/go-oauth2/oauth2/v4/manage"
	"github.com/go-oauth2/oauth2/v4/server"

	"github.com/fermata/fermata/internal/auth"
	"github.com/fermata/fermata/internal/outbound"
	"github.com/fermata/fermata/internal/store/kv"
	"github.com/fermata/fermata/protocol"
)

// The paths of the endpoints, and of the one route that the tokens open.
const (
	AuthorizePath = "/console/authorize"
	TokenPath     = "/oauth/token"
	RegisterPath  = "/oauth/register"
	RevokePath    = "/oauth/revoke"
	ResourcePath  = "/mcp"
)

const (
	codeLife    = 2 * time.Minute
	accessLife  = time.Hour
	refreshLife = 30 * 24 * time.Hour
)

// Options configure a [Server].
type Options struct {
	Identity *auth.Authority
	Tokens   kv.Bucket
	Guarded  *outbound.Client           // fetches clients' metadata documents
	Issuer   func(*http.Request) string // the server's own address, with no final slash
}

// A Server is safe for concurrent use.
type Server struct {
	options Options
	tokens  *tokens
	oauth   *server.Server
}

// New does no I/O.
func New(options Options) *Server {
	t := &tokens{identity: options.Identity, table: kv.Table[storedToken]{Bucket: options.Tokens}, key: options.Identity.Key("authserver")}
	manager := manage.NewManager()
	manager.MapTokenStorage(t)
	manager.MapAccessGenerate(t)
	manager.MapAuthorizeGenerate(codes{})
	manager.MapClientStorage(publicClients{})
	manager.SetValidateURIHandler(func(_, _ string) error { return nil }) // the library matches only by domain; [Server.Read] matches exactly
	manager.SetAuthorizeCodeExp(codeLife)
	manager.SetAuthorizeCodeTokenCfg(&manage.Config{AccessTokenExp: accessLife, RefreshTokenExp: refreshLife, IsGenerateRefresh: true})
	manager.SetRefreshTokenCfg(&manage.RefreshingConfig{IsGenerateRefresh: true, IsResetRefreshTime: true, IsRemoveRefreshing: true})

	s := server.NewServer(&server.Config{
		TokenType: "Bearer", ForcePKCE: true,
		AllowedResponseTypes:        []oauth2.ResponseType{oauth2.Code},
		AllowedGrantTypes:           []oauth2.GrantType{oauth2.AuthorizationCode, oauth2.Refreshing},
		AllowedCodeChallengeMethods: []oauth2.CodeChallengeMethod{oauth2.CodeChallengeS256},
	}, manager)
	s.ClientInfoHandler = server.ClientFormHandler
	s.ResponseErrorHandler = func(_ context.Context, failure *oautherrors.Response) {
		if failure.StatusCode == http.StatusUnauthorized { // RFC 6749 uses 401 only for failed client authentication
			failure.StatusCode = http.StatusBadRequest
		}
	}
	return &Server{options, t, s}
}

// Metadata is the document of RFC 8414.
func (s *Server) Metadata(r *http.Request) map[string]any {
	issuer, none := s.options.Issuer(r), []string{"none"}
	return map[string]any{
		"issuer":                 issuer,
		"authorization_endpoint": issuer + AuthorizePath,
		"token_endpoint":         issuer + TokenPath,
		"registration_endpoint":  issuer + RegisterPath,
		"revocation_endpoint":    issuer + RevokePath,

		"response_types_supported":                       s.oauth.Config.AllowedResponseTypes,
		"grant_types_supported":                          s.oauth.Config.AllowedGrantTypes,
		"code_challenge_methods_supported":               s.oauth.Config.AllowedCodeChallengeMethods,
		"token_endpoint_auth_methods_supported":          none,
		"revocation_endpoint_auth_methods_supported":     none,
		"client_id_metadata_document_supported":          true,
		"authorization_response_iss_parameter_supported": true,
	}
}

// Token serves the token endpoint. The request's form has been parsed.
func (s *Server) Token(w http.ResponseWriter, r *http.Request) error {
	if err := s.checkResource(r); err != nil {
		return &Error{"invalid_target", err.Error()}
	}
	if user, _, ok := r.BasicAuth(); ok && !r.Form.Has("client_id") { // some hosts send the client id by Basic auth
		id, _ := url.QueryUnescape(user)
		r.Form.Set("client_id", id)
	}
	r.Form.Del("scope") // the scope was fixed at consent
	r = r.WithContext(context.WithValue(r.Context(), clientKey{}, r.Form.Get("client_id")))
	_ = s.oauth.HandleTokenRequest(w, r) // fails only if the host has gone
	return nil
}

// Revoke ends the consent behind a token of either kind. An unknown token is no error (RFC 7009).
func (s *Server) Revoke(_ http.ResponseWriter, r *http.Request) error {
	key, err := s.tokens.keyOf(r.Context(), r.Form.Get("token"))
	if err != nil || key == "" {
		return err
	}
	return s.options.Identity.EndDelegated(r.Context(), key)
}

// Identify authenticates a request to /mcp, by an access token of this server or by any other credential.
func (s *Server) Identify(_ http.ResponseWriter, r *http.Request) (*auth.Principal, error) {
	token := auth.Bearer(r.Header.Get("Authorization"))
	if !strings.HasPrefix(token, accessPrefix) {
		return s.options.Identity.FromHeader(r.Context(), r.Header)
	}
	key := s.tokens.verify(token)
	if key == "" {
		return nil, protocol.Errorf(protocol.CodeUnauthenticated, "the access token has expired, or is not this server's").WithHint("Refresh it, or sign in again.")
	}
	who, err := s.options.Identity.FromDelegated(key)
	if err != nil {
		return nil, err
	}
	return who.ActingAs(r.Header)
}

// checkResource refuses a request for a token that is meant for another server (RFC 8707).
func (s *Server) checkResource(r *http.Request) error {
	issuer := s.options.Issuer(r)
	asked := strings.TrimSuffix(cmp.Or(r.FormValue("resource"), issuer), "/")
	if strings.EqualFold(strings.TrimSuffix(asked, ResourcePath), issuer) {
		return nil
	}
	return protocol.Errorf(protocol.CodeInvalidParams, "the host asks for access to %.200q, but this is %s", asked, issuer+ResourcePath).
		WithHint("Give the host that address. Behind a proxy, set publicUrl.")
}

// An Error is a refusal in OAuth's own form.
type Error struct {
	Code        string `json:"error"`
	Description string `json:"error_description"`
}

func (e *Error) Error() string { return e.Description }
