//go:build interop

package main

import (
	"regexp"
	"strings"
	"testing"
)

func TestInteropDurabilityFillsItsTable(t *testing.T) {
	var report strings.Builder
	if err := run(t.Context(), options{durability: true, paused: 20, schedule: schedule{rounds: 1}}, &report, t.Output()); err != nil {
		t.Fatal(err)
	}
	if figures := regexp.MustCompile(`\| [\d.]*[1-9][\d.]* (ms|MB)`).FindAllString(report.String(), -1); len(figures) != 9 {
		t.Errorf("the table has %d figures, want 9:\n%s", len(figures), &report)
	}
}
