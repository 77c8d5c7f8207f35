package schema

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/tidwall/gjson"
)

// location is the address that the compiler knows a schema by.
const location = "fermata:///schema"

// The library's compiler takes time that grows with the square of a schema's parts, and
// cannot be stopped everywhere, so a schema is measured first.
const (
	maxSize      = 50_000 // the sum of the subschemas' depths
	maxParts     = 10_000
	maxValues    = 200_000
	maxRefCost   = 5_000_000 // subschemas, multiplied by references, ids and anchors
	maxFootprint = 32 << 20
)

// Estimates of the memory that a schema takes, during or after compiling.
const (
	schemaBytes = 1 << 10
	partBytes   = 800
	valueBytes  = 96
)

var errTooLarge = errors.New("the schema has too many parts or too large patterns, or nests them too deep: simplify it, or share parts through $defs")

// A compilation is the state of compiling one [Schema].
type compilation struct {
	*meter
	schema   *Schema
	limited  bool // the size limits apply; false for a source's shared definitions
	parts    []*jsonschema.Schema
	patterns map[string]*pattern
	stubs    map[string]*definition // by name, the definitions that are only stubs in the document
}

func newCompilation(m *meter, limited bool) *compilation {
	return &compilation{meter: m, limited: limited, schema: &Schema{footprint: schemaBytes}, patterns: map[string]*pattern{}, stubs: map[string]*definition{}}
}

// hold counts bytes that are about to be allocated against the limits.
func (c *compilation) hold(bytes int) {
	if c.schema.footprint += int64(bytes); c.limited && c.schema.footprint > maxFootprint {
		panic(stop{errTooLarge})
	}
	c.spend(2 * bytes)
}

func (c *compilation) read(text []byte) (any, error) {
	values, err := c.scan(text)
	if err != nil {
		return nil, err
	}
	if c.limited && values > maxValues {
		panic(stop{errTooLarge})
	}
	c.hold(len(text) + values*valueBytes)
	return decode(text)
}

// dimensions are what the cost of compiling a document depends on.
type dimensions struct {
	size, parts, pathBytes int
	places                 map[string]bool
}

func (d *dimensions) add(node any, depth, pathBytes int) {
	d.pathBytes += depth // the library builds a path for any value that has an error
	switch node := node.(type) {
	case bool:
		d.addPart(depth, pathBytes)
	case []any:
		for _, item := range node {
			d.add(item, depth+1, pathBytes+4)
		}
	case map[string]any:
		d.addPart(depth, pathBytes)
		for key, member := range node {
			if text, ok := member.(string); ok && (strings.HasPrefix(key, "$") && key != "$comment" || key == "id") {
				d.places[text] = true
			}
			d.add(member, depth+1, pathBytes+3*len(key)+1)
		}
	}
}

func (d *dimensions) addPart(depth, pathBytes int) {
	d.size, d.parts, d.pathBytes = d.size+depth, d.parts+1, d.pathBytes+pathBytes
}

// measure counts the cost of compiling a document against the limits.
func (c *compilation) measure(document any) {
	d := dimensions{places: map[string]bool{}}
	d.add(document, 1, len(location))
	refs := d.parts * len(d.places)
	if c.limited && (d.size > maxSize || d.parts > maxParts || refs > maxRefCost) {
		panic(stop{errTooLarge})
	}
	c.hold(d.parts*partBytes + d.pathBytes)
	c.spend(d.parts*d.parts/2 + 5*refs)
}

func (c *compilation) compile(document any) (*Schema, error) {
	compiler := jsonschema.NewCompiler()
	compiler.DefaultDraft(jsonschema.Draft2020)
	compiler.UseLoader(jsonschema.SchemeURLLoader{}) // the default reads files
	compiler.UseRegexpEngine(func(text string) (jsonschema.Regexp, error) { return c.pattern(text), nil })
	// Register a vocabulary with no keywords, since that is the library's only hook for visiting each subschema.
	compiler.AssertVocabs()
	compiler.RegisterVocabulary(&jsonschema.Vocabulary{URL: "fermata:///parts", Compile: c.prepare})
	if err := compiler.AddResource(location, document); err != nil {
		return nil, explainSchema(err)
	}
	root, err := compiler.Compile(location)
	if err != nil {
		return nil, explainSchema(err)
	}
	c.schema.root = root
	c.findAnchors()
	return c.schema, nil
}

// prepared holds what checks precompute for a subschema. It is stored as the subschema's only extension.
type prepared struct {
	constant      digest
	wrongConstant jsonschema.ErrorKind
	types         []string
	choiceBytes   int // the size of the enum values that an error quotes
	choices       map[digest]bool
	definition    *definition                   // set if the subschema is a stub for a shared definition
	anchors       map[string]*jsonschema.Schema // the dynamic anchors of its resource; "" is the recursive anchor
}

// Validate is never called: the library compiles, and [check] validates.
func (*prepared) Validate(*jsonschema.ValidatorContext, any) {}

func preparedOf(part *jsonschema.Schema) *prepared { return part.Extensions[0].(*prepared) }

func (c *compilation) prepare(current *jsonschema.CompilerContext, _ map[string]any) (jsonschema.SchemaExt, error) {
	c.poll()
	part, p := current.Enqueue(nil), new(prepared)
	c.parts = append(c.parts, part)
	if !strings.HasPrefix(part.Location, location) { // it belongs to a metaschema
		c.hold(partBytes)
	} else if path := PointerTokens(part.Location); len(path) == 2 && path[0] == "$defs" {
		p.definition = c.stubs[path[1]]
	}
	if part.Types != nil {
		p.types = part.Types.ToStrings()
	}
	if part.Const != nil {
		p.constant, p.wrongConstant = c.digest(encode(*part.Const)), plainError("must be "+quote(*part.Const))
	}
	if part.Enum != nil {
		p.choices = make(map[digest]bool, len(part.Enum.Values))
		for i, choice := range part.Enum.Values {
			value := encode(choice)
			if p.choices[c.digest(value)] = true; i < maxChoices {
				p.choiceBytes += len(value.Raw)
			}
		}
	}
	return p, nil
}

func encode(decoded any) gjson.Result {
	text, _ := json.Marshal(decoded) // it came from JSON; package codec would put a json.Number in quotes
	return gjson.ParseBytes(text)
}

// findAnchors gives each subschema the dynamic anchors of its resource, which the library does not export.
func (c *compilation) findAnchors() {
	if !slices.ContainsFunc(c.parts, func(part *jsonschema.Schema) bool { return part.DynamicAnchor != "" || part.RecursiveAnchor }) {
		return
	}
	c.schema.dynamic = true
	resources := map[string]map[string]*jsonschema.Schema{}
	for _, part := range c.parts {
		if part.ID != "" || strings.HasSuffix(part.Location, "#") {
			resources[part.Location] = map[string]*jsonschema.Schema{}
		}
	}
	for _, part := range c.parts {
		resource := part.Location
		for resources[resource] == nil && resource != "" {
			resource = resource[:max(0, strings.LastIndexByte(resource, '/'))]
		}
		anchors := resources[resource]
		preparedOf(part).anchors = anchors
		if anchors != nil && part.DynamicAnchor != "" {
			anchors[part.DynamicAnchor] = part
		}
		if part.RecursiveAnchor && part.Location == resource {
			anchors[""] = part
		}
	}
}

func children(node any) []any {
	if object, ok := node.(map[string]any); ok {
		return slices.Collect(maps.Values(object))
	}
	array, _ := node.([]any)
	return array
}
