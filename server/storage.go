package server

import (
	"context"
	"fmt"
	"os"

	"github.com/fermata/fermata/internal/api/httpapi"
	"github.com/fermata/fermata/internal/auth"
	"github.com/fermata/fermata/internal/auth/vault"
	"github.com/fermata/fermata/internal/budget"
	"github.com/fermata/fermata/internal/config"
	"github.com/fermata/fermata/internal/store"
	"github.com/fermata/fermata/internal/store/relay"
	"github.com/fermata/fermata/protocol"
)

// vaultName names both the vault's bucket and the purpose of its keys.
const vaultName = "credentials"

// storage is the store, and the keys and secrets that it holds.
type storage struct {
	store       *store.Store
	relay       *relay.Exchange
	node        auth.Node
	identity    *auth.Authority
	gate        *httpapi.Gate
	credentials protocol.AuthProvider
}

// A rotation tells openStorage that the nodes' shared keys are about to be replaced, so this process need not have them all.
type rotation struct{ secretLost bool }

// openStorage opens the store and its keys. rotating is nil except in [RotateSecret].
func openStorage(ctx context.Context, p *process, rotating *rotation) (_ *storage, err error) {
	c := p.config
	st := &storage{node: auth.Node{Database: c.StoreName(), Portless: config.Portless(c), Options: auth.Options{
		DataDir: c.DataDir, APIKey: c.APIKey, Secret: c.Secret, PreviousSecret: c.PreviousSecret,
		OIDC: c.OIDC, Client: p.outbound, RateLimit: c.RateLimit,
	}}}
	if st.store, err = openStore(ctx, c, st.node); err != nil {
		return nil, err
	}
	p.onCloseFile(st.store)
	st.relay = relay.New(st.store)
	st.relay.Charge(p.budget.Open("\x00relay", budget.Held)) // a name that no user can have
	p.onClose(st.relay.Close)

	st.node.Sessions, st.node.Keys = st.store, st.store.Bucket("keys")
	if st.identity, err = auth.New(st.node.Options); err != nil {
		return nil, err
	}
	p.onClose(st.identity.Close)
	st.gate = httpapi.NewGate(st.identity, p.budget)

	st.credentials = c.Credentials
	checkVault := func() error { return nil }
	if c.Credentials == nil {
		v, err := st.newVault(st.identity.Keys(vaultName))
		if err != nil {
			return nil, err
		}
		st.credentials, checkVault = v, func() error { return v.Check(ctx) }
	}
	if c.Store != "" && (rotating == nil || !rotating.secretLost) {
		// The first node may find credentials that came with a moved data folder.
		if err := st.identity.Join(ctx, st.node, st.store.Bucket(store.ClusterBucket), rotating != nil, checkVault); err != nil {
			return nil, err
		}
	}
	if err := auth.RememberKey(c.DataDir, c.APIKey, config.Portless(c)); err != nil {
		return nil, err
	}
	if c.Passive { // skip the vault check, so that commands such as revoking a key still work
		return st, nil
	}
	return st, checkVault()
}

func openStore(ctx context.Context, c Config, node auth.Node) (*store.Store, error) {
	if err := os.MkdirAll(c.DataDir, 0o700); err != nil {
		return nil, fmt.Errorf("cannot create the data folder: %w", err)
	}
	if err := node.CheckGiven(); c.Store != "" && err != nil {
		return nil, err
	}
	opened, err := config.StoreLocation(c).Open(ctx)
	if err != nil {
		return nil, err
	}
	opened.SetQuotas(store.Quotas{Journals: c.Limits.JournalStorage, Data: c.Limits.DataStorage})
	opened.OnDamage(func(item store.DamagedItem) {
		c.Logger.Error("a stored item is damaged, and is not used; see `fermata doctor`", "kind", item.Bucket, "id", item.ID)
	})
	return opened, nil
}

func (st *storage) newVault(keys [][]byte) (*vault.Vault, error) {
	return vault.New(st.store.Bucket(vaultName), keys[0], keys[1:]...)
}
