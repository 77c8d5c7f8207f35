package store

import (
	"context"

	"github.com/fermata/fermata/internal/engine/journal"
)

// TopicNodes is notified when a node is found dead or leaves, and when this node gets a new name.
const TopicNodes = "nodes"

// Node returns the name under which this process owns things. If its lease lapses, that
// name is dead for good, and the process joins again under another.
func (s *Store) Node() string { return s.db.node() }

// Leased returns nil while the lease of this process, under the name node, is certainly valid. It returns
// [journal.ErrFenced] once that lease is lost, and another error while that is in doubt. It does no I/O.
func (s *Store) Leased(node string) error {
	err := s.db.leased() // first, as a new lease may come with a new name
	if node != s.Node() {
		return journal.ErrFenced
	}
	return err
}

// Alive reports whether a node, this or another, still counts as alive.
func (s *Store) Alive(ctx context.Context, node string) (bool, error) {
	if node == "" {
		return false, nil
	}
	listed, err := only[bool](ctx, s.db, `SELECT CAST($1 AS TEXT)`+isAlive, node)
	return listed && (node == s.Node() || s.db.confirmAlive(node)), err
}
