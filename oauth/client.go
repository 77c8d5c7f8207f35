package oauth

import (
	"cmp"
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/rand"
	"crypto/rsa"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/fermata/fermata/internal/auth/oauthutil"
	"github.com/fermata/fermata/protocol"
)

// A Client is an application's identity at an issuer, with that issuer's endpoints.
// Get one from [Config.Client]. It sends no request twice, and its errors hold no secret.
type Client struct {
	Name string       // the source's name, for errors
	HTTP *http.Client // default [http.DefaultClient]

	Issuer                                           string // empty if it is not known
	AuthorizeURL, TokenURL, DeviceURL, RevocationURL string
	// AnnouncesIssuer requires iss in the redirect, as in RFC 9207.
	AnnouncesIssuer bool

	ID, Secret string
	Key        crypto.Signer // for [AuthPrivateKeyJWT]
	KeyID      string
	// Method may be empty, for the first of Methods that suits the credentials.
	Method  AuthMethod
	Methods []AuthMethod // the methods that the issuer supports, if it says
	// SupportedScopes are those that the issuer's metadata lists.
	SupportedScopes []string

	Resource string // the token's audience, as in RFC 8707; not sent if empty

	preset string
	params map[string]string
}

// AuthCodeURL returns the issuer's page where a person consents.
func (c *Client) AuthCodeURL(request protocol.OAuthRequest) string {
	options := []oauth2.AuthCodeOption{oauth2.S256ChallengeOption(request.CodeVerifier)}
	params := map[string]string{}
	// OpenID Connect ignores offline_access without this prompt. Microsoft does not, and shows it only to admins.
	if !c.IsWellKnown() && slices.Contains(request.Scopes, offlineAccess) {
		params["prompt"] = "consent"
	}
	maps.Copy(params, c.quirks().params)
	for name, values := range c.withResource(c.consentForm(request.Scopes)) {
		params[name] = values[0]
	}
	for name, value := range params {
		if value != "" { // a config removes a parameter by setting it to ""
			options = append(options, oauth2.SetAuthURLParam(name, value))
		}
	}
	config := oauth2.Config{ClientID: c.ID, RedirectURL: request.RedirectURL, Endpoint: oauth2.Endpoint{AuthURL: c.AuthorizeURL}}
	return config.AuthCodeURL(request.State, options...)
}

// Code returns the authorization code in the query that the issuer sent a browser back with.
// The caller checks the query's state.
func (c *Client) Code(query url.Values) (string, error) {
	switch refusal := query.Get("error"); {
	case c.Issuer != "" && (c.AnnouncesIssuer || query.Has("iss")) && query.Get("iss") != c.Issuer:
		return "", &Error{"iss", protocol.Errorf(protocol.CodeForbidden, "the reply to the sign-in does not name %s as its issuer", c.Issuer)}
	case refusal == AccessDenied:
		return "", &Error{refusal, protocol.Errorf(protocol.CodeForbidden, "consent was denied")}
	case refusal != "":
		return "", c.classify(http.StatusFound, refusal, fmt.Sprintf("the sign-in ended with %.300s", describe(refusal, query.Get("error_description"))))
	case query.Get("code") == "":
		return "", protocol.Errorf(protocol.CodeInvalidParams, "the issuer sent no code")
	}
	return query.Get("code"), nil
}

// Exchange returns the tokens for an authorization code. The request is the one given to [Client.AuthCodeURL].
func (c *Client) Exchange(ctx context.Context, code string, request protocol.OAuthRequest) (protocol.Credentials, error) {
	return c.token(ctx, "authorization_code", url.Values{"code": {code}, "redirect_uri": {request.RedirectURL}, "code_verifier": {request.CodeVerifier}})
}

// Refresh returns new tokens. The issuer may refuse the old refresh token from then on.
func (c *Client) Refresh(ctx context.Context, refreshToken string) (protocol.Credentials, error) {
	return c.token(ctx, "refresh_token", url.Values{"refresh_token": {refreshToken}})
}

// ClientCredentials returns a token for the client itself.
func (c *Client) ClientCredentials(ctx context.Context, scopes []string) (protocol.Credentials, error) {
	return c.token(ctx, "client_credentials", c.consentForm(scopes))
}

// A DeviceCode is the issuer's reply to the first request of the device flow.
type DeviceCode struct {
	Code           string        // secret; for [Client.PollDevice]
	UserCode, URL  string        // what the person enters, and where
	Interval, Life time.Duration // zero if the issuer does not say
}

// StartDevice begins the device flow of RFC 8628. It does not use [oauth2.Config.DeviceAuth],
// which sends no client secret and misses errors that come with status 200.
func (c *Client) StartDevice(ctx context.Context, scopes []string) (DeviceCode, error) {
	reply, err := c.postForm(ctx, c.DeviceURL, c.withResource(c.consentForm(scopes)))
	d := DeviceCode{
		Code: reply.Get("device_code").Str, UserCode: reply.Get("user_code").Str,
		// The last is Google's spelling.
		URL:      cmp.Or(reply.Get("verification_uri_complete").Str, reply.Get("verification_uri").Str, reply.Get("verification_url").Str),
		Interval: seconds(reply.Get("interval")), Life: seconds(reply.Get("expires_in")),
	}
	if err == nil && (d.Code == "" || d.UserCode == "" || d.URL == "" || oauthutil.RequireHTTPS("", d.URL) != nil) {
		err = oauthutil.Unavailable(c.Name, "its reply lacks a device_code, a user_code or an https verification_uri")
	}
	return d, err
}

// PollDevice asks once whether the person has entered the code. Until then, it fails with
// [AuthorizationPending] or [SlowDown].
func (c *Client) PollDevice(ctx context.Context, code string) (protocol.Credentials, error) {
	return c.token(ctx, deviceGrant, url.Values{"device_code": {code}})
}

const deviceGrant = "urn:ietf:params:oauth:grant-type:device_code"

// Revoke asks the issuer to revoke tokens. It does nothing without a RevocationURL.
func (c *Client) Revoke(ctx context.Context, tokens protocol.Credentials) (err error) {
	switch revocation := c.quirks().revocation; {
	case c.RevocationURL == "":
	case revocation != nil:
		_, err = c.send(ctx, c.RevocationURL, revocation(c, tokens.Token), tokens.Token)
	case tokens.RefreshToken != "":
		_, err = c.postForm(ctx, c.RevocationURL, url.Values{"token": {tokens.RefreshToken}, "token_type_hint": {"refresh_token"}})
	default:
		_, err = c.postForm(ctx, c.RevocationURL, url.Values{"token": {tokens.Token}, "token_type_hint": {"access_token"}})
	}
	return err
}

// token makes a request to the token endpoint. Every grant goes through [clientcredentials.Config],
// which lets its grant type be replaced: a refresh by [oauth2.Config] can carry neither a resource
// nor a client assertion.
func (c *Client) token(ctx context.Context, grantType string, form url.Values) (none protocol.Credentials, _ error) {
	form.Set("grant_type", grantType)
	basic, err := c.authenticate(c.TokenURL, c.withResource(form))
	if err != nil {
		return none, err
	}
	config := clientcredentials.Config{TokenURL: c.TokenURL, EndpointParams: form, AuthStyle: oauth2.AuthStyleInParams}
	if basic {
		config.ClientID, config.ClientSecret, config.AuthStyle = c.ID, c.Secret, oauth2.AuthStyleInHeader
	}
	token, err := config.Token(context.WithValue(ctx, oauth2.HTTPClient, c.httpClient()))
	if refused, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		return none, c.refusal(refused, secretsIn(form))
	} else if err != nil {
		return none, c.unavailable(err, secretsIn(form))
	}
	tokens := protocol.Credentials{Token: token.AccessToken, RefreshToken: token.RefreshToken}
	if !token.Expiry.IsZero() {
		tokens.ExpiresAt = token.Expiry.UnixMilli()
	}
	if granted, _ := token.Extra("scope").(string); granted != "" {
		tokens.Scopes = strings.FieldsFunc(granted, func(r rune) bool { return r == ' ' || r == ',' })
	}
	return tokens, nil
}

// consentForm has the parameters of every request for a new grant.
func (c *Client) consentForm(scopes []string) url.Values {
	form := url.Values{}
	for name, value := range c.params {
		form.Set(name, value)
	}
	p := c.quirks()
	if scopes = slices.DeleteFunc(slices.Clone(scopes), func(scope string) bool { return slices.Contains(p.refusedScopes, scope) }); len(scopes) > 0 {
		form.Set(cmp.Or(p.scopeParam, "scope"), strings.Join(scopes, cmp.Or(p.scopeSeparator, " ")))
	}
	return form
}

func (c *Client) withResource(form url.Values) url.Values {
	if c.Resource != "" {
		form.Set("resource", c.Resource)
	}
	return form
}

func (c *Client) method() AuthMethod {
	switch {
	case c.Method != "":
		return c.Method
	case c.Key != nil:
		return AuthPrivateKeyJWT
	case c.Secret == "":
		return AuthNone
	case slices.Contains(c.Methods, AuthPost) && !slices.Contains(c.Methods, AuthBasic):
		return AuthPost
	}
	return AuthBasic
}

// authenticate adds the client's credentials to a form, or reports that they go in a Basic header.
func (c *Client) authenticate(endpoint string, form url.Values) (basic bool, _ error) {
	switch c.method() {
	case AuthBasic:
		return true, nil
	case AuthPost:
		form.Set("client_secret", c.Secret)
	case AuthPrivateKeyJWT:
		assertion, err := c.assertion(endpoint)
		if err != nil {
			return false, oauthutil.Misconfigured(c.Name, "its privateKey cannot sign: "+err.Error())
		}
		form.Set("client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer")
		form.Set("client_assertion", assertion)
	}
	form.Set("client_id", c.ID)
	return false, nil
}

// basic returns the client's credentials for HTTP Basic authentication.
func (c *Client) basic() string {
	return base64.StdEncoding.EncodeToString([]byte(url.QueryEscape(c.ID) + ":" + url.QueryEscape(c.Secret)))
}

func (c *Client) assertion(endpoint string) (string, error) {
	var method jwt.SigningMethod = jwt.SigningMethodEdDSA
	switch key := c.Key.(type) {
	case *rsa.PrivateKey:
		method = jwt.SigningMethodRS256
	case *ecdsa.PrivateKey:
		method = cmp.Or(map[int]*jwt.SigningMethodECDSA{384: jwt.SigningMethodES384, 521: jwt.SigningMethodES512}[key.Params().BitSize], jwt.SigningMethodES256)
	}
	issued := time.Now().Unix()
	assertion := jwt.NewWithClaims(method, jwt.MapClaims{
		"iss": c.ID, "sub": c.ID, "aud": c.audience(endpoint), "jti": rand.Text(), "iat": issued, "exp": issued + 120,
	})
	if c.KeyID != "" {
		assertion.Header["kid"] = c.KeyID
	}
	return assertion.SignedString(c.Key)
}
