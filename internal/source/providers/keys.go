package providers

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/fermata/fermata/protocol"
)

const keyLife = 5 * time.Minute

// A Key lets its holder call any task of one agent, for five minutes.
type Key struct {
	Text     string
	Expires  time.Time
	Provider string // the caller id of the agent's owner
}

// Key issues a key with which a consumer calls an agent directly. The caller must check that the consumer is allowed to.
func (r *Registry) Key(ctx context.Context, id, consumer string) (Key, error) {
	m, err := r.member(ctx, id)
	if err != nil {
		return Key{}, err
	}
	return r.sign(ctx, m, consumer)
}

func (r *Registry) sign(ctx context.Context, m *member, consumer string) (key Key, err error) {
	secret := m.secret.Load()
	if secret == nil {
		secret = new(string)
		if *secret, err = r.readSecret(ctx, m.registration); err != nil {
			return key, err
		}
		m.secret.Store(secret)
	}
	var keyID [16]byte
	rand.Read(keyID[:])
	now := time.Now().Truncate(time.Second)
	key = Key{Expires: now.Add(keyLife), Provider: callerID("provider", m.Owner)}
	key.Text, err = jwt.NewWithClaims(jwt.SigningMethodHS256, jwt.MapClaims{
		"consumer_caller_id": callerID("consumer", consumer), "agent_id": m.Agent.ID, "key_id": hex.EncodeToString(keyID[:]),
		"iat": now.Unix(), "exp": key.Expires.Unix(),
	}).SignedString([]byte(*secret))
	return key, err
}

// readSecret returns an agent's signing secret. A missing secret is an error, so nothing is signed with an empty one.
func (r *Registry) readSecret(ctx context.Context, stored *registration) (string, error) {
	credentials, err := r.options.Credentials.GetCredentials(ctx, stored.Secret)
	if err != nil {
		return "", err
	}
	if credentials == nil || credentials.Token == "" {
		return "", protocol.Errorf(protocol.CodeToolUnreachable, "the secret of the provider agent %q is no longer stored", stored.Agent.ID).
			WithHint("Have an admin remove the agent, and then register it again.")
	}
	return credentials.Token, nil
}

// callerID tells users apart for a provider, without spelling out their names.
func callerID(kind, user string) string {
	return fmt.Sprintf("%s-%.8x", kind, sha256.Sum256([]byte(kind+":"+user)))
}
