//go:build interop

package main

import (
	"errors"
	"regexp"
	"strings"
	"testing"
)

func TestInteropLoadsFillTheirTables(t *testing.T) {
	report := runOnce(t, "-parts start,waiting,crowd,overload,durability -peers=false -waiting 5 -delay 1ms -crowd 20 -flood 5 -paused 20 -rest 0")
	if figures := regexp.MustCompile(`\| [\d.]*[1-9][\d.]* (ms|MB|/)`).FindAllString(report, -1); len(figures) != 19 {
		t.Errorf("the tables have %d figures, want 19:\n%s", len(figures), report)
	}
}

// So short a soak ends before the server is warm, so its verdict means nothing.
func TestInteropSoakDoesEveryChore(t *testing.T) {
	var report strings.Builder
	if err := run(t.Context(), parse([]string{"-soak", "2s", "-rate", "10"}), &report, t.Output()); err != nil && !errors.Is(err, errGrowth) {
		t.Fatal(err)
	}
	for _, g := range gauges {
		if !regexp.MustCompile(g.name + ` \| [1-9]`).MatchString(report.String()) {
			t.Errorf("the report has no reading of %s:\n%s", g.name, &report)
		}
	}
}
