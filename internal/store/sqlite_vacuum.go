package store

import (
	"context"
	"errors"
	"fmt"
)

const (
	// vacuumPages is how many free pages one transaction gives back, so that commits are not held up.
	vacuumPages = 512
	// quickRewrite is the most data that is rewritten while commits wait, which takes a second or two.
	quickRewrite = 128 << 20
	// These are in milliseconds. While a checkpoint waits for readers, such as a backup, no commit is made.
	busyTimeout, checkpointTimeout = "10000", "100"
)

// reclaim gives the file's free pages and its log back to the file system.
func (db *sqlite) reclaim(ctx context.Context) error {
	for more := true; more && ctx.Err() == nil; {
		var err error
		if more, err = db.vacuum(quickRewrite); err != nil {
			return fmt.Errorf("cannot give disk back: %w", err)
		}
	}
	return db.truncateLog()
}

// vacuum frees some pages, and reports whether another call may help. A database from before schema 5 cannot shrink
// incrementally until it is rewritten, which vacuum does if it holds at most rewritable bytes.
func (db *sqlite) vacuum(rewritable int64) (more bool, err error) {
	db.mu.Lock()
	defer db.mu.Unlock()
	ctx := context.Background()
	var incremental bool
	var free, all int64
	err = db.writer.QueryRowContext(ctx, `SELECT auto_vacuum > 0, freelist_count, page_count
		FROM pragma_auto_vacuum, pragma_freelist_count, pragma_page_count`).Scan(&incremental, &free, &all)
	switch {
	case err != nil, free < vacuumPages/8:
	case incremental:
		_, err = db.writer.ExecContext(ctx, fmt.Sprintf(`PRAGMA incremental_vacuum(%d)`, vacuumPages))
		return true, err
	case free > all/4 && (all-free)*pageSize <= rewritable:
		_, err = db.writer.ExecContext(ctx, `PRAGMA auto_vacuum = INCREMENTAL; VACUUM`)
	}
	return false, err
}

// truncateLog does nothing if the log is in use.
func (db *sqlite) truncateLog() error {
	db.mu.Lock()
	defer db.mu.Unlock()
	_, err := db.writer.ExecContext(context.Background(), `PRAGMA busy_timeout = `+checkpointTimeout+`; PRAGMA wal_checkpoint(TRUNCATE)`)
	_, unrestored := db.writer.ExecContext(context.Background(), `PRAGMA busy_timeout = `+busyTimeout)
	return errors.Join(err, unrestored)
}
