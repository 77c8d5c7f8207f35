package authserver

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"time"

	"github.com/go-oauth2/oauth2/v4"
	"github.com/go-oauth2/oauth2/v4/models"
	"github.com/golang-jwt/jwt/v5"

	"github.com/fermata/fermata/internal/auth"
	"github.com/fermata/fermata/internal/store/kv"
	"github.com/fermata/fermata/protocol"
)

const (
	accessPrefix = "fermata-mcp_"
	// Reuse of a spent token means theft, except within raceWindow, when its host may just have sent it twice.
	raceWindow, spentLife = time.Minute, 24 * time.Hour
)

// tokens generates and stores tokens for the OAuth library, whose "user id" is the id of a delegated key. An access token
// is signed, and not stored.
type tokens struct {
	oauth2.TokenStore // nil: given the two Consume methods, the library otherwise calls only Create

	identity *auth.Authority
	table    kv.Table[storedToken]
	key      []byte
}

// A storedToken is a code or a refresh token, under its digest.
type storedToken struct {
	Key         string `json:"key"`
	Client      string `json:"client"`
	Scope       string `json:"scope"`
	RedirectURI string `json:"redirectUri"`
	Challenge   string `json:"challenge,omitempty"` // only a code has one
	SpentAt     int64  `json:"spentAt,omitzero"`
}

// clientKey is the context's key for the client_id of a token request.
type clientKey struct{}

type codes struct{}

func (codes) Token(context.Context, *oauth2.GenerateBasic) (string, error) { return rand.Text(), nil }

func (t *tokens) Token(_ context.Context, data *oauth2.GenerateBasic, _ bool) (access, refresh string, err error) {
	claims := jwt.RegisteredClaims{Subject: data.UserID, ID: rand.Text(), ExpiresAt: jwt.NewNumericDate(data.CreateAt.Add(accessLife))}
	access, err = jwt.NewWithClaims(jwt.SigningMethodHS256, claims).SignedString(t.key)
	return accessPrefix + access, rand.Text() + rand.Text(), err
}

// verify returns the key that an access token names, or "".
func (t *tokens) verify(access string) string {
	var claims jwt.RegisteredClaims
	if _, err := jwt.ParseWithClaims(strings.TrimPrefix(access, accessPrefix), &claims, func(*jwt.Token) (any, error) { return t.key, nil },
		jwt.WithValidMethods([]string{jwt.SigningMethodHS256.Alg()}), jwt.WithExpirationRequired()); err != nil {
		return ""
	}
	return claims.Subject
}

// keyOf returns the key behind any token, or "".
func (t *tokens) keyOf(ctx context.Context, token string) (string, error) {
	stored, _, err := t.table.Get(ctx, auth.Digest(token))
	if stored == nil {
		return t.verify(token), err
	}
	return stored.Key, nil
}

func (t *tokens) Create(ctx context.Context, info oauth2.TokenInfo) error {
	stored := &storedToken{Key: info.GetUserID(), Client: info.GetClientID(), Scope: info.GetScope(), RedirectURI: info.GetRedirectURI(), Challenge: info.GetCodeChallenge()}
	who, err := t.identity.FromDelegated(stored.Key)
	if err != nil {
		return err
	}
	ends := time.Now().Add(cmp.Or(info.GetCodeExpiresIn(), refreshLife))
	return t.table.Put(kv.ForUser(ctx, who.Caller.User), auth.Digest(cmp.Or(info.GetCode(), info.GetRefresh())), stored, kv.Absent, ends)
}

func (t *tokens) ConsumeByCode(ctx context.Context, code string) (oauth2.TokenInfo, error) {
	stored, err := t.spend(ctx, code, true)
	if stored == nil {
		return nil, err
	}
	return &models.Token{
		ClientID: stored.Client, UserID: stored.Key, Scope: stored.Scope, RedirectURI: stored.RedirectURI, Code: code,
		CodeChallenge: stored.Challenge, CodeChallengeMethod: string(oauth2.CodeChallengeS256), CodeCreateAt: time.Now(), CodeExpiresIn: codeLife,
	}, nil
}

func (t *tokens) ConsumeByRefresh(ctx context.Context, refresh string) (oauth2.TokenInfo, error) {
	stored, err := t.spend(ctx, refresh, false)
	if stored == nil {
		return nil, err
	}
	return &models.Token{ClientID: stored.Client, UserID: stored.Key, Scope: stored.Scope, Refresh: refresh, AccessExpiresIn: accessLife}, nil
}

// spend marks a code or refresh token used, and returns it. It returns nil if that is spent, another client's, or its key has ended.
func (t *tokens) spend(ctx context.Context, secret string, isCode bool) (*storedToken, error) {
	stored, version, err := t.table.Get(ctx, auth.Digest(secret))
	if stored == nil || stored.Client != ctx.Value(clientKey{}) || isCode != (stored.Challenge != "") {
		return nil, err
	}
	if stored.SpentAt != 0 {
		if time.Since(time.UnixMilli(stored.SpentAt)) > raceWindow {
			err = t.identity.EndDelegated(ctx, stored.Key)
		}
		return nil, err
	}
	if _, err = t.identity.FromDelegated(stored.Key); err == nil {
		stored.SpentAt = time.Now().UnixMilli()
		err = t.table.Put(ctx, auth.Digest(secret), stored, version, time.Now().Add(spentLife))
	}
	switch {
	case err == nil:
		return stored, nil
	case errors.Is(err, kv.ErrChanged), protocol.CodeOf(err) == protocol.CodeUnauthenticated:
		err = nil
	}
	return nil, err
}
