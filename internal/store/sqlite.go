package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/gofrs/flock"
	driver "modernc.org/sqlite"
	codes "modernc.org/sqlite/lib"
)

const (
	fileName    = "fermata.db"
	connections = 5 // one writes and the rest read
	// pollInterval is how soon a process learns of another's write, as SQLite carries no notifications.
	pollInterval = 100 * time.Millisecond
)

// toSQLite translates a query. SQLite has one writer at a time, so it needs no row locks. Any error rolls back the whole
// transaction, so OR FAIL is safe, and saves SQLite from keeping a statement journal for each insert.
var toSQLite = strings.NewReplacer(isAlive, ` IS NOT NULL`, isDead, ` IS NOT NULL`, ` FOR UPDATE`, ``, jsonArray, `json_each`, `INSERT INTO`, `INSERT OR FAIL INTO`)

// sqlite is the database in a data folder.
type sqlite struct {
	self    *fileNode
	pool    *sql.DB
	reading sync.Map // text to *sql.Stmt

	mu      sync.Mutex // guards the writer's connection
	writer  *sql.Conn
	writing map[string]*sql.Stmt
}

// Open creates or upgrades the SQLite database in dir.
func Open(ctx context.Context, dir string) (*Store, error) {
	db := &sqlite{writing: map[string]*sql.Stmt{}}
	err := withOpenLock(dir, func(dir string) error { return db.open(ctx, dir) })
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open the store in %s: %w", dir, err), db.close())
	}
	return newStore(db, new(listeners), 1, pollInterval), nil
}

// withOpenLock calls f with dir's absolute path, while no other process can open its database.
func withOpenLock(dir string, f func(dir string) error) error {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	opening := flock.New(filepath.Join(dir, "open.lock"))
	if err := opening.Lock(); err != nil {
		return err
	}
	defer func() { _ = opening.Close() }()
	return f(dir)
}

func (db *sqlite) open(ctx context.Context, dir string) (err error) {
	if err := requireUnmoved(dir); err != nil {
		return err
	}
	if err := createIfNew(ctx, dir); err != nil {
		return err
	}
	if err := markIfStale(ctx, dir); err != nil {
		return err
	}
	if db.pool, err = openFile(ctx, dir); err != nil {
		return err
	}
	db.pool.SetMaxOpenConns(connections)
	db.pool.SetMaxIdleConns(connections)
	var version int
	if err := db.pool.QueryRowContext(ctx, sqliteDialect.version).Scan(&version); err != nil {
		return err
	}
	if err := migrateSQLite(ctx, db.pool, version); err != nil {
		return err
	}
	alone := requireIdle(dir) == nil
	if db.self, err = join(filepath.Join(dir, nodesFolder)); err != nil {
		return err
	}
	if db.writer, err = db.pool.Conn(ctx); err == nil && alone { // no other process is committing, so any size may be rewritten
		_, _ = db.vacuum(math.MaxInt64) // a failure, as on a full disk, leaves the database intact
	}
	return err
}

func dataSource(path string) string {
	settings := url.Values{"_pragma": {
		"busy_timeout(" + busyTimeout + ")", "journal_mode(WAL)", "synchronous(FULL)",
		"fullfsync(1)", // on macOS, plain fsync stops at the drive's cache
		"journal_size_limit(16777216)",
	}}
	return fileURL(path, settings.Encode())
}

func fileURL(path, query string) string {
	rooted := "/" + strings.TrimPrefix(filepath.ToSlash(path), "/")
	return (&url.URL{Scheme: "file", Path: rooted, RawQuery: query}).String()
}

func migrateSQLite(ctx context.Context, db *sql.DB, from int) error {
	script, err := sqliteDialect.upgrade(from)
	if script != "" { // after an error, the caller closes db, which rolls back
		_, err = db.ExecContext(ctx, "BEGIN IMMEDIATE;\n"+script+"COMMIT")
	}
	return err
}

func (db *sqlite) node() string                  { return db.self.id }
func (db *sqlite) leased() error                 { return nil }
func (db *sqlite) confirmAlive(node string) bool { return db.self.isOtherAlive(node) }
func (db *sqlite) send(notification)             {}

func (db *sqlite) close() error {
	db.mu.Lock()
	defer db.mu.Unlock()
	var errs []error
	for _, prepared := range db.writing {
		_ = prepared.Close()
	}
	clear(db.writing)
	if db.writer != nil {
		errs = append(errs, db.writer.Close())
	}
	if db.pool != nil {
		errs = append(errs, db.pool.Close())
	}
	if db.self != nil {
		errs = append(errs, db.self.leave())
	}
	return errors.Join(errs...)
}

func (db *sqlite) each(ctx context.Context, query string, args []any, scan func(row) error) error {
	prepared, ok := db.reading.Load(query)
	if !ok {
		fresh, err := db.pool.PrepareContext(ctx, toSQLite.Replace(query))
		if err != nil {
			return err
		}
		prepared, _ = db.reading.LoadOrStore(query, fresh)
	}
	return scanAll(prepared.(*sql.Stmt), args, scan)
}

// eachShort borrows the writer's connection if that is idle, since the others lose their page cache at each commit.
func (db *sqlite) eachShort(ctx context.Context, query string, args []any, scan func(row) error) error {
	if !db.mu.TryLock() {
		return db.each(ctx, query, args, scan)
	}
	defer db.mu.Unlock()
	prepared, err := db.onWriter(query)
	if err != nil {
		return err
	}
	return scanAll(prepared, args, scan)
}

// scanAll takes no context: the queries are short, and one that can be cancelled costs two goroutines.
func scanAll(query *sql.Stmt, args []any, scan func(row) error) error {
	rows, err := query.Query(args...)
	if err != nil {
		return err
	}
	defer func() { _ = rows.Close() }()
	for rows.Next() {
		if err := scan(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}

func (db *sqlite) transact(group []*write) (err error) {
	db.mu.Lock()
	defer db.mu.Unlock()
	if _, err := db.exec("BEGIN IMMEDIATE"); err != nil {
		return unreachable{err}
	}
	defer func() {
		if err != nil {
			_, _ = db.exec("ROLLBACK") // SQLite may have done so already
		}
	}()
	for _, w := range group {
		for _, s := range w.statements {
			changed, err := db.exec(s.query, s.args...)
			if err != nil {
				return err
			}
			if w.isRefused(s, changed) {
				break
			}
		}
	}
	_, err = db.exec("COMMIT")
	if failure, ok := errors.AsType[*driver.Error](err); ok && failure.Code() == codes.SQLITE_IOERR_FSYNC {
		return unconfirmed(err)
	}
	return err
}

// exec returns how many rows the statement changed.
func (db *sqlite) exec(query string, args ...any) (int64, error) {
	prepared, err := db.onWriter(query)
	if err != nil {
		return 0, err
	}
	result, err := prepared.Exec(args...)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

func (db *sqlite) onWriter(query string) (*sql.Stmt, error) {
	if db.writing[query] == nil {
		prepared, err := db.writer.PrepareContext(context.Background(), toSQLite.Replace(query))
		if err != nil {
			return nil, err
		}
		db.writing[query] = prepared
	}
	return db.writing[query], nil
}
