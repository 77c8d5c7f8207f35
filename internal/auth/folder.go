package auth

import (
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/gofrs/flock"

	"github.com/fermata/fermata/internal/text/textfile"
)

// filesLock is held by whoever writes a credentialFile.
const filesLock = "keys.lock"

// A credentialFile is a random value that the data folder keeps.
type credentialFile struct{ name, prefix string }

var (
	keyFile    = credentialFile{name: "admin.key", prefix: "fermata_"}
	secretFile = credentialFile{name: "secret.key"}
)

// FolderKey returns the admin key that a server generated into dataDir.
// If there is none, the error matches [fs.ErrNotExist].
func FolderKey(dataDir string) (string, error) { return keyFile.read(dataDir) }

func givenOrStored(given, dir string, file credentialFile) (string, error) {
	if given = strings.TrimSpace(given); given != "" {
		return given, nil
	}
	if dir == "" {
		return "", fmt.Errorf("there is no data folder to keep %s in", file.name)
	}
	value, err := file.read(dir)
	if !errors.Is(err, fs.ErrNotExist) {
		return value, err
	}
	if err := file.generate(dir); err != nil {
		return "", fmt.Errorf("cannot generate %s: %w", file.name, err)
	}
	return file.read(dir)
}

func (f credentialFile) read(dir string) (string, error) {
	path := filepath.Join(dir, f.name)
	data, err := textfile.Read(path)
	if err != nil {
		return "", err
	}
	value := strings.TrimSpace(string(data))
	if value == "" {
		return "", fmt.Errorf("%s is empty: delete it to have a new one generated", path)
	}
	return value, nil
}

func (f credentialFile) random() string {
	random := make([]byte, secretBytes)
	rand.Read(random)
	return f.prefix + hex.EncodeToString(random)
}

// generate writes the file unless another process has.
func (f credentialFile) generate(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	lock := flock.New(filepath.Join(dir, filesLock))
	if err := lock.Lock(); err != nil {
		return err
	}
	defer lock.Close()
	if _, err := os.Stat(filepath.Join(dir, f.name)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return f.write(dir, f.random())
}

// write replaces the file, whole or not at all, and returns once that is on disk.
func (f credentialFile) write(dir, value string) error {
	draft, err := os.CreateTemp(dir, f.name+".*") // created with mode 0600
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	_, err = draft.WriteString(value + "\n")
	if err := errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		return err
	}
	if err := os.Rename(draft.Name(), filepath.Join(dir, f.name)); err != nil || runtime.GOOS == "windows" {
		return err // Windows cannot sync a folder
	}
	folder, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}
