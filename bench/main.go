// Bench times Fermata beside its peers and through each of its own interfaces, and measures
// how it starts, what its pauses cost, and how it stands up to load.
//
// It starts the real servers on loopback, gives them the same scripts and the same
// shop API, and checks every result. The method is in bench/README.md.
package main

import (
	"context"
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
	parts      string
	workloads  string
	contenders string
	peers      bool
	interfaces bool
	paused     int
	sleepers   int
	rest       time.Duration
	crowd      int
	waiting    int
	delay      time.Duration
	flood      int
	soak       time.Duration
	rate       int
	binary     string
	page       string
	schedule   schedule

	args []string // as given
}

// quick holds the defaults that -quick changes.
var quick = []string{"-time=1s", "-rounds=3", "-paused=10000", "-rest=10s"}

func parse(args []string) options {
	o, flags := options{args: args}, flag.NewFlagSet("bench", flag.ExitOnError)
	flags.StringVar(&o.parts, "parts", "", "what to measure, separated by commas: "+names(parts)+"; or all but the soak (default "+usualParts+")")
	short := flags.Bool("quick", false, "shorten the run, by these defaults: "+strings.Join(quick, " "))
	flags.StringVar(&o.workloads, "workloads", "", "run only these, separated by commas: "+names(allWorkloads()))
	flags.StringVar(&o.contenders, "contenders", "", "run only these, separated by commas: "+names(allContenders))
	flags.BoolVar(&o.peers, "peers", true, "run the peers, which need Node.js, make and a C++ compiler")
	flags.BoolVar(&o.interfaces, "interfaces", true, "keep the table of Fermata's interfaces among the parts")
	flags.IntVar(&o.paused, "paused", 100_000, "how many executions durability leaves paused")
	flags.IntVar(&o.sleepers, "sleepers", 10_000, "how many executions sleep, in that part, beside a tenth as many schedules")
	flags.DurationVar(&o.rest, "rest", 40*time.Second, "how long a server is left alone before its memory is read again; 7s at most for start")
	flags.IntVar(&o.crowd, "crowd", 1000, "how many scripts the crowd has")
	flags.IntVar(&o.waiting, "waiting", 300, "how many scripts wait at once, in that part")
	flags.DurationVar(&o.delay, "delay", 100*time.Millisecond, "how long each of their calls takes")
	flags.IntVar(&o.flood, "flood", 4000, "how many clients the overloading user has")
	flags.DurationVar(&o.soak, "soak", 0, "soak the server for this long, after any -parts")
	flags.IntVar(&o.rate, "rate", 50, "scripts a second, in the soak")
	flags.StringVar(&o.binary, "binary", "", "measure this fermata `file` and build none")
	flags.StringVar(&o.page, "write", "", "also put each part between its markers in this Markdown `file`")
	flags.DurationVar(&o.schedule.time, "time", 2*time.Second, "measuring time for each workload and contender, or a quarter of it in a table without peers; warm-up adds half")
	flags.IntVar(&o.schedule.rounds, "rounds", 5, "how many turns that time is split into, or how often a single time is taken")
	if _ = flags.Parse(args); *short { // an error exits
		_ = flags.Parse(slices.Concat(quick, args))
	}
	return o
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, parse(os.Args[1:]), os.Stdout, os.Stderr)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, o options, stdout, progress io.Writer) error {
	return try(func() {
		chosen := plan(o)
		w := newWorkspace(ctx, o.binary, progress)
		defer w.close()
		for _, p := range chosen {
			began := time.Now()
			if err := try(func() { p.run(ctx, w, o, stdout) }); err != nil {
				failf("%s: %w", p.section, err)
			}
			fmt.Fprintf(progress, "%s took %v\n", p.section, time.Since(began).Round(time.Second))
		}
	})
}

// A failure ends the benchmark, as Fatal ends a test. It is raised by a panic that [try] recovers, so
// [check], [must] and [failf] are only for the main goroutine. Others return their errors to it.
type failure struct{ error }

func check(err error) {
	if err != nil {
		panic(failure{err})
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func failf(format string, args ...any) { check(fmt.Errorf(format, args...)) }

// try returns the failure that ended f, if any.
func try(f func()) (err error) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case failure:
			err = cause.error
		default:
			panic(cause)
		}
	}()
	f()
	return nil
}

// among returns those of the contenders that the options leave.
func (o options) among(contenders []*contender) []*contender {
	chosen := choose("contenders", allContenders, o.contenders)
	return slices.DeleteFunc(slices.Clone(contenders), func(c *contender) bool { return !slices.Contains(chosen, c) || c.peer && !o.peers })
}

// choose returns the items named in a comma-separated list, or all if it is empty. flagName is for the error.
func choose[T fmt.Stringer](flagName string, all []T, list string) []T {
	if list == "" {
		return all
	}
	var chosen []T
	for name := range strings.SplitSeq(list, ",") {
		i := slices.IndexFunc(all, func(item T) bool { return item.String() == strings.TrimSpace(name) })
		if i < 0 {
			failf("-%s: %q is not one of %s", flagName, name, names(all))
		}
		chosen = append(chosen, all[i])
	}
	return chosen
}

func names[T fmt.Stringer](items []T) string {
	var list []string
	for _, item := range items {
		list = append(list, item.String())
	}
	return strings.Join(list, ", ")
}
