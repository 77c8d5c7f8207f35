//go:build interop

package main

import (
	"strings"
	"testing"
)

// The peers are left out because ATP's addon takes minutes to compile.
func TestInteropEveryWorkloadRunsOnFermata(t *testing.T) {
	var report strings.Builder
	if err := run(t.Context(), options{interfaces: true, schedule: schedule{rounds: 1}}, &report, t.Output()); err != nil {
		t.Fatal(err)
	}
	for _, w := range workloads() {
		if row := "| " + w.title + " | "; !strings.Contains(report.String(), row) || strings.Contains(report.String(), row+"not run") {
			t.Errorf("the report has no figures for %s:\n%s", w, &report)
		}
	}
}
