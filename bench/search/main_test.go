package main

import (
	"os"
	"strings"
	"testing"
	"testing/fstest"
)

func TestScoresFirstSecondAndMissingTools(t *testing.T) {
	folder := t.TempDir()
	err := os.CopyFS(folder, fstest.MapFS{
		"tools.json": {Data: []byte(`{"rain-map": "Rain.", "umbrella": "Keeps off rain."}`)},
		"queries.jsonl": {Data: []byte(`{"query": "rain", "tools": ["rain-map"]}
			{"query": "rain", "tools": ["umbrella"]}
			{"query": "snow", "tools": ["umbrella"]}`)},
	})
	var out strings.Builder
	if err == nil {
		err = run(t.Context(), folder, &out)
	}
	if got := strings.Join(strings.Fields(out.String()), " "); err != nil || !strings.HasSuffix(got, "odd 2 0.500 0.500 even 1 0.631 1.000 all 3 0.544 0.667") {
		t.Errorf("got %q, %v", got, err)
	}
}
