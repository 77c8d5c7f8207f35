// Package formats reads and writes CSV, YAML, XML and HTML for scripts.
//
// Each function turns its arguments into JSON, and depends on nothing else. Keys keep their
// order and numbers their digits. What could be misread is an error that names the remedy.
package formats

import (
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"github.com/fermata/fermata/internal/codec"
)

const (
	maxDepth = 512
	// A header is repeated in every row, so a result is often several times its text.
	maxResultBytes = 64 << 20
)

var (
	errTooDeep  = fmt.Errorf("it is nested more than %d deep", maxDepth)
	errTooLarge = fmt.Errorf("the result would be larger than %d MiB: take less at a time", maxResultBytes>>20)
)

// A Function is atp.<Format>.<Name>.
type Function struct {
	Format, Name string
	// Writes is set if the input is a value, as JSON, and not a document.
	Writes bool

	run func(out *output, input string, option []byte) error
}

// Functions lists them all. The functions of one format must be adjacent.
var Functions = []Function{
	{"csv", "parse", false, withOptions(parseCSV)},
	{"csv", "stringify", true, withOptions(stringifyCSV)},
	{"yaml", "parse", false, withOptions(parseYAML)},
	{"yaml", "stringify", true, withOptions(stringifyYAML)},
	{"xml", "parse", false, withOptions(parseXML)},
	{"html", "text", false, withOptions(htmlText)},
	{"html", "select", false, htmlSelect},
	{"html", "tables", false, withOptions(htmlTables)},
}

// Call returns JSON. option is the script's second argument as JSON, or nil.
func (f Function) Call(input string, option []byte) ([]byte, error) {
	var out output
	if err := f.run(&out, strings.TrimPrefix(input, "\uFEFF"), option); err != nil {
		return nil, err
	}
	return out.json, out.check()
}

func withOptions[T any](run func(*output, string, T) error) func(*output, string, []byte) error {
	return func(out *output, input string, given []byte) error {
		var options T
		if given != nil && codec.UnmarshalStrict(given, &options) != nil {
			return fmt.Errorf("the options must be like these defaults: %s", codec.MustMarshal(new(T)))
		}
		return run(out, input, options)
	}
}

// A toggle is an option that is true by default.
type toggle struct{ off bool }

func (t toggle) MarshalJSON() ([]byte, error) { return codec.Marshal(!t.off) }

func (t *toggle) UnmarshalJSON(data []byte) error {
	on := true
	err := codec.Unmarshal(data, &on)
	t.off = !on
	return err
}

// An output is JSON that is being written. It adds the commas, and stops growing past the limit.
type output struct{ json []byte }

func (o *output) check() error {
	if len(o.json) > maxResultBytes {
		return errTooLarge
	}
	return nil
}

// begin reports whether there is room for another key or value.
func (o *output) begin() bool {
	if o.check() != nil {
		return false
	}
	if n := len(o.json); n > 0 && !slices.Contains([]byte("[{:"), o.json[n-1]) {
		o.json = append(o.json, ',')
	}
	return true
}

// raw writes a value, or the bracket that opens one.
func (o *output) raw(json string) {
	if o.begin() {
		o.json = append(o.json, json...)
	}
}

func (o *output) close(bracket byte) { o.json = append(o.json, bracket) }

func (o *output) text(text string) {
	if o.begin() {
		o.json, _ = jsontext.AppendQuote(o.json, text) // fails only to say that it replaced invalid UTF-8
	}
}

func (o *output) key(name string) {
	o.text(name)
	o.json = append(o.json, ':')
}

func (o *output) member(name, text string) {
	o.key(name)
	o.text(text)
}

// row writes cells as an object, with "" for those that are missing. Without names, it writes an array.
func (o *output) row(names, cells []string) {
	if names == nil {
		o.raw("[")
		for _, cell := range cells {
			o.text(cell)
		}
		o.close(']')
		return
	}
	o.raw("{")
	for i := 0; i < len(names) && o.check() == nil; i++ {
		o.member(names[i], cellAt(cells, i))
	}
	o.close('}')
}

func cellAt(cells []string, i int) string {
	if i < len(cells) {
		return cells[i]
	}
	return ""
}

func isBlank(cells ...string) bool {
	return !slices.ContainsFunc(cells, func(cell string) bool { return strings.TrimSpace(cell) != "" })
}

// cellOf is a string's characters, nothing for null, and the JSON of any other value.
func cellOf(value gjson.Result) string {
	if value.Type == gjson.String || value.Type == gjson.Null {
		return value.Str
	}
	return value.Raw
}
