// Bench times Fermata beside its peers, and through each of its own interfaces.
// With -durability it measures what pauses cost instead.
//
// It starts the real servers on loopback, gives them the same scripts and the same
// shop API, and checks every result. The method is in docs/benchmarks.md.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"
)

type options struct {
	workloads  string
	contenders string
	peers      bool
	interfaces bool
	durability bool
	paused     int
	rest       time.Duration
	binary     string
	page       string
	schedule   schedule
}

func main() {
	var o options
	flag.StringVar(&o.workloads, "workloads", "", "run only these, separated by commas: "+names(workloads()))
	flag.StringVar(&o.contenders, "contenders", "", "run only these, separated by commas: "+names(allContenders))
	flag.BoolVar(&o.peers, "peers", true, "run the peers, which need Node.js, make and a C++ compiler")
	flag.BoolVar(&o.interfaces, "interfaces", true, "add the table of Fermata's interfaces")
	flag.BoolVar(&o.durability, "durability", false, "measure what pauses cost, instead of timing workloads (Linux)")
	flag.IntVar(&o.paused, "paused", 100_000, "how many executions -durability leaves paused")
	flag.DurationVar(&o.rest, "rest", 40*time.Second, "how long -durability then leaves the server alone, before it reads the memory again")
	flag.StringVar(&o.binary, "binary", "", "measure this fermata `file` and build none")
	flag.StringVar(&o.page, "write", "", "also put the tables between the markers of this Markdown `file`")
	flag.DurationVar(&o.schedule.time, "time", 2*time.Second, "measuring time for each workload and contender; warm-up adds half")
	flag.IntVar(&o.schedule.rounds, "rounds", 5, "how many turns that time is split into, or how often -durability takes each time")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, o, os.Stdout, os.Stderr)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, o options, stdout, progress io.Writer) error {
	place, measure, err := plan(o)
	if err != nil {
		return err
	}
	var page *page
	if o.page != "" {
		// A page without markers should fail now, not after minutes of measuring.
		if page, err = readPage(o.page, place); err != nil {
			return err
		}
	}
	l, err := newLab(ctx, o.binary, progress)
	if err != nil {
		return err
	}
	defer l.close()

	var report strings.Builder
	if err := measure(l, &report); err != nil {
		return err
	}
	l.describe(&report, os.Args[1:])
	if _, err := io.WriteString(stdout, report.String()); err != nil || page == nil {
		return err
	}
	return page.write(report.String())
}

// A measurement fills tables, and writes them as Markdown.
type measurement func(l *lab, out io.Writer) error

// plan returns what the options ask for, and its place on a page.
func plan(o options) (section, measurement, error) {
	switch {
	case o.schedule.rounds < 1:
		return "", nil, fmt.Errorf("-rounds is %d; it must be at least 1", o.schedule.rounds)
	case o.durability && o.paused < 1:
		return "", nil, fmt.Errorf("-paused is %d; it must be at least 1", o.paused)
	case o.durability:
		return durabilitySection, func(l *lab, out io.Writer) error {
			return (&durability{lab: l, out: out, paused: o.paused, rest: o.rest, rounds: o.schedule.rounds}).measure()
		}, nil
	}
	tables, err := emptyTables(o)
	return speedSection, func(l *lab, out io.Writer) error {
		for _, t := range tables {
			if err := t.fill(l.ctx, l, o.schedule); err != nil {
				return err
			}
			t.render(out)
		}
		fmt.Fprint(out, "† Fewer than 100 scripts ran, so p99 is the slowest of them.\n\n")
		return nil
	}, err
}

func emptyTables(o options) ([]*table, error) {
	rows, err := choose(workloads(), o.workloads)
	if err != nil {
		return nil, fmt.Errorf("-workloads: %w", err)
	}
	chosen, err := choose(allContenders, o.contenders)
	if err != nil {
		return nil, fmt.Errorf("-contenders: %w", err)
	}

	comparison := &table{title: "Fermata and its peers", rows: rows, compare: true}
	interfaces := &table{title: "Fermata's interfaces"}
	for _, c := range chosen {
		if c == fermataHTTP || c.peer && o.peers {
			comparison.columns = append(comparison.columns, c)
		}
		if !c.peer && o.interfaces {
			interfaces.columns = append(interfaces.columns, c)
		}
	}
	for _, w := range rows {
		if w.small {
			interfaces.rows = append(interfaces.rows, w, w.inTypeScript())
		}
	}
	tables := slices.DeleteFunc([]*table{comparison, interfaces}, func(t *table) bool {
		return len(t.rows) == 0 || len(t.columns) == 0
	})
	if len(tables) == 0 {
		return nil, errors.New("these flags leave nothing to measure; see -help")
	}
	return tables, nil
}

// choose returns the items named in a comma-separated list, or all if it is empty.
func choose[T fmt.Stringer](all []T, list string) ([]T, error) {
	if list == "" {
		return all, nil
	}
	var chosen []T
	for name := range strings.SplitSeq(list, ",") {
		i := slices.IndexFunc(all, func(item T) bool { return item.String() == strings.TrimSpace(name) })
		if i < 0 {
			return nil, fmt.Errorf("%q is not one of %s", name, names(all))
		}
		chosen = append(chosen, all[i])
	}
	return chosen, nil
}

func names[T fmt.Stringer](items []T) string {
	var list []string
	for _, item := range items {
		list = append(list, item.String())
	}
	return strings.Join(list, ", ")
}
