package main

import (
	"context"
	"fmt"
	"io"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/fermata/fermata/internal/budget/wait"
	"github.com/fermata/fermata/protocol"
)

// retryAfter is how long a client of the flood waits when it is refused.
const retryAfter = time.Second

// heavy computes for a few milliseconds, so that a flood of it queues for workers.
var heavy = workload{
	source: `let sum = $N;
for (let i = 0; i < 20000; i++) sum += i;
return sum;`,
	want: func(n int) string { return strconv.Itoa(n + 19_999*20_000/2) },
}

// A user runs one kind of script, and keeps the times of those served and those refused.
type user struct {
	client   rpcClient
	workload workload

	mu              sync.Mutex
	served, refused cell
}

// overload has one user flood a server, while another runs one script after another.
func overload(l *lab, o options, out io.Writer) {
	s := l.newInstance()
	ada, bob := s.newUser("ada"), s.newUser("bob")
	alone, beside, flood := &user{client: ada, workload: usualReport()}, &user{client: ada, workload: usualReport()}, &user{client: bob, workload: heavy}
	check(alone.runUntil(l.ctx, &l.checker, time.Now().Add(o.schedule.time/2)))

	// The flood's clients join over the first half, and the other user is timed in the second.
	half := 2 * o.schedule.time
	end := time.Now().Add(2 * half)
	clients, ctx := errgroup.WithContext(l.ctx)
	for i := range o.flood {
		clients.Go(func() error {
			wait.Sleep(ctx, half*time.Duration(i)/time.Duration(2*o.flood))
			return flood.runUntil(ctx, &l.checker, end)
		})
	}
	clients.Go(func() error {
		wait.Sleep(ctx, half)
		return beside.runUntil(ctx, &l.checker, end)
	})
	peak := peakDuring(s.process.Pid, clients.Wait)

	fmt.Fprint(out, "| Who | Served | Milliseconds, p50 / p99 | Refused | Milliseconds, p50 / p99 |\n| --- | --: | --: | --: | --: |\n")
	alone.render(out, "One client of a user, alone")
	beside.render(out, "The same, during the flood")
	flood.render(out, fmt.Sprintf("The flood: %d clients of another user", o.flood))
	fmt.Fprintf(out, "\nPeak memory was %s.\n\n", peak)
}

// runUntil runs scripts, at least one. Only a refusal as BUSY is no error.
func (u *user) runUntil(ctx context.Context, r *checker, end time.Time) error {
	for more := true; more; more = time.Now().Before(end) {
		code, want := r.next(u.workload)
		began := time.Now()
		_, err := timeScript(ctx, u.client.run, code, want)
		switch took := time.Since(began); {
		case err == nil:
			u.note(&u.served, took)
		case protocol.CodeOf(err) == protocol.CodeBusy:
			u.note(&u.refused, took)
			wait.Sleep(ctx, retryAfter)
		default:
			return err
		}
	}
	return nil
}

func (u *user) note(c *cell, took time.Duration) {
	u.mu.Lock()
	defer u.mu.Unlock()
	c.latencies = append(c.latencies, took)
}

func (u *user) render(out io.Writer, who string) {
	fields := []string{who}
	for _, c := range []*cell{&u.served, &u.refused} {
		times := ""
		if len(c.latencies) > 0 {
			times = c.String()
		}
		fields = append(fields, strconv.Itoa(len(c.latencies)), times)
	}
	writeRow(out, fields)
}
