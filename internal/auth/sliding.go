package auth

import (
	"context"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/fermata/fermata/protocol"
)

const (
	// slidingLife is how long a sliding session may go unused. It outlasts a default pause.
	slidingLife = 30 * 24 * time.Hour
	// slideEvery keeps a busy session from writing to the store on every request.
	slideEvery = time.Hour
)

// IssueSliding is [Authority.Issue] for a session that lasts as long as it is used. A session token cannot make one, since
// that would extend the token's own life. One made with an OIDC token ends when that token does.
func (a *Authority) IssueSliding(ctx context.Context, session *Session) (*protocol.Session, error) {
	if !session.Principal.Expires.IsZero() && session.Issuer == "" {
		return nil, ErrNoCredentials
	}
	session, err := a.slide(ctx, *session)
	if err != nil {
		return nil, err
	}
	return a.sign(session.Principal.Caller, time.UnixMilli(session.Ends))
}

// Renew authenticates a token of a sliding session, extends the session, and returns a
// new token. Every token of a session is good for this while the session lasts, expired or not.
func (a *Authority) Renew(ctx context.Context, token string) (*Principal, *protocol.Session, error) {
	signed, err := a.verify(token)
	if err != nil {
		return nil, nil, err
	}
	session, err := a.session(ctx, signed.ID)
	if err != nil {
		return nil, nil, err
	}
	if session.Ends == 0 {
		return nil, nil, errSessionEnded("is not one that can be renewed")
	}
	if session.Issuer == "" && time.Until(time.UnixMilli(session.Ends)) < slidingLife-slideEvery {
		if slid, err := a.slide(ctx, *session); err == nil { // if the store is down, a later request will do it
			session = slid
		}
	}
	principal := session.Principal
	principal.Expires = time.UnixMilli(session.Ends)
	renewed, err := a.sign(principal.Caller, principal.Expires)
	return &principal, renewed, err
}

// slide stores and returns a copy of the session with its expiry renewed.
func (a *Authority) slide(ctx context.Context, session Session) (*Session, error) {
	id, ends := session.Principal.Caller.Session, time.Now().Add(slidingLife).Truncate(jwt.TimePrecision)
	if session.Issuer != "" {
		ends = session.Principal.Expires
	}
	session.Ends = ends.UnixMilli()
	if err := session.encode(); err != nil {
		return nil, err
	}
	if err := a.save(ctx, &session, ends); err != nil {
		return nil, err
	}
	a.remember(id, &session, len(session.record))
	return &session, nil
}

func (s *Session) idleTooLong() bool { return s.Ends != 0 && time.Now().UnixMilli() >= s.Ends }
