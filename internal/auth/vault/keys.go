package vault

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"slices"
	"time"

	"github.com/fermata/fermata/internal/store/kv"
	"github.com/fermata/fermata/protocol"
)

// usageID names the one item in the bucket that is no credential.
const usageID = "#keys"

// A usage lists the check values of the keys that the bucket's credentials may be sealed with. Every process seals with
// the first, so none writes what the others cannot read.
type usage struct {
	Keys []string `json:"keys"`
}

type key struct {
	cipher.AEAD
	check string // identifies the key without revealing it
}

func newKey(material []byte) (*key, error) {
	block, err := aes.NewCipher(material)
	if err != nil {
		return nil, err
	}
	aead, err := cipher.NewGCMWithRandomNonce(block)
	mac := hmac.New(sha256.New, material)
	mac.Write([]byte("check value"))
	return &key{aead, hex.EncodeToString(mac.Sum(nil))}, err
}

var errOtherSecret = protocol.Errorf(protocol.CodeInternal, "the stored credentials were sealed with another secret").
	WithHint("Give that one as FERMATA_SECRET, or as FERMATA_SECRET_PREVIOUS to move to a new one. " +
		"If it is lost, `fermata keys rotate-secret --discard-unreadable` deletes them, and accounts must be linked again.")

// Check refuses a bucket that has credentials under a key that the vault lacks.
func (v *Vault) Check(ctx context.Context) error {
	used, _, err := v.used(ctx)
	if used == nil || !slices.ContainsFunc(used.Keys, func(check string) bool { return v.held(check) == nil }) {
		return err
	}
	return v.requireEmpty(ctx)
}

// used reads the usage. If that is damaged, it is rebuilt from the keys that can open the credentials.
func (v *Vault) used(ctx context.Context) (*usage, int64, error) {
	used, version, err := v.usage.Get(ctx, usageID)
	if !errors.Is(err, kv.ErrDamaged) {
		return used, version, err
	}
	items, err := v.sealed(ctx)
	if err != nil {
		return nil, 0, err
	}
	used = new(usage)
	for _, k := range v.keys {
		if slices.ContainsFunc(items, func(item kv.Item) bool { _, by, _ := v.open(item); return by == k }) {
			used.Keys = append(used.Keys, k.check)
		}
	}
	if len(items) > 0 && len(used.Keys) == 0 {
		return nil, 0, errOtherSecret
	}
	if err := v.usage.Put(ctx, usageID, used, version, time.Time{}); err != nil && !errors.Is(err, kv.ErrChanged) {
		return nil, 0, err
	}
	return v.usage.Get(ctx, usageID)
}

func (v *Vault) held(check string) *key {
	if i := slices.IndexFunc(v.keys, func(k *key) bool { return k.check == check }); i >= 0 {
		return v.keys[i]
	}
	return nil
}

func (v *Vault) requireEmpty(ctx context.Context) error {
	items, err := v.sealed(ctx)
	if len(items) > 0 {
		return errOtherSecret
	}
	return err
}

func (v *Vault) sealed(ctx context.Context) ([]kv.Item, error) {
	items, err := v.bucket.List(ctx, "")
	return slices.DeleteFunc(items, func(item kv.Item) bool { return item.ID == usageID }), err
}

// sealingKey returns the first key in the bucket's usage. A new or empty bucket can adopt the vault's current key.
func (v *Vault) sealingKey(ctx context.Context) (*key, error) {
	for {
		used, version, err := v.used(ctx)
		if err != nil {
			return nil, err
		}
		if used != nil && len(used.Keys) > 0 {
			if k := v.held(used.Keys[0]); k != nil {
				return k, nil
			}
			if err := v.requireEmpty(ctx); err != nil {
				return nil, err
			}
		}
		if err := v.usage.Put(ctx, usageID, &usage{[]string{v.keys[0].check}}, version, time.Time{}); !errors.Is(err, kv.ErrChanged) {
			return v.keys[0], err
		}
	}
}

// Reseal re-encrypts with the current key all that an earlier key sealed, and returns the count. Other processes may keep
// running if they have the current key. If it is interrupted, it can be run again.
func (v *Vault) Reseal(ctx context.Context) (moved int, err error) {
	present := v.keys[0]
	items, err := v.sealed(ctx)
	for i := 0; i < len(items) && err == nil; i++ {
		_, _, err = v.open(items[i])
	}
	if err == nil {
		_, _, err = v.used(ctx)
	}
	if err != nil {
		return 0, err // before anything has changed
	}
	err = v.usage.Update(ctx, usageID, func(used *usage) (*usage, error) {
		if used == nil {
			used = new(usage)
		}
		earlier := slices.DeleteFunc(used.Keys, func(check string) bool { return check == present.check || v.held(check) == nil })
		return &usage{append([]string{present.check}, earlier...)}, nil
	})
	if err != nil {
		return 0, err
	}
	if moved, err = v.moveTo(ctx, present); err != nil {
		return moved, err
	}
	return moved, v.usage.Put(ctx, usageID, &usage{[]string{present.check}}, kv.Any, time.Time{})
}

func (v *Vault) moveTo(ctx context.Context, present *key) (moved int, err error) {
	items, err := v.sealed(ctx)
	for _, item := range items {
		plain, by, err := v.open(item)
		if err == nil && by != present {
			if err = v.seal(ctx, present, item.ID, plain, item.Version); err == nil {
				moved++
			}
		}
		if err != nil && !errors.Is(err, kv.ErrChanged) { // a concurrent writer has already used the new key
			return moved, err
		}
	}
	return moved, err
}

// DiscardUnreadable deletes what none of the vault's keys opens, and returns how many that was.
func (v *Vault) DiscardUnreadable(ctx context.Context) (discarded int, err error) {
	items, err := v.sealed(ctx)
	for _, item := range items {
		if _, by, _ := v.open(item); by == nil {
			if err := v.bucket.Put(ctx, item.ID, nil, item.Version, time.Time{}); err != nil {
				return discarded, err
			}
			discarded++
		}
	}
	return discarded, err
}
