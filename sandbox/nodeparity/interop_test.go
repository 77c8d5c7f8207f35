//go:build interop

package nodeparity

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/fermata/fermata/sandbox"
)

var update = flag.Bool("update", false, "record Node's answers")

// inNode evaluates an expression, which may await.
func inNode[T any](t *testing.T, expression string) T {
	t.Helper()
	node := exec.CommandContext(t.Context(), "node", "--input-type=module")
	node.Env = append(os.Environ(), "TZ=UTC", "LC_ALL=en_US.UTF-8")
	node.Stdin = strings.NewReader(showSource + "console.log(JSON.stringify(await " + expression + "))")
	node.Stderr = t.Output()
	output, err := node.Output()
	if err != nil {
		t.Fatal(err)
	}
	return decode[T](t, output)
}

func TestRecordingIsNodes(t *testing.T) {
	eachTopic(t, func(t *testing.T, path string, snippets []snippet) {
		var calls, blocks []string
		for _, s := range snippets {
			calls = append(calls, "await "+s.call())
		}
		for i, answer := range inNode[[]string](t, "["+strings.Join(calls, ",\n")+"]") {
			s := snippets[i]
			if answer != s.node && !*update {
				t.Errorf("%s\n    Node %s\nrecorded %s", s.code, answer, s.node)
			}
			block := s.code + nodeMark + answer
			if s.different != "" && s.different != answer {
				block += sandboxMark + s.different
			}
			blocks = append(blocks, block)
		}
		if *update {
			if err := os.WriteFile(path, []byte(strings.Join(blocks, "\n\n")+"\n"), 0o600); err != nil {
				t.Fatal(err)
			}
		}
	})
}

// The snippets show a few options in a few locales. This draws seeded mixes of them all.
func TestIntlAgreesInEveryLocale(t *testing.T) {
	pool := sandbox.NewPool(sandbox.Options{})
	defer pool.Close()
	for _, topic := range []string{"number", "date", "collation", "words"} {
		t.Run(topic, func(t *testing.T) {
			sweep := fmt.Sprintf("(%s)(%q)", read(t, "testdata/sweep.js"), topic)
			want, got := inNode[[][2]string](t, sweep), inSandbox[[][2]string](t, pool, sweep)
			if len(got) != len(want) || len(want) == 0 {
				t.Fatalf("%d cases in the sandbox, %d in Node", len(got), len(want))
			}
			for i := range want {
				if got[i] != want[i] {
					t.Errorf("%s: got %s, want %s", want[i][0], got[i][1], want[i][1])
				}
			}
			t.Logf("%d cases", len(want))
		})
	}
}
