// Package vault keeps credentials in a bucket, under authenticated encryption.
//
// Each is sealed with AES-256-GCM and bound to its name, so a row that is changed, or moved
// to another name, does not open. A [Vault] is the default [protocol.AuthProvider].
package vault

import (
	"context"
	"time"

	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/store/kv"
	"github.com/fermata/fermata/protocol"
)

// A Vault is safe for concurrent use.
type Vault struct {
	bucket kv.Bucket
	usage  kv.Table[usage]
	keys   []*key // the present one first
}

// New returns a vault with a present key and earlier ones, of 32 bytes each. A bucket stays
// with the key that it has until [Vault.Reseal] moves it.
func New(on kv.Bucket, present []byte, earlier ...[]byte) (*Vault, error) {
	v := &Vault{bucket: on, usage: kv.Table[usage]{Bucket: on}}
	for _, material := range append([][]byte{present}, earlier...) {
		k, err := newKey(material)
		if err != nil {
			return nil, err
		}
		v.keys = append(v.keys, k)
	}
	return v, nil
}

// Name is "store".
func (*Vault) Name() string { return "store" }

// GetCredentials returns nil if there are none.
func (v *Vault) GetCredentials(ctx context.Context, name string) (*protocol.Credentials, error) {
	item, err := v.bucket.Get(ctx, name)
	if item.Body == nil || err != nil {
		return nil, err
	}
	plain, _, err := v.open(item)
	if err != nil {
		return nil, err
	}
	credentials := new(protocol.Credentials)
	return credentials, codec.UnmarshalStored(plain, credentials)
}

// SetCredentials returns once the credentials are on disk.
func (v *Vault) SetCredentials(ctx context.Context, name string, credentials protocol.Credentials) error {
	// Check the key again after writing: a concurrent [Vault.Reseal] may have changed it and missed this write.
	for sealedWith := (*key)(nil); ; {
		k, err := v.sealingKey(ctx)
		if err != nil || k == sealedWith {
			return err
		}
		if err := v.seal(ctx, k, name, codec.MustMarshal(credentials), kv.Any); err != nil {
			return err
		}
		sealedWith, ctx = k, context.WithoutCancel(ctx)
	}
}

// DeleteCredentials succeeds even if there are none.
func (v *Vault) DeleteCredentials(ctx context.Context, name string) error {
	return v.bucket.Put(ctx, name, nil, kv.Any, time.Time{})
}

func (v *Vault) seal(ctx context.Context, with *key, name string, plain []byte, expected int64) error {
	return v.bucket.Put(ctx, name, with.Seal(nil, nil, plain, []byte(name)), expected, time.Time{})
}

func (v *Vault) open(item kv.Item) (plain []byte, by *key, err error) {
	for _, k := range v.keys {
		if plain, err := k.Open(nil, nil, item.Body, []byte(item.ID)); err == nil {
			return plain, k, nil
		}
	}
	return nil, nil, protocol.Errorf(protocol.CodeInternal, "the stored credentials %q were sealed with another secret, or are damaged", item.ID).
		WithHint("%s", errOtherSecret.Hint)
}
