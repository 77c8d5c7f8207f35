package auth

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/fermata/fermata/protocol"
)

const (
	adminUser = "admin"
	// outsidePrefix begins the name of every user of the OIDC issuer, and of no other.
	outsidePrefix = "oidc:"
	userHeader    = "X-User-Id"

	maxNameBytes = 255
	nameRule     = "must be 1 to 255 bytes of printable text, with no space at either end"
)

// A Principal is a caller that has proved who it is, with what its session declared.
// It is shared, so it is never changed.
type Principal struct {
	Caller   protocol.Caller           `json:"caller"`
	Services *protocol.ClientServices  `json:"services,omitzero"`
	Tools    []protocol.ToolDefinition `json:"tools,omitempty"`
	Guidance string                    `json:"guidance,omitempty"` // the client's own notes for its model
	// Expires is when its token stops being good. It is zero for a key.
	Expires time.Time `json:"-"`

	key     *liveKey // nil unless it comes from a stored key
	issuer  string   // empty unless it comes from the OIDC issuer
	fromKey bool     // this is a browser session that signed in with an API key
}

// Check refuses a principal whose credential has expired or been revoked since it was shown.
func (p *Principal) Check() error {
	if p.key != nil {
		if err := p.key.check(); err != nil {
			return err
		}
	}
	switch {
	case p.Expires.IsZero() || time.Now().Before(p.Expires):
		return nil
	case p.issuer != "":
		return badToken("it has expired")
	}
	return errSessionEnded("has expired")
}

// Revoked is closed once the principal's key is revoked, by any process, or expires.
// It is nil if that cannot happen.
func (p *Principal) Revoked() <-chan struct{} {
	if p.key == nil {
		return nil
	}
	return p.key.life.Done()
}

// AfterRevoked runs f in a goroutine once [Principal.Revoked] is closed, unless stop is called first.
func (p *Principal) AfterRevoked(f func()) (stop func() bool) {
	if p.key == nil {
		return func() bool { return true }
	}
	return context.AfterFunc(p.key.life, f)
}

// While returns a context that also ends when the principal's key does, with that as its cause.
func (p *Principal) While(ctx context.Context) (_ context.Context, stop func()) {
	if p.key == nil {
		return ctx, func() {}
	}
	ctx, cancel := context.WithCancelCause(ctx)
	forget := p.AfterRevoked(func() { cancel(p.key.check()) })
	return ctx, func() { forget(); cancel(nil) }
}

// ActingAs returns the principal for the user that X-User-ID names, or p if there is no such header. The result has p's
// sources, and only p's approve, execute and register permissions.
func (p *Principal) ActingAs(header http.Header) (*Principal, error) {
	named := header[userHeader]
	mayAct := p.Caller.Require(protocol.PermissionActAs)
	switch {
	case len(named) == 0, mayAct != nil && slices.Equal(named, []string{p.Caller.User}):
		return p, nil
	case mayAct != nil:
		return nil, protocol.AsError(mayAct, "").WithHint("Leave out X-User-ID, or use a key that has the permission.")
	case len(named) > 1:
		return nil, invalid("X-User-ID is given more than once")
	case named[0] == adminUser && p.Caller.User != adminUser:
		return nil, protocol.Errorf(protocol.CodeForbidden, "nobody may act as the user %q", adminUser).WithHint("Name another user in X-User-ID.")
	}
	if err := checkUser("X-User-ID", named[0]); err != nil {
		return nil, err
	}
	acting := *p
	acting.Caller.User, acting.Caller.Actor = named[0], cmp.Or(p.Caller.Key, p.Caller.User)
	acting.Caller.Permissions = slices.DeleteFunc(
		[]protocol.Permission{protocol.PermissionApprove, protocol.PermissionExecute, protocol.PermissionRegister},
		func(permission protocol.Permission) bool { return !p.Caller.Can(permission) })
	return &acting, nil
}

func checkUser(field, user string) error {
	switch {
	case !IsName(user):
		return invalid("%s %s", field, nameRule)
	case strings.HasPrefix(user, outsidePrefix):
		return invalid("%s begins with %q, which is kept for the users of the OIDC issuer", field, outsidePrefix)
	}
	return nil
}

// IsName reports whether text may name a user, a key or a source.
func IsName(text string) bool {
	return text != "" && len(text) <= maxNameBytes && text == strings.TrimSpace(text) && utf8.ValidString(text) &&
		!strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) })
}
