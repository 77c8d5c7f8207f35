package typescript

import (
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"
)

// A definition is a schema that is written once: a tool's input or output, or a named type.
type definition struct {
	library  *library
	document *document // nil for one of the source's own
	schema   gjson.Result
	title    string
	sharedAs string // its name among the source's definitions, if it is one of them
	isInput  bool

	level  int // in details
	drafts [len(details)]*draft

	name, text string
	declaring  bool
}

// A document is a tool's schema, which references may point into.
type document struct {
	title  string
	schema gjson.Result
}

// A library holds the definitions of one source.
type library struct {
	Source
	found map[reference]*definition
	// Tools often repeat the same $defs, which are then declared once.
	byDefs map[string]*document
}

type reference struct {
	document *document
	path     string
}

func newLibrary(source Source) *library {
	return &library{Source: source, found: map[reference]*definition{}, byDefs: map[string]*document{}}
}

func (l *library) root(title string, schema json.RawMessage) *definition {
	parsed := gjson.ParseBytes(schema)
	return &definition{library: l, document: &document{title, parsed}, schema: parsed, title: title, level: unplanned}
}

// resolve returns what a $ref in d points at, or nil.
func (d *definition) resolve(ref string) *definition {
	if !strings.HasPrefix(ref, "#") {
		return nil
	}
	pointer, err := url.PathUnescape(ref[1:])
	if err != nil {
		pointer = ref[1:]
	}
	if !jsontext.Pointer(pointer).IsValid() {
		return nil
	}
	l, path := d.library, slices.Collect(jsontext.Pointer(pointer).Tokens())
	if d.document != nil {
		if target := l.lookUp(l.owner(d.document, path), path); target != nil {
			return target
		}
	}
	return l.lookUp(nil, path)
}

// named returns one of the source's own definitions, or nil.
func (l *library) named(name string) *definition { return l.lookUp(nil, []string{"$defs", name}) }

// owner returns the first document with the same $defs, if path leads into them and nothing leads out.
func (l *library) owner(doc *document, path []string) *document {
	if len(path) == 0 || path[0] != "$defs" && path[0] != "definitions" {
		return doc
	}
	defs := child(doc.schema, path[0]).Raw
	if defs == "" || strings.Count(defs, `"$ref"`) != strings.Count(defs, `"#/`+path[0]+`/`) {
		return doc
	}
	if l.byDefs[path[0]+defs] == nil {
		l.byDefs[path[0]+defs] = doc
	}
	return l.byDefs[path[0]+defs]
}

func (l *library) lookUp(doc *document, path []string) *definition {
	ref := reference{doc, fmt.Sprintf("%q", path)}
	if target, known := l.found[ref]; known {
		return target
	}
	target := &definition{library: l, document: doc, level: unplanned}
	switch {
	case doc != nil:
		target.schema, target.title = doc.schema, doc.title
	case len(path) >= 2 && path[0] == "$defs":
		target.schema, target.title = gjson.ParseBytes(l.Definitions[path[1]]), path[1]
		if path = path[2:]; len(path) == 0 {
			target.sharedAs = target.title
		}
	}
	for _, token := range path {
		target.schema, target.title = child(target.schema, token), token
	}
	if !target.schema.Exists() {
		target = nil
	}
	l.found[ref] = target
	return target
}

func child(parent gjson.Result, name string) gjson.Result { return parent.Get(gjson.Escape(name)) }

// keywords are the members of a schema, read in one pass.
type keywords = map[string]gjson.Result

func keywordsOf(schema gjson.Result) keywords {
	if !schema.IsObject() {
		return nil
	}
	return schema.Map()
}

// wantedName is such as Shop_Order. No reserved word and no type of TypeScript's library has that form.
func (d *definition) wantedName() string {
	return pascalCase(d.library.Name, "Api") + "_" + pascalCase(d.title[strings.LastIndexByte(d.title, '.')+1:], "Type")
}

func (f *file) freeName(d *definition) string {
	wanted := d.wantedName()
	name := wanted
	for i := 2; f.taken[name]; i++ {
		name = wanted + strconv.Itoa(i)
	}
	f.taken[name] = true
	return name
}
