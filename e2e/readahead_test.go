//go:build unix

package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// distantSite has a slow upstream, which refuses with a 429 when it is given more than limit reads at once.
func distantSite(t *testing.T, source string, limit int64) (s *server, overlapped, refused *atomic.Int64) {
	var atOnce atomic.Int64
	overlapped, refused = new(atomic.Int64), new(atomic.Int64)
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		n := atOnce.Add(1)
		if n > 1 {
			overlapped.Add(1)
		}
		if n > limit {
			atOnce.Add(-1)
			refused.Add(1)
			w.WriteHeader(http.StatusTooManyRequests)
			return
		}
		time.Sleep(20 * time.Millisecond)
		atOnce.Add(-1)
		var query struct{ Variables struct{ ID int } }
		w.Header().Set("Content-Type", "application/json")
		if json.NewDecoder(r.Body).Decode(&query) == nil {
			fmt.Fprintf(w, `{"data":{"item":%d}}`, query.Variables.ID)
		} else {
			fmt.Fprint(w, strings.TrimPrefix(r.URL.Path, "/items/"))
		}
	}))
	t.Cleanup(upstream.Close)
	site := newSite(t)
	site.write("items.graphql", "type Query { item(id: Int!): Int }")
	site.write("items.yaml", `openapi: 3.0.0
paths: {"/items/{id}": {get: {operationId: item, parameters: [{name: id, in: path, required: true, schema: {type: integer}}]}}}`)
	site.write("fermata.yaml", "sources:\n  far: "+fmt.Sprintf(source, upstream.URL))
	return site.serve(), overlapped, refused
}

// sumUntil reads 20 items in a loop, and again until done. On a busy machine, looking ahead may come too late.
func sumUntil(t *testing.T, s *server, done func() bool) {
	for attempt := 0; attempt == 0 || attempt < 10 && !done(); attempt++ {
		expectResult(t, s.execute("let sum = 0; for (let id = 1; id <= 20; id++) sum += await api.far.item({id}); return sum"), "210")
	}
}

func TestReadAheadIsOnForOpenAPIAndGraphQL(t *testing.T) {
	t.Parallel()
	for source, want := range map[string]bool{
		"{openapi: items.yaml, baseUrl: %q}":                   true,
		"{openapi: items.yaml, baseUrl: %q, readAhead: false}": false,
		"{graphql: {url: %q, schema: items.graphql}}":          true,
	} {
		s, overlapped, _ := distantSite(t, source, 9)
		sumUntil(t, s, func() bool { return !want || overlapped.Load() > 0 })
		if got := overlapped.Load() > 0; got != want {
			t.Errorf("%s: %d reads overlapped", source, overlapped.Load())
		}
	}
}

func TestScriptNeverMeetsARateLimitThatReadAheadDid(t *testing.T) {
	t.Parallel()
	s, _, refused := distantSite(t, "{openapi: items.yaml, baseUrl: %q}", 1)
	sumUntil(t, s, func() bool { return refused.Load() > 0 })
	if n := refused.Load(); n == 0 || n > 9 {
		t.Errorf("%d reads were refused, want only those of one window", n)
	}
}
