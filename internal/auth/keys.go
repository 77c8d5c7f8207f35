package auth

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"strings"
	"time"

	"github.com/fermata/fermata/protocol"
)

const keyIDPrefix = "key_"

func newKeyID() string { return keyIDPrefix + strings.ToLower(rand.Text()[:16]) }

// CreateKey stores a new key, which works at once in every process on the store.
// Only an admin may manage keys.
func (a *Authority) CreateKey(ctx context.Context, by protocol.Caller, params *protocol.CreateKeyParams) (*protocol.CreatedKey, error) {
	if err := cmp.Or(by.Require(protocol.PermissionAdmin), checkKeyParams(params)); err != nil {
		return nil, err
	}
	created := &protocol.CreatedKey{Key: keyFile.random(), KeyInfo: protocol.KeyInfo{
		ID: newKeyID(), Name: params.Name, User: params.User,
		Permissions: slices.Compact(slices.Sorted(slices.Values(params.Permissions))),
		Sources:     slices.Compact(slices.Sorted(slices.Values(params.Sources))),
		CreatedAt:   time.Now().UnixMilli(), ExpiresAt: params.ExpiresAt,
	}}
	if created.Permissions == nil {
		created.Permissions = []protocol.Permission{protocol.PermissionExecute}
	}
	err := a.keys.watchCache.Update(ctx, created.ID, func(*keyRecord) (*keyRecord, error) {
		return &keyRecord{Info: created.KeyInfo, Digest: Digest(created.Key)}, nil
	})
	if err != nil {
		return nil, err
	}
	return created, nil
}

func checkKeyParams(p *protocol.CreateKeyParams) error {
	if err := checkUser("user", p.User); err != nil {
		return err
	}
	for _, permission := range p.Permissions {
		if err := permission.Validate(); err != nil {
			return err
		}
	}
	switch {
	case p.Permissions != nil && len(p.Permissions) == 0:
		return invalid("permissions is empty").WithHint("Name at least one, or leave it out for execute.")
	case p.Sources != nil && len(p.Sources) == 0:
		return invalid("sources is empty").WithHint("Name at least one, or leave it out to allow all.")
	case slices.ContainsFunc(p.Sources, func(source string) bool { return !IsName(source) }):
		return invalid("each of sources %s", nameRule)
	case p.Sources != nil && slices.Contains(p.Permissions, protocol.PermissionAdmin):
		return invalid("an admin key cannot be held to some sources, as it can make itself another").WithHint("Give it the other permissions that it needs.")
	case p.Name != "" && !IsName(p.Name):
		return invalid("name %s", nameRule)
	case p.ExpiresAt != 0 && p.ExpiresAt <= time.Now().UnixMilli():
		return invalid("expiresAt is in the past").WithHint("Give it in milliseconds since 1970.")
	}
	return nil
}

func invalid(format string, args ...any) *protocol.Error {
	return protocol.Errorf(protocol.CodeInvalidParams, format, args...)
}

// ListKeys returns the stored keys. The admin key that the server was started with is not one.
func (a *Authority) ListKeys(ctx context.Context, by protocol.Caller, params *protocol.ListKeysParams) (*protocol.KeyList, error) {
	if err := by.Require(protocol.PermissionAdmin); err != nil {
		return nil, err
	}
	keys, err := a.listKeys(ctx, func(record *keyRecord) bool { return params.User == "" || params.User == record.Info.User })
	return &protocol.KeyList{Keys: keys}, err
}

func (a *Authority) listKeys(ctx context.Context, wanted func(*keyRecord) bool) ([]protocol.KeyInfo, error) {
	records, err := a.keys.table.List(ctx, "")
	if err != nil {
		return nil, err
	}
	keys := []protocol.KeyInfo{}
	for _, record := range records {
		if wanted(record) {
			keys = append(keys, record.Info)
		}
	}
	slices.SortStableFunc(keys, func(a, b protocol.KeyInfo) int { return cmp.Compare(a.CreatedAt, b.CreatedAt) })
	return keys, nil
}

// RevokeKey ends a key and its sessions, for good. To repeat it changes nothing.
func (a *Authority) RevokeKey(ctx context.Context, by protocol.Caller, params *protocol.RevokeKeyParams) (*protocol.KeyInfo, error) {
	if err := by.Require(protocol.PermissionAdmin); err != nil {
		return nil, err
	}
	ctx = context.WithoutCancel(ctx) // ctx would end midway if a key revokes itself
	var revoked *protocol.KeyInfo
	err := a.keys.watchCache.Update(ctx, params.ID, func(record *keyRecord) (*keyRecord, error) {
		if record == nil { // do not echo the id, which may be a secret key given by mistake
			return nil, protocol.Errorf(protocol.CodeNotFound, "there is no API key with that id").
				WithHint("An id begins with %s, and `fermata keys list` shows them.", keyIDPrefix)
		}
		revoked = &record.Info
		revoked.RevokedAt = cmp.Or(revoked.RevokedAt, time.Now().UnixMilli())
		return record, nil
	})
	if err != nil {
		return nil, err
	}
	return revoked, a.endChildren(ctx, params.ID)
}

// Standing refuses a caller, such as the one that began an execution, whose stored key has since been
// revoked. A key that has only expired passes, so the user can finish the execution with a new one.
func (a *Authority) Standing(caller protocol.Caller) error {
	if caller.Key == "" {
		return nil
	}
	if key, err := a.storedKey(caller.Key); key == nil || key.revoked.Load() {
		return err
	}
	return nil
}

// storedKey fails unless the key is still good. A key that has ended is returned with the error.
func (a *Authority) storedKey(idOrDigest string) (*liveKey, error) {
	key, err := a.keys.find(idOrDigest)
	if err != nil {
		return nil, err
	}
	if key == nil {
		return nil, errWrongKey
	}
	if err := key.check(); err != nil {
		return key, err
	}
	return a.checkParent(key)
}
