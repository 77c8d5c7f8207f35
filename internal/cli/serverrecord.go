package cli

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"

	"github.com/fermata/fermata/internal/codec"
)

// A serverRecord is a file that tells other commands about a server running on the data folder. It is
// valid only while that server holds the lock file beside it: after a crash, another program may have the
// port.
type serverRecord struct {
	URL         string `json:"url"`
	Config      string `json:"config,omitempty"`
	ExplicitKey bool   `json:"explicitKey,omitzero"`  // the server does not accept the data folder's own key
	Certificate string `json:"certificate,omitempty"` // the file of its TLS certificate, if it has one

	dataDir string // the data folder in which the record was found
}

const serverRecordDir = "servers"

// announce writes p's record, which stays valid until withdraw is called or the process dies.
func (p serverRecord) announce(dataDir string) (withdraw func(), err error) {
	stem := filepath.Join(dataDir, serverRecordDir, rand.Text())
	if err := os.MkdirAll(filepath.Dir(stem), 0o700); err != nil {
		return nil, err
	}
	lock := flock.New(stem + ".lock")
	if err := lock.Lock(); err != nil {
		return nil, err
	}
	if err := os.WriteFile(stem+".json", codec.MustMarshal(p), 0o600); err != nil {
		forget(stem, lock)
		return nil, err
	}
	return func() { forget(stem, lock) }, nil
}

// forget removes a record. Errors are ignored, since an unlocked record is treated as stale.
func forget(stem string, lock *flock.Flock) {
	_ = os.Remove(stem + ".json")
	_ = lock.Unlock()
	_ = os.Remove(lock.Path())
}

// runningServers returns the records of running servers, and removes stale ones.
func runningServers(dataDir string) ([]serverRecord, error) {
	dir := filepath.Join(dataDir, serverRecordDir)
	files, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var running []serverRecord
	for _, file := range files {
		stem, isRecord := strings.CutSuffix(filepath.Join(dir, file.Name()), ".json")
		if !isRecord {
			continue
		}
		lock := flock.New(stem + ".lock")
		dead, err := lock.TryRLock()
		if err != nil {
			return nil, err
		}
		if dead {
			forget(stem, lock)
			continue
		}
		// A record that cannot be read belongs to a server that is starting or stopping.
		p := serverRecord{dataDir: dataDir}
		if data, err := os.ReadFile(stem + ".json"); err == nil && codec.Unmarshal(data, &p) == nil {
			running = append(running, p)
		}
	}
	return running, nil
}

// isAt reports whether address names p's host and port.
func (p serverRecord) isAt(address string) bool {
	own, ownErr := url.Parse(p.URL)
	other, otherErr := url.Parse(address)
	if ownErr != nil || otherErr != nil {
		return false
	}
	return other.Host == own.Host || other.Host == "localhost:"+own.Port() && net.ParseIP(own.Hostname()).IsLoopback()
}
