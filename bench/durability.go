package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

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
	options
	sheet sheet
}

func measureDurability(l *lab, o options, out io.Writer) {
	d := &durability{lab: l, options: o, sheet: l.newSheet(out)}
	d.longConversation()
	d.largePlans()
	d.crowdedStore()
	d.sheet.end()
}

// longConversation times the ten pauses around an early one, and around a late one.
func (d *durability) longConversation() {
	s := d.newInstance()
	defer s.kill()
	const around, pauses = 5, latePause + 5
	var early, late []time.Duration
	for range d.schedule.rounds {
		x := must(s.pause(d.ctx, fmt.Sprintf(`let n = 0; while (n < %d) n += (await atp.approval.request("Go on?")).approved; return n;`, pauses)))
		times := make([]time.Duration, pauses)
		for i := range times {
			began := time.Now()
			x = must(s.admin().answer(d.ctx, x))
			times[i] = time.Since(began)
		}
		expect(x, strconv.Itoa(pauses))
		early, late = append(early, times[earlyPause-around:earlyPause+around]...), append(late, times[latePause-around:]...)
	}
	d.sheet.add("Time of the 10th pause of a script", milliseconds(median(early))+" ms", "none")
	d.sheet.add("Time of its 2,000th", milliseconds(median(late))+" ms",
		judge(fmt.Sprintf("at most %gx the 10th", growthTarget), float64(median(late)) <= growthTarget*float64(median(early))))
}

// largePlans times the plan of a loop that has paused at its first write.
func (d *durability) largePlans() {
	s := d.newInstance("depot")
	defer s.kill()
	c := s.connect()
	defer c.Close()
	var times []time.Duration
	for round := range d.schedule.rounds {
		x := must(s.pause(d.ctx, fmt.Sprintf(`for (let n = 0; n < %d; n++) await api.depot.ship({ id: %d + n });`, planned, round)))
		began := time.Now()
		plan := must(c.Plan(d.ctx, x.ID))
		times = append(times, time.Since(began))
		if !plan.Complete || len(plan.Calls) != planned {
			failf("the plan has %d calls, want %d: %s", len(plan.Calls), planned, plan.Reason)
		}
	}
	d.sheet.addTime("A plan of 1,000 writes in a loop", times, planTarget)
}

// crowdedStore fills a store with pauses, kills the server, and sees what the next one makes of them.
func (d *durability) crowdedStore() {
	s := d.newInstance()
	long := make([]*protocol.Execution, d.schedule.rounds)
	for i := range long {
		long[i] = must(s.pause(d.ctx, pausingScript(i, journalled)))
	}
	peak := peakDuring(s.process.Pid, func() error { return d.crowd(s) })
	d.sheet.addMemory(fmt.Sprintf("Peak memory while %d executions pause", d.paused), peak, memoryTarget)
	wait.Sleep(d.ctx, d.rest)
	d.sheet.addMemory(fmt.Sprintf("Memory with them, %g s later", d.rest.Seconds()), s.footprint(), memoryTarget)
	d.restart(s, long)
}

// restart kills the server once for each long execution, and has the restarted server finish that execution.
func (d *durability) restart(s *instance, long []*protocol.Execution) {
	var starts, resumes []time.Duration
	for i, x := range long {
		s.kill()
		s.start()
		requests, began := d.checker.shop.requests.Load(), time.Now()
		x = must(s.admin().answer(d.ctx, x))
		starts, resumes = append(starts, s.startUp), append(resumes, time.Since(began))
		expect(x, plusPoints(journalled)(i))
		if d.checker.shop.requests.Load() != requests {
			failf("resuming %s repeated its calls", x.ID)
		}
	}
	d.sheet.addMemory("Memory with them, after `kill -9`, a restart and a resume", s.footprint(), memoryTarget)
	d.sheet.addTime("Start to first result, with them", starts, startTarget)
	d.sheet.addTime("Resume from disk, with 1,000 journalled calls", resumes, resumeTarget)
	s.expectPaused(d.paused)
}

// pausingScript makes some calls, waits for approval, and gives plusPoints(calls)(n).
func pausingScript(n, calls int) string {
	return fmt.Sprintf(`let points = %d;
for (let id = 1; id <= %d; id++) points += (await api.shop.getCustomer({ id })).points;
const { approved } = await atp.approval.request("Award " + points + " points?");
return approved && points;`, n, calls)
}

// crowd leaves executions paused.
func (d *durability) crowd(s *instance) error {
	return inParallel(d.ctx, d.paused, func(ctx context.Context, i int) error {
		n := i + 1
		_, err := s.pause(ctx, pausingScript(n, 1))
		if err == nil && n%10_000 == 0 {
			fmt.Fprintln(d.progress, "paused", n)
		}
		return err
	})
}

// inParallel calls do n times, [pausingAtOnce] at a time, and stops at the first error.
func inParallel(ctx context.Context, n int, do func(ctx context.Context, i int) error) error {
	all, working := errgroup.WithContext(ctx)
	all.SetLimit(pausingAtOnce)
	for i := 0; i < n && working.Err() == nil; i++ {
		all.Go(func() error { return do(working, i) })
	}
	return cmp.Or(all.Wait(), ctx.Err())
}
