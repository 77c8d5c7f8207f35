package outbound

import (
	"bytes"
	"context"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/tidwall/gjson"

	"github.com/fermata/fermata/protocol"
)

// Accounts are the users' own accounts at one source. They are safe for concurrent use.
type Accounts interface {
	// For returns the account of a call's user, which must have the scopes. It does no I/O.
	For(call *protocol.Invocation, scopes []string) Account
}

// An Account supplies the bearer token of one call. Its errors reach the caller as they are,
// [*protocol.LinkRequired] among them.
type Account interface {
	// Token is empty for a request that should leave without one.
	Token(ctx context.Context) (string, error)
	// Renew returns a new token with which to resend a refused request, or "" if the refusal stands.
	Renew(ctx context.Context, refusal Refusal) (string, error)
}

// A Refusal is a 401, a 403 for a missing scope, or Slack's equivalent in a 200. Each proves that the request did not run.
type Refusal struct {
	Challenge
	Token string // that was refused; may be empty
	// Final says that the request was renewed once already, and will not be sent again.
	Final bool
}

// A Challenge is what a WWW-Authenticate header says about bearer tokens.
type Challenge struct {
	LacksScope       bool     `json:"lacksScope,omitzero"` // error="insufficient_scope"
	Scopes           []string `json:"scopes,omitempty"`
	ResourceMetadata string   `json:"resourceMetadata,omitempty"` // a URL, as in RFC 9728
}

// challengePart matches a scheme, or a parameter with its plain or quoted value.
var challengePart = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`([^\s,=]+)(\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^\s,]*)))?`)
})

var unescapeQuoted = strings.NewReplacer(`\\`, `\`, `\`, "")

// ParseChallenge reads the Bearer challenge among a reply's headers.
func ParseChallenge(header http.Header) (c Challenge) {
	bearer := false
	for _, part := range challengePart().FindAllStringSubmatch(strings.Join(header.Values("WWW-Authenticate"), ","), -1) {
		switch name, value := strings.ToLower(part[1]), unescapeQuoted.Replace(part[3])+part[4]; {
		case part[2] == "":
			bearer = name == "bearer"
		case !bearer:
		case name == "error":
			c.LacksScope = value == "insufficient_scope"
		case name == "scope":
			c.Scopes = strings.Fields(value)
		case name == "resource_metadata":
			c.ResourceMetadata = value
		}
	}
	return c
}

// authorized sends a request with its account's token. If that is refused, it renews the token and sends the request once more.
func (c *Client) authorized(ctx context.Context, request *Request, streaming bool) (*exchange, error) {
	if request.Account == nil {
		return c.retry(ctx, request, streaming), nil
	}
	token, err := request.Account.Token(ctx)
	var earlier string
	for final := false; err == nil; final = true {
		signed := *request
		signed.Credentials = withToken{request.Credentials, Auth{Bearer: token, Secrets: []string{earlier}}}
		x := c.retry(ctx, &signed, streaming)
		challenge, refused := x.challenge()
		if !refused {
			return x, nil
		}
		earlier = token
		if token, err = request.Account.Renew(ctx, Refusal{challenge, token, final}); err == nil && (token == "" || final) {
			return x, nil
		}
	}
	return nil, err
}

// challenge returns the reply's Bearer challenge. It ignores one from another origin, which was sent no token.
func (x *exchange) challenge() (_ Challenge, refused bool) {
	switch {
	case x.err != nil || x.crossOrigin:
		return Challenge{}, false
	case x.status == http.StatusOK && (x.request.Read || !x.redirected):
		return x.challengeInBody()
	case x.status != http.StatusUnauthorized && x.status != http.StatusForbidden:
		return Challenge{}, false
	}
	challenge := ParseChallenge(x.header)
	return challenge, x.status == http.StatusUnauthorized || challenge.LacksScope
}

// challengeInBody reads a refusal in Slack's style: 200 {"ok": false, "error": "token_revoked"}. It ignores an error
// code that the request itself contains: that may be an echo, and a write that ran would be sent again.
func (x *exchange) challengeInBody() (_ Challenge, refused bool) {
	const maxBytes = 4 << 10
	if len(x.body) > maxBytes || gjson.GetBytes(x.body, "ok").Type != gjson.False {
		return Challenge{}, false
	}
	code := gjson.GetBytes(x.body, "error").Str
	if bytes.Contains(x.request.Body, []byte(code)) || strings.Contains(x.request.URL.RawQuery, code) {
		return Challenge{}, false
	}
	if code == "missing_scope" {
		return Challenge{LacksScope: true, Scopes: strings.Fields(strings.ReplaceAll(gjson.GetBytes(x.body, "needed").Str, ",", " "))}, true
	}
	return Challenge{}, slices.Contains([]string{"token_revoked", "token_expired", "invalid_auth", "not_authed", "account_inactive"}, code)
}

type withToken struct {
	fixed Credentials // may be nil
	token Auth
}

func (w withToken) Authorize(request *http.Request) (secrets []string, err error) {
	if w.fixed != nil {
		if secrets, err = w.fixed.Authorize(request); err != nil {
			return secrets, err
		}
	}
	found, err := w.token.Authorize(request)
	return append(secrets, found...), err
}
