package typescript

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/evanw/esbuild/pkg/api"
	"github.com/google/go-cmp/cmp"

	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/protocol"
)

var update = flag.Bool("update", false, "rewrite testdata/awkward.d.ts")

func declareOne(input, output string, definitions map[string]json.RawMessage) string {
	tool := Tool{Name: "t", Operation: protocol.Read, Input: []byte(input), Output: []byte(output)}
	return Declare([]Source{{Name: "s", Tools: []Tool{tool}, Definitions: definitions}})
}

func TestTypes(t *testing.T) {
	for schema, want := range map[string]string{
		``:                                  `unknown`,
		`{"type":["integer","number"]}`:     `number`,
		`{"type":"string","nullable":true}`: `string | null`,
		`{"enum":["a",1,true,null]}`:        `"a" | 1 | true | null`,
		`{"$ref":"other.json#/a"}`:          `unknown`,
		`{"type":"object"}`:                 `{ [key: string]: unknown }`,

		`{"items":{"anyOf":[{"type":"string"},{"type":["string","null"]}]}}`: `(string | null)[]`,
		`{"additionalProperties":{"type":"boolean"}}`:                        `{ [key: string]: boolean }`,
		`{"patternProperties":{"^x":{"type":"string"}}}`:                     `{ [key: string]: string }`,
		`{"properties":{"a":true},"additionalProperties":{"type":"string"}}`: `{ a?: unknown; [key: string]: unknown }`,
		`{"prefixItems":[{"const":1},{"const":2}],"minItems":1}`:             `[1, 2?, ...unknown[]]`,
		`{"items":[{"type":"string"}],"maxItems":1}`:                         `[string]`,

		`{"type":"object","allOf":[{"required":["a"]}],"oneOf":[{"required":["b"]},{"required":["c"]}]}`: `{ a: unknown } & ({ b: unknown } | { c: unknown })`,
	} {
		if got := declareOne("", schema, nil); !strings.Contains(got, "Promise<"+want+">;") {
			t.Errorf("%s gave\n%s\nwant %s", schema, got, want)
		}
	}
}

// The interop test gives the same file to tsc.
func TestAwkwardSchemasAndNames(t *testing.T) {
	const golden = "testdata/awkward.d.ts"
	var sources []Source
	text, err := os.ReadFile("testdata/awkward.json")
	if err == nil {
		err = codec.Unmarshal(text, &sources)
	}
	got := Declare(sources)
	if err == nil && *update {
		err = os.WriteFile(golden, []byte(got), 0o644)
	}
	want, _ := os.ReadFile(golden)
	if diff := cmp.Diff(string(want), got); err != nil || diff != "" {
		t.Error(err, diff)
	}
}

func TestATangleOfTypesIsCutShort(t *testing.T) {
	definitions := map[string]json.RawMessage{}
	for i := range 500 {
		var fields []string
		for j := range 20 {
			fields = append(fields, fmt.Sprintf(`"field%d":{"$ref":"#/$defs/T%d","description":"%s"}`, j, (i*20+j+1)%500, strings.Repeat("word ", 50)))
		}
		definitions[fmt.Sprint("T", i)] = []byte(`{"properties":{` + strings.Join(fields, ",") + `}}`)
	}
	got := declareOne("", `{"items":{"$ref":"#/$defs/T0"}}`, definitions)
	if len(got) > 2*outputBudget || !strings.Contains(got, `$Omitted<"s.#T20">`) || !strings.Contains(got, "type S_T1 = {") || !strings.Contains(got, omittedType) {
		t.Errorf("got %d bytes:\n%s", len(got), got)
	}
}

func FuzzDeclarationsParse(f *testing.F) {
	f.Add(`{"properties":{"a":{"$ref":"#","description":"*/","default":"\u2028"}},"required":["b"],"enum":[1e3]}`, "new")
	f.Add(strings.Repeat(`{"items":`, 200)+"{}"+strings.Repeat("}", 200), "\u2028*/")
	f.Fuzz(func(t *testing.T, schema, name string) {
		tool := Tool{Name: name, Description: name, Input: []byte(schema), Output: []byte(schema)}
		text := Declare([]Source{{Name: name, Tools: []Tool{tool}}})
		result := api.Transform(text, api.TransformOptions{Loader: api.LoaderTS, LegalComments: api.LegalCommentsNone})
		if len(result.Errors) > 0 || len(result.Code) > 0 {
			t.Errorf("%s\nis not declarations alone: %v %s", text, result.Errors, result.Code)
		}
	})
}
