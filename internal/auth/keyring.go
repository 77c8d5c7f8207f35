package auth

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/store/kv"
	"github.com/fermata/fermata/protocol"
)

const (
	syncGap     = 10 * time.Millisecond // limits a flood of wrong keys to 100 queries a second
	syncTimeout = 5 * time.Second
)

// A keyRecord is what the store holds of a key. A key is 256 random bits, so a plain digest
// hides it, and does not depend on the server's secret.
type keyRecord struct {
	Info   protocol.KeyInfo `json:"info"`
	Digest string           `json:"digest"`
	// For a delegated key, Parent is the id of the key that made it, and Actor is who acted for the user at the time.
	Parent string `json:"parent,omitempty"`
	Actor  string `json:"actor,omitempty"`
}

// UnmarshalJSON refuses a member that it does not know, which may be a damaged restriction or revocation.
func (r *keyRecord) UnmarshalJSON(data []byte) error {
	type plain keyRecord
	if err := codec.UnmarshalStrict(data, (*plain)(r)); err != nil {
		return err
	}
	if r.Info.ID == "" || r.Digest == "" {
		return errors.New("the key has no id or no digest")
	}
	return nil
}

// Digest is what the store keeps in place of a key or a token.
func Digest(secret string) string {
	digest := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(digest[:])
}

// A liveKey is a stored key as this process knows it.
type liveKey struct {
	caller  protocol.Caller
	digest  string
	parent  string
	expires time.Time       // zero for never
	life    context.Context // ends when the key is revoked or expires
	end     context.CancelFunc
	revoked atomic.Bool // set on revocation, even if the key had already expired
}

func newLiveKey(record *keyRecord) *liveKey {
	info := record.Info
	k := &liveKey{
		caller: protocol.Caller{User: info.User, Permissions: info.Permissions, Sources: info.Sources, Key: info.ID, Actor: record.Actor},
		digest: record.Digest, parent: record.Parent,
	}
	if info.ExpiresAt == 0 {
		k.life, k.end = context.WithCancel(context.Background())
	} else {
		k.expires = time.UnixMilli(info.ExpiresAt)
		k.life, k.end = context.WithDeadline(context.Background(), k.expires)
	}
	return k
}

func (k *liveKey) check() error {
	switch {
	case k.revoked.Load():
		return errKeyEnded("has been revoked")
	case k.life.Err() != nil, !k.expires.IsZero() && !time.Now().Before(k.expires): // the clock too, since timers stop while the machine sleeps
		return errKeyEnded("has expired")
	}
	return nil
}

func errKeyEnded(why string) error {
	return protocol.Errorf(protocol.CodeUnauthenticated, "the API key %s", why).WithHint("Ask an admin for a new one.")
}

// A keyring holds the stored keys in memory, so that a request costs no query.
type keyring struct {
	table      kv.Table[keyRecord]
	watchCache *kv.WatchCache[keyRecord]
	known      sync.Map // *liveKey, by id and by digest

	syncing sync.Mutex
	synced  time.Time // when the last sync began
	syncErr error
}

func openKeyring(on kv.Bucket) (r *keyring, err error) {
	r = &keyring{table: kv.Table[keyRecord]{Bucket: on}}
	if on != nil {
		r.watchCache, err = kv.NewWatchCache(context.Background(), on, r.apply)
	}
	return r, err
}

func (r *keyring) apply(id string, record *keyRecord) {
	key := r.lookup(id)
	if key == nil && record != nil {
		key = newLiveKey(record)
	}
	if key == nil {
		return
	}
	if record == nil || record.Info.RevokedAt != 0 {
		key.revoked.Store(true)
		key.end()
	}
	r.known.Store(id, key)
	r.known.Store(key.digest, key)
}

func (r *keyring) lookup(idOrDigest string) *liveKey {
	found, _ := r.known.Load(idOrDigest)
	key, _ := found.(*liveKey)
	return key
}

// find returns a key, or nil. Before giving up it syncs with the store, since another process may have just made the key.
func (r *keyring) find(idOrDigest string) (*liveKey, error) {
	if key := r.lookup(idOrDigest); key != nil || r.watchCache == nil {
		return key, nil
	}
	err := r.sync()
	if key := r.lookup(idOrDigest); key != nil || err == nil {
		return key, nil
	}
	return nil, storeUnavailable()
}

// sync reads changes from the store. Callers that asked before a query began share that query.
func (r *keyring) sync() error {
	asked := time.Now()
	r.syncing.Lock()
	defer r.syncing.Unlock()
	if !r.synced.After(asked) {
		time.Sleep(time.Until(r.synced.Add(syncGap)))
		ctx, cancel := context.WithTimeout(context.Background(), syncTimeout)
		defer cancel()
		r.synced = time.Now()
		r.syncErr = r.watchCache.Sync(ctx)
	}
	return r.syncErr
}
