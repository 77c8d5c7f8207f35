package main

import (
	"strings"
	"testing"

	"github.com/fermata/fermata/internal/testkit/manual"
)

func TestTheManualShowsWhatItPrints(t *testing.T) {
	var out strings.Builder
	if err := run(t.Context(), &out); err != nil {
		t.Fatalf("%v\n%s", err, &out)
	}
	if !strings.Contains(manual.Read(t, "unattended.md"), "```text\n"+out.String()+"```") {
		t.Errorf("the page does not show:\n%s", &out)
	}
}
