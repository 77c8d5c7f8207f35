//go:build unix

package e2e

import (
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

func TestAKeyForAnUnknownSourceIsMadeWithAWarning(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	create := func(when string, more ...string) {
		var stderr strings.Builder
		cmd := site.command(append([]string{"keys", "create", "--json", "--user", "ada", "--sources", "shop,trustde,agents"}, more...)...)
		cmd.Stderr = &stderr
		stdout, err := cmd.Output()
		if err != nil || len(gjson.GetBytes(stdout, "sources").Array()) != 3 {
			t.Errorf("%s: got %s (%v), want a key with all the sources", when, stdout, err)
		}
		if want := "Warning: no source is named \"trustde\" now. Did you mean trusted?\n"; stderr.String() != want {
			t.Errorf("%s: standard error has %q, want %q", when, &stderr, want)
		}
	}
	create("with no server")
	create("with a server", "--server", site.serve().url, "--api-key", apiKey)
}
