package values

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/dop251/goja"

	"github.com/fermata/fermata/protocol"
)

// FuzzParse holds Parse to Go's idea of valid JSON, and to the values of goja's JSON.parse.
func FuzzParse(f *testing.F) {
	for _, seed := range []string{
		`{"z":1,"2":[true,false,null],"1":{},"z":-0,"__proto__":{"a":[]}}`, ` [0.5, -1e400, 1E+2, 9007199254740993] `,
		`"\"\\\/\b\f\n\r\t\u00e9\ud83d\ude42 é"`, `{"\u0061":"\ud800"}`, `[` + strings.Repeat(`"ab","ba","é",`, 700) + `""]`,
		`[{"a":[{"b":[1e2,"\n"]},{}],"c":{"d":[]}}]`, `[{"a":[1,]}]`, `[{"a":{"b":"\x"}}]`, `[{"a":[01]}]`,
		``, `01`, `1.`, `-`, `[1,]`, `{"a"}`, `{"a":1,}`, `"\x"`, `"\u12"`, `"\u+123"`, "\"\n\"", `nul`, `1 2`, "1\x00",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		vm := goja.New()
		realm := NewRealm(vm)
		value, err := realm.Parse(text, Rounded)
		if (err == nil) != json.Valid([]byte(text)) && len(text) < maxParseDepth {
			t.Fatalf("Parse(%q): %v, but Go disagrees", text, err)
		}
		lazy, lazyErr := realm.ParseLazily(text)
		if fmt.Sprint(lazyErr) != fmt.Sprint(err) {
			t.Fatalf("Parse(%q): %v, but lazily: %v", text, err, lazyErr)
		}
		if err != nil {
			return
		}
		exact, _ := realm.Parse(text, Exact)
		want, _ := realm.Encode(exact, "value", protocol.CodeInvalidResult)
		if got, _ := realm.Encode(lazy, "value", protocol.CodeInvalidResult); string(got) != string(want) {
			t.Errorf("%q was parsed lazily as %s, want %s", text, got, want)
		}
		encoded, problem := realm.Encode(value, "value", protocol.CodeInvalidResult)
		if problem != nil && problem.Code == protocol.CodeTooLarge {
			return
		}
		if !json.Valid(encoded) || !utf8.Valid(encoded) {
			t.Fatalf("%q was encoded as %q, %v", text, encoded, problem)
		}
		// goja's own parser turns half a surrogate pair into U+FFFD, so both sides go through it.
		_, _ = vm.Set("text", text), vm.Set("encoded", string(encoded))
		same, err := vm.RunString(`JSON.stringify(JSON.parse(text)) === JSON.stringify(JSON.parse(encoded))`)
		if err != nil || !same.ToBoolean() {
			t.Errorf("%q came back as %q: %v", text, encoded, err)
		}
	})
}
