package auth

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/fermata/fermata/internal/store/kv"
)

// A Node is one of the processes that share a database. All need the same secret and admin key.
type Node struct {
	Options         // as for [New]
	Database string // the database's name, for errors
	Portless bool   // a process that serves no port needs no admin key
}

// CheckGiven refuses a node that would generate its own keys, which no other node would have.
func (n Node) CheckGiven() error {
	if n.Secret == "" && !exists(SecretFile(n.DataDir)) {
		return fmt.Errorf("all nodes of %s need the same secret: set FERMATA_SECRET, "+
			"for a new database to what `openssl rand -hex 32` prints", n.Database)
	}
	if !n.Portless && n.APIKey == "" && !exists(KeyFile(n.DataDir)) {
		return fmt.Errorf("all nodes of %s need the same admin key: set FERMATA_API_KEY", n.Database)
	}
	return nil
}

// sharedKeys are digests of the secret and the admin key that a database's nodes share.
type sharedKeys struct {
	Secret   []byte `json:"secret"`
	AdminKey []byte `json:"adminKey,omitempty"` // keyed by the secret; empty until a server has run
}

const (
	sharedKeysID      = "keys"
	sharedKeysPurpose = "cluster check"
)

// checkValue is the HMAC of a text.
func checkValue(key []byte, of string) []byte {
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(of))
	return mac.Sum(nil)
}

func (a *Authority) ownKeys(key []byte, n Node) *sharedKeys {
	own := &sharedKeys{Secret: checkValue(key, "secret")}
	if n.APIKey != "" || !n.Portless {
		own.AdminKey = checkValue(key, "admin key "+a.AdminKey())
	}
	return own
}

// Join refuses a node whose secret or admin key differs from those recorded in bucket. The first node records its own, if
// checkFirst passes. A node that is rotating the secret may have a new admin key too, and records nothing yet.
func (a *Authority) Join(ctx context.Context, n Node, bucket kv.Bucket, rotating bool, checkFirst func() error) error {
	table := kv.Table[sharedKeys]{Bucket: bucket}
	keys := a.Keys(sharedKeysPurpose)
	for {
		shared, version, err := table.Get(ctx, sharedKeysID)
		if err != nil && !errors.Is(err, kv.ErrDamaged) { // a damaged record is treated as missing
			return err
		}
		if shared == nil {
			if err := checkFirst(); err != nil {
				return err
			}
			shared = &sharedKeys{Secret: checkValue(keys[0], "secret")}
		}
		held := slices.IndexFunc(keys, func(key []byte) bool { return hmac.Equal(checkValue(key, "secret"), shared.Secret) })
		if held < 0 {
			return fmt.Errorf("the secret is not the one that the nodes of %s share: give theirs as FERMATA_SECRET, "+
				"or as FERMATA_SECRET_PREVIOUS while you move to a new one", n.Database)
		}
		own := a.ownKeys(keys[held], n)
		switch {
		case rotating, version != kv.Absent && (own.AdminKey == nil || hmac.Equal(own.AdminKey, shared.AdminKey)):
			return nil
		case shared.AdminKey != nil:
			return fmt.Errorf("the admin key is not the one that the nodes of %s share: give theirs as FERMATA_API_KEY, "+
				"or change it for all with `fermata keys rotate-secret`", n.Database)
		}
		if err := table.Put(ctx, sharedKeysID, own, version, time.Time{}); !errors.Is(err, kv.ErrChanged) {
			return err
		}
	}
}

// ReplaceSharedKeys makes this process's keys the ones that a node needs to start.
func (a *Authority) ReplaceSharedKeys(ctx context.Context, n Node, bucket kv.Bucket) error {
	table := kv.Table[sharedKeys]{Bucket: bucket}
	return table.Put(ctx, sharedKeysID, a.ownKeys(a.Key(sharedKeysPurpose), n), kv.Any, time.Time{})
}
