package auth

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/fermata/fermata/internal/outbound"
	"github.com/fermata/fermata/protocol"
)

// clockSkew is how far ahead of ours the issuer's clock may be. Expiry has no such grace.
const clockSkew = time.Minute

// An issuer checks the JWTs of an OIDC issuer.
type issuer struct {
	OIDC
	keys   *keySet
	parser *jwt.Parser
}

func newIssuer(options OIDC, client *outbound.Client) *issuer {
	options.UserClaim, options.RolesClaim = cmp.Or(options.UserClaim, "sub"), cmp.Or(options.RolesClaim, "scope")
	if options.Permissions == nil {
		options.Permissions = []protocol.Permission{protocol.PermissionExecute}
	}
	return &issuer{OIDC: options, keys: newKeySet(options, client), parser: jwt.NewParser(
		// No HMAC methods: with them, anyone could sign a token using the issuer's public key.
		jwt.WithValidMethods([]string{"RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA"}),
		jwt.WithIssuer(options.Issuer), jwt.WithAudience(options.Audience), jwt.WithExpirationRequired(), jwt.WithLeeway(clockSkew),
	)}
}

func (i *issuer) authenticate(ctx context.Context, token string) (*Principal, error) {
	claims := jwt.MapClaims{}
	_, err := i.parser.ParseWithClaims(token, claims, func(token *jwt.Token) (any, error) {
		if claims["iss"] != i.Issuer { // first, so that another issuer's token causes no fetch
			return nil, jwt.ErrTokenInvalidIssuer
		}
		id, _ := token.Header["kid"].(string)
		return i.keys.find(ctx, id, token.Method.Alg())
	})
	if err != nil {
		return nil, i.explain(err)
	}
	user, _ := claim(claims, i.UserClaim).(string)
	if !IsName(user) {
		return nil, badToken("its " + i.UserClaim + " claim " + nameRule)
	}
	if verified := claims["email_verified"]; i.UserClaim == "email" && verified != true && verified != "true" {
		return nil, badToken("its email_verified claim is not true")
	}
	permissions := slices.Clone(i.Permissions)
	for _, role := range words(claim(claims, i.RolesClaim)) {
		permissions = append(permissions, i.Roles[role]...)
	}
	slices.Sort(permissions)
	expires, _ := claims.GetExpirationTime() // the parser has validated exp
	principal := &Principal{
		Caller:  protocol.Caller{User: outsidePrefix + user, Permissions: slices.Compact(permissions), Sources: i.Sources},
		Expires: expires.Time, issuer: i.Issuer,
	}
	if err := principal.Check(); err != nil {
		return nil, err
	}
	return principal, nil
}

// explain replaces the library's message, which may quote the token.
func (i *issuer) explain(err error) error {
	if failure, ok := errors.AsType[*protocol.Error](err); ok {
		return failure
	}
	switch {
	case errors.Is(err, jwt.ErrTokenMalformed):
		return badToken("it is not a JWT")
	case errors.Is(err, jwt.ErrTokenInvalidIssuer):
		return badToken("its issuer is not " + i.Issuer)
	case errors.Is(err, jwt.ErrTokenExpired):
		return badToken("it has expired")
	case errors.Is(err, jwt.ErrTokenNotValidYet):
		return badToken("its nbf is in the future")
	case errors.Is(err, jwt.ErrTokenInvalidClaims):
		return badToken("it needs an exp, and the audience " + i.Audience)
	}
	return badToken("none of the issuer's keys has signed it")
}

func badToken(why string) error {
	return protocol.Errorf(protocol.CodeUnauthenticated, "the access token is not valid: %s", why).WithHint("Get a new one from the issuer.")
}

// claim finds a claim by its name, which may be a URL, or by a path such as realm_access.roles.
func claim(claims map[string]any, name string) any {
	if value, ok := claims[name]; ok {
		return value
	}
	outer, rest, _ := strings.Cut(name, ".")
	if inner, ok := claims[outer].(map[string]any); ok {
		return claim(inner, rest)
	}
	return nil
}

// words reads a list, or a text with spaces between its items.
func words(value any) (found []string) {
	if text, ok := value.(string); ok {
		return strings.Fields(text)
	}
	items, _ := value.([]any)
	for _, item := range items {
		if text, ok := item.(string); ok {
			found = append(found, text)
		}
	}
	return found
}
