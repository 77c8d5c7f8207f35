package linked

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"time"

	"github.com/fermata/fermata/oauth"
	"github.com/fermata/fermata/protocol"
)

const (
	// refreshMargin is how long before expiry a token is refreshed. It is capped at half the token's life.
	refreshMargin = 30 * time.Second
	// refreshAtKey is the key of the refresh time in the credentials' metadata.
	refreshAtKey = "refreshAt"
)

func (t *token) expired() bool { return t.Token == "" || t.ExpiresAt != 0 && t.ExpiresAt <= now() }

func (t *token) due() bool {
	at, err := strconv.ParseInt(t.Metadata[refreshAtKey], 10, 64)
	return t.expired() || err == nil && at <= now()
}

// withRefreshTime records in new credentials when to refresh them.
func withRefreshTime(c protocol.Credentials) protocol.Credentials {
	metadata := map[string]string{}
	maps.Copy(metadata, c.Metadata)
	delete(metadata, refreshAtKey)
	if c.Metadata = metadata; c.ExpiresAt != 0 {
		margin := min(refreshMargin.Milliseconds(), (c.ExpiresAt-now())/2)
		metadata[refreshAtKey] = strconv.FormatInt(c.ExpiresAt-margin, 10)
	}
	return c
}

// newToken makes a grant from the credentials that the issuer returned.
func (s *Site) newToken(ctx context.Context, t terms, c protocol.Credentials) (_ *token, err error) {
	if c.Token == "" {
		return nil, protocol.Errorf(protocol.CodeToolFailed, "the issuer of %s gave no token", s.source.Name)
	}
	if checker := s.source.Config.ScopeChecker; checker != nil {
		if c.Scopes, err = checker.CheckScopes(ctx, c.Token); err != nil {
			return nil, s.programFailure("the scope checker", err, c.Token)
		}
	} else if c.Scopes == nil {
		c.Scopes = t.Asked
	}
	return &token{&grant{ID: rand.Text(), Terms: t, Scopes: c.Scopes}, withRefreshTime(c)}, nil
}

// refreshEarly is [Site.refresh], but returns the old token if refreshing fails before it has expired.
func (s *Site) refreshEarly(ctx context.Context, user string, t *token) (*token, error) {
	if t.RefreshToken == "" && !t.expired() {
		return t, nil
	}
	fresh, err := s.refresh(ctx, user, t)
	if err != nil && !t.expired() {
		return t, nil
	}
	return fresh, err
}

// errRefreshRefused is a refusal that may be the fault of the token or of the config. The user
// is asked to link again, but keeps the account, which works again if it was the config.
var errRefreshRefused = errors.New("the issuer refused the refresh token")

// refresh replaces a stale token, unless another call or process has. If the user must link
// again it returns nil, or the token that was refused and errRefreshRefused.
func (s *Site) refresh(ctx context.Context, user string, stale *token) (*token, error) {
	a, r := s.accounts, &record{User: user, Source: s.source.Name}
	return singleFlight(ctx, a, fmt.Sprintf("refresh %p %s %s", s, stale.grant.ID, stale.Token), func(ctx context.Context) (*token, error) {
		unlock, err := a.table.Bucket.Lock(ctx, r.id())
		if err != nil {
			return nil, err
		}
		defer unlock()
		// A process that freezes loses the lock, so a refusal may only mean that another has
		// refreshed since. The grant lapses only if what was refused is still what is stored.
		var refusal error
		for refused := (*token)(nil); ; {
			t, err := s.stored(ctx, user)
			switch {
			case t == nil || t.Token != stale.Token && !t.expired():
				return t, err
			case refused != nil && t.Token == refused.Token && t.RefreshToken == refused.RefreshToken:
				if errors.Is(refusal, errRefreshRefused) {
					return t, refusal
				}
				return nil, s.lapse(ctx, user, t.grant.ID)
			}
			fresh, err := s.replace(ctx, r, t)
			if !errors.Is(err, protocol.ErrGrantRevoked) && !errors.Is(err, errRefreshRefused) {
				return fresh, err
			}
			refused, refusal = t, err
		}
	})
}

// replace refreshes t, and stores and returns the new token.
func (s *Site) replace(ctx context.Context, r *record, t *token) (*token, error) {
	fresh, err := s.renewed(ctx, t)
	if err != nil {
		return nil, err
	}
	if err := s.accounts.options.Credentials.SetCredentials(ctx, r.secretKey(t.grant.ID), fresh); err != nil {
		s.unsaved.Store(t.grant.ID, fresh) // keep it in memory, since the stored refresh token may no longer work
		return nil, err
	}
	// If this fails, other processes learn of the new token when their old one is refused.
	_ = s.updateGrant(ctx, r.User, t.grant.ID, func(r *record) { r.Grant.Refreshes++ })
	t = &token{t.grant, fresh}
	s.tokens.Store(r.User, t)
	return t, nil
}

// renewed returns fresh credentials for t. It starts from any that an earlier refresh failed to store.
func (s *Site) renewed(ctx context.Context, t *token) (protocol.Credentials, error) {
	old := t.Credentials
	if unsaved, ok := s.unsaved.LoadAndDelete(t.grant.ID); ok {
		if old = unsaved.(protocol.Credentials); !(&token{Credentials: old}).expired() {
			return old, nil
		}
		s.unsaved.Store(t.grant.ID, old) // keep it until the next refresh succeeds
	}
	fresh, err := s.exchangeRefreshToken(ctx, t.grant.Terms, old)
	if err != nil {
		return fresh, err
	}
	s.unsaved.Delete(t.grant.ID)
	fresh.RefreshToken, fresh.Scopes = cmp.Or(fresh.RefreshToken, old.RefreshToken), old.Scopes
	return withRefreshTime(fresh), nil
}

func (s *Site) exchangeRefreshToken(ctx context.Context, t terms, old protocol.Credentials) (none protocol.Credentials, _ error) {
	provider := s.source.Config.Provider
	refresher, refreshes := provider.(protocol.OAuthRefresher)
	if old.RefreshToken == "" || provider != nil && !refreshes {
		return none, protocol.ErrGrantRevoked
	}
	if refreshes {
		fresh, err := refresher.RefreshToken(ctx, old)
		if err != nil && !errors.Is(err, protocol.ErrGrantRevoked) {
			err = s.programFailure("the OAuth provider", err, old.Token, old.RefreshToken)
		}
		return fresh, err
	}
	client, err := s.clientOf(ctx, t)
	if errors.Is(err, errOtherClient) {
		return none, protocol.ErrGrantRevoked
	} else if err != nil {
		return none, err
	}
	fresh, err := client.Refresh(ctx, old.RefreshToken)
	if err = client.checkRefusal(ctx, err); oauth.ErrorCode(err) == oauth.InvalidGrant {
		err = protocol.ErrGrantRevoked
	} else if oauth.MayBeDeadGrant(err) {
		s.accounts.options.Logger.Warn("a refresh was refused, so its user is asked to link again", "source", s.source.Name, "error", err)
		err = errRefreshRefused
	}
	return fresh, err
}

// lapse deletes a grant's tokens, and keeps its scopes to ask for in the next link.
func (s *Site) lapse(ctx context.Context, user, grantID string) error {
	s.unsaved.Delete(grantID)
	return s.updateGrant(ctx, user, grantID, func(r *record) { r.Grant.Lapsed, r.Spent = true, append(r.Spent, grantID) })
}

// updateGrant changes a record, unless it has another grant by now.
func (s *Site) updateGrant(ctx context.Context, user, grantID string, change func(*record)) error {
	_, err := s.accounts.update(ctx, user, s.source.Name, func(r *record) error {
		if r.grantID() != grantID {
			return errUnchanged
		}
		change(r)
		return nil
	})
	return err
}
