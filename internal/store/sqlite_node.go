package store

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
)

const nodesFolder = "nodes"

// A fileNode is a node of a data folder. It holds a lock on a file of its name,
// which the kernel frees however the process ends.
type fileNode struct {
	dir, id string
	lock    *flock.Flock
}

// join adds a node and removes the files of dead ones. Only one process joins at a time.
func join(dir string) (*fileNode, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	others, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	n := &fileNode{dir: dir, id: rand.Text()}
	for _, other := range others {
		if !n.isOtherAlive(other.Name()) {
			_ = os.Remove(filepath.Join(dir, other.Name())) // a file left behind is only clutter
		}
	}
	n.lock = flock.New(filepath.Join(dir, n.id))
	return n, n.lock.Lock()
}

// isOtherAlive reports whether owner is another node that is alive. If its lock cannot be probed, it counts as alive.
func (n *fileNode) isOtherAlive(owner string) bool {
	if owner == "" || owner == n.id {
		return false
	}
	// Probe with a shared lock, so that one probe does not mistake another for the owner.
	probe := flock.New(filepath.Join(n.dir, owner), flock.SetFlag(os.O_RDONLY))
	defer func() { _ = probe.Close() }()
	free, err := probe.TryRLock()
	return !free && !errors.Is(err, fs.ErrNotExist)
}

func (n *fileNode) leave() error {
	err := n.lock.Close()
	_ = os.Remove(n.lock.Path()) // a joining node may have removed it
	return err
}
