package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/fermata/fermata/internal/budget/wait"
	"github.com/fermata/fermata/internal/engine/journal"
)

const (
	// leaseLife, plus one renewal interval, bounds how long a dead node keeps its executions.
	leaseLife       = 8 * time.Second
	renewalsPerLife = 4
	reconnectDelay  = 200 * time.Millisecond
)

var errLeaseUnconfirmed = errors.New("this node has lost touch with the database, and is getting it back")

// A lease keeps this process's row in the table of nodes, and deletes the rows of dead ones.
// Only the database's clock says that a lease has run out, and only that deletion ends it.
type lease struct {
	config   *pgx.ConnConfig
	process  string
	life     time.Duration
	notifier *notifier
	stop     func()

	// Only the goroutine that renews uses these.
	conn        *pgx.Conn // dedicated, so that a busy pool cannot delay a renewal
	joins       int
	steadySince time.Time // since when every renewal has been on time

	mu              sync.Mutex
	id              string
	renewedAt       time.Time       // when the last renewal that succeeded was sent
	reachable       context.Context // ends when a renewal fails, and is replaced when one succeeds
	markUnreachable context.CancelCauseFunc
}

func takeLease(ctx context.Context, config *pgx.ConnConfig, process string, life time.Duration, c *notifier) (*lease, error) {
	l := &lease{config: config, process: process, life: life, notifier: c}
	if err := l.renew(ctx); err != nil {
		return nil, err
	}
	l.stop = wait.Spawn(l.keep)
	return l, nil
}

func (l *lease) node() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.id
}

func (l *lease) leased() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Since(l.renewedAt) < l.life {
		return nil
	}
	return cmp.Or(context.Cause(l.reachable), errLeaseUnconfirmed)
}

// contact returns a context that is cancelled when the database is found unreachable.
func (l *lease) contact() context.Context {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.reachable
}

func (l *lease) keep(ctx context.Context) {
	for delay := l.life / renewalsPerLife; wait.Sleep(ctx, delay); {
		connected := l.conn != nil
		switch err := l.renew(ctx); {
		case err == nil:
			delay = l.life / renewalsPerLife
		case connected && !errors.Is(err, context.DeadlineExceeded): // perhaps only this connection broke
			delay = 0
		case ctx.Err() == nil:
			delay = reconnectDelay
			l.markUnreachable(fmt.Errorf("the database does not answer: %w", err))
		}
	}
}

func (l *lease) renew(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, leaseLife/2)
	defer cancel()
	defer func() {
		if err != nil {
			l.disconnect(ctx)
		}
	}()
	if l.conn == nil {
		if l.conn, err = pgx.ConnectConfig(ctx, l.config); err != nil {
			return err
		}
		l.steadySince = time.Now()
	}
	sent, id := time.Now(), l.id
	tag, err := l.conn.Exec(ctx, `UPDATE nodes SET expires_at = now() + $2 WHERE id = $1`, id, l.life)
	if err == nil && tag.RowsAffected() == 0 {
		l.joins++
		id = fmt.Sprintf("%s.%d", l.process, l.joins)
		_, err = l.conn.Exec(ctx, `INSERT INTO nodes (id, expires_at) VALUES ($1, now() + $2)`, id, l.life)
	}
	if err != nil {
		return err
	}
	if time.Since(l.renewedAt) > l.life*3/4 {
		l.steadySince = time.Now()
	}
	if l.confirm(id, sent) {
		l.notifier.listeners.wakeAll()
	}
	// An outage expires every lease. So a node removes others only once it has been
	// connected for long enough that they could have renewed theirs too.
	if time.Since(l.steadySince) < l.life*7/8 {
		return nil
	}
	return l.removeDead(ctx)
}

// confirm records a renewal, and reports whether it ends an outage or gives the node a new name.
func (l *lease) confirm(id string, sent time.Time) (news bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if news = l.reachable == nil || l.reachable.Err() != nil; news {
		l.reachable, l.markUnreachable = context.WithCancelCause(context.Background())
	}
	news = news || id != l.id
	l.id, l.renewedAt = id, sent
	return news
}

// removeDead deletes the expired nodes and terminates their connections. A node that froze halfway through sending a
// transaction holds locks, and no PostgreSQL timeout covers that.
func (l *lease) removeDead(ctx context.Context) error {
	rows, _ := l.conn.Query(ctx, `
		DELETE FROM nodes WHERE id IN (SELECT id FROM nodes WHERE expires_at < now() AND id <> $1 FOR UPDATE SKIP LOCKED)
		RETURNING $2 || split_part(id, '.', 1)`, l.id, applicationPrefix) // CollectRows returns any error
	dead, err := pgx.CollectRows(rows, pgx.RowTo[string])
	if len(dead) == 0 {
		return err
	}
	_, err = l.conn.Exec(ctx, `
		SELECT pg_terminate_backend(pid) FROM pg_stat_activity
		WHERE datname = current_database() AND usename = current_user AND application_name = ANY($1) AND application_name <> $2`,
		dead, applicationPrefix+l.process)
	l.announceDeath()
	return err
}

func (l *lease) announceDeath() {
	for _, topic := range []string{TopicNodes, journal.TopicDue} {
		l.notifier.listeners.wake(topic, "")
		l.notifier.send(notification{topic: topic})
	}
}

func (l *lease) disconnect(ctx context.Context) {
	if l.conn != nil {
		_ = l.conn.Close(ctx) // it is closed either way
		l.conn = nil
	}
}

// end gives the lease up, or else leaves it to run out.
func (l *lease) end() {
	l.stop()
	ctx, cancel := context.WithTimeout(l.contact(), connectTimeout)
	defer cancel()
	if _, err := l.notifier.pool.Exec(ctx, `DELETE FROM nodes WHERE id = $1`, l.id); err == nil {
		l.announceDeath()
	}
	l.disconnect(ctx)
	l.markUnreachable(errClosed)
}
