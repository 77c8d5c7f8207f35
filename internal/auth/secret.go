package auth

import (
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"
)

// A secret is what the server's signing and sealing keys derive from.
type secret struct{ bytes, signingKey []byte }

func parseSecrets(text string) (all []secret, err error) {
	for digits := range strings.FieldsSeq(strings.ReplaceAll(text, ",", " ")) {
		var s secret
		if s.bytes, err = hex.DecodeString(digits); err != nil || len(s.bytes) != secretBytes {
			return nil, errBadSecret
		}
		if s.signingKey, err = hkdf.Key(sha256.New, s.bytes, nil, "fermata session tokens", sha256.Size); err != nil {
			return nil, err
		}
		all = append(all, s)
	}
	if all == nil {
		return nil, errBadSecret
	}
	return all, nil
}

var errBadSecret = errors.New("the secret must be 64 hex digits, such as `openssl rand -hex 32` prints: " +
	"check FERMATA_SECRET and FERMATA_SECRET_PREVIOUS, or " + secretFile.name + " in the data folder")

func (s secret) key(purpose string) []byte {
	return checkValue(s.signingKey, "key for "+purpose) // the space keeps this distinct from any token's signature
}

// lockName names the file on which every process that uses this as its current secret holds a shared lock.
func (s secret) lockName() string { return "secret-" + hex.EncodeToString(s.key("lock")[:8]) + ".lock" }

// secrets are the present secret, and the earlier ones that something may still be sealed with.
// In the middle of a rotation the data folder's file has several, a line each.
type secrets struct {
	all   []secret // the present one first
	dir   string
	given bool // the secret was configured, and not read from the data folder
	inUse *flock.Flock
}

func readSecrets(options Options) (*secrets, error) {
	text, err := givenOrStored(options.Secret, options.DataDir, secretFile)
	if err != nil {
		return nil, err
	}
	all, err := parseSecrets(text + "," + options.PreviousSecret)
	return &secrets{all: all, dir: options.DataDir, given: strings.TrimSpace(options.Secret) != ""}, err
}

func (s *secrets) use() error {
	if s.dir == "" {
		return nil
	}
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return err
	}
	s.inUse = flock.New(filepath.Join(s.dir, s.all[0].lockName()))
	return s.inUse.RLock()
}

func (s *secrets) release() {
	if s.inUse != nil {
		_ = s.inUse.Close() // the lock also ends with the process
	}
}

func (s *secrets) keys(purpose string) (keys [][]byte) {
	for _, secret := range s.all {
		keys = append(keys, secret.key(purpose))
	}
	return keys
}

// Key returns a signing key for one purpose. It is the same in every process that has the
// secret, and changes with it.
func (a *Authority) Key(purpose string) []byte { return a.secrets.all[0].key(purpose) }

// Keys returns [Authority.Key], followed by the key for the same purpose under each previous secret.
func (a *Authority) Keys(purpose string) [][]byte { return a.secrets.keys(purpose) }

// RotateSecret calls reseal with the [Authority.Keys] of a new secret: the one that was given,
// or else one that it generates into the data folder. A crash at any point loses no secret
// that is still needed. Afterwards the authority is good only for closing.
func (a *Authority) RotateSecret(purpose string, reseal func(keys [][]byte) error) error {
	s := *a.secrets
	s.release()
	files := flock.New(filepath.Join(s.dir, filesLock))
	if err := files.Lock(); err != nil {
		return err
	}
	defer files.Close()
	if s.given {
		return s.withNoOtherInUse(func() error { return reseal(s.keys(purpose)) })
	}
	stored, err := secretFile.read(s.dir) // read again, now that the lock excludes other rotations
	if err != nil {
		return err
	}
	fresh := secretFile.random()
	filed, err := parseSecrets(fresh + "\n" + stored)
	if err != nil {
		return err
	}
	s.all = append(filed, s.all...)
	return s.withNoOtherInUse(func() error {
		if err := secretFile.write(s.dir, fresh+"\n"+stored); err != nil {
			return err
		}
		if err := reseal(s.keys(purpose)); err != nil {
			return err
		}
		return secretFile.write(s.dir, fresh)
	})
}

// withNoOtherInUse runs f, but fails instead if a process on the data folder is using a different current secret.
func (s *secrets) withNoOtherInUse(f func() error) error {
	names, err := fs.Glob(os.DirFS(s.dir), "secret-*.lock")
	if err != nil {
		return err
	}
	for _, name := range names {
		if name == s.all[0].lockName() {
			continue
		}
		lock := flock.New(filepath.Join(s.dir, name))
		defer lock.Close()
		if free, err := lock.TryLock(); err != nil {
			return err
		} else if !free {
			return errors.New("a process on this data folder is running without the new secret, and nothing was changed: " +
				"stop it, or first restart it with the new FERMATA_SECRET and with the old one as FERMATA_SECRET_PREVIOUS")
		}
	}
	return f()
}
