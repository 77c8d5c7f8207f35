package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

// echo is a workload whose script is its own result.
var echo = workload{name: "echo", source: "$N", want: strconv.Itoa}

func TestOnlyRealWorkIsTimed(t *testing.T) {
	tests := []struct {
		name     string
		result   func(code string) string
		err      error
		requests int64
		want     string // in the error
	}{
		{name: "right", result: strings.Clone, requests: 2},
		{name: "wrong result", result: func(string) string { return "0" }, requests: 2, want: "the result is `0`"},
		{name: "result of an earlier script", result: func(string) string { return "1" }, requests: 2, want: "want `2`"},
		{name: "no result", result: func(string) string { return "" }, requests: 2, want: "the result is ``"},
		{name: "failure", result: strings.Clone, err: errors.New("status error"), requests: 2, want: "status error"},
		{name: "call skipped", result: strings.Clone, requests: 1, want: "the shop got 1 requests, want 2"},
		{name: "call repeated", result: strings.Clone, requests: 3, want: "the shop got 3 requests, want 2"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			r := checker{shop: &shop{}}
			w := echo
			w.requests = 2
			c := &cell{run: func(_ context.Context, code string) (json.RawMessage, error) {
				r.shop.requests.Add(tt.requests)
				return json.RawMessage(tt.result(code)), tt.err
			}}
			err := r.measure(t.Context(), w, []*cell{c}, schedule{rounds: 1})
			if (err == nil) != (tt.want == "") || err != nil && !strings.Contains(err.Error(), tt.want) {
				t.Errorf("error = %v, want %q", err, tt.want)
			}
		})
	}
}

func TestContendersTakeTurnsAndWarmUpIsDiscarded(t *testing.T) {
	var order []string
	var cells []*cell
	for _, name := range []string{"a", "b"} {
		cells = append(cells, &cell{run: func(_ context.Context, code string) (json.RawMessage, error) {
			order = append(order, name+code)
			return json.RawMessage(code), nil
		}})
	}
	r := checker{shop: &shop{}}
	if err := r.measure(t.Context(), echo, cells, schedule{rounds: 2}); err != nil {
		t.Fatal(err)
	}
	if want := []string{"a1", "b2", "a3", "b4", "b5", "a6"}; !slices.Equal(order, want) {
		t.Errorf("scripts ran as %v, want %v", order, want)
	}
	if got := len(cells[0].latencies); got != 2 {
		t.Errorf("kept %d times, want 2", got)
	}
}

func TestEveryScriptAndResultIsNew(t *testing.T) {
	for _, w := range allWorkloads() {
		if !strings.Contains(w.template(), "$N") || w.want(1) == w.want(2) {
			t.Errorf("%s does not depend on the number of the run", w)
		}
	}
	small := smallWorkloads()
	if len(small) != 12 {
		t.Errorf("there are %d small workloads, want 6 in each language", len(small))
	}
	for _, w := range small {
		if !w.typeScript && w.inTypeScript().template() == w.template() {
			t.Errorf("%s has no types for its TypeScript form", w)
		}
	}
}

func TestTableComparesWithTheFasterPeer(t *testing.T) {
	// took has latencies of 100, 99, ... 1 units, and ran one script in each unit.
	took := func(unit time.Duration) *cell {
		c := &cell{elapsed: 100 * unit}
		for i := range 100 {
			c.latencies = append(c.latencies, time.Duration(100-i)*unit)
		}
		return c
	}
	const µs = time.Microsecond
	tbl := table{
		title: "Times", compare: true, columns: []*contender{fermataHTTP, atp, cloudflare},
		rows: []workload{{title: "win", target: 3}, {title: "crowd", target: 4, clients: 16}, {title: "loss"}, {title: "alone", target: 2}},
		cells: []map[*contender]*cell{
			{fermataHTTP: took(10 * µs), atp: took(80 * µs), cloudflare: took(30 * µs)},
			{fermataHTTP: took(10 * µs), atp: took(20 * µs)},
			{fermataHTTP: took(4000 * µs), atp: {latencies: []time.Duration{14 * time.Millisecond}}},
			{fermataHTTP: took(10 * µs)},
		},
	}
	var got strings.Builder
	tbl.render(&got)
	want := `### Times

Milliseconds, p50 / p99.

| Workload | Fermata, HTTP | ATP | Cloudflare | Ratio | Target |
| --- | --: | --: | --: | --: | --: |
| win | 0.500 / 0.990 | 4.00 / 7.92 | 1.50 / 2.97 | 3.00x | 3x, met |
| crowd | 0.010 a script (0.500 / 0.990) | 0.020 a script (1.00 / 1.98) | not run | 2.00x | 4x, **missed** |
| loss | 200 / 396 | 14.0 / 14.0† | not run | 0.070x | none |
| alone | 0.500 / 0.990 | not run | not run |  |  |

`
	if diff := cmp.Diff(want, got.String()); diff != "" {
		t.Errorf("table (-want +got):\n%s", diff)
	}
}

func TestWriteReplacesOnlyTheTables(t *testing.T) {
	const s section = "crowd"
	path := filepath.Join(t.TempDir(), "page.md")
	if err := os.WriteFile(path, []byte("top\n"+s.start()+"\nold\n"+s.end()+"\nbottom\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := s.write(path, "new\n"); err != nil {
		t.Fatal(err)
	}
	got, err := os.ReadFile(path)
	if want := "top\n" + s.start() + "\n\nnew\n\n" + s.end() + "\nbottom\n"; err != nil || string(got) != want {
		t.Errorf("page = %q, %v; want %q", got, err, want)
	}
}

func TestFlagsChooseParts(t *testing.T) {
	for args, want := range map[string]string{
		"":                                    "[peers waiting interfaces]",
		"-interfaces=false":                   "[peers waiting]",
		"-soak 1m":                            "[soak]",
		"-parts crowd,start -soak 1m":         "[crowd start soak]",
		"-parts all -soak 1m":                 "[peers waiting variety interfaces hosts sources tenfold start crowd overload durability sleeping soak]",
		"-parts peers,hosts -workloads 1mb":   "[peers]",
		"-parts peers,variety -workloads csv": "[variety]",
	} {
		var planned []part
		err := try(func() { planned = plan(parse(strings.Fields(args + " -write README.md"))) })
		var got []section
		for _, p := range planned {
			got = append(got, p.section)
		}
		if fmt.Sprint(got) != want {
			t.Errorf("%q chose %v, %v; want %s", args, got, err, want)
		}
	}
}

func TestQuickYieldsToOtherFlags(t *testing.T) {
	if got, want := parse([]string{"-rounds", "7", "-quick"}).schedule, (schedule{time: time.Second, rounds: 7}); got != want {
		t.Errorf("schedule = %v, want %v", got, want)
	}
}

func TestBadFlagsFailBeforeAnythingStarts(t *testing.T) {
	for args, want := range map[string]string{
		"-workloads loop,retrun":       `"retrun" is not one of return, report`,
		"-contenders node":             `"node" is not one of http, atp`,
		"-parts speed":                 `"speed" is not one of peers, waiting, variety`,
		"-contenders atp -peers=false": "nothing to measure",
		"-rounds 0":                    "must be at least 1",
		"-paused 0":                    "-paused is 0",
		"-write shop.json":             "no place for the table",
	} {
		if err := run(t.Context(), parse(strings.Fields(args)), t.Output(), t.Output()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: error = %v, want %q", args, err, want)
		}
	}
}

func TestOnlyARisingFloorIsGrowth(t *testing.T) {
	for name, tt := range map[string]struct {
		reading func(i int) int
		grows   bool
	}{
		"warm-up":         {func(i int) int { return min(i, soakSamples/4) * 10 }, false},
		"garbage":         {func(i int) int { return i % 7 * 100 }, false},
		"late burst":      {func(i int) int { return max(i-soakSamples+10, 0) * 100 }, false},
		"leak":            {func(i int) int { return i }, true},
		"leak in garbage": {func(i int) int { return i + i%7*100 }, true},
	} {
		for leaking := range gauges {
			samples := slices.Repeat([][]float64{make([]float64, soakSamples)}, len(gauges))
			samples[leaking] = nil
			for i := range soakSamples {
				samples[leaking] = append(samples[leaking], float64(tt.reading(i)))
			}
			var table strings.Builder
			if err := judgeGrowth(samples, &table); errors.Is(err, errGrowth) != tt.grows || strings.Contains(table.String(), "missed") != tt.grows {
				t.Errorf("%s of %s: %v\n%s", name, gauges[leaking].name, err, &table)
			}
		}
	}
}
