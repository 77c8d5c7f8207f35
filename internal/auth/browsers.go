package auth

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"time"

	"github.com/fermata/fermata/internal/store/kv"
	"github.com/fermata/fermata/protocol"
)

// TicketLife is how long a sign-in link's ticket stays valid.
const TicketLife = 2 * time.Minute

var (
	errNoTicket  = protocol.Errorf(protocol.CodeUnauthenticated, "this link has been used, or has expired").WithHint("Run fermata console for a new one, or sign in with a key.")
	errSignedOut = protocol.Errorf(protocol.CodeUnauthenticated, "the session has ended").WithHint("Sign in again.")
)

// Browsers gives sessions to browsers. A cookie is a random name for a session, valid in every process
// but for no API. A ticket is traded for a cookie, once. Only keyed digests of the two are stored.
// It is safe for concurrent use.
type Browsers struct {
	authority *Authority
	passes    kv.Table[pass]
	key       []byte
}

// A pass is what a cookie or a ticket stands for.
type pass struct {
	Session   string `json:"session"`
	ExpiresAt int64  `json:"expiresAt"` // of the session
	FromKey   bool   `json:"fromKey,omitzero"`
}

// Browsers keeps its cookies and tickets in a bucket.
func (a *Authority) Browsers(on kv.Bucket) *Browsers {
	return &Browsers{a, kv.Table[pass]{Bucket: on}, a.Key("browsers")}
}

func (b *Browsers) derive(purpose, secret string) string {
	return hex.EncodeToString(checkValue(b.key, purpose+" "+secret))
}

// FormToken returns the CSRF token for a session cookie.
func (b *Browsers) FormToken(cookie string) string { return b.derive("form", cookie) }

// CookieName is unique to this server, since browsers share cookies between all ports of a host.
func (b *Browsers) CookieName() string { return "fermata-" + b.derive("name", "")[:8] }

func (b *Browsers) newPass(ctx context.Context, who *Principal) (*pass, error) {
	session, err := b.authority.NewSession(who, &protocol.InitializeParams{})
	if err != nil {
		return nil, err
	}
	issued, err := b.authority.Issue(ctx, session)
	if err != nil {
		return nil, err
	}
	return &pass{issued.ID, issued.ExpiresAt, who.Expires.IsZero()}, nil
}

func (b *Browsers) keep(ctx context.Context, purpose string, p *pass, until time.Time) (secret string, err error) {
	secret = rand.Text()
	return secret, b.passes.Put(ctx, b.derive(purpose, secret), p, kv.Absent, until)
}

// SignIn returns a cookie with who's authority. It outlives neither who's key nor who's token.
func (b *Browsers) SignIn(ctx context.Context, who *Principal) (cookie string, err error) {
	p, err := b.newPass(ctx, who)
	if err != nil {
		return "", err
	}
	return b.keep(ctx, "cookie", p, time.UnixMilli(p.ExpiresAt))
}

// Invite returns a ticket for [Browsers.Redeem].
func (b *Browsers) Invite(ctx context.Context, who *Principal) (ticket string, expires time.Time, err error) {
	p, err := b.newPass(ctx, who)
	if err != nil {
		return "", expires, err
	}
	expires = time.Now().Add(TicketLife)
	ticket, err = b.keep(ctx, "ticket", p, expires)
	return ticket, expires, err
}

// Invited returns whom a ticket would sign in, without using it up.
func (b *Browsers) Invited(ctx context.Context, ticket string) (*Principal, error) {
	return b.principal(ctx, b.derive("ticket", ticket), errNoTicket)
}

// Redeem spends a ticket.
func (b *Browsers) Redeem(ctx context.Context, ticket string) (cookie string, err error) {
	p, err := b.passes.Take(ctx, b.derive("ticket", ticket))
	if err != nil {
		return "", err
	} else if p == nil {
		return "", errNoTicket
	}
	return b.keep(ctx, "cookie", p, time.UnixMilli(p.ExpiresAt))
}

// FromCookie authenticates a browser.
func (b *Browsers) FromCookie(ctx context.Context, cookie string) (*Principal, error) {
	return b.principal(ctx, b.derive("cookie", cookie), errSignedOut)
}

// SignOut ends a cookie's session, in every process.
func (b *Browsers) SignOut(ctx context.Context, cookie string) error {
	_, err := b.passes.Take(ctx, b.derive("cookie", cookie))
	return err
}

func (b *Browsers) principal(ctx context.Context, id string, over error) (*Principal, error) {
	p, _, err := b.passes.Get(ctx, id)
	if err != nil {
		return nil, err
	} else if p == nil {
		return nil, over
	}
	session, err := b.authority.session(ctx, p.Session)
	if protocol.CodeOf(err) == protocol.CodeUnauthenticated {
		return nil, over
	} else if err != nil {
		return nil, err
	}
	principal := session.Principal
	principal.Expires, principal.fromKey = time.UnixMilli(p.ExpiresAt), p.FromKey
	return &principal, nil
}
