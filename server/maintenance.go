package server

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/fermata/fermata/internal/auth/vault"
	"github.com/fermata/fermata/internal/config"
	"github.com/fermata/fermata/internal/store"
)

// Backup copies the SQLite store of c, as of one moment, to a new file that only its owner can read.
// Servers may be running. To restore it, name it fermata.db in an empty data folder; the secret is not in it.
// The file is marked as by [MarkRestored].
func Backup(ctx context.Context, c Config, file string) (err error) {
	if c, err = config.WithDefaults(c); err != nil {
		return err
	}
	return config.StoreLocation(c).Backup(ctx, file)
}

// MarkRestored tells the store of c that it is a copy, such as a restored dump of PostgreSQL or a
// copied data folder. Its executions then ask before each write, as the original may have sent that.
// It returns how many are open, and refuses while a server uses the store.
func MarkRestored(ctx context.Context, c Config) (open int, err error) {
	if c, err = config.WithDefaults(c); err != nil {
		return 0, err
	}
	return config.StoreLocation(c).MarkRestored(ctx)
}

// Moved is what [MoveStore] found in the data folder: its Rows, by table, and whether
// the store had them from an Earlier move, so that nothing was changed.
type Moved = store.Moved

// MoveStore copies all that SQLite holds in c.DataDir into the empty database at
// c.Store, and checks the copy. If it is cut short, it can be run again. It refuses while a
// process uses either. The folder's database stays as it is, but no server opens it afterwards.
//
// If path names a config file, the executions that were started with that file belong to c afterwards.
func MoveStore(ctx context.Context, c Config, path string) (_ Moved, err error) {
	if c, err = config.WithDefaults(c); err != nil {
		return Moved{}, err
	}
	oldName := c.Name
	if path != "" {
		if oldName, err = filepath.Abs(path); err != nil {
			return Moved{}, err
		}
	}
	if c.Store == "" {
		return Moved{}, errors.New("there is no store to move to: add `store: postgres://...` to the config file")
	}
	moved, err := store.Move{Dir: c.DataDir, URL: c.Store, OldConfig: oldName, NewConfig: c.Name}.Run(ctx)
	if err != nil {
		return Moved{}, fmt.Errorf("cannot move %s to %s: %w", c.DataDir, c.StoreName(), err)
	}
	return moved, nil
}

// A Rotation counts the stored credentials that [RotateSecret] has dealt with.
type Rotation struct {
	Resealed  int `json:"resealed"`
	Discarded int `json:"discarded"`
}

// RotateSecret re-encrypts the stored credentials with a new secret: [Config.Secret], which replaces
// [Config.PreviousSecret], or else one that it generates into the data folder. It refuses while a server without the new
// secret is running. If it is interrupted, nothing is lost, and it can be run again.
//
// It fails if a credential cannot be decrypted, unless discardUnreadable is set, which deletes such credentials.
func RotateSecret(ctx context.Context, c Config, discardUnreadable bool) (done Rotation, err error) {
	if c, err = config.WithDefaults(c); err != nil {
		return done, err
	}
	if c.Secret != "" && c.PreviousSecret == "" && !discardUnreadable {
		return done, errors.New("the secret is given, so it cannot be changed from here: " +
			"set FERMATA_SECRET to a new one and FERMATA_SECRET_PREVIOUS to the old one, and try again")
	}
	if c.Store != "" && c.Secret == "" {
		return done, errors.New("a secret that many nodes share cannot be generated into one's data folder: " +
			"set FERMATA_SECRET to a new one and FERMATA_SECRET_PREVIOUS to the old one, and try again")
	}
	c.Passive, c.Credentials = true, nil
	p, err := newProcess(c)
	if err != nil {
		return done, err
	}
	defer func() { err = errors.Join(err, p.close()) }()
	st, err := openStorage(ctx, p, &rotation{secretLost: discardUnreadable})
	if err != nil {
		return done, err
	}
	if err := st.credentials.(*vault.Vault).Check(ctx); err != nil && !discardUnreadable {
		return done, err
	}
	err = st.identity.RotateSecret(vaultName, func(keys [][]byte) error {
		v, err := st.newVault(keys)
		if err == nil && discardUnreadable {
			done.Discarded, err = v.DiscardUnreadable(ctx)
		}
		if err == nil {
			done.Resealed, err = v.Reseal(ctx)
		}
		return err
	})
	if err == nil && c.Store != "" {
		err = st.identity.ReplaceSharedKeys(ctx, st.node, st.store.Bucket(store.ClusterBucket))
	}
	return done, err
}

// DiscardDamaged deletes the items that [Server.CheckItems] finds, and returns their names.
func (s *Server) DiscardDamaged(ctx context.Context) (discarded []string, err error) {
	damaged, err := s.storage.store.DamagedItems(ctx, vaultName)
	if err != nil {
		return nil, err
	}
	discarded = []string{}
	for _, item := range damaged {
		if err := s.storage.store.Discard(item); err != nil {
			return discarded, err
		}
		discarded = append(discarded, item.String())
	}
	return discarded, nil
}
