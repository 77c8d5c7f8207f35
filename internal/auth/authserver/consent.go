package authserver

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"strings"

	oautherrors "github.com/go-oauth2/oauth2/v4/errors"
	"github.com/go-oauth2/oauth2/v4/server"

	"github.com/fermata/fermata/internal/auth"
	"github.com/fermata/fermata/internal/text/shorten"
	"github.com/fermata/fermata/protocol"
)

// A Request is a host's request for a person's consent.
type Request struct {
	Name      string // chosen by the host, so not to be trusted
	Publisher string // the site that serves its metadata document, if it has one
	Receiver  string // the site or the app's scheme that gets the code; empty for a program on the person's computer

	server *Server
	asked  *server.AuthorizeRequest
}

// Read checks a request to the authorization endpoint. Its errors are for the person: sending
// them to the host would make the endpoint redirect to any site.
func (s *Server) Read(r *http.Request) (*Request, error) {
	asked, err := s.oauth.ValidationAuthorizeRequest(r)
	if err != nil {
		return nil, protocol.Errorf(protocol.CodeInvalidParams, "the host's request is not valid: %s", oautherrors.Descriptions[err]).
			WithHint("It needs a client_id, response_type=code, and PKCE with S256.")
	}
	client, err := s.client(r.Context(), asked.ClientID)
	if err = cmp.Or(err, s.checkResource(r)); err != nil {
		return nil, err
	}
	to := parseRedirect(asked.RedirectURI)
	if to == nil || !client.registered(to) {
		return nil, protocol.Errorf(protocol.CodeInvalidParams, "the host has not registered the redirect_uri %.200q", asked.RedirectURI)
	}
	request := &Request{server: s, asked: asked}
	request.Name = shorten.Runes(cmp.Or(strings.Join(strings.Fields(client.Name), " "), "An MCP host"), 60)
	if id, err := url.Parse(asked.ClientID); err == nil {
		request.Publisher = id.Host
	}
	switch to.Scheme {
	case "https":
		request.Receiver = to.Host
	case "http":
	default:
		request.Receiver = to.Scheme + ":"
	}
	return request, nil
}

// Allow records who's consent, and returns the address that takes the code to the host.
func (r *Request) Allow(ctx context.Context, who *auth.Principal, approves bool) (string, error) {
	key, err := r.server.options.Identity.Delegate(ctx, who, r.Name+" ("+cmp.Or(r.Receiver, "local")+")", approves)
	if err != nil {
		return "", err
	}
	if r.asked.UserID, r.asked.Scope = key.ID, "execute"; approves {
		r.asked.Scope += " approve"
	}
	code, err := r.server.oauth.GetAuthorizeToken(ctx, r.asked)
	if err != nil {
		return "", err
	}
	return r.reply("code", code.GetCode())
}

// Deny returns the redirect URL that tells the host that consent was refused.
func (r *Request) Deny() (string, error) { return r.reply("error", "access_denied") }

func (r *Request) reply(name, value string) (string, error) {
	return r.server.oauth.GetRedirectURI(r.asked, map[string]any{name: value, "iss": r.server.options.Issuer(r.asked.Request)})
}
