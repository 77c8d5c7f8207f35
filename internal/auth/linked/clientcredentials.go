package linked

import (
	"cmp"
	"context"
	"fmt"

	"github.com/fermata/fermata/internal/outbound"
)

// A sharedAccount is Fermata's own account, by the client credentials flow. Its token is not stored, since any process can get one.
type sharedAccount struct {
	*Site
	scopes []string
}

func (s sharedAccount) Token(ctx context.Context) (string, error) {
	t := s.shared.Load()
	if t == nil && s.source.Optional {
		return "", nil
	}
	// Loop, since this call may join a concurrent fetch that asks for other scopes.
	for stale := t == nil || t.due(); stale || !t.grant.askedFor(s.scopes); stale = false {
		var err error
		if t, err = s.fetch(ctx, t, outbound.Challenge{}); err != nil {
			return "", err
		}
	}
	if lacking := s.missing(t.grant, s.scopes); lacking != nil {
		return "", s.withheld(lacking).WithHint("Allow it for this client at the issuer.")
	}
	return t.Token, nil
}

func (s sharedAccount) Renew(ctx context.Context, refusal outbound.Refusal) (_ string, err error) {
	switch t := s.shared.Load(); {
	case refusal.Final:
		return "", nil
	case t != nil && t.Token != refusal.Token:
	case t != nil && refusal.LacksScope && t.grant.askedFor(refusal.Scopes):
		return "", nil
	default:
		if _, err = s.fetch(ctx, t, refusal.Challenge); err != nil {
			return "", err
		}
	}
	return s.Token(ctx)
}

// fetch replaces a token, unless another call has.
func (s sharedAccount) fetch(ctx context.Context, stale *token, challenge outbound.Challenge) (*token, error) {
	return singleFlight(ctx, s.accounts, fmt.Sprintf("shared %p", s.Site), func(ctx context.Context) (*token, error) {
		if t := s.shared.Load(); t != stale {
			return t, nil
		}
		earlier := cmp.Or(stale, &token{grant: &grant{}}).grant.Terms
		t, client, err := s.terms(ctx, earlier.Inquiry.with(challenge), earlier.Asked, s.scopes, challenge.Scopes)
		if err != nil {
			return nil, err
		}
		credentials, err := client.ClientCredentials(ctx, t.Asked)
		if err != nil {
			return nil, client.checkRefusal(ctx, err)
		}
		fresh, err := s.newToken(ctx, t, credentials)
		if err == nil {
			s.shared.Store(fresh)
		}
		return fresh, err
	})
}
