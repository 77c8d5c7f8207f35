//go:build unix && interop

package e2e

import (
	"encoding/json"
	"io"
	"log"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// These need no fixture. The rest call tools, prompts or resources with fixed names, or test extensions.
var mcpScenarios = []string{
	"server-initialize", "server-session-lifecycle", "server-stateless", "server-sse-multiple-streams",
	"ping", "logging-set-level", "tools-list", "prompts-list", "resources-list", "sep-2164-resource-not-found",
	"dns-rebinding-protection", "caching", "http-header-validation", "input-required-result-unsupported-methods",
}

func TestMCPConformance(t *testing.T) {
	t.Parallel()
	target, err := url.Parse(newSite(t).serve().url)
	if err != nil {
		t.Fatal(err)
	}
	// The suite cannot send a key.
	proxy := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(target)
		r.Out.Host = r.In.Host
		r.Out.Header.Set("X-Api-Key", apiKey)
	}, ErrorLog: log.New(io.Discard, "", 0)})
	defer proxy.Close()

	results := t.TempDir()
	suite := start(t, exec.Command("../bin/node22/bin/node", "../interop/node_modules/.bin/conformance",
		"server", "--url", proxy.URL+"/mcp", "--suite", "all", "--output-dir", results))
	receive(t, suite.exited, "the suite to finish") // it fails, for want of fixtures

	for _, scenario := range mcpScenarios {
		files, _ := filepath.Glob(filepath.Join(results, "server-"+scenario+"-2*", "checks.json")) // the pattern is good
		var checks []struct{ ID, Status, ErrorMessage string }
		if len(files) != 1 || json.Unmarshal([]byte(readFile(t, files[0])), &checks) != nil || len(checks) == 0 {
			t.Errorf("%s left no checks: %q", scenario, files)
		}
		for _, check := range checks {
			wantsFixture := strings.HasPrefix(check.ErrorMessage, "Not testable: server does not list the diagnostic tool")
			if check.Status == "FAILURE" && !wantsFixture {
				t.Errorf("%s: %s: %s", scenario, check.ID, check.ErrorMessage)
			}
		}
	}
}
