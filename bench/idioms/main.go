// Command idioms times everyday JavaScript in the sandbox and in Node, to find what grows faster than it should.
//
//	go run ./bench/idioms [-n 2000] [-worst 15] [-limit 5s] [PATTERN]
//
// Each line of idioms.txt is a name and a function's body. It runs on n and on 10n items of the data in harness.js
// and, if those hold text, with and without letters beyond ASCII. It must give Node's result. PATTERN picks idioms by name.
package main

import (
	"cmp"
	"context"
	_ "embed"
	"flag"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/fermata/fermata/sandbox"
)

//go:embed idioms.txt
var listing string

type options struct {
	n, worst int
	limit    time.Duration
	pattern  string
}

func main() {
	var o options
	flag.IntVar(&o.n, "n", 2000, "the `number` of items at 1x")
	flag.IntVar(&o.worst, "worst", 15, "the `number` of rows to print")
	flag.DurationVar(&o.limit, "limit", 5*time.Second, "the `time` after which a run is stopped")
	flag.Parse()
	o.pattern = flag.Arg(0)
	if err := run(context.Background(), o, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

type idiom struct {
	name, code string
	inputs     []string
	letter     string // that the data holds in every line and name
}

var (
	anyInput  = regexp.MustCompile(`\b(text|lines|names|rows|numbers|dates)\b`)
	textInput = regexp.MustCompile(`\b(text|lines|names|rows)\b`)
)

func idioms() (all []idiom) {
	for line := range strings.Lines(listing) {
		name, code, _ := strings.Cut(strings.TrimSpace(line), ": ")
		inputs := slices.Compact(slices.Sorted(slices.Values(anyInput.FindAllString(code, -1))))
		all = append(all, idiom{name, code, inputs, "u"})
		if textInput.MatchString(code) {
			all = append(all, idiom{name + " (ü)", code, inputs, "ü"})
		}
		if strings.Contains(name, "u flag") {
			all = append(all, idiom{name + " (emoji)", code, inputs, "🙂"})
		}
	}
	return all
}

// A row holds an idiom's timings at 1x and 10x.
type row struct {
	name       string
	ours, node [2]timing
}

// steep reports whether the time grows much faster than the data, or ran out. Short times are too noisy to say.
func (r row) steep() bool {
	return r.ours[1].Hash == "" || r.ours[1].Took > 30*r.ours[0].Took && r.ours[1].Took > 50*time.Millisecond
}

func (r row) lost() time.Duration { return r.ours[1].Took - r.node[1].Took }

func run(ctx context.Context, o options, out io.Writer) error {
	picked, err := regexp.Compile(o.pattern)
	if err != nil {
		return err
	}
	pool := sandbox.NewPool(sandbox.Options{MaxWorkers: 1})
	defer pool.Close()
	var rows []row
	for _, i := range idioms() {
		if !picked.MatchString(i.name) {
			continue
		}
		r, err := compare(ctx, pool, i, o)
		if err != nil {
			return fmt.Errorf("%s: %w", i.name, err)
		}
		rows = append(rows, r)
	}
	return report(rows, o.worst, out)
}

func compare(ctx context.Context, pool *sandbox.Pool, i idiom, o options) (r row, err error) {
	r.name = i.name
	sizes := [2]int{o.n, 10 * o.n}
	if r.node, err = inNode(ctx, i, sizes); err != nil {
		return r, err
	}
	for s, n := range sizes {
		if r.ours[s], err = inSandbox(ctx, pool, i, n, o.limit); err != nil {
			return r, err
		}
		if hash := r.ours[s].Hash; hash != "" && hash != r.node[s].Hash {
			return r, fmt.Errorf("on %d items, the result is not Node's", n)
		}
	}
	return r, nil
}

// report lists the idioms that lose most time to Node at 10x.
func report(rows []row, worst int, out io.Writer) error {
	slices.SortFunc(rows, func(a, b row) int { return cmp.Compare(b.lost(), a.lost()) })
	table, steep := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0), 0
	fmt.Fprintln(table, "ms\t1x\t10x\tNode 1x\tNode 10x\t")
	for place, r := range rows {
		note := ""
		if r.steep() {
			note = "steep"
			steep++
		}
		if place < worst || r.steep() {
			fmt.Fprintf(table, "%s\t%v\t%v\t%v\t%v\t%s\n", r.name, r.ours[0], r.ours[1], r.node[0], r.node[1], note)
		}
	}
	fmt.Fprintf(table, "%d of %d are steep: 10 times the data takes over 30 times as long.\n", steep, len(rows))
	return table.Flush()
}

func (t timing) String() string {
	if t.Hash == "" {
		return fmt.Sprintf(">%d", t.Took.Milliseconds())
	}
	return fmt.Sprintf("%.1f", t.Took.Seconds()*1000)
}
