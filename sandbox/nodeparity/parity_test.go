// Package nodeparity checks that ordinary code gives the same answers in the sandbox as in Node.
//
// Each testdata/*.txt holds snippets, with a blank line between them. The last line of code in
// a snippet is an expression. After it, "=> " gives Node's answer, and "~> " the sandbox's,
// where docs/language.md lists a difference. To add a snippet, write its code and run
//
//	go test -tags interop ./sandbox/nodeparity -update
package nodeparity

import (
	"cmp"
	_ "embed"
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/fermata/fermata/protocol"
	"github.com/fermata/fermata/sandbox"
)

//go:embed testdata/show.js
var showSource string

const (
	nodeMark    = "\n=> "
	sandboxMark = "\n~> "
	lastDigits  = "the last digits may differ" // and vary with the processor
)

type snippet struct {
	code      string
	node      string
	different string // the sandbox's answer, if it is known not to be Node's
}

// call is an expression for the promise of the snippet's answer.
func (s snippet) call() string {
	last := strings.LastIndex(s.code, "\n") + 1
	return "outcome(async () => {\n" + s.code[:last] + ";return (" + s.code[last:] + "\n)})"
}

func eachTopic(t *testing.T, test func(t *testing.T, path string, snippets []snippet)) {
	paths, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no snippets: %v", err)
	}
	for _, path := range paths {
		var snippets []snippet
		for block := range strings.SplitSeq(strings.TrimSpace(read(t, path)), "\n\n") {
			var s snippet
			block, s.different, _ = strings.Cut(block, sandboxMark)
			s.code, s.node, _ = strings.Cut(block, nodeMark)
			snippets = append(snippets, s)
		}
		t.Run(strings.TrimSuffix(filepath.Base(path), ".txt"), func(t *testing.T) { test(t, path, snippets) })
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(text), "\r\n", "\n")
}

func TestSandboxGivesNodesAnswers(t *testing.T) {
	pool := sandbox.NewPool(sandbox.Options{})
	defer pool.Close()
	eachTopic(t, func(t *testing.T, _ string, snippets []snippet) {
		for i, s := range snippets {
			t.Run(strconv.Itoa(i+1), func(t *testing.T) {
				t.Cleanup(func() { t.Log(s.code) })
				got, want := inSandbox[string](t, pool, s.call()), cmp.Or(s.different, s.node)
				if s.different == lastDigits {
					got, want = roughly(got), roughly(s.node)
				}
				if got != want {
					t.Errorf("\n got %s\nwant %s", got, want)
				}
			})
		}
	})
}

var longNumber = regexp.MustCompile(`\d+\.\d{12,}(e[+-]\d+)?`)

// roughly rounds the long numbers in an answer to twelve digits.
func roughly(answer string) string {
	return longNumber.ReplaceAllStringFunc(answer, func(number string) string {
		n, _ := strconv.ParseFloat(number, 64)
		return strconv.FormatFloat(n, 'g', 12, 64)
	})
}

type noTools struct{}

func (noTools) Lookup(sandbox.Query) sandbox.Names { return sandbox.Names{} }
func (noTools) Emit(protocol.Event)                {}

// inSandbox evaluates an expression, and fires its timers in order without waiting for them.
func inSandbox[T any](t *testing.T, pool *sandbox.Pool, expression string) (value T) {
	t.Helper()
	script := sandbox.Script{Source: showSource + "return await " + expression, Clock: 1_700_000_000_000}
	vm, step, err := pool.Start(t.Context(), script, nil, noTools{}, time.Minute)
	if err != nil {
		t.Fatal(err)
	}
	defer vm.Close()
	var timers []sandbox.Result
	for step.Failure == nil && !step.Returned {
		for _, call := range step.Calls {
			timers = append(timers, sandbox.Result{Seq: call.Seq, Clock: decode[int64](t, call.Args)})
		}
		if len(timers) == 0 {
			t.Fatal("the script waits for nothing")
		}
		slices.SortStableFunc(timers, func(a, b sandbox.Result) int { return cmp.Compare(a.Clock, b.Clock) })
		if step, err = vm.Deliver(t.Context(), timers[:1], time.Minute); err != nil {
			t.Fatal(err)
		}
		timers = timers[1:]
	}
	if step.Failure != nil {
		t.Fatal(step.Failure)
	}
	return decode[T](t, step.Value)
}

func decode[T any](t *testing.T, data []byte) (value T) {
	t.Helper()
	if err := json.Unmarshal(data, &value); err != nil {
		t.Fatalf("%v in %.200s", err, data)
	}
	return value
}
