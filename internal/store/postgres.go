package store

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/fermata/fermata/internal/budget/wait"
)

const (
	postgresWriters     = 4 // transactions that write at once
	postgresConnections = 10
	// checkInterval is how often listeners look for what a lost notification would have told them.
	checkInterval  = 5 * time.Second
	connectTimeout = 3 * time.Second
	// queryTimeout allows for a journal of the largest size. An outage ends a query sooner.
	queryTimeout = 2 * time.Minute
	// readGrace is how long a read may continue after its caller is cancelled. Cancelling a query closes its connection.
	readGrace = 250 * time.Millisecond
	// applicationPrefix and a process's name mark its connections.
	applicationPrefix = "fermata "
)

// postgres is a database that nodes on many machines share.
type postgres struct {
	pool *pgxpool.Pool
	*lease
	*notifier
}

// OpenPostgres creates or upgrades the tables in the database at a postgres:// URL.
// No error has the URL's password in it.
func OpenPostgres(ctx context.Context, address string) (*Store, error) {
	return openPostgres(ctx, address, leaseLife)
}

func openPostgres(ctx context.Context, address string, life time.Duration) (*Store, error) {
	process, l := rand.Text(), new(listeners)
	config, err := postgresConfig(address, process)
	if err != nil {
		return nil, err
	}
	db := &postgres{}
	if db.pool, err = pgxpool.NewWithConfig(context.WithoutCancel(ctx), config); err != nil {
		return nil, err
	}
	if err = requireOwnSessions(ctx, config.ConnConfig); err == nil {
		err = pgx.BeginFunc(ctx, db.pool, func(tx pgx.Tx) error { return migratePostgres(ctx, tx) })
	}
	if err == nil {
		db.notifier = newNotifier(db.pool, process, l)
		if db.lease, err = takeLease(ctx, config.ConnConfig, process, life, db.notifier); err != nil {
			db.notifier.stop()
		}
	}
	if err != nil {
		db.pool.Close()
		return nil, fmt.Errorf("open the store in %s: %w", Describe(address), err)
	}
	s := newStore(db, l, postgresWriters, checkInterval)
	s.lookahead = checkInterval + time.Second
	return s, nil
}

const lockMigrations = `SELECT pg_advisory_xact_lock(hashtext('fermata migrations'))`

// migratePostgres holds a lock until tx ends, so nodes that start together upgrade one at a time.
func migratePostgres(ctx context.Context, tx pgx.Tx) error {
	if _, err := tx.Exec(ctx, lockMigrations); err != nil {
		return err
	}
	var encoding string
	var exists bool
	err := tx.QueryRow(ctx, `
		SELECT current_setting('server_encoding'),
			EXISTS (SELECT 1 FROM pg_tables WHERE schemaname = current_schema() AND tablename = 'schema_version')`).Scan(&encoding, &exists)
	if err != nil {
		return err
	}
	if encoding != "UTF8" && encoding != "SQL_ASCII" {
		return fmt.Errorf("its encoding is %s, which cannot hold all text: create the database with ENCODING 'UTF8'", encoding)
	}
	var version int
	if exists {
		if err := tx.QueryRow(ctx, postgresDialect.version).Scan(&version); err != nil {
			return err
		}
	}
	script, err := postgresDialect.upgrade(version)
	if script != "" {
		_, err = tx.Exec(ctx, script)
	}
	return err
}

var errBadURL = errors.New("must be a URL such as postgres://user:password@host:5432/database, " +
	"with any of @ : / ? # % in the password percent-encoded")

// CheckURL refuses what is no PostgreSQL URL, without repeating any of it.
func CheckURL(address string) error {
	scheme, rest, _ := strings.Cut(address, "://")
	// An @ that does not end the user's part would put some of the password into the host or path.
	user, after, found := strings.Cut(rest, "@")
	if scheme != "postgres" && scheme != "postgresql" || found && (strings.ContainsAny(user, "/?#") || strings.Contains(after, "@")) {
		return errBadURL
	}
	if _, err := url.Parse(address); err != nil {
		return errBadURL
	}
	return nil
}

// Describe names the database at a URL, for people to read. It leaves out the credentials.
func Describe(address string) string {
	if CheckURL(address) != nil {
		return "PostgreSQL"
	}
	u, _ := url.Parse(address)
	return "postgres://" + u.Host + u.Path
}

func postgresConfig(address, process string) (*pgxpool.Config, error) {
	if err := CheckURL(address); err != nil {
		return nil, fmt.Errorf("the store %w", err)
	}
	config, err := pgxpool.ParseConfig(address)
	if failure, ok := errors.AsType[*pgconn.ParseConfigError](err); ok {
		failure.ConnString = Describe(address)
	}
	if err != nil {
		return nil, fmt.Errorf("the store's URL has a bad setting: %w", err)
	}
	if !strings.Contains(address, "pool_max_conns=") {
		config.MaxConns = postgresConnections
	}
	c := config.ConnConfig
	if c.ConnectTimeout == 0 {
		c.ConnectTimeout = connectTimeout
	}
	c.RuntimeParams["application_name"] = applicationPrefix + process
	c.RuntimeParams["client_encoding"] = "UTF8"
	c.AfterConnect = configureSession
	return config, nil
}

// configureSession applies the settings that a pooler such as PgBouncer refuses as start-up parameters. Read committed lets a
// statement see the commit that it waited for. synchronous_commit is changed only if off, its one non-durable value.
func configureSession(ctx context.Context, conn *pgconn.PgConn) error {
	return conn.Exec(ctx, `
		SET default_transaction_isolation = 'read committed';
		SET idle_in_transaction_session_timeout = '10s';
		SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'`).Close()
}

// requireOwnSessions refuses a pooler in transaction mode, which it detects by two open connections sharing one backend.
func requireOwnSessions(ctx context.Context, config *pgx.ConnConfig) error {
	var sessions [2]int
	for i := range sessions {
		conn, err := pgx.ConnectConfig(ctx, config)
		if err != nil {
			return err
		}
		defer conn.Close(ctx)
		if err := conn.QueryRow(ctx, `SELECT pg_backend_pid()`, pgx.QueryExecModeSimpleProtocol).Scan(&sessions[i]); err != nil {
			return err
		}
	}
	if sessions[0] == sessions[1] {
		return errors.New("it is pooled by transaction, which loses a session's settings and notifications: set the pooler's pool_mode to session, or connect directly")
	}
	return nil
}

// withConnection calls f with a context that ends soon after the caller's, or if the database is found to be down.
func (db *postgres) withConnection(caller context.Context, f func(context.Context, *pgxpool.Conn) error) error {
	contact := db.contact()
	ctx, cancel := context.WithTimeout(contact, queryTimeout)
	defer cancel()
	defer context.AfterFunc(caller, func() {
		wait.Sleep(ctx, readGrace)
		cancel()
	})()
	conn, err := db.pool.Acquire(ctx)
	if err != nil {
		return cmp.Or[error](context.Cause(caller), unreachable{cmp.Or(context.Cause(contact), err)})
	}
	defer conn.Release()
	if err = f(ctx, conn); err != nil && conn.Conn().IsClosed() {
		if caller.Err() != nil {
			return context.Cause(caller)
		}
		db.pool.Reset() // the pool's other connections are likely broken too
		if outage := context.Cause(contact); outage != nil {
			return fmt.Errorf("%w: %w", err, outage)
		}
	}
	return err
}

func (db *postgres) each(ctx context.Context, query string, args []any, scan func(row) error) error {
	return db.withConnection(ctx, func(ctx context.Context, conn *pgxpool.Conn) error {
		rows, _ := conn.Query(ctx, query, escapeAll(args)...) // rows.Err returns any error
		defer rows.Close()
		for rows.Next() {
			if err := scan(unescaping{rows}); err != nil {
				return err
			}
		}
		return rows.Err()
	})
}

func (db *postgres) eachShort(ctx context.Context, query string, args []any, scan func(row) error) error {
	return db.each(ctx, query, args, scan)
}

// transact sends the whole group at once, which PostgreSQL runs as one transaction.
func (db *postgres) transact(group []*write) error {
	if err := db.leased(); err != nil {
		return unreachable{err}
	}
	var batch pgx.Batch
	for _, w := range group {
		for _, s := range w.statements {
			batch.Queue(s.query, escapeAll(s.args)...).Exec(func(tag pgconn.CommandTag) error {
				w.isRefused(s, tag.RowsAffected())
				return nil
			})
		}
	}
	return db.withConnection(context.Background(), func(ctx context.Context, conn *pgxpool.Conn) error {
		err := conn.SendBatch(ctx, &batch).Close()
		if refusal, ok := errors.AsType[*pgconn.PgError](err); err == nil || ok && refusal.SeverityUnlocalized == "ERROR" {
			return err
		}
		return unconfirmed(err)
	})
}

func (db *postgres) confirmAlive(string) bool { return true }

// reclaim is left to autovacuum.
func (db *postgres) reclaim(context.Context) error { return nil }

func (db *postgres) close() error {
	db.end()
	db.notifier.stop()
	db.pool.Close()
	return nil
}
