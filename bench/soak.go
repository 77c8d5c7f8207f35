package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/fermata/fermata/internal/budget/wait"
)

const soakSamples = 120

var errGrowth = errors.New("the server grew")

// A gauge is something that a leak would make grow.
type gauge struct {
	name  string
	read  func(s *instance) float64
	slack float64 // how far its floor may rise by chance
}

var gauges = []gauge{
	{"Memory of the server, MB", func(s *instance) float64 { return float64(s.footprint().server) / 1e6 }, 8},
	{"Memory of its workers, MB", func(s *instance) float64 { return float64(s.footprint().workers) / 1e6 }, 30},
	{"Goroutines", func(s *instance) float64 { return s.metric("go_goroutines") }, 25},
	{"Descriptors", func(s *instance) float64 { return float64(descriptorsOf(s.process.Pid)) }, 20},
	{"Processes", func(s *instance) float64 { return float64(1 + s.footprint().workerCount) }, 3},
}

// soak keeps a server at a steady mix of work, and fails with [errGrowth] if a gauge rises.
func soak(l *lab, o options, out io.Writer) {
	s := l.newAgentHost("depot")
	mix, scripts := soakMix(s), int(o.soak.Seconds()*float64(o.rate))
	work, ctx := errgroup.WithContext(l.ctx)
	work.Go(func() error {
		for i := range spread(ctx, o.soak, scripts) {
			work.Go(func() error { return mix[i%len(mix)].do(ctx) })
		}
		return nil
	})
	samples := make([][]float64, len(gauges))
	for i := range spread(ctx, o.soak, soakSamples) {
		s.sample(samples, i%10 == 0)
	}
	check(cmp.Or(work.Wait(), l.ctx.Err()))
	fmt.Fprintf(out, "%d scripts in %v, each with the outcome that it should have.\n\n", scripts, o.soak)
	check(judgeGrowth(samples, out))
}

// spread counts up to times, evenly over length, unless ctx ends first.
func spread(ctx context.Context, length time.Duration, times int) iter.Seq[int] {
	return func(yield func(int) bool) {
		began := time.Now()
		for i := range times {
			wait.Sleep(ctx, time.Until(began.Add(length/time.Duration(times)*time.Duration(i))))
			if ctx.Err() != nil || !yield(i) {
				return
			}
		}
	}
}

// sample adds a reading of each gauge.
func (s *instance) sample(samples [][]float64, aloud bool) {
	var said []string
	for i, g := range gauges {
		value := g.read(s)
		samples[i], said = append(samples[i], value), append(said, fmt.Sprintf("%s: %.0f", g.name, value))
	}
	if aloud {
		fmt.Fprintln(s.lab.progress, strings.Join(said, "; "))
	}
}

// judgeGrowth compares the lowest reading of the last quarter with that of the second. Bursts and
// garbage come and go, but a leak lifts the floor. The first quarter is for caches to fill.
func judgeGrowth(samples [][]float64, out io.Writer) error {
	fmt.Fprint(out, "| Gauge | Floor, 2nd quarter | 3rd | 4th | Peak | Rise allowed |\n| --- | --: | --: | --: | --: | --: |\n")
	var grown []error
	for i, g := range gauges {
		floor := func(quarter int) float64 {
			n := len(samples[i])
			return slices.Min(samples[i][(quarter-1)*n/4 : quarter*n/4])
		}
		steady := floor(4)-floor(2) <= g.slack
		fmt.Fprintf(out, "| %s | %.0f | %.0f | %.0f | %.0f | %s |\n", g.name, floor(2), floor(3), floor(4), slices.Max(samples[i]), judge(fmt.Sprint(g.slack), steady))
		if !steady {
			grown = append(grown, fmt.Errorf("%w: %s, from %.0f to %.0f", errGrowth, g.name, floor(2), floor(4)))
		}
	}
	fmt.Fprintln(out)
	return errors.Join(grown...)
}
