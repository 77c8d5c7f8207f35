package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"

	driver "modernc.org/sqlite"
	codes "modernc.org/sqlite/lib"
)

// See https://sqlite.org/fileformat.html#the_database_header.
const (
	pageSize      = 4096 // SQLite's default
	versionOffset = 18
	walVersion    = 2
)

// createIfNew creates the database in a folder that never had one. The file appears atomically with its tables, so a
// file without tables is known to be damaged.
func createIfNew(ctx context.Context, dir string) error {
	path := filepath.Join(dir, fileName)
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) || hadDatabase(dir) {
		return nil
	}
	draft, err := os.OpenFile(filepath.Clean(path+".partial"), os.O_CREATE|os.O_TRUNC|os.O_WRONLY, 0o600) // the WAL gets this mode too
	if err != nil {
		return err
	}
	defer draft.Close()
	return publish(draft, path, func(db *sql.DB) error { return migrateSQLite(ctx, db, 0) })
}

// hadDatabase looks for the nodes folder, which the first open creates and nothing removes.
func hadDatabase(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, nodesFolder))
	return err == nil
}

// publish runs finish on a temporary database, syncs it, and renames it to path.
func publish(draft *os.File, path string, finish func(*sql.DB) error) error {
	source, err := filepath.Abs(draft.Name())
	if err != nil {
		return err
	}
	db, err := sql.Open("sqlite", fileURL(source, "_pragma=auto_vacuum(INCREMENTAL)&_pragma=journal_mode(MEMORY)&_pragma=synchronous(OFF)"))
	if err != nil {
		return err
	}
	if err := errors.Join(finish(db), db.Close(), draft.Sync(), draft.Close()); err != nil {
		return err
	}
	if err := os.Rename(source, path); err != nil {
		return err
	}
	return syncFolder(filepath.Dir(path))
}

func syncFolder(dir string) error {
	if runtime.GOOS == "windows" { // Windows cannot sync a folder
		return nil
	}
	folder, err := os.Open(filepath.Clean(dir))
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}

// openFile opens the database in dir. It refuses a damaged or empty one, which SQLite would treat as new.
func openFile(ctx context.Context, dir string) (*sql.DB, error) {
	path, err := filepath.Abs(filepath.Join(dir, fileName))
	if err != nil {
		return nil, err
	}
	if err := inspect(path); err != nil {
		return nil, err
	}
	db, err := sql.Open("sqlite", dataSource(path))
	if err != nil {
		return nil, err
	}
	var hasTables bool
	err = db.QueryRowContext(ctx, `SELECT EXISTS (SELECT 1 FROM sqlite_schema WHERE name = 'executions')`).Scan(&hasTables)
	failure, _ := errors.AsType[*driver.Error](err)
	switch {
	case failure != nil && (failure.Code() == codes.SQLITE_CORRUPT || failure.Code() == codes.SQLITE_NOTADB):
		err = errLost(dir, "is damaged or cut short: "+err.Error())
	case err == nil && !hasTables:
		err = errLost(dir, "has none of Fermata's tables")
	}
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return db, nil
}

// inspect checks the file before SQLite opens it. SQLite would delete the WAL of an empty file, and apply a foreign WAL to any other.
func inspect(path string) error {
	dir := filepath.Dir(path)
	log, err := os.Stat(path + "-wal")
	hasLog := err == nil && log.Size() > 0
	switch file, err := os.Stat(path); {
	case errors.Is(err, fs.ErrNotExist) && hadDatabase(dir):
		return errLost(dir, "is missing, though the folder has had one")
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("there is no %s in %s; is that the data folder?", fileName, dir)
	case err != nil:
		return err
	case file.Size() < pageSize, !hasLog && file.Size()%pageSize != 0: // the WAL can repair a half-written page
		return errLost(dir, fmt.Sprintf("is cut short, at %d bytes", file.Size()))
	case !hasLog || requireIdle(dir) != nil: // closing the file would drop this process's locks on it
		return nil
	}
	file, err := os.Open(filepath.Clean(path))
	if err != nil {
		return err
	}
	defer file.Close()
	var version [1]byte
	if _, err := file.ReadAt(version[:], versionOffset); err != nil || version[0] == walVersion {
		return err
	}
	return fmt.Errorf("%[1]s-wal is the log of another database than %[1]s, and would damage it: put the backup in an empty folder", fileName)
}

func errLost(dir, how string) error {
	return fmt.Errorf("%[1]s %[2]s; restore a backup into an empty folder. To start with no data instead, move %[1]s* and %[3]s out of %[4]s",
		fileName, how, nodesFolder, dir)
}

func withFile(ctx context.Context, dir string, use func(*sql.DB) error) error {
	db, err := openFile(ctx, dir)
	if err != nil {
		return err
	}
	return errors.Join(use(db), db.Close())
}

// CheckFile reads every page of the SQLite database in dir, and reports the first damage.
func CheckFile(ctx context.Context, dir string) error {
	return withFile(ctx, dir, func(db *sql.DB) error {
		var verdict string
		if err := db.QueryRowContext(ctx, `PRAGMA quick_check(1)`).Scan(&verdict); err != nil || verdict == "ok" {
			return err
		}
		return errors.New(verdict)
	})
}
