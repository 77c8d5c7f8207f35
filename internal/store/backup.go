package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// Backup copies the SQLite database, as of one moment, to a new private file. It needs
// no [Store], upgrades nothing, and holds up no writer. The file appears whole or not at all,
// and is marked as by [Location.MarkRestored]. For PostgreSQL, the error says what to run instead.
func (l Location) Backup(ctx context.Context, file string) error {
	if l.URL != "" {
		return fmt.Errorf("the store is PostgreSQL, so back it up with: pg_dump --format=custom --file=FILE URL, where URL is that of %s. "+
			"After restoring it, and before any node starts, run: fermata store restored", l)
	}
	if _, err := os.Lstat(file); err == nil {
		return fmt.Errorf("%s exists already; name a new file", file)
	}
	if err := requireUnmoved(l.Dir); err != nil {
		return fmt.Errorf("%s is out of date: %w", l.Dir, err)
	}
	draft, err := os.CreateTemp(filepath.Dir(file), filepath.Base(file)+".*.partial") // mode 0600
	if err != nil {
		return fmt.Errorf("cannot write in %s: %w", filepath.Dir(file), errors.Unwrap(err))
	}
	defer os.Remove(draft.Name())
	defer draft.Close()
	target, err := filepath.Abs(draft.Name()) // or "file:x" would be read as a URI
	if err != nil {
		return err
	}
	err = withFile(ctx, l.Dir, func(db *sql.DB) error {
		_, err := db.ExecContext(ctx, `VACUUM INTO $1`, target)
		return err
	})
	if err != nil {
		return err
	}
	return publish(draft, file, func(db *sql.DB) error {
		_, err := markRestored(ctx, db, nil)
		return err
	})
}
