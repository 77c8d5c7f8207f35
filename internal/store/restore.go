package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/jackc/pgx/v5/stdlib"

	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/protocol"
)

// staleFile says that a folder's database was copied elsewhere, and is yet to be marked as restored.
const staleFile = "stale"

// MarkRestored records in every journal that the store is a copy, whose original may have gone
// further. It returns how many executions are open. No process may be using the store.
func (l Location) MarkRestored(ctx context.Context) (open int, err error) {
	if l.URL != "" {
		open, err = markPostgresRestored(ctx, l.URL)
	} else {
		open, err = markFolderRestored(ctx, l.Dir)
	}
	if err != nil {
		return 0, fmt.Errorf("cannot mark %s as restored: %w", l, err)
	}
	return open, nil
}

func markFolderRestored(ctx context.Context, dir string) (open int, err error) {
	err = withOpenLock(dir, func(dir string) error {
		if err := errors.Join(requireUnmoved(dir), requireIdle(dir)); err != nil {
			return err
		}
		return withFile(ctx, dir, func(db *sql.DB) error {
			open, err = markRestored(ctx, db, nil)
			return err
		})
	})
	return open, err
}

func markPostgresRestored(ctx context.Context, address string) (open int, err error) {
	config, err := postgresConfig(address, "restore")
	if err != nil {
		return 0, err
	}
	db := stdlib.OpenDB(*config.ConnConfig)
	defer db.Close()
	return markRestored(ctx, db, func(tx *sql.Tx) error {
		if _, err := tx.ExecContext(ctx, lockMigrations); err != nil { // so that no node starts meanwhile
			return err
		}
		// The table of nodes cannot tell who is running, as it was restored too.
		var empty, inUse bool
		err := tx.QueryRowContext(ctx, `
			SELECT to_regclass('executions') IS NULL, EXISTS (SELECT 1 FROM pg_stat_activity
				WHERE datname = current_database() AND pid <> pg_backend_pid() AND starts_with(application_name, $1))`,
			applicationPrefix).Scan(&empty, &inUse)
		switch {
		case err != nil:
			return err
		case empty:
			return errors.New("it has none of Fermata's tables: restore the dump into it first")
		case inUse:
			return errors.New("a node is running on it: stop every node first")
		}
		_, err = tx.ExecContext(ctx, `DELETE FROM nodes`)
		return err
	})
}

// markRestored is one transaction, which begins with prepare if there is one.
// Ended executions are marked too, since the original may have continued them.
func markRestored(ctx context.Context, db *sql.DB, prepare func(*sql.Tx) error) (open int, err error) {
	entry, err := journal.Encode([]journal.Entry{{At: time.Now().UnixMilli(), Restored: true}})
	if err != nil {
		return 0, err
	}
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return 0, err
	}
	defer func() { _ = tx.Rollback() }() // it does nothing after a commit
	if prepare != nil {
		if err := prepare(tx); err != nil {
			return 0, err
		}
	}
	approvals, err := approvalDeletions(ctx, tx)
	if err != nil {
		return 0, err
	}
	for _, s := range append(approvals,
		statement{query: `INSERT INTO journal (execution, position, entries) SELECT seq, length, $1 FROM executions`, args: []any{entry}},
		statement{query: `UPDATE executions SET length = length + 1, fence = fence + 1, owner = ''`},
	) {
		if _, err := tx.ExecContext(ctx, s.query, s.args...); err != nil {
			return 0, err
		}
	}
	if err := tx.QueryRowContext(ctx, `SELECT COUNT(*) FROM executions WHERE wake_at IS NOT NULL`).Scan(&open); err != nil {
		return 0, err
	}
	return open, tx.Commit()
}

// approvalDeletions returns statements that delete the approvals stored as signals, since the original store may have
// acted on them. Denials, cancellations and other answers still hold.
func approvalDeletions(ctx context.Context, tx *sql.Tx) (deletions []statement, err error) {
	rows, err := tx.QueryContext(ctx, `SELECT execution_id, id, body FROM letters`)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var execution, id string
		var body []byte
		if err := rows.Scan(&execution, &id, &body); err != nil {
			return nil, err
		}
		var signal journal.Signal
		var approval protocol.Approval
		if codec.UnmarshalStored(body, &signal) == nil && codec.UnmarshalStored(signal.Answer.Result, &approval) == nil && approval.Approved {
			deletions = append(deletions, statement{query: `DELETE FROM letters WHERE execution_id = $1 AND id = $2`, args: []any{execution, id}})
		}
	}
	return deletions, rows.Err()
}

// markIfStale marks the database that a [Move] left behind, before it is used again.
func markIfStale(ctx context.Context, dir string) error {
	path := filepath.Join(dir, staleFile)
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return withFile(ctx, dir, func(db *sql.DB) error {
		if _, err := markRestored(ctx, db, nil); err != nil {
			return err
		}
		return os.Remove(path)
	})
}
