package main

import (
	"context"
	"fmt"
	"io"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/fermata/fermata/client"
	"github.com/fermata/fermata/internal/budget/wait"
	"github.com/fermata/fermata/protocol"
)

const (
	memoryTarget  = 200e6 // bytes
	startTarget   = time.Second
	resumeTarget  = 100 * time.Millisecond
	planTarget    = 200 * time.Millisecond
	growthTarget  = 1.25 // a late pause's time over an early one's, which allows for noise
	journalled    = 1000 // calls before the pause that is resumed from disk
	planned       = 1000
	earlyPause    = 10
	latePause     = 2000
	pausingAtOnce = 16
)

// A durability run measures what pauses cost, through the real binary over HTTP.
type durability struct {
	*lab
	paused int           // how many executions it leaves paused
	rest   time.Duration // how long the server is then left alone
	rounds int           // a time is the median of this many
	sheet  sheet
}

func measureDurability(l *lab, o options, out io.Writer) error {
	d := &durability{lab: l, paused: o.paused, rest: o.rest, rounds: o.schedule.rounds, sheet: l.newSheet(out)}
	defer d.sheet.end()
	if err := d.longConversation(); err != nil {
		return err
	}
	if err := d.largePlans(); err != nil {
		return err
	}
	return d.crowdedStore()
}

// longConversation times the ten pauses around an early one, and around a late one.
func (d *durability) longConversation() error {
	s, err := d.newInstance()
	if err != nil {
		return err
	}
	defer s.kill()
	const around, pauses = 5, latePause + 5
	var early, late []time.Duration
	for range d.rounds {
		x, err := s.pause(d.ctx, fmt.Sprintf(`let n = 0; while (n < %d) n += (await atp.approval.request("Go on?")).approved; return n;`, pauses))
		if err != nil {
			return err
		}
		times := make([]time.Duration, pauses)
		for i := range times {
			began := time.Now()
			if x, err = s.admin().answer(d.ctx, x); err != nil {
				return err
			}
			times[i] = time.Since(began)
		}
		if err := expect(x, strconv.Itoa(pauses)); err != nil {
			return err
		}
		early, late = append(early, times[earlyPause-around:earlyPause+around]...), append(late, times[latePause-around:]...)
	}
	d.sheet.add("Time of the 10th pause of a script", milliseconds(median(early))+" ms", "none")
	d.sheet.add("Time of its 2,000th", milliseconds(median(late))+" ms",
		judge(fmt.Sprintf("at most %gx the 10th", growthTarget), float64(median(late)) <= growthTarget*float64(median(early))))
	return nil
}

// largePlans times the plan of a loop that has paused at its first write.
func (d *durability) largePlans() error {
	s, err := d.newInstance("depot")
	if err != nil {
		return err
	}
	defer s.kill()
	c, err := client.New(s.url, client.Options{APIKey: secret})
	if err != nil {
		return err
	}
	defer c.Close()
	var times []time.Duration
	for round := range d.rounds {
		x, err := s.pause(d.ctx, fmt.Sprintf(`for (let n = 0; n < %d; n++) await api.depot.ship({ id: %d + n });`, planned, round))
		if err != nil {
			return err
		}
		began := time.Now()
		plan, err := c.Plan(d.ctx, x.ID)
		if times = append(times, time.Since(began)); err != nil {
			return err
		}
		if !plan.Complete || len(plan.Calls) != planned {
			return fmt.Errorf("the plan has %d calls, want %d: %s", len(plan.Calls), planned, plan.Reason)
		}
	}
	d.sheet.addTime("A plan of 1,000 writes in a loop", times, planTarget)
	return nil
}

// crowdedStore fills a store with pauses, kills the server, and sees what the next one makes of them.
func (d *durability) crowdedStore() error {
	s, err := d.newInstance()
	if err != nil {
		return err
	}
	long := make([]*protocol.Execution, d.rounds)
	for i := range long {
		if long[i], err = s.pause(d.ctx, pausingScript(i, journalled)); err != nil {
			return err
		}
	}
	peak, err := d.crowd(s)
	if err != nil {
		return err
	}
	d.sheet.addMemory(fmt.Sprintf("Peak memory while %d executions pause", d.paused), peak, memoryTarget)
	wait.Sleep(d.ctx, d.rest)
	rested, err := s.footprint()
	if err != nil {
		return err
	}
	d.sheet.addMemory(fmt.Sprintf("Memory with them, %g s later", d.rest.Seconds()), rested, memoryTarget)
	return d.restart(s, long)
}

// restart kills the server once for each long execution, and has the next one finish it.
func (d *durability) restart(s *instance, long []*protocol.Execution) (err error) {
	var starts, resumes []time.Duration
	var restarted footprint
	for i, x := range long {
		s.kill()
		if err := s.start(); err != nil {
			return err
		}
		requests, began := d.checker.shop.requests.Load(), time.Now()
		if x, err = s.admin().answer(d.ctx, x); err != nil {
			return err
		}
		starts, resumes = append(starts, s.startUp), append(resumes, time.Since(began))
		if err := expect(x, plusPoints(journalled)(i)); err != nil {
			return err
		}
		if d.checker.shop.requests.Load() != requests {
			return fmt.Errorf("resuming %s repeated its calls", x.ID)
		}
		if restarted, err = s.footprint(); err != nil {
			return err
		}
	}
	d.sheet.addMemory("Memory with them, after `kill -9`, a restart and a resume", restarted, memoryTarget)
	d.sheet.addTime("Start to first result, with them", starts, startTarget)
	d.sheet.addTime("Resume from disk, with 1,000 journalled calls", resumes, resumeTarget)
	return s.expectPaused(d.paused)
}

// pausingScript makes some calls, waits for approval, and gives plusPoints(calls)(n).
func pausingScript(n, calls int) string {
	return fmt.Sprintf(`let points = %d;
for (let id = 1; id <= %d; id++) points += (await api.shop.getCustomer({ id })).points;
const { approved } = await atp.approval.request("Award " + points + " points?");
return approved && points;`, n, calls)
}

// crowd leaves executions paused, and returns the most memory that it saw meanwhile.
func (d *durability) crowd(s *instance) (peak footprint, err error) {
	var started atomic.Int64
	clients, ctx := errgroup.WithContext(d.ctx)
	for range pausingAtOnce {
		clients.Go(func() error { return d.pauseSome(ctx, s, &started) })
	}
	return peakDuring(s.process.Pid, clients.Wait)
}

func (d *durability) pauseSome(ctx context.Context, s *instance, started *atomic.Int64) error {
	for n := int(started.Add(1)); n <= d.paused; n = int(started.Add(1)) {
		if _, err := s.pause(ctx, pausingScript(n, 1)); err != nil {
			return err
		}
		if n%10_000 == 0 {
			fmt.Fprintln(d.progress, "paused", n)
		}
	}
	return nil
}
