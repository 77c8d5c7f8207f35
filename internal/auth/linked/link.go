package linked

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"time"

	"github.com/fermata/fermata/internal/auth/oauthutil"
	"github.com/fermata/fermata/oauth"
	"github.com/fermata/fermata/protocol"
)

// The pages that a browser visits, below [Options.BaseURL].
const (
	LinkPath     = "/oauth/link/" // followed by a link's id
	CallbackPath = "/oauth/callback"
	// ReturnParam is in the query of a link's URL if the user's client listens for the code.
	ReturnParam = "return"
)

const (
	// maxScopes bounds what one request adds to a link, and maxLinkScopes what all of them do.
	maxScopes, maxLinkScopes = 200, 1000
	// slack is added to a link's life, so that parallel calls need not each write a later expiry.
	slack = time.Minute
)

// A returnURL is where the user's client listens for the code. A link's URL names it only by its id, so that
// nobody else can choose where a code is sent.
type returnURL struct {
	ID  string `json:"id"`
	URL string `json:"url"`
}

// A request asks for a link.
type request struct {
	need
	ahead    bool // the user asked for it, before any call needed it
	device   bool
	returnTo returnURL
	unless   func(*record) bool // if set, reports that no link is needed after all
}

var errLinkedMeanwhile = errors.New("the account was linked meanwhile")

// Link asks for the caller's consent ahead of time. It joins the link that is open, if there is one.
func (a *Accounts) Link(ctx context.Context, caller protocol.Caller, params *protocol.LinkParams) (*protocol.Link, error) {
	if err := mayLink(caller, params.Source); err != nil {
		return nil, err
	}
	s, err := a.siteFor(ctx, caller.User, params.Source)
	if err != nil {
		return nil, err
	}
	config := &s.source.Config
	switch err := cmp.Or(oauthutil.CheckScopes(params.Scopes), checkReturnURL(params.ReturnURL)); {
	case err != nil:
		return nil, protocol.AsError(err, protocol.CodeInvalidParams)
	case params.Device && config.Flow != oauth.FlowDevice && !config.AllowDevice && !caller.Can(protocol.PermissionAdmin):
		return nil, protocol.Errorf(protocol.CodeForbidden, "%s does not offer the device flow", params.Source).
			WithHint("Link in a browser, or have the operator set allowDevice.")
	}
	q := request{need: need{user: caller.User, scopes: params.Scopes}, ahead: true, device: params.Device || config.Flow == oauth.FlowDevice}
	if params.ReturnURL != "" {
		q.returnTo = returnURL{rand.Text(), params.ReturnURL}
	}
	return s.ask(ctx, q)
}

var errMayNotLink = protocol.Errorf(protocol.CodeForbidden, "linked accounts need the execute permission")

func mayLink(caller protocol.Caller, source string) error {
	switch {
	case !caller.Can(protocol.PermissionExecute):
		return errMayNotLink
	case !caller.CanUse(source):
		return noSuchSource(source)
	}
	return nil
}

func checkReturnURL(text string) error {
	address, err := url.Parse(text)
	if text != "" && (err != nil || len(text) > 512 || address.Scheme != "http" || !oauthutil.OnLoopback(address) || text != "http://"+address.Host+address.EscapedPath()) {
		return errors.New("returnUrl must be like http://127.0.0.1:49152/done: on loopback, and with no query")
	}
	return nil
}

// ask opens the user's link, or adds scopes to the open one, and records which execution waits for it.
func (s *Site) ask(ctx context.Context, q request) (_ *protocol.Link, err error) {
	a, name := s.accounts, s.source.Name
	if len(q.scopes)+len(q.challenge.Scopes) > maxScopes {
		return nil, protocol.Errorf(protocol.CodeInvalidParams, "a link asks for at most %d scopes", maxScopes)
	}
	r, err := a.read(ctx, q.user, name)
	if err == nil && s.source.Owner != "" && r.Link == nil && r.Ended == nil {
		err = a.makeRoom(ctx, q.user)
	}
	if err != nil {
		return nil, err
	}
	earlier := cmp.Or(r.Grant, &grant{}).Terms.under(s.binding) // ask again for all that the old grant had
	inquiry, base := earlier.Inquiry.with(q.challenge), ""
	if inquiry.RedirectURL = ""; !q.device {
		if base, err = a.options.BaseURL(s.source.Config.CallbackPort); err != nil {
			return nil, s.misconfigured("%v", err)
		}
		inquiry.RedirectURL = base + CallbackPath
	}
	t, client, err := s.terms(ctx, inquiry, earlier.Asked, q.scopes, q.challenge.Scopes)
	switch {
	case err != nil:
		return nil, err
	case q.device && client.DeviceURL == "":
		return nil, s.misconfigured("the device flow needs a deviceUrl, and its issuer names none")
	case !q.device && client.AuthorizeURL == "" && s.source.Config.Provider == nil:
		return nil, s.misconfigured("it needs an authorizeUrl")
	}
	if r, err = a.update(ctx, q.user, name, func(r *record) error { return r.join(q, t, a.options.LinkLife) }); err != nil {
		return nil, err
	}
	if q.device {
		return s.deviceLink(ctx, r, client)
	}
	address := base + LinkPath + r.Link.ID
	if q.returnTo.ID != "" {
		address += "?" + ReturnParam + "=" + q.returnTo.ID
	}
	return &protocol.Link{
		ID: r.Link.ID, Source: name, Scopes: r.Link.Terms.Asked, URL: address, Host: hostOf(client.AuthorizeURL),
		Message: fmt.Sprintf("Link your %s account at %s", name, address),
	}, nil
}

func hostOf(address string) string {
	if parsed, err := url.Parse(address); err == nil {
		return parsed.Host
	}
	return ""
}

func (r *record) join(q request, t terms, life time.Duration) error {
	if q.unless != nil && q.unless(r) {
		return errLinkedMeanwhile
	}
	if l := r.Link; l != nil && l.Expires <= now() {
		r.endLink("") // waiting calls will retry, and join the new link
	}
	if r.Link == nil {
		r.Link = &link{ID: rand.Text()}
	}
	l := r.Link
	earlier := l.Terms.under(t.Binding)
	if q.ahead && len(l.Waiting) == 0 {
		earlier.Asked = nil // start afresh, or a mistyped scope would stay in the link until it expires
	}
	asked := union(earlier.Asked, t.Asked)
	if len(asked) > maxLinkScopes {
		return protocol.Errorf(protocol.CodeInvalidParams, "an open link gathers at most %d scopes", maxLinkScopes).WithHint("Unlink, and begin again.")
	}
	if l.Waiting[q.execution] > after(-slack) && len(asked) == len(earlier.Asked) && earlier.Binding != "" {
		return errUnchanged // a parallel call has just stored the same request
	}
	t.Inquiry.Challenge = earlier.Inquiry.with(t.Inquiry.Challenge).Challenge
	l.Terms, l.Expires = t, after(life+slack)
	l.Terms.Asked = asked
	if q.returnTo.ID != "" {
		l.Returns = keepLatest(l.Returns, q.returnTo)
	}
	if q.execution != "" {
		if l.Waiting == nil {
			l.Waiting = map[string]int64{}
		}
		maps.DeleteFunc(l.Waiting, func(_ string, at int64) bool { return at < after(-life-slack) })
		l.Waiting[q.execution] = now()
	}
	return nil
}

// List describes the caller's account at each source where one can be linked.
func (a *Accounts) List(ctx context.Context, caller protocol.Caller) (*protocol.AccountList, error) {
	if !caller.Can(protocol.PermissionExecute) {
		return nil, errMayNotLink
	}
	list := &protocol.AccountList{Accounts: []protocol.Account{}}
	for _, name := range a.sourcesFor(caller.User) {
		if !caller.CanUse(name) {
			continue
		}
		r, err := a.read(ctx, caller.User, name)
		if err != nil {
			return nil, err
		}
		if r.grantID() != "" {
			if s, err := a.siteFor(ctx, caller.User, name); err == nil && !s.holds(r) {
				r.Grant = nil
			}
		}
		list.Accounts = append(list.Accounts, *r.account())
	}
	return list, nil
}

// Unlink forgets the caller's tokens for a source, even one that the config no longer has,
// and asks the issuer to revoke them. It also ends an open link, whose calls then ask for a new one.
func (a *Accounts) Unlink(ctx context.Context, caller protocol.Caller, source string) (*protocol.Account, error) {
	if err := mayLink(caller, source); err != nil {
		return nil, err
	}
	s, unknown := a.siteFor(ctx, caller.User, source)
	r, t, err := a.forget(ctx, caller.User, source, s, unknown)
	if err != nil {
		return nil, err
	}
	account := r.account()
	if t != nil && t.Token != "" {
		if err := s.revoke(context.WithoutCancel(ctx), t); err != nil {
			account.Unrevoked = true
			a.options.Logger.Warn("an account was unlinked, but its issuer did not revoke it", "source", source, "user", caller.User, "error", err)
		}
	}
	a.runJobs(ctx, r)
	return account, nil
}

// forget drops a grant, and returns its last token if there is a site to revoke it at. If s is nil
// and the user has nothing at the source, it fails with whyNoSite.
func (a *Accounts) forget(ctx context.Context, user, source string, s *Site, whyNoSite error) (_ *record, last *token, err error) {
	unlock, err := a.table.Bucket.Lock(ctx, recordID(user, source))
	if err != nil {
		return nil, nil, err
	}
	defer unlock()
	if s != nil {
		last, _ = s.stored(ctx, user) // tokens that cannot be read must still be removable
	}
	r, err := a.update(ctx, user, source, func(r *record) error {
		if r.Grant == nil && r.Link == nil {
			return cmp.Or(whyNoSite, errUnchanged)
		}
		if r.Link != nil {
			r.endLink("")
		}
		r.dropGrant()
		return nil
	})
	return r, last, err
}

// revoke revokes a token at its issuer, if that has an endpoint for it.
func (s *Site) revoke(ctx context.Context, t *token) error {
	if provider := s.source.Config.Provider; provider != nil {
		if revoker, ok := provider.(protocol.OAuthRevoker); ok {
			if err := revoker.RevokeToken(ctx, t.Credentials); err != nil {
				return s.programFailure("the OAuth provider", err, t.Token, t.RefreshToken)
			}
		}
		return nil
	}
	client, err := s.clientOf(ctx, t.grant.Terms)
	if err != nil {
		return err
	}
	return client.Revoke(ctx, t.Credentials)
}
