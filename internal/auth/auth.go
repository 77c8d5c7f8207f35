// Package auth authenticates requests, by API key, session token or an OIDC issuer's token, and rate-limits each user.
//
// Authentication is always on: there is no caller without a credential. Keys are compared by their digests, and neither a
// key nor a token is ever stored with a session or put in an error. What a caller may then do is for the engine to decide.
package auth

import (
	"cmp"
	"context"
	"crypto/hkdf"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"net/http"
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/fermata/fermata/internal/outbound"
	"github.com/fermata/fermata/internal/store/kv"
	"github.com/fermata/fermata/protocol"
)

const secretBytes = 32

// Options configure an [Authority].
type Options struct {
	// DataDir holds the key and the secret that are not given here; they are generated if need be.
	DataDir        string
	APIKey         string           // the admin's key
	Secret         string           // 64 hex digits
	PreviousSecret string           // earlier secrets, separated by commas
	OIDC           *OIDC            // nil to take no outside tokens
	Client         *outbound.Client // fetches the documents of OIDC's issuer
	RateLimit      RateLimit
	Sessions       SessionStore
	Keys           kv.Bucket // holds the stored keys; if nil, only the admin's key works
}

// An Authority checks credentials and issues sessions. It is safe for concurrent use.
type Authority struct {
	adminKey    string
	adminDigest [sha256.Size]byte
	adminKeyID  string // names the key in stored sessions, and cannot be turned back into it
	signingKey  []byte
	keys        *keyring
	secrets     *secrets
	issuer      *issuer // may be nil
	limiter     *limiter
	store       SessionStore
	recent      *lru.Cache[string, *Session]
}

// New returns an authority with the given or generated key and secret.
func New(options Options) (*Authority, error) {
	key, err := givenOrStored(options.APIKey, options.DataDir, keyFile)
	if err != nil {
		return nil, err
	}
	if strings.ContainsFunc(key, func(r rune) bool { return r < ' ' || r > '~' }) {
		return nil, errors.New("the API key must be printable ASCII, as it travels in a header: check FERMATA_API_KEY, or " + keyFile.name + " in the data folder")
	}
	a := &Authority{adminKey: key, adminDigest: sha256.Sum256([]byte(key)), store: options.Sessions, limiter: newLimiter(options.RateLimit)}
	if a.secrets, err = readSecrets(options); err != nil {
		return nil, err
	}
	keyID, err := hkdf.Key(sha256.New, a.secrets.all[0].bytes, []byte(key), "fermata key id", sha256.Size)
	if err != nil {
		return nil, err
	}
	a.adminKeyID, a.signingKey = hex.EncodeToString(keyID), a.secrets.all[0].signingKey
	a.recent, _ = lru.New[string, *Session](cachedSessions) // fails only for a size below 1
	if options.OIDC != nil {
		a.issuer = newIssuer(*options.OIDC, options.Client)
	}
	if a.keys, err = openKeyring(options.Keys); err != nil {
		return nil, err
	}
	if err := a.secrets.use(); err != nil {
		a.Close()
		return nil, err
	}
	return a, nil
}

// Close stops watching the stored keys, and releases the lock that blocks rotating the secret.
func (a *Authority) Close() {
	if a.keys.watchCache != nil {
		a.keys.watchCache.Close()
	}
	a.secrets.release()
}

// Admin returns the caller that the admin key stands for.
func (a *Authority) Admin() protocol.Caller {
	return protocol.Caller{User: adminUser, Permissions: []protocol.Permission{protocol.PermissionAdmin}}
}

// AdminKey returns the admin's API key.
func (a *Authority) AdminKey() string { return a.adminKey }

// ErrNoCredentials is the error for a request that shows neither a key nor a token.
var ErrNoCredentials = protocol.Errorf(protocol.CodeUnauthenticated, "the request has no API key").
	WithHint("Send it as X-API-Key or Authorization: Bearer. The server's key is FERMATA_API_KEY, or the file %s in its data folder.", keyFile.name)

// FromHeader authenticates an HTTP request by X-API-Key or, without that, by Authorization.
// The principal acts for the user in X-User-ID, if there is one.
func (a *Authority) FromHeader(ctx context.Context, header http.Header) (who *Principal, err error) {
	switch key, bearer := header.Get("X-Api-Key"), Bearer(header.Get("Authorization")); {
	case key == "" && bearer == "":
		return nil, ErrNoCredentials
	case key != "" || !a.isToken(bearer):
		who, err = a.FromKey(cmp.Or(key, bearer))
	case a.IsSessionToken(bearer):
		who, err = a.fromToken(ctx, bearer)
	default:
		who, err = a.issuer.authenticate(ctx, bearer)
	}
	if err != nil {
		return nil, err
	}
	return who.ActingAs(header)
}

// isToken reports whether a credential looks like a JWT, and is not the admin's key, which may look like one too.
func (a *Authority) isToken(credential string) bool {
	return strings.Count(credential, ".") == 2 && !a.isAdminKey(sha256.Sum256([]byte(credential)))
}

// isAdminKey compares digests, so that timing does not reveal the key's length.
func (a *Authority) isAdminKey(digest [sha256.Size]byte) bool {
	return hmac.Equal(digest[:], a.adminDigest[:])
}

// Bearer returns the credential in the value of an Authorization header, or "".
func Bearer(authorization string) string {
	scheme, credential, _ := strings.Cut(strings.TrimSpace(authorization), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return strings.TrimSpace(credential)
}

var errWrongKey = protocol.Errorf(protocol.CodeUnauthenticated, "the API key is not valid").WithHint("%s", ErrNoCredentials.Hint)

// FromKey authenticates an API key: the admin's, or a stored one.
func (a *Authority) FromKey(key string) (*Principal, error) {
	digest := sha256.Sum256([]byte(key))
	if a.isAdminKey(digest) {
		return &Principal{Caller: a.Admin()}, nil
	}
	if !strings.HasPrefix(key, keyFile.prefix) {
		return nil, errWrongKey
	}
	return a.fromStored(hex.EncodeToString(digest[:]))
}

func (a *Authority) fromStored(idOrDigest string) (*Principal, error) {
	key, err := a.storedKey(idOrDigest)
	if err != nil {
		return nil, err
	}
	return &Principal{Caller: key.caller, key: key}, nil
}
