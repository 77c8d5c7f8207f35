package compile

import (
	"strings"
	"testing"

	"github.com/dop251/goja"

	"github.com/fermata/fermata/protocol"
)

func evaluate(t *testing.T, p *Program) string {
	t.Helper()
	vm := goja.New()
	if _, err := vm.RunString(`var api = "tools", atp = "helpers", context = {id: 7, more: 1}`); err != nil {
		t.Fatal(err)
	}
	promise, err := vm.RunProgram(p.Code)
	if err != nil {
		t.Fatal(err)
	}
	return promise.Export().(*goja.Promise).Result().String()
}

func TestPlainJavaScriptSkipsEsbuild(t *testing.T) {
	for source, lowered := range map[string]bool{
		"const xs = [1].filter(x => x < 2).map(x => ({x})); xs[0]?.x > 0": false,
		"const n: number = 1":       true,
		"f<T>(x)":                   true,
		"a?.b()":                    true,
		"async function* g() {}; 1": true,
	} {
		if p, failure := Source(source); failure != nil || (p.plan.Map != "") != lowered {
			t.Errorf("%s: %v, want lowered = %t", source, failure, lowered)
		}
	}
}

// Whichever chains are left to goja must give what esbuild's lowering gives.
func TestOptionalChainsAgreeWithTheirLowering(t *testing.T) {
	links := []string{"", ".o", "?.o", "?.n", "?.['n']", "?.f()", "?.n?.(...[1])"}
	places := []string{"[1, X, 2]", "[1, delete X, typeof X]", "((...all) => all)(1, X, ...[2])", "`${X}${X ?? 3}`", "({a: 1, b: (X), c: 2})"}
	for _, first := range links {
		for _, second := range links {
			for _, place := range places {
				source := "const o = {n: null, f: () => null, get o() { return {...this.n, n: null} }}, n = null; " +
					"try { JSON.stringify([" + strings.ReplaceAll(place, "X", "o"+first+second+"?.n") + ", " +
					strings.ReplaceAll(place, "X", "n?.o"+first+second) + "]) } catch (e) { e.name }"
				chosen, _ := Source(source)
				lowered, _ := Source("type T = 1; " + source)
				if got, want := evaluate(t, chosen), evaluate(t, lowered); got != want {
					t.Errorf("%s gave %s, want %s", source, got, want)
				}
			}
		}
	}
}

func TestFunctionGetsTheContext(t *testing.T) {
	for source, want := range map[string]string{
		"export default function (input) { return input.id }":                 "7",
		"export default async (input: {id: number} = {}) => input.id":         "7",
		"export default ({id, api, ...rest}) => [id, api, Object.keys(rest)]": "7,tools,more",
		"function main(api, input, other) { return [api, input.id, other] }":  "tools,7,",
		"function main({context: c, atp}, n = 3) { return [c.id, atp, n] }":   "7,helpers,3",
		"function main(options = {id: 1}) { return options.id }":              "1",
	} {
		p, failure := Source(source)
		if failure != nil {
			t.Errorf("%s: %v", source, failure)
		} else if got := evaluate(t, p); got != want {
			t.Errorf("%s gave %s, want %s", source, got, want)
		}
	}
}

func TestTextAsEditorsSaveIt(t *testing.T) {
	for _, source := range []string{"\uFEFFconst a = 7\r\na\r\n", "\uFEFF```TS\r\nconst a: number = 7\r\na\r\n```\r\n", "\uFEFF#!node\n7"} {
		if p, failure := Source(source); failure != nil || evaluate(t, p) != "7" {
			t.Errorf("%q: %v", source, failure)
		}
	}
	if _, failure := Source("1\r\n2\r\n)"); failure == nil || failure.Line != 3 {
		t.Errorf("an error after CRLF: %+v", failure)
	}
	if _, failure := Source("\xff\xfe7\x00"); failure == nil || !strings.Contains(failure.Message, "UTF-16") {
		t.Errorf("UTF-16: %v", failure)
	}
}

func TestLoadRunsWhatWasSaved(t *testing.T) {
	p, failure := Load("not compiled again", []byte(`{"format":1,"code":"(async()=>{function a(){return 1} function b(){return 7}})()","entry":"b"}`))
	if failure != nil || evaluate(t, p) != "7" {
		t.Errorf("format 1: %v", failure)
	}
	if _, failure := Load("1", []byte(`{"format":99}`)); failure == nil || failure.Code != protocol.CodeReplayDiverged {
		t.Errorf("a later format: %v", failure)
	}
}

func TestWhichComparatorsAreTakenApart(t *testing.T) {
	for comparator, want := range map[string]bool{
		"(a, b) => new Date(b.at) - new Date(a.at) || a.name.trim().localeCompare(b.name.trim())": true,
		"(a: Row, b: Row) => (ranks.get(a) ?? 9) - (ranks.get(b) ?? 9)":                           true,
		"function (a, b) { return a.n - b.n }":                                                    true,
		"function (a, b) { return arguments[1] - arguments[0] }":                                  false,
		"function f(a, b) { return a * f.length - b * f.length }":                                 false,
		"function* (a, b) { return a - b }":                                                       false,
		"async function (a, b) { return a - b }":                                                  false,
		"(a, b) => api.shop.get(a).n - api.shop.get(b).n":                                         false,
		"(a, b) => " + strings.Repeat("a - b || ", maxAlternatives) + "a - b":                     false,
	} {
		if p, failure := Source("rows.sort(" + comparator + ")"); failure != nil || p.NeedsKeysHook != want {
			t.Errorf("%s: %v, want taken apart = %t", comparator, failure, want)
		}
	}
}

func TestReplaySortsAsTheFirstRunDid(t *testing.T) {
	const source = "rows.sort((a, b) => a.n - b.n); throw rows"
	first, _ := Source(source)
	for saved, want := range map[string]bool{`{"format":1}`: false, string(first.Save()): true} {
		if p, failure := Load(source, []byte(saved)); failure != nil || p.NeedsKeysHook != want {
			t.Errorf("%s: %v, want taken apart = %t", saved, failure, want)
		}
	}
}

func FuzzSource(f *testing.F) {
	for _, seed := range []string{
		"return 1", "Hi:\n```ts\nconst a: 1 = 1; a\n```", "export default async function f({api}) {}", "export { a as default }; let a",
		"function a() {} const b = () => a()", "try { if (a?.b()) { c } } catch { d }", "{a: 1, b}", "import x from 'y'", "é\r\n)",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, source string) {
		if len(source) > 120 || strings.Contains(source, "**") || strings.Contains(source, "<<") {
			t.Skip("such text can hang the parsers, which only a worker survives")
		}
		p, failure := Source(source)
		if failure != nil {
			if failure.Code != protocol.CodeSyntaxError || failure.Hint == "" || failure.Line > len(splitLines(source)) {
				t.Errorf("%q: %+v", source, failure)
			}
		} else if _, failure := Load(source, p.Save()); failure != nil {
			t.Errorf("%q compiled, but did not load: %v", source, failure)
		}
	})
}
