package store

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/fermata/fermata/internal/budget/wait"
)

const (
	// everyone is the channel that all processes listen on. Each also listens on everyone plus its own name.
	everyone = "fermata"
	// maxPayload is PostgreSQL's limit.
	maxPayload = 7999
	// quietLimit is how long a listening connection may be silent before it is tested.
	quietLimit = 30 * time.Second
)

// A notifier carries notifications between processes, by NOTIFY and LISTEN.
//
// A transaction that notifies holds a lock of the whole server until it has committed. So
// notifications travel in transactions of their own, which write nothing and wait for no disk.
type notifier struct {
	pool      *pgxpool.Pool
	process   string
	listeners *listeners
	stop      func()
	waiting   wait.Notifier

	mu      sync.Mutex
	pending map[notification]struct{}
}

func newNotifier(pool *pgxpool.Pool, process string, l *listeners) *notifier {
	c := &notifier{pool: pool, process: process, listeners: l, waiting: wait.NewNotifier(), pending: map[notification]struct{}{}}
	c.stop = wait.Spawn(c.deliver, func(ctx context.Context) {
		for c.listen(ctx); wait.Sleep(ctx, reconnectDelay); {
			c.listen(ctx)
		}
	})
	return c
}

func (c *notifier) send(n notification) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pending[n] = struct{}{}
	c.waiting.Notify()
}

func (c *notifier) deliver(ctx context.Context) {
	for more := true; more; {
		more = c.waiting.Wait(ctx)
		if channels, payloads := c.takePending(); len(channels) > 0 {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), connectTimeout)
			// If this fails, the listeners catch up at their next periodic check.
			_, _ = c.pool.Exec(ctx, `SELECT pg_notify(channel, payload) FROM unnest($1::text[], $2::text[]) AS notices (channel, payload)`, channels, payloads)
			cancel()
		}
	}
}

func (c *notifier) takePending() (channels, payloads []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for n := range c.pending {
		process, _, _ := strings.Cut(n.node, ".")
		heading := c.process + " " + n.topic + " "
		payload := heading + escape(n.detail)
		if len(payload) > maxPayload {
			payload = heading
		}
		channels, payloads = append(channels, everyone+process), append(payloads, payload)
	}
	clear(c.pending)
	return channels, payloads
}

// listen returns when its connection fails.
func (c *notifier) listen(ctx context.Context) {
	config := c.pool.Config().ConnConfig.Config
	config.OnNotification = func(_ *pgconn.PgConn, n *pgconn.Notification) {
		if parts := strings.SplitN(n.Payload, " ", 3); len(parts) == 3 && parts[0] != c.process {
			c.listeners.wake(parts[1], unescape(parts[2]))
		}
	}
	conn, err := pgconn.ConnectConfig(ctx, &config)
	if err != nil {
		return
	}
	defer conn.Close(ctx)
	within := func(limit time.Duration, f func(context.Context) error) error {
		ctx, cancel := context.WithTimeout(ctx, limit)
		defer cancel()
		return f(ctx)
	}
	err = within(connectTimeout, func(ctx context.Context) error {
		return conn.Exec(ctx, `LISTEN `+everyone+`; LISTEN `+pgx.Identifier{everyone + c.process}.Sanitize()).Close()
	})
	if err == nil {
		c.listeners.wakeAll()
	}
	for err == nil {
		if err = within(quietLimit, conn.WaitForNotification); pgconn.Timeout(err) {
			err = within(connectTimeout, conn.Ping)
		}
	}
}
