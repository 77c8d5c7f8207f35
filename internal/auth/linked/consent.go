package linked

import (
	"context"
	"crypto/rand"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/fermata/fermata/oauth"
	"github.com/fermata/fermata/protocol"
)

// attemptLife is how long a person may stay at the issuer's pages.
const attemptLife = time.Hour

// An attempt is one authorization request by a browser. Its PKCE verifier derives from its state.
type attempt struct {
	State       string `json:"state"` // a hash of the OAuth state
	Terms       terms  `json:"terms"`
	Expires     int64  `json:"expires"`
	ReturnURL   string `json:"returnUrl,omitempty"`
	ByRequester bool   `json:"byStarter,omitzero"`
}

// A Visitor reports whether the browser is signed in as user.
type Visitor func(user string) bool

// A Consent is the outcome of an authorization request.
type Consent struct {
	User, Source string
	Scopes       []string
	// Code is what the user who asked for the link must give to [Accounts.Confirm]. It is empty
	// if the browser was signed in as that user, in which case the account is already linked.
	Code string
	// ReturnURL, if set, is where that user's client listens for the code.
	ReturnURL string
}

var errNoLink = protocol.Errorf(protocol.CodeNotFound, "this link has been used, or has expired").
	WithHint("Run the script or `fermata link` again for a new one.")

var errNoAttempt = protocol.Errorf(protocol.CodeNotFound, "this sign-in has been used, or has expired").
	WithHint("Open the link that you were given again.")

// findLink returns the record that has an open link, and its site.
func (a *Accounts) findLink(ctx context.Context, linkID string) (*record, *Site, error) {
	if !a.inUse() {
		return nil, nil, errNoLink
	}
	if err := a.catchUp(ctx); err != nil {
		return nil, nil, err
	}
	a.mu.RLock()
	r := a.records[a.links[linkID]]
	a.mu.RUnlock()
	if r == nil || r.openLink(linkID) == nil {
		return nil, nil, errNoLink
	}
	s, err := a.siteFor(ctx, r.User, r.Source)
	return r, s, err
}

// Begin returns the issuer's page for a browser that has opened a link's URL.
func (a *Accounts) Begin(ctx context.Context, linkID, returnID string, visitorIs Visitor) (address string, err error) {
	r, s, err := a.findLink(ctx, linkID)
	if err != nil {
		return "", err
	}
	base, err := a.options.BaseURL(s.source.Config.CallbackPort)
	if err != nil {
		return "", s.misconfigured("%v", err)
	}
	if unfinished := r.Link.Attempts; len(unfinished) > 0 {
		s.checkRegistration(ctx, unfinished[len(unfinished)-1].Terms)
	}
	wanted := r.Link.Terms.under(s.binding)
	t, client, err := s.terms(ctx, Inquiry{wanted.Inquiry.Challenge, base + CallbackPath}, wanted.Asked)
	if err != nil {
		return "", err
	}
	state := linkID + "." + rand.Text()
	if address, err = s.consentURL(ctx, client, a.oauthRequest(r.User, state, t)); err != nil {
		return "", err
	}
	begun := attempt{State: a.derive("state", state), Terms: t, Expires: after(attemptLife), ByRequester: visitorIs(r.User)}
	if i := slices.IndexFunc(r.Link.Returns, func(to returnURL) bool { return to.ID == returnID }); i >= 0 {
		begun.ReturnURL = r.Link.Returns[i].URL
	}
	_, err = a.updateLink(ctx, r, func(r *record) error {
		r.Link.Attempts = keepLatest(r.Link.Attempts, begun)
		return nil
	})
	return address, err
}

// updateLink is [Accounts.update], but fails unless seen's link is still open.
func (a *Accounts) updateLink(ctx context.Context, seen *record, change func(*record) error) (*record, error) {
	return a.update(ctx, seen.User, seen.Source, func(r *record) error {
		if r.openLink(seen.Link.ID) == nil {
			return errNoLink
		}
		return change(r)
	})
}

func (a *Accounts) oauthRequest(user, state string, t terms) protocol.OAuthRequest {
	return protocol.OAuthRequest{User: user, Scopes: t.Asked, RedirectURL: t.Inquiry.RedirectURL, State: state, CodeVerifier: a.derive("verifier", state)}
}

func (s *Site) consentURL(ctx context.Context, client *Client, q protocol.OAuthRequest) (string, error) {
	if provider := s.source.Config.Provider; provider != nil {
		address, err := provider.GenerateAuthURL(ctx, q)
		if err != nil {
			return "", s.programFailure("the OAuth provider", err, q.CodeVerifier)
		}
		return address, nil
	}
	if client.AuthorizeURL == "" {
		return "", s.misconfigured("it needs an authorizeUrl")
	}
	return client.AuthCodeURL(q), nil
}

// Finish handles the issuer's redirect back, given its query. The Consent may have a ReturnURL even if there is an error.
func (a *Accounts) Finish(ctx context.Context, query url.Values, visitorIs Visitor) (c Consent, err error) {
	state := query.Get("state")
	linkID, _, _ := strings.Cut(state, ".")
	r, s, err := a.findLink(ctx, linkID)
	if err != nil {
		if r := a.linkedBy(linkID); r != nil && visitorIs(r.User) { // the page was reloaded
			return Consent{User: r.User, Source: r.Source, Scopes: r.Grant.Scopes}, nil
		}
		return c, err
	}
	begun, err := a.takeAttempt(ctx, r, state)
	if err != nil {
		return c, err
	}
	ctx = context.WithoutCancel(ctx) // the code works only once, so finish even if the browser leaves
	c = Consent{User: r.User, Source: r.Source, ReturnURL: begun.ReturnURL}
	t, err := s.redeem(ctx, query, a.oauthRequest(r.User, state, begun.Terms), begun.Terms)
	if oauth.ErrorCode(err) != "" && oauth.ErrorCode(err) != oauth.InvalidGrant { // opening the link again would end the same way
		a.refuse(ctx, r, protocol.AsError(err, "").Message)
	}
	if err != nil {
		return c, err
	}
	c.Scopes = t.grant.Scopes
	// Someone could be sent the issuer's page to consent on, so the browser must be the user's both before and after it.
	if begun.ByRequester && visitorIs(r.User) {
		if err = a.keep(ctx, r, t, func(r *record) { r.accept(*t.grant) }); err == nil {
			a.runJobs(ctx, r)
		}
		return c, err
	}
	c.Code, err = a.hold(ctx, r, t)
	return c, err
}

// linkedBy returns the record whose account was linked by linkID, or nil.
func (a *Accounts) linkedBy(linkID string) *record {
	a.mu.RLock()
	defer a.mu.RUnlock()
	for _, r := range a.records {
		if r.Ended != nil && *r.Ended == (ending{LinkID: linkID}) && r.grantID() != "" {
			return r
		}
	}
	return nil
}

func (a *Accounts) takeAttempt(ctx context.Context, r *record, state string) (taken attempt, err error) {
	hash := a.derive("state", state)
	_, err = a.updateLink(ctx, r, func(r *record) error {
		i := slices.IndexFunc(r.Link.Attempts, func(x attempt) bool { return x.State == hash && x.Expires > now() })
		if i < 0 {
			return errNoAttempt
		}
		taken = r.Link.Attempts[i]
		r.Link.Attempts = slices.Delete(r.Link.Attempts, i, i+1)
		return nil
	})
	return taken, err
}

// redeem exchanges the code in a query for a token.
func (s *Site) redeem(ctx context.Context, query url.Values, q protocol.OAuthRequest, t terms) (*token, error) {
	client, err := s.clientOf(ctx, t)
	if err != nil {
		return nil, err
	}
	code, err := client.Code(query)
	if err != nil {
		return nil, err
	}
	var credentials protocol.Credentials
	if provider := s.source.Config.Provider; provider == nil {
		credentials, err = client.Exchange(ctx, code, q)
		err = client.checkRefusal(ctx, err)
	} else if credentials, err = provider.HandleCallback(ctx, code, q); err != nil {
		err = s.programFailure("the OAuth provider", err, code, q.CodeVerifier)
	}
	if err != nil {
		return nil, err
	}
	return s.newToken(ctx, t, credentials)
}

// keep stores a new token, and then calls place to add it to the record, if the link is still open.
func (a *Accounts) keep(ctx context.Context, r *record, t *token, place func(*record)) error {
	key := r.secretKey(t.grant.ID)
	if err := a.options.Credentials.SetCredentials(ctx, key, t.Credentials); err != nil {
		return err
	}
	_, err := a.updateLink(ctx, r, func(r *record) error { place(r); return nil })
	if protocol.CodeOf(err) == protocol.CodeNotFound { // after any other error, the record may refer to the token
		_ = a.options.Credentials.DeleteCredentials(ctx, key)
	}
	return err
}

// refuse ends a record's link, failing the calls that wait for it. If the update fails, the link stays open.
func (a *Accounts) refuse(ctx context.Context, r *record, reason string) {
	if _, err := a.updateLink(ctx, r, func(r *record) error { r.endLink(reason); return nil }); err == nil {
		a.runJobs(ctx, r)
	}
}
