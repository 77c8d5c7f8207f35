package auth

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/golang-jwt/jwt/v5"
	"golang.org/x/time/rate"

	"github.com/fermata/fermata/internal/outbound"
	"github.com/fermata/fermata/protocol"
)

const (
	keySetLife     = 5 * time.Minute // how long a key that the issuer withdraws may still be trusted
	fetchEvery     = 5 * time.Second // the least time between fetches, after a burst of fetchBurst
	fetchBurst     = 3
	fetchTimeout   = 5 * time.Second
	maxIssuerBytes = 1 << 20
)

// A keySet is an issuer's signing keys. It is fetched when first needed, when it is old, and when a token names a key that
// it lacks. While the issuer is unreachable, the last fetched keys are used.
type keySet struct {
	issuer OIDC
	client *outbound.Client
	latest atomic.Pointer[fetchedKeys]

	fetching sync.Mutex
	pace     *rate.Limiter
	failure  error // of the last fetch
}

type fetchedKeys struct {
	keys []jose.JSONWebKey
	at   time.Time
}

func newKeySet(issuer OIDC, client *outbound.Client) *keySet {
	s := &keySet{issuer: issuer, client: client, pace: rate.NewLimiter(rate.Every(fetchEvery), fetchBurst)}
	s.latest.Store(new(fetchedKeys))
	return s
}

// find returns the keys that may have signed a token.
func (s *keySet) find(ctx context.Context, id, algorithm string) (jwt.VerificationKeySet, error) {
	known := s.latest.Load()
	if found := known.matching(id, algorithm); len(found.Keys) == 0 {
		s.fetching.Lock()
	} else if time.Since(known.at) < keySetLife || !s.fetching.TryLock() {
		return found, nil
	}
	defer s.fetching.Unlock()
	if s.latest.Load() == known && s.pace.Allow() {
		s.failure = s.fetch(ctx)
	}
	found := s.latest.Load().matching(id, algorithm)
	if len(found.Keys) == 0 && s.failure != nil {
		return found, protocol.Errorf(protocol.CodeBusy, "the OIDC issuer's keys cannot be read: %v", s.failure).
			WithHint("Try again shortly. If it lasts, check oidc in the server's config.")
	}
	return found, nil
}

func (f *fetchedKeys) matching(id, algorithm string) (found jwt.VerificationKeySet) {
	for _, key := range f.keys {
		if (id == "" || key.KeyID == id) && (key.Algorithm == "" || key.Algorithm == algorithm) {
			found.Keys = append(found.Keys, key.Key)
		}
	}
	return found
}

func (s *keySet) fetch(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), fetchTimeout) // other requests wait for this fetch too
	defer cancel()
	url := s.issuer.JWKSURL
	if url == "" {
		if url, err = s.discover(ctx); err != nil {
			return err
		}
	}
	var document struct{ Keys []json.RawMessage }
	if err := s.read(ctx, url, &document); err != nil {
		return err
	}
	if document.Keys == nil {
		return errors.New("its JWKS has no keys")
	}
	fetched := &fetchedKeys{at: time.Now()}
	for _, text := range document.Keys {
		// RFC 7517 has a reader pass over the keys that it does not understand.
		if key := (jose.JSONWebKey{}); key.UnmarshalJSON(text) == nil && key.IsPublic() && key.Use != "enc" {
			fetched.keys = append(fetched.keys, key)
		}
	}
	s.latest.Store(fetched)
	return nil
}

func (s *keySet) discover(ctx context.Context) (string, error) {
	var metadata struct {
		Issuer  string `json:"issuer"`
		JWKSURL string `json:"jwks_uri"`
	}
	err := s.read(ctx, strings.TrimSuffix(s.issuer.Issuer, "/")+"/.well-known/openid-configuration", &metadata)
	if err == nil && metadata.Issuer != s.issuer.Issuer {
		err = fmt.Errorf("its metadata calls it %.200q, not %q", metadata.Issuer, s.issuer.Issuer)
	}
	return metadata.JWKSURL, err
}

func (s *keySet) read(ctx context.Context, url string, into any) error {
	address, err := issuerURL("jwksUrl", url)
	if err != nil {
		return err
	}
	response, err := s.client.Do(ctx, &outbound.Request{Method: http.MethodGet, URL: address, Read: true, MaxBytes: maxIssuerBytes})
	if err != nil {
		return err
	}
	return json.Unmarshal(response.Body, into)
}
