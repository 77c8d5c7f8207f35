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
	document *document // nil for a definition shared by the source
	schema   gjson.Result
	title    string
	sharedAs string // its name among the source's definitions, if it is one of them
	isInput  bool
	members  map[string]gjson.Result // caches the members of schema, once a reference has led through it

	level  int // an index into details
	drafts [len(details)]*draft

	name, text string
	declaring  bool
}

// A document is a tool's schema, which references may point into.
type document struct {
	title  string
	schema gjson.Result
	owners map[string]*document // by "$defs" or "definitions"; see [library.owner]
}

// A library holds the definitions of one source.
type library struct {
	Source
	found map[reference]*definition
	// byDefs finds a document by the text of its $defs. Tools often repeat the same $defs, which are then declared once.
	byDefs map[string]*document
	// size is the total bytes of the schemas. read is how many bytes have been visited, counting repeats; see mayRead.
	size, read int
}

type reference struct {
	document *document
	path     string
}

func newLibrary(source Source) *library {
	l := &library{Source: source, found: map[reference]*definition{}, byDefs: map[string]*document{}}
	for _, text := range source.Definitions {
		l.size += len(text)
	}
	return l
}

func (l *library) root(title string, schema json.RawMessage) *definition {
	parsed := gjson.ParseBytes(schema)
	l.size += len(schema)
	return &definition{library: l, document: &document{title, parsed, map[string]*document{}}, schema: parsed, title: title, level: unplanned}
}

// mayRead counts a visit to schema, and reports whether the work is still within its limit. A few lines of recursive
// schema could take unbounded work, while an ordinary one is read once for each level of detail and of nesting.
func (l *library) mayRead(schema gjson.Result) bool {
	const visitBytes = 100
	l.read += visitBytes + len(schema.Raw)
	return l.read < 1<<16+min(400*l.size, 1<<27+40*l.size)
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
	if !jsontext.Pointer(pointer).IsValid() || strings.Count(pointer, "/") > 2*maxNesting {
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

// owner returns the document to resolve path in. Documents with identical, self-contained $defs all use the first one.
func (l *library) owner(doc *document, path []string) *document {
	if len(path) == 0 || path[0] != "$defs" && path[0] != "definitions" {
		return doc
	}
	if doc.owners[path[0]] == nil {
		doc.owners[path[0]] = l.firstWith(doc, path[0])
	}
	return doc.owners[path[0]]
}

func (l *library) firstWith(doc *document, keyword string) *document {
	defs := child(doc.schema, keyword).Raw
	if defs == "" || strings.Count(defs, `"$ref"`) != strings.Count(defs, `"#/`+keyword+`/`) {
		return doc
	}
	if l.byDefs[keyword+defs] == nil {
		l.byDefs[keyword+defs] = doc
	}
	return l.byDefs[keyword+defs]
}

func (l *library) lookUp(doc *document, path []string) *definition {
	ref := reference{doc, fmt.Sprintf("%q", path)}
	if target, known := l.found[ref]; known {
		return target
	}
	target := &definition{library: l, document: doc, level: unplanned}
	switch last := len(path) - 1; {
	case doc != nil && len(path) == 0:
		target.schema, target.title = doc.schema, doc.title
	case doc == nil && len(path) == 2 && path[0] == "$defs":
		target.schema, target.title, target.sharedAs = gjson.ParseBytes(l.Definitions[path[1]]), path[1], path[1]
	case len(path) > 0 && l.mayRead(gjson.Result{Raw: ref.path}):
		target.schema, target.title = l.lookUp(doc, path[:last]).member(path[last]), path[last]
	}
	if !target.schema.Exists() {
		target = nil
	}
	l.found[ref] = target
	return target
}

// member returns a member or an item of d's schema. d may be nil.
func (d *definition) member(name string) gjson.Result {
	switch {
	case d == nil:
		return gjson.Result{}
	case d.members != nil:
	case !d.library.mayRead(d.schema):
	case d.schema.IsObject():
		d.members = d.schema.Map()
	default:
		return child(d.schema, name)
	}
	return d.members[name]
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

// wantedName returns a name such as Shop_Order. No reserved word or built-in TypeScript type has that form.
func (d *definition) wantedName() string {
	return pascalCase(d.library.Name, "Api") + "_" + pascalCase(d.title[strings.LastIndexByte(d.title, '.')+1:], "Type")
}

func (f *file) freeName(d *definition) string {
	wanted := d.wantedName()
	name := wanted
	for f.taken[name] > 0 {
		f.taken[wanted]++
		name = wanted + strconv.Itoa(f.taken[wanted])
	}
	f.taken[name] = 1
	return name
}
