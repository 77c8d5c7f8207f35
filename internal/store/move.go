package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/jackc/pgx/v5"
)

// movedFile marks a data folder whose executions go on elsewhere. It holds the name of that place.
const movedFile = "moved-to"

// A Move copies a data folder's database into an empty one of PostgreSQL.
type Move struct {
	Dir, URL string
	// The executions of the configuration named OldConfig belong to NewConfig afterwards.
	OldConfig, NewConfig string
}

// Moved is what a [Move] found.
type Moved struct {
	Rows map[string]int `json:"rows"` // by table
	// Earlier says that these very rows had been moved already, so nothing was changed.
	Earlier bool `json:"earlier"`
}

// Run copies every row in one transaction, and reads them all back before it commits.
// It only reads the folder's database, but leaves a file beside it that makes [Open] refuse:
// an execution that continued in both places would repeat its writes. If that file is deleted,
// the next Open treats the folder as a restored backup (see [Location.MarkRestored]).
func (m Move) Run(ctx context.Context) (moved Moved, err error) {
	if _, err := os.Stat(filepath.Join(m.Dir, fileName)); err != nil {
		return moved, fmt.Errorf("there is nothing to move: %w", err)
	}
	config, err := postgresConfig(m.URL, "move")
	if err != nil {
		return moved, err
	}
	conn, err := pgx.ConnectConfig(ctx, config.ConnConfig)
	if err != nil {
		return moved, err
	}
	defer conn.Close(ctx)
	err = withOpenLock(m.Dir, func(dir string) error {
		if err := prepareToMove(ctx, dir, Describe(m.URL)); err != nil {
			return err
		}
		source, err := sql.Open("sqlite", fileURL(filepath.Join(dir, fileName), "mode=ro"))
		if err != nil {
			return err
		}
		defer source.Close()
		tables, err := m.checksumTables(ctx, source)
		if err != nil {
			return err
		}
		moved.Rows = map[string]int{}
		for _, t := range tables {
			moved.Rows[t.name] = t.expected.rows
		}
		return pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) (err error) {
			if moved.Earlier, err = fill(ctx, tx, tables); err != nil {
				return err
			}
			return markMoved(dir, Describe(m.URL)) // before the commit, so that no crash leaves both databases usable
		})
	})
	return moved, err
}

// movedTo returns "" for a folder that has not been moved.
func movedTo(dir string) (string, error) {
	place, err := os.ReadFile(filepath.Join(dir, movedFile))
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return string(place), err
}

func requireUnmoved(dir string) error {
	place, err := movedTo(dir)
	if place != "" {
		return errMoved(dir, place)
	}
	return err
}

func errMoved(dir, place string) error {
	return fmt.Errorf("its data was moved to %s: use a config that names that store. "+
		"Deleting %s brings back the folder as it was, and its open executions then ask before each write", place, filepath.Join(dir, movedFile))
}

func markMoved(dir, place string) error {
	file, err := os.OpenFile(filepath.Join(dir, movedFile), os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	_, err = file.WriteString(place)
	return errors.Join(err, file.Sync(), file.Close(), os.WriteFile(filepath.Join(dir, staleFile), nil, 0o600), syncFolder(dir))
}

// prepareToMove refuses a folder that is in use or damaged, or that was moved to another place.
func prepareToMove(ctx context.Context, dir, place string) error {
	if err := errors.Join(requireIdle(dir), inspect(filepath.Join(dir, fileName))); err != nil {
		return err
	}
	switch earlier, err := movedTo(dir); {
	case err != nil, earlier == place:
		return err
	case earlier != "":
		return errMoved(dir, earlier)
	}
	return markIfStale(ctx, dir)
}

// requireIdle refuses a folder that a process has open.
func requireIdle(dir string) error {
	observer := &fileNode{dir: filepath.Join(dir, nodesFolder)}
	nodes, err := os.ReadDir(observer.dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, node := range nodes {
		if observer.isOtherAlive(node.Name()) {
			return errors.New("a process is using the folder: stop every fermata serve, mcp and run on it first")
		}
	}
	return nil
}

// fill copies the tables, unless an earlier move did. It holds the migration lock until the commit, so no node starts on
// half a move.
func fill(ctx context.Context, tx pgx.Tx, tables []*table) (earlier bool, err error) {
	if err := migratePostgres(ctx, tx); err != nil {
		return false, err
	}
	var fingerprint string
	for _, t := range tables {
		fingerprint += fmt.Sprintf("%s %x\n", t.name, t.expected.digest)
	}
	var inUse bool
	err = tx.QueryRow(ctx, `
		SELECT EXISTS (SELECT 1 FROM moves WHERE fingerprint = $1),
			EXISTS (SELECT 1 FROM moves) OR EXISTS (SELECT 1 FROM executions) OR EXISTS (SELECT 1 FROM nodes WHERE expires_at > now())
			OR EXISTS (SELECT 1 FROM items WHERE body IS NOT NULL AND shelf <> $2)`, fingerprint, ClusterBucket).Scan(&earlier, &inUse)
	if err != nil || earlier {
		return earlier, err
	}
	if inUse {
		return false, errors.New("the database has data of its own, or a node is running on it: move into an empty one")
	}
	for _, t := range tables {
		if err := t.copyTo(ctx, tx); err != nil {
			return false, fmt.Errorf("table %s: %w", t.name, err)
		}
	}
	_, err = tx.Exec(ctx, `SELECT setval(pg_get_serial_sequence('executions', 'seq'), max(seq)) FROM executions; DELETE FROM nodes`)
	if err == nil {
		_, err = tx.Exec(ctx, `INSERT INTO moves (fingerprint) VALUES ($1)`, fingerprint)
	}
	return false, err
}
