package oauth

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/oauth2"

	"github.com/fermata/fermata/internal/auth/oauthutil"
	"github.com/fermata/fermata/internal/outbound"
	"github.com/fermata/fermata/internal/text/redact"
	"github.com/fermata/fermata/protocol"
)

// The codes of an [Error] that callers act on, from RFC 6749 and RFC 8628.
const (
	AccessDenied         = "access_denied"
	AuthorizationPending = "authorization_pending"
	ExpiredToken         = "expired_token"
	InvalidClient        = "invalid_client"
	InvalidGrant         = "invalid_grant"
	SlowDown             = "slow_down"
)

// An Error is an issuer's refusal, as opposed to an outage.
type Error struct {
	Code string // a preset's own codes are translated to the standard ones
	Err  *protocol.Error
}

func (e *Error) Error() string { return e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

// ErrorCode returns the code of the [Error] in err, or "".
func ErrorCode(err error) string {
	if refusal, ok := errors.AsType[*Error](err); ok {
		return refusal.Code
	}
	return ""
}

// MayBeDeadGrant reports whether err, from [Client.Refresh], may be the refresh token's fault. The RFC says
// invalid_grant, but Atlassian says unauthorized_client, and others invalid_request or a word of their own.
func MayBeDeadGrant(err error) bool {
	return !slices.Contains([]string{"", InvalidClient, "unsupported_grant_type", "invalid_scope", "invalid_target", SlowDown}, ErrorCode(err))
}

func secretsIn(form url.Values) (secrets []string) {
	for _, name := range []string{"code", "code_verifier", "device_code", "refresh_token", "token", "client_assertion"} {
		secrets = append(secrets, form.Get(name))
	}
	return secrets
}

func (c *Client) redact(text string, secrets []string) string {
	return redact.New(append(secrets, c.Secret, c.basic())).Text(text)
}

// unavailable reports a request that got no usable reply.
func (c *Client) unavailable(err error, secrets []string) error {
	if wrapper, ok := errors.AsType[*url.Error](err); ok {
		err = wrapper.Err // the wrapper quotes the URL, whose query may hold a key
	}
	return oauthutil.Unavailable(c.Name, c.redact(err.Error(), secrets))
}

// refusal reports an error reply.
func (c *Client) refusal(reply *oauth2.RetrieveError, secrets []string) error {
	status, sent := reply.Response.StatusCode, reply.Response.Request
	said := cmp.Or(c.redact(describe(reply.ErrorCode, reply.ErrorDescription), secrets), http.StatusText(status))
	code := cmp.Or(c.quirks().errors[reply.ErrorCode], reply.ErrorCode)
	return c.classify(status, code, fmt.Sprintf("%s %s answered %d (%.300s)", sent.Method, outbound.Display(sent.URL), status, said))
}

func describe(code, description string) string {
	return strings.Join(strings.Fields(strings.TrimSuffix(code+": "+description, ": ")), " ")
}

// classify turns an issuer's error into an outage, a mistake in the config, or another refusal.
func (c *Client) classify(status int, code, said string) error {
	switch {
	case oauthutil.IsOutage(status) && code != SlowDown, code == "temporarily_unavailable", code == "server_error":
		return oauthutil.Unavailable(c.Name, said)
	case code == "" && status == http.StatusBadRequest:
		code = "invalid_request"
	case code == "invalid_scope" && slices.Contains(c.SupportedScopes, offlineAccess):
		return &Error{code, oauthutil.Misconfigured(c.Name, said+"; if the client may not ask for offline_access, set offlineAccess to false")}
	case code == "" && status == http.StatusUnauthorized,
		slices.Contains([]string{InvalidClient, "unauthorized_client", "unsupported_grant_type", "invalid_scope"}, code):
		return &Error{code, oauthutil.Misconfigured(c.Name, said)}
	case code == "invalid_target":
		return &Error{code, oauthutil.Misconfigured(c.Name, said+"; set resource to the one that the issuer knows, or to false")}
	}
	return &Error{code, protocol.Errorf(protocol.CodeToolUnreachable, "the issuer of %s refused: %s", c.Name, said)}
}
