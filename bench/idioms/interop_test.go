//go:build interop

package main

import (
	"testing"
	"time"

	"github.com/fermata/fermata/sandbox"
)

func TestInteropIdiomsGiveNodesResults(t *testing.T) {
	pool := sandbox.NewPool(sandbox.Options{})
	defer pool.Close()
	for _, i := range idioms() {
		if i.letter == "u" && textInput.MatchString(i.code) { // its twin that is not ASCII tests more
			continue
		}
		if r, err := compare(t.Context(), pool, i, options{n: 10, limit: time.Minute}); err != nil || r.ours[1].Hash == "" {
			t.Errorf("%s has no result like Node's: %v", i.name, err)
		}
	}
}
