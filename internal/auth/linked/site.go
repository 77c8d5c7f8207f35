package linked

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fermata/fermata/internal/outbound"
	"github.com/fermata/fermata/oauth"
	"github.com/fermata/fermata/protocol"
)

// A Site holds the users' accounts at one source. It is safe for concurrent use.
type Site struct {
	accounts *Accounts
	source   *Source
	// binding is a hash of the source's destination and issuer. A grant that was made
	// with another hash is not used, so no edit of the config sends a token elsewhere.
	binding string
	// sender makes the requests to the issuer. It has the address guard if an MCP server chose the issuer.
	sender    *outbound.Client
	discovery *discovery // nil unless the source is an MCP server that may name its issuer

	tokens  sync.Map              // a user to their *token
	unsaved sync.Map              // a grant's id to refreshed credentials that could not be stored
	shared  atomic.Pointer[token] // of the client credentials flow
}

// At returns the accounts at a source, whose Config must be valid. It replaces any earlier source of the same name.
func (a *Accounts) At(source *Source) *Site { return a.add(a.newSite(source)) }

func (a *Accounts) newSite(source *Source) *Site {
	c, provider := &source.Config, ""
	if c.Provider != nil {
		provider = c.Provider.Name()
	}
	bound := []string{source.Destination, c.Preset, c.Tenant, c.Issuer, c.TokenURL, c.ClientID, c.Resource, provider}
	return &Site{accounts: a, source: source, sender: a.options.Client, binding: fmt.Sprintf("%.16x", sha256.Sum256(fmt.Appendf(nil, "%q", bound)))}
}

func (a *Accounts) add(s *Site) *Site {
	if s.source.Config.Flow != oauth.FlowClientCredentials {
		_, _ = a.watch(context.Background()) // starts the background jobs; if it fails, the first call tries again and reports the error
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.sites[s.source.Owner] == nil {
		a.sites[s.source.Owner] = map[string]*Site{}
	}
	a.sites[s.source.Owner][s.source.Name] = s
	return s
}

// For implements [outbound.Accounts].
func (s *Site) For(call *protocol.Invocation, scopes []string) outbound.Account {
	if s.source.Config.Flow == oauth.FlowClientCredentials {
		return sharedAccount{s, scopes}
	}
	return userAccount{s, need{user: call.Caller.User, execution: call.ExecutionID, scopes: scopes}}
}

// A need is what one call wants of its user's account.
type need struct {
	user, execution string
	scopes          []string
	challenge       outbound.Challenge
}

// A token is a grant with its credentials. It never changes.
type token struct {
	grant *grant
	protocol.Credentials
}

// linked returns the user's token, or nil. It reads the store only if no current token is cached.
func (s *Site) linked(ctx context.Context, user string) (*token, error) {
	if cached, ok := s.tokens.Load(user); ok && cached.(*token).grant.ID == s.knownGrant(user) {
		return cached.(*token), nil
	}
	if err := s.accounts.catchUp(ctx); err != nil {
		return nil, err
	}
	return s.stored(ctx, user)
}

// knownGrant returns the id of the user's grant according to the watch cache, which may lag, or "".
func (s *Site) knownGrant(user string) string {
	s.accounts.mu.RLock()
	defer s.accounts.mu.RUnlock()
	return s.accounts.records[recordID(user, s.source.Name)].grantID()
}

func (s *Site) stored(ctx context.Context, user string) (*token, error) {
	r, err := s.accounts.read(ctx, user, s.source.Name)
	if err != nil || !s.holds(r) {
		return nil, err
	}
	credentials, err := s.accounts.options.Credentials.GetCredentials(ctx, r.secretKey(r.Grant.ID))
	if err != nil {
		return nil, err
	}
	t := &token{grant: r.Grant} // with no credentials it counts as expired, and the refresh marks it lapsed
	if credentials != nil {
		t.Credentials = *credentials
	}
	s.tokens.Store(user, t)
	return t, nil
}

// holds reports whether a record has tokens that are for this site.
func (s *Site) holds(r *record) bool { return r.grantID() != "" && r.Grant.Terms.Binding == s.binding }

// missing returns the scopes that a grant does not cover.
func (s *Site) missing(g *grant, scopes []string) (lacking []string) {
	for _, scope := range scopes {
		covered := slices.ContainsFunc(g.Scopes, func(granted string) bool { return s.source.Config.Covers(granted, scope) })
		if !covered && (!slices.Contains(g.Terms.Asked, scope) || !oauth.Unechoed(scope, g.Scopes)) {
			lacking = append(lacking, scope)
		}
	}
	return lacking
}

// askedFor reports whether all the scopes were already requested for this grant, whether or not they were granted.
func (g *grant) askedFor(scopes []string) bool {
	return !slices.ContainsFunc(scopes, func(scope string) bool { return !slices.Contains(g.Terms.Asked, scope) })
}

type userAccount struct {
	*Site
	need
}

func (u userAccount) Token(ctx context.Context) (string, error) {
	optional := u.source.Optional && len(u.scopes) == 0
	if optional && u.knownGrant(u.user) == "" {
		return "", nil // a source that never asks for an account costs no query
	}
	t, err := u.linked(ctx, u.user)
	if t != nil && t.due() {
		t, err = u.refreshEarly(ctx, u.user, t)
	}
	switch {
	case errors.Is(err, errRefreshRefused):
		return u.askFor(ctx, t)
	case err != nil:
		return "", err
	case t == nil && optional:
		return "", nil
	case t == nil:
		return u.askFor(ctx, nil)
	}
	lacking := u.missing(t.grant, u.scopes)
	if !t.grant.askedFor(lacking) || !t.grant.askedFor(u.missing(t.grant, u.source.Config.Scopes)) {
		return u.askFor(ctx, t)
	}
	if lacking != nil {
		return "", u.withheld(lacking).WithHint("To be asked again, run `fermata link %s`.", u.source.Name)
	}
	return t.Token, nil
}

func (s *Site) withheld(scopes []string) *protocol.Error {
	failure := protocol.Errorf(protocol.CodeToolFailed, "the call was not sent: it needs the scope %s at %s, which was asked for and not granted",
		strings.Join(scopes, " and "), s.source.Name)
	failure.Status = http.StatusForbidden
	return failure
}

func (u userAccount) Renew(ctx context.Context, refusal outbound.Refusal) (string, error) {
	t, err := u.linked(ctx, u.user)
	u.challenge = refusal.Challenge
	switch {
	case err != nil:
		return "", err
	case t == nil:
		return u.askFor(ctx, nil)
	case t.Token != refusal.Token && !refusal.Final:
		return u.Token(ctx)
	case refusal.LacksScope && !t.grant.askedFor(refusal.Scopes):
		return u.askFor(ctx, t)
	case refusal.LacksScope || refusal.Final:
		return "", nil
	case t.RefreshToken == "" && t.grant.justWoke(u.execution):
		return "", nil // the user has just consented, so asking again would not help
	case t.RefreshToken == "":
		return u.askFor(ctx, t)
	}
	switch t, err = u.refresh(ctx, u.user, t); {
	case errors.Is(err, errRefreshRefused), err == nil && t == nil:
		return u.askFor(ctx, t)
	case err != nil:
		return "", err
	}
	return t.Token, nil
}

func (g *grant) justWoke(execution string) bool {
	return g.LinkedAt > after(-time.Minute) && slices.Contains(g.Woke, execution)
}

// askFor fails with [protocol.LinkRequired], unless the user has linked again meanwhile.
// unfit is the token that was refused or lacked a scope, or nil.
func (u userAccount) askFor(ctx context.Context, unfit *token) (string, error) {
	var unfitID string
	if unfit != nil {
		unfitID = unfit.grant.ID
	}
	key := fmt.Sprintf("ask %p %q %v", u.Site, []string{u.user, u.execution, unfitID}, []any{u.scopes, u.challenge})
	asked, err := singleFlight(ctx, u.accounts, key, func(ctx context.Context) (*protocol.Link, error) {
		return u.ask(ctx, request{need: u.need, device: u.source.Config.Flow == oauth.FlowDevice, unless: func(r *record) bool {
			return u.holds(r) && r.Grant.ID != unfitID
		}})
	})
	if errors.Is(err, errLinkedMeanwhile) {
		u.tokens.Delete(u.user)
		return u.Token(ctx)
	} else if err != nil {
		return "", err
	}
	return "", &protocol.LinkRequired{Link: *asked}
}

// with returns the inquiry with a later challenge's metadata URL and scopes merged in.
func (i Inquiry) with(later outbound.Challenge) Inquiry {
	i.Challenge.ResourceMetadata = cmp.Or(later.ResourceMetadata, i.Challenge.ResourceMetadata)
	i.Challenge.Scopes = union(i.Challenge.Scopes, later.Scopes)
	return i
}
