package auth

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/store/kv"
	"github.com/fermata/fermata/protocol"
)

const (
	sessionLife     = 24 * time.Hour
	maxSessionBytes = 4 << 20
	cachedSessions  = 256
	cachedBytes     = 32 << 20
	tokenIssuer     = "fermata"
)

// A SessionStore keeps sessions across restarts. It is safe for concurrent use.
type SessionStore interface {
	SaveSession(ctx context.Context, id string, data []byte, expires time.Time) error
	// LoadSession returns nil if the session is absent or has expired.
	LoadSession(ctx context.Context, id string) ([]byte, error)
}

// A Session is what initialize declared, under an id of its own.
type Session struct {
	Principal Principal `json:"principal"`
	KeyID     string    `json:"keyId"` // the key that made the session; the session ends with it
	// Issuer is set if an OIDC issuer's token made the session, which then ends with that token.
	Issuer string `json:"issuer,omitempty"`
	// Ends is set only for a sliding session. It is when the session expires if unused, in Unix milliseconds.
	Ends int64 `json:"ends,omitzero"`

	record []byte // the encoded session, kept until it is saved
	size   int    // of the record
}

// NewSession makes a session for parent. Its principal can be used at once, and [Authority.Issue] stores it.
func (a *Authority) NewSession(parent *Principal, params *protocol.InitializeParams) (*Session, error) {
	if err := params.Validate(); err != nil {
		return nil, err
	}
	principal := Principal{Caller: parent.Caller, Services: params.Services, Tools: params.Tools, Expires: parent.Expires, key: parent.key, issuer: parent.issuer}
	principal.Caller.Session = "ses_" + rand.Text()
	if len(params.Tools) > 0 {
		services := *cmp.Or(params.Services, new(protocol.ClientServices))
		services.HasTools = true
		principal.Services = &services
	}
	session := &Session{Principal: principal, KeyID: cmp.Or(parent.Caller.Key, a.adminKeyID), Issuer: parent.issuer}
	return session, session.encode()
}

func (s *Session) encode() (err error) {
	if s.record, err = codec.Marshal(s); len(s.record) > maxSessionBytes {
		return protocol.Errorf(protocol.CodeTooLarge, "the session's tools are larger than the limit of %d bytes", maxSessionBytes).
			WithHint("Pass each execution the tools that it needs.")
	}
	return err
}

// Issue stores a new session and returns its token. A session that was made with a token
// ends when that token does, so a token cannot renew itself.
func (a *Authority) Issue(ctx context.Context, session *Session) (*protocol.Session, error) {
	caller, expires := session.Principal.Caller, session.Principal.Expires
	if expires.IsZero() {
		expires = time.Now().Add(sessionLife).Truncate(jwt.TimePrecision)
	}
	if err := a.save(ctx, session, expires); err != nil {
		return nil, err
	}
	return a.sign(caller, expires)
}

func (a *Authority) save(ctx context.Context, session *Session, expires time.Time) error {
	caller := session.Principal.Caller
	err := a.store.SaveSession(kv.ForUser(ctx, caller.User), caller.Session, session.record, expires)
	if err == nil || protocol.CodeOf(err) == protocol.CodeTooLarge {
		return err
	}
	return storeUnavailable()
}

type claims struct {
	jwt.RegisteredClaims
	Nonce string `json:"nonce"` // tells apart the tokens of one session
}

func (a *Authority) sign(caller protocol.Caller, expires time.Time) (*protocol.Session, error) {
	token, err := jwt.NewWithClaims(jwt.SigningMethodHS256, claims{Nonce: rand.Text(), RegisteredClaims: jwt.RegisteredClaims{
		Issuer:    tokenIssuer,
		Subject:   caller.User,
		ID:        caller.Session,
		IssuedAt:  jwt.NewNumericDate(time.Now()),
		ExpiresAt: jwt.NewNumericDate(expires),
	}}).SignedString(a.signingKey)
	if err != nil {
		return nil, err
	}
	return &protocol.Session{ID: caller.Session, Token: token, ExpiresAt: expires.UnixMilli()}, nil
}

// IsSessionToken reports whether a credential claims to be a session token. It does not verify the token.
func (a *Authority) IsSessionToken(credential string) bool {
	if !a.isToken(credential) || a.issuer == nil {
		return a.isToken(credential)
	}
	var claimed claims
	_, _, err := jwt.NewParser().ParseUnverified(credential, &claimed)
	return err == nil && claimed.Issuer == tokenIssuer
}

// verify checks that this server signed a token. It may have expired.
func (a *Authority) verify(token string) (*claims, error) {
	var signed claims
	_, err := jwt.ParseWithClaims(token, &signed, func(*jwt.Token) (any, error) { return a.signingKey, nil },
		jwt.WithValidMethods([]string{jwt.SigningMethodHS256.Alg()}), jwt.WithoutClaimsValidation())
	if err != nil || signed.Issuer != tokenIssuer || signed.ExpiresAt == nil {
		return nil, errSessionEnded("token was not issued by this server")
	}
	return &signed, nil
}

func (a *Authority) fromToken(ctx context.Context, token string) (*Principal, error) {
	signed, err := a.verify(token)
	if err != nil {
		return nil, err
	}
	if !time.Now().Before(signed.ExpiresAt.Time) {
		return nil, errSessionEnded("has expired")
	}
	session, err := a.session(ctx, signed.ID)
	if err != nil {
		return nil, err
	}
	principal := session.Principal
	principal.Expires = signed.ExpiresAt.Time
	return &principal, nil
}

// session returns a session that is still good. One that the cache says is over is read from the
// store again, since another process may have extended it.
func (a *Authority) session(ctx context.Context, id string) (*Session, error) {
	if session, ok := a.recent.Get(id); ok && !session.idleTooLong() {
		return session, session.Principal.Check()
	}
	record, err := a.store.LoadSession(ctx, id)
	if err != nil {
		return nil, storeUnavailable()
	}
	var session Session
	switch {
	case codec.Unmarshal(record, &session) != nil:
		return nil, errSessionEnded("is not known")
	case session.Principal.Caller.Key != "":
		if session.Principal.key, err = a.storedKey(session.KeyID); err != nil {
			return nil, err
		}
	case session.Issuer != "" && (a.issuer == nil || a.issuer.Issuer != session.Issuer):
		return nil, errSessionEnded("ended when the OIDC issuer was changed")
	case session.KeyID != a.adminKeyID:
		return nil, errSessionEnded("ended when its API key was changed")
	}
	if session.idleTooLong() {
		return nil, errSessionEnded("has expired")
	}
	session.Principal.issuer = session.Issuer
	a.remember(id, &session, len(record))
	return &session, nil
}

// remember caches a session whose record has size bytes.
func (a *Authority) remember(id string, session *Session, size int) {
	session.record, session.size = nil, size
	a.recent.Add(id, session)
	total := 0
	for _, cached := range slices.Backward(a.recent.Values()) { // newest first
		if total += cached.size; total > cachedBytes {
			a.recent.RemoveOldest()
		}
	}
}

func errSessionEnded(why string) error {
	return protocol.Errorf(protocol.CodeUnauthenticated, "the session %s", why).
		WithHint("Call initialize with an API key for a new one; your executions are kept.")
}

func storeUnavailable() error {
	return protocol.Errorf(protocol.CodeStoreUnavailable, "the store of keys and sessions cannot be reached").WithHint("Try again shortly.")
}
