//go:build interop

package main

import (
	"strings"
	"testing"
)

func runOnce(t *testing.T, args string) string {
	var report strings.Builder
	if err := run(t.Context(), parse(strings.Fields("-rounds 1 -time 0 "+args)), &report, t.Output()); err != nil {
		t.Fatal(err)
	}
	return report.String()
}

// The peers are left out because ATP's addon takes minutes to compile.
func TestInteropEveryWorkloadRunsOnFermata(t *testing.T) {
	report := runOnce(t, "-parts peers,variety,interfaces,hosts,sources,tenfold -peers=false")
	for _, w := range allWorkloads() {
		if row := "| " + w.title + " | "; !strings.Contains(report, row) || strings.Contains(report, row+"not run") {
			t.Errorf("the report has no figures for %s:\n%s", w, report)
		}
	}
}
