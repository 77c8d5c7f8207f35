package typescript

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/fermata/fermata/protocol"
)

// maxNesting bounds schemas within schemas, of any kind.
const maxNesting = 64

// A writer turns one definition into a type.
type writer struct {
	*definition
	detail
	refer   func(to *definition, at position, nesting int) expression
	nesting int
	omits   bool
	sketch  *sketch // set for the short form
}

// A position is where in its definition a schema stands.
type position struct {
	depth int  // how many objects enclose it
	bare  bool // whether no object or array is around it
}

func (w *writer) omit() expression {
	if w.sketch != nil {
		return atom(ellipsis)
	}
	w.omits = true
	return atom(omitted)
}

// typeOf intersects all that a schema's keywords say.
func (w *writer) typeOf(schema gjson.Result, at position) expression {
	if schema.Type == gjson.False {
		return never
	}
	if w.nesting >= maxNesting || !w.library.mayRead(schema) {
		return w.omit()
	}
	w.nesting++
	defer func() { w.nesting-- }()
	k := keywordsOf(schema)
	var parts []expression
	if target := w.resolve(k["$ref"].Str); target != nil {
		parts = append(parts, w.refer(target, at, w.nesting))
	}
	for _, part := range list(k["allOf"]) {
		parts = append(parts, w.typeOf(part, at))
	}
	parts = append(parts, w.ownType(k, at))
	for _, keyword := range []string{"anyOf", "oneOf"} {
		if choices := list(k[keyword]); len(choices) > 0 {
			parts = append(parts, w.oneOf(choices, func(choice gjson.Result) expression { return w.typeOf(choice, at) }))
		}
	}
	if k["nullable"].Type == gjson.True {
		return union(intersection(parts), null)
	}
	return intersection(parts)
}

func (w *writer) oneOf(choices []gjson.Result, typeOf func(gjson.Result) expression) expression {
	var members []expression
	for i, choice := range choices {
		if i == w.choices {
			members = append(members, w.omit())
			break
		}
		members = append(members, typeOf(choice))
	}
	return union(members...)
}

func (w *writer) ownType(k keywords, at position) expression {
	if value, ok := k["const"]; ok {
		return literal(value)
	}
	if values := list(k["enum"]); len(values) > 0 {
		return w.oneOf(values, literal)
	}
	switch {
	case w.sketch != nil && len(listOrOne(k["type"])) > maxSketchTypes:
		return unknown
	case len(listOrOne(k["type"])) > 0:
		return w.oneOf(distinct(listOrOne(k["type"])), func(name gjson.Result) expression { return w.namedType(name.Str, k, at) })
	case k["properties"].IsObject() || k["additionalProperties"].IsObject() || k["patternProperties"].IsObject() || k["required"].IsArray():
		return w.object(k, at)
	case k["items"].Exists() || k["prefixItems"].Exists():
		return w.array(k, at)
	default:
		return unknown
	}
}

func (w *writer) namedType(name string, k keywords, at position) expression {
	switch name {
	case "string", "number", "boolean", "null":
		return atom(name)
	case "integer":
		return atom("number")
	case "object":
		return w.object(k, at)
	case "array":
		return w.array(k, at)
	default:
		return unknown
	}
}

func (w *writer) array(k keywords, at position) expression {
	at.bare = false
	leading, rest := list(k["prefixItems"]), k["items"]
	if rest.IsArray() { // as before draft 2020-12
		leading, rest = list(rest), k["additionalItems"]
	}
	others := w.typeOf(rest, at)
	if len(leading) == 0 {
		return others.array()
	}
	var items []string
	for i, item := range leading {
		// Authors of tuples seldom add minItems, but mean every item to be required.
		if least, stated := k["minItems"]; stated && int64(i) >= least.Int() {
			items = append(items, w.typeOf(item, at).operand()+"?")
		} else {
			items = append(items, w.typeOf(item, at).text)
		}
	}
	if most, stated := k["maxItems"]; others.text != never.text && (!stated || most.Int() > int64(len(leading))) {
		items = append(items, "..."+others.array().text)
	}
	return atom("[" + strings.Join(items, ", ") + "]")
}

func (w *writer) object(k keywords, at position) expression {
	inside := position{depth: at.depth + 1}
	fields := w.fieldsOf(k, at)
	if w.sketch != nil {
		return w.sketchObject(k, fields, at)
	}
	if len(fields) > 0 && at.depth >= w.depth {
		return w.omit()
	}
	var members []string
	for _, f := range fields[:min(len(fields), w.fields)] {
		member := f.key + "?: "
		if f.required {
			member = f.key + ": "
		}
		if at.depth < w.commentDepth {
			member = w.commentOn(f.schema) + member
		}
		members = append(members, member+w.typeOf(f.schema, inside).text)
	}
	var others []expression
	for _, schema := range k["patternProperties"].ForEach {
		others = append(others, w.typeOf(schema, inside))
	}
	if more, stated := k["additionalProperties"]; stated || len(fields)+len(others) == 0 {
		others = append(others, w.typeOf(more, inside))
	}
	switch rest := union(others...); {
	case len(fields) > w.fields:
		members = append(members, indexSignature+w.omit().text)
	case rest.text == never.text:
	case len(fields) > 0: // TypeScript requires the named fields to fit the signature too
		members = append(members, indexSignature+unknown.text)
	default:
		members = append(members, indexSignature+rest.text)
	}
	return objectType(members)
}

type field struct {
	key      string
	schema   gjson.Result
	required bool
}

func (w *writer) fieldsOf(k keywords, at position) []field {
	var fields []field
	places := map[string]int{}
	place := func(name string) *field {
		spelled := key(name)
		if _, known := places[spelled]; !known {
			places[spelled], fields = len(fields), append(fields, field{key: spelled})
		}
		return &fields[places[spelled]]
	}
	if k["properties"].IsObject() {
		for name, schema := range k["properties"].ForEach {
			if !w.isInput || at.depth > 0 || name.Str != protocol.FullResponse {
				place(name.Str).schema = schema
			}
		}
	}
	for _, name := range list(k["required"]) {
		place(name.Str).required = true
	}
	return fields
}

// These keywords are repeated in a field's comment, since a type cannot express them.
var (
	valueTags = []string{"format", "contentEncoding", "default", "minimum", "maximum", "pattern"}
	flagTags  = []string{"deprecated", "readOnly"}
)

func (w *writer) commentOn(schema gjson.Result) string {
	const maxValueBytes = 80
	k := keywordsOf(schema)
	notes := []string{prose(k["description"].Str, w.commentBytes)}
	for _, tag := range slices.Concat(valueTags, flagTags) {
		switch value, stated := k[tag]; {
		case !stated || len(value.Raw) > maxValueBytes:
		case slices.Contains(flagTags, tag):
			if value.Type == gjson.True {
				notes = append(notes, "@"+tag)
			}
		case tag == "default":
			notes = append(notes, "@default "+value.Raw)
		default:
			notes = append(notes, "@"+tag+" "+value.String())
		}
	}
	if ref := k["$ref"].Str; ref != "" && w.resolve(ref) == nil {
		notes = append(notes, "Its schema, "+Abridge(ref, maxValueBytes)+", is missing.")
	}
	return comment(notes...)
}

// list returns the items of an array, up to far more than a declaration has room for.
func list(value gjson.Result) (items []gjson.Result) {
	const maxItems = 10_000
	if value.IsArray() {
		value.ForEach(func(_, item gjson.Result) bool {
			items = append(items, item)
			return len(items) < maxItems
		})
	}
	return items
}

func listOrOne(value gjson.Result) []gjson.Result {
	if value.IsArray() {
		return list(value)
	}
	return value.Array()
}

func distinct(names []gjson.Result) []gjson.Result {
	seen := map[string]bool{}
	return slices.DeleteFunc(names, func(name gjson.Result) (repeated bool) {
		repeated, seen[name.Str] = seen[name.Str], true
		return repeated
	})
}
