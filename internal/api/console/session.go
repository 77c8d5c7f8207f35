package console

import (
	"context"
	"errors"
	"net/http"
	"strings"

	"github.com/fermata/fermata/internal/api/httpapi"
	"github.com/fermata/fermata/internal/auth"
	"github.com/fermata/fermata/internal/budget"
	"github.com/fermata/fermata/protocol"
)

const maxSignInBytes = 64 << 10

// Link returns a link that signs one browser in as who.
func (c *Console) Link(ctx context.Context, who *auth.Principal) (*protocol.ConsoleLink, error) {
	ticket, expires, err := c.browsers.Invite(ctx, who)
	if err != nil {
		return nil, err
	}
	return &protocol.ConsoleLink{URL: c.PublicURL + Root + "sign-in?ticket=" + ticket, ExpiresAt: expires.UnixMilli()}, nil
}

// SignedIn returns the user whose browser a request comes from, on any of the server's routes.
func (c *Console) SignedIn(r *http.Request) (user string, ok bool) {
	who, err := c.browsers.FromCookie(r.Context(), c.cookieOf(r))
	if err != nil {
		return "", false
	}
	return who.Caller.User, true
}

// identify reads the cookie or, if there is none, the headers that the APIs take.
func (c *Console) identify(_ http.ResponseWriter, r *http.Request) (*auth.Principal, error) {
	if cookie := c.cookieOf(r); cookie != "" {
		return c.browsers.FromCookie(r.Context(), cookie)
	}
	return c.Identity.FromHeader(r.Context(), r.Header)
}

// cookie returns the session cookie, without a value. It is SameSite=Lax, so that it is sent with a link from a chat and
// with an issuer's redirect. That is safe, since no GET changes anything.
func (c *Console) cookie(r *http.Request) *http.Cookie {
	cookie := &http.Cookie{Name: c.browsers.CookieName(), Path: "/", HttpOnly: true, SameSite: http.SameSiteLaxMode}
	if r.TLS != nil || c.public.Scheme == "https" {
		cookie.Name, cookie.Secure = "__Host-"+cookie.Name, true // no other subdomain can set a __Host- cookie
	}
	return cookie
}

func (c *Console) cookieOf(r *http.Request) string {
	if sent, err := r.Cookie(c.cookie(r).Name); err == nil {
		return sent.Value
	}
	return ""
}

type signInPage struct {
	Problem *protocol.Error
	Ticket  string
	Invited protocol.Caller // whom the ticket would sign in
}

func (v *view) askToSignIn(status int, problem *protocol.Error) error {
	if errors.Is(problem, auth.ErrNoCredentials) {
		problem = nil
	}
	v.caller = protocol.Caller{}
	return v.showAs(status, "signin", v.frame("", "Sign in"), signInPage{Problem: problem})
}

// offerSignIn shows the sign-in page. A ticket is redeemed only by a button, so that a chat's link preview cannot use it
// up, and nobody is tricked into someone else's session, where they might link their own account.
func (v *view) offerSignIn() error {
	page := signInPage{Ticket: v.query("ticket")}
	if page.Ticket != "" {
		if err := v.CountUnauthenticated(v.w, v.r); err != nil {
			return err
		}
		who, err := v.browsers.Invited(v.ctx(), page.Ticket)
		if err != nil {
			return err
		}
		page.Invited = who.Caller
	}
	return v.show("signin", v.frame("", "Sign in"), page)
}

func (c *Console) signIn(w http.ResponseWriter, r *http.Request) {
	v := c.newView(w, r, nil)
	session, err := v.newSession()
	if old := c.cookieOf(r); err == nil && old != "" { // end the old session, whose cookie is about to be overwritten
		err = c.browsers.SignOut(v.ctx(), old)
	}
	if err != nil {
		if failure := protocol.AsError(err, protocol.CodeInternal); v.askToSignIn(httpapi.Status(w.Header(), failure), failure) != nil {
			v.refuse(err)
		}
		return
	}
	cookie := c.cookie(r)
	cookie.Value = session
	http.SetCookie(w, cookie)
	if strings.HasPrefix(v.field("back"), c.at("sign-in")) {
		r.PostForm.Del("back")
	}
	_ = v.goBack("") // never fails
}

var errWrongKey = protocol.Errorf(protocol.CodeUnauthenticated, "that key does not work here").
	WithHint("It may be mistyped, revoked or expired.")

func (v *view) newSession() (cookie string, err error) {
	if err := v.CountUnauthenticated(v.w, v.r); err != nil {
		return "", err
	}
	_, v.r.Body = v.Bound(v.w, v.r, budget.Unauthenticated, maxSignInBytes)
	defer v.r.Body.Close()
	if err := v.readForm(); err != nil {
		return "", err
	}
	if ticket := v.field("ticket"); ticket != "" {
		return v.browsers.Redeem(v.ctx(), ticket)
	}
	shown := http.Header{"Authorization": {"Bearer " + v.field("key")}}
	if user := strings.TrimSpace(v.field("user")); user != "" {
		shown.Set("X-User-Id", user)
	}
	who, err := v.Identity.FromHeader(v.ctx(), shown)
	switch protocol.CodeOf(err) {
	case "":
	case protocol.CodeUnauthenticated:
		return "", errWrongKey
	case protocol.CodeForbidden, protocol.CodeInvalidParams:
		return "", protocol.Errorf(protocol.CodeForbidden, "that key may not act for that user").WithHint("Leave the user empty, or use a key with the act-as permission.")
	default:
		return "", err
	}
	leave, err := v.Identity.Admit(who, func() bool { return true }) // urgent: the user may be signing in to answer
	if err != nil {
		return "", err
	}
	defer leave()
	return v.browsers.SignIn(v.ctx(), who)
}

func (v *view) signOut() error {
	if err := v.browsers.SignOut(v.ctx(), v.cookieOf(v.r)); err != nil {
		return err
	}
	cookie := v.cookie(v.r)
	cookie.MaxAge = -1
	http.SetCookie(v.w, cookie)
	return v.goTo(v.at("sign-in"))
}
