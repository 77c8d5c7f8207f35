package auth

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"strings"
	"time"

	"github.com/fermata/fermata/internal/store/kv"
	"github.com/fermata/fermata/protocol"
)

// A delegated key is what a person gives to a program that signs in by OAuth. Nobody knows its secret: the program holds
// short-lived tokens that name it. It ends with its parent, the key that the person signed in with.

const delegatedLife = 90 * 24 * time.Hour

// MayDelegate refuses a principal that signed in with a token, since a delegated key would outlive that token.
func (p *Principal) MayDelegate() error {
	if !p.Expires.IsZero() && !p.fromKey {
		return protocol.Errorf(protocol.CodeForbidden, "this session began with a token, so it cannot connect a host").
			WithHint("Sign out, and sign in with an API key.")
	}
	return p.Caller.Require(protocol.PermissionExecute)
}

// Delegate stores a key that can run scripts as who and, if asked, approve them.
func (a *Authority) Delegate(ctx context.Context, who *Principal, name string, approves bool) (*protocol.KeyInfo, error) {
	by, now := who.Caller, time.Now()
	info := protocol.KeyInfo{
		ID: newKeyID(), Name: name, User: by.User, Permissions: []protocol.Permission{protocol.PermissionExecute}, Sources: by.Sources,
		CreatedAt: now.UnixMilli(), ExpiresAt: now.Add(delegatedLife).UnixMilli(),
	}
	err := who.MayDelegate()
	if approves {
		err, info.Permissions = cmp.Or(err, by.Require(protocol.PermissionApprove)), slices.Insert(info.Permissions, 0, protocol.PermissionApprove)
	}
	if err != nil {
		return nil, err
	}
	if who.key != nil && !who.key.expires.IsZero() {
		info.ExpiresAt = min(info.ExpiresAt, who.key.expires.UnixMilli())
	}
	return &info, a.keys.watchCache.Update(kv.ForUser(ctx, by.User), info.ID, func(*keyRecord) (*keyRecord, error) {
		return &keyRecord{Info: info, Digest: Digest(rand.Text()), Parent: cmp.Or(by.Key, a.adminKeyID), Actor: by.Actor}, nil
	})
}

// FromDelegated returns the principal of a delegated key, for a caller who has shown a token that names it.
func (a *Authority) FromDelegated(id string) (*Principal, error) { return a.fromStored(id) }

// Delegated returns a user's delegated keys that still work, oldest first.
func (a *Authority) Delegated(ctx context.Context, user string) ([]protocol.KeyInfo, error) {
	return a.listKeys(ctx, func(record *keyRecord) bool {
		if record.Parent == "" || record.Info.User != user {
			return false
		}
		_, err := a.storedKey(record.Info.ID)
		return err == nil
	})
}

// EndDelegated revokes a delegated key.
func (a *Authority) EndDelegated(ctx context.Context, id string) error {
	_, err := a.RevokeKey(ctx, a.Admin(), &protocol.RevokeKeyParams{ID: id})
	return err
}

// endChildren revokes the keys that were delegated from parent. [Authority.checkParent] refuses them
// anyway, but this closes their connections, and lists them as revoked.
func (a *Authority) endChildren(ctx context.Context, parent string) error {
	children, err := a.listKeys(ctx, func(record *keyRecord) bool { return record.Parent == parent })
	for _, child := range children {
		err = cmp.Or(err, a.EndDelegated(ctx, child.ID))
	}
	return err
}

// checkParent refuses a delegated key whose parent has ended. With the error it returns that parent, if it is known.
func (a *Authority) checkParent(key *liveKey) (*liveKey, error) {
	switch {
	case key.parent == "", key.parent == a.adminKeyID:
	case !strings.HasPrefix(key.parent, keyIDPrefix):
		return nil, errKeyEnded("ended when the admin's key was changed")
	default:
		if parent, err := a.storedKey(key.parent); err != nil {
			return parent, err
		}
	}
	return key, nil
}
