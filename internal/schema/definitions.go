package schema

import (
	"encoding/json"
	"fmt"
	"net/url"
	"strings"
	"sync/atomic"
)

// DefinitionPrefix starts a reference to a shared definition.
const DefinitionPrefix = "#/$defs/"

// Definitions are schemas that others share. Each is compiled when a value first reaches it,
// and then serves them all. Definitions are safe for concurrent use; nil has none.
type Definitions struct{ byName map[string]*definition }

type definition struct {
	name     string
	text     json.RawMessage
	others   *Definitions
	compiled atomic.Pointer[Schema]
}

// NewDefinitions returns nil if there are no texts.
func NewDefinitions(texts map[string]json.RawMessage) *Definitions {
	if len(texts) == 0 {
		return nil
	}
	d := &Definitions{byName: make(map[string]*definition, len(texts))}
	for name, text := range texts {
		d.byName[name] = &definition{name: name, text: text, others: d}
	}
	return d
}

// schema compiles the definition on first use. It takes no lock, so concurrent checks may each compile it.
func (d *definition) schema(m *meter) *Schema {
	if compiled := d.compiled.Load(); compiled != nil {
		return compiled
	}
	c := newCompilation(m, false)
	root := map[string]any{"$ref": DefinitionPrefix + url.PathEscape(escapeToken.Replace(d.name))}
	c.embed(root, c.copyInto(root, d), d.others, true)
	c.measure(root)
	compiled, err := c.compile(root)
	if err != nil {
		panic(stop{fmt.Errorf("the definition %q needs mending: %w", d.name, err)})
	}
	compiled.root = compiled.root.Ref
	d.compiled.CompareAndSwap(nil, compiled)
	return d.compiled.Load()
}

// embed puts into root's $defs every definition that node reaches. If lazy is set, one that
// is referred to only as a whole gets a stub, and is not read.
func (c *compilation) embed(root map[string]any, node any, from *Definitions, lazy bool) {
	object, _ := node.(map[string]any)
	if ref, _ := object["$ref"].(string); strings.HasPrefix(ref, DefinitionPrefix) {
		path := PointerTokens(ref)
		switch d, embedded := from.byName[path[1]], definitionsOf(root); {
		case d == nil || embedded[d.name] != nil && c.stubs[d.name] == nil:
		case lazy && len(path) == 2:
			embedded[d.name], c.stubs[d.name] = map[string]any{"title": d.name}, d
		default:
			c.embed(root, c.copyInto(root, d), from, lazy)
		}
	}
	for _, child := range children(node) {
		c.embed(root, child, from, lazy)
	}
}

func (c *compilation) copyInto(root map[string]any, d *definition) any {
	document, err := c.read(d.text)
	if err != nil {
		panic(stop{fmt.Errorf("the definition %q is not valid JSON: %w", d.name, err)})
	}
	delete(c.stubs, d.name)
	definitionsOf(root)[d.name] = document
	return document
}

func definitionsOf(root map[string]any) map[string]any {
	embedded, ok := root["$defs"].(map[string]any)
	if !ok {
		embedded = map[string]any{}
		root["$defs"] = embedded
	}
	return embedded
}

var (
	escapeToken   = strings.NewReplacer("/", "~1", "~", "~0")
	unescapeToken = strings.NewReplacer("~1", "/", "~0", "~")
)

// PointerTokens splits the JSON Pointer in a reference's fragment.
func PointerTokens(ref string) []string {
	_, pointer, _ := strings.Cut(ref, "#")
	tokens := strings.Split(pointer, "/")[1:]
	for i, token := range tokens {
		if plain, err := url.PathUnescape(token); err == nil {
			token = plain
		}
		tokens[i] = unescapeToken.Replace(token)
	}
	return tokens
}
