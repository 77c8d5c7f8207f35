package auth

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fermata/fermata/protocol"
)

// digestFile holds a salt, and then the digest of the admin key that a data folder is served with.
const digestFile = "api-key.digest"

// KeyFile is where the admin key is generated, if a server is given none.
func KeyFile(dataDir string) string { return filepath.Join(dataDir, keyFile.name) }

// SecretFile is where the secret is generated, if a server is given none.
func SecretFile(dataDir string) string { return filepath.Join(dataDir, secretFile.name) }

// CheckKey returns nil if key is an admin key of dataDir: the generated one, or the one
// that it was last served with. It needs no running server.
func CheckKey(dataDir, key string) error {
	key = strings.TrimSpace(key)
	if own, err := FolderKey(dataDir); err == nil && hmac.Equal([]byte(own), []byte(key)) {
		return nil
	}
	stored, err := os.ReadFile(filepath.Join(dataDir, digestFile))
	if err == nil && len(stored) > sha256.Size && hmac.Equal(stored, saltedDigest(stored[:len(stored)-sha256.Size], key)) {
		return nil
	}
	return protocol.Errorf(protocol.CodeUnauthenticated, "that is not an API key of the data folder %s", dataDir).
		WithHint("Give the key that its server runs with, or give none to use the folder's own.")
}

// RememberKey stores the digest that [CheckKey] needs. A process that serves no port may set it only in
// a folder that has no key yet. Otherwise a command could store any key, and then pass the check with it.
func RememberKey(dataDir, key string, portless bool) error {
	path := filepath.Join(dataDir, digestFile)
	switch {
	case portless && (key == "" || exists(path) || exists(KeyFile(dataDir))):
		return nil
	case key != "":
		salt := rand.Text()
		draft := path + "." + salt // write and rename, so that no process reads half a file
		if err := os.WriteFile(draft, saltedDigest([]byte(salt), strings.TrimSpace(key)), 0o600); err != nil {
			return err
		}
		return os.Rename(draft, path)
	}
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func saltedDigest(salt []byte, key string) []byte {
	return slices.Concat(salt, checkValue(salt, key))
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return !errors.Is(err, fs.ErrNotExist)
}
