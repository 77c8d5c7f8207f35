package catalog

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/fermata/fermata/internal/catalog/search"
	"github.com/fermata/fermata/internal/schema"
	"github.com/fermata/fermata/protocol"
)

func indexWords(entries []*Entry) *search.Index {
	documents := make([]search.Document, len(entries))
	for i, entry := range entries {
		documents[i] = entry.document()
	}
	return search.NewIndex(documents)
}

func (e *Entry) document() search.Document {
	p := parameters{entry: e, stepsLeft: maxParameterSteps}
	p.collect(gjson.ParseBytes(e.InputSchema), 0)
	returns, many := e.resultType(gjson.ParseBytes(e.OutputSchema), 0)
	return search.Document{
		Source:         e.Namespace,
		Name:           e.Name,
		Description:    e.Description,
		Tags:           strings.Join(slices.Concat(e.Keywords, e.Metadata.Tags, []string{e.Metadata.Category}), " "),
		Parameters:     strings.Join(p.names, " "),
		ParameterNotes: strings.Join(p.notes, " "),
		Choices:        strings.Join(p.choices, " "),
		Route:          e.Route,
		Effect:         string(e.Metadata.OperationType),
		Returns:        returns,
		Many:           many,
	}
}

// definition returns the shared schema that a $ref points at, and its name.
func (e *Entry) definition(ref string) (name string, target gjson.Result) {
	name = strings.TrimPrefix(ref, schema.DefinitionPrefix)
	return name, gjson.ParseBytes(e.Definitions[name])
}

// resultType returns the name of what a schema describes, and whether it is a list or a page of those.
func (e *Entry) resultType(node gjson.Result, depth int) (name string, many bool) {
	const maxDepth, maxPageFields = 4, 6
	if depth == maxDepth || !node.IsObject() {
		return "", false
	}
	keywords := node.Map()
	if ref := keywords["$ref"].Str; ref != "" {
		own, target := e.definition(ref)
		if name, many = e.resultType(target, depth+1); many {
			return name, true
		}
		return own, false
	}
	if items, isList := keywords["items"]; isList {
		name, _ = e.resultType(items, depth+1)
		return name, true
	}
	if fields := keywords["properties"].Map(); len(fields) <= maxPageFields && !fields["id"].Exists() {
		for _, field := range keywords["properties"].ForEach {
			if field.Get("items").Exists() {
				return e.resultType(field, depth+1)
			}
		}
	}
	return "", false
}

const maxParameterSteps = 500

// parameters collects the words of an input schema's own properties.
type parameters struct {
	entry                 *Entry
	names, choices, notes []string
	stepsLeft             int // bounds the walk, since references may form a cycle
}

func (p *parameters) collect(node gjson.Result, depth int) {
	if p.stepsLeft--; p.stepsLeft < 0 || !node.IsObject() {
		return
	}
	for keyword, value := range node.ForEach {
		switch keyword.Str {
		case "$ref":
			_, target := p.entry.definition(value.Str)
			p.collect(target, depth)
		case "allOf", "anyOf", "oneOf":
			for _, part := range value.ForEach {
				p.collect(part, depth)
			}
		case "items":
			p.collect(value, depth)
		case "enum":
			p.choices = append(p.choices, value.Raw)
		case "description":
			p.notes = append(p.notes, value.String())
		case "properties":
			for name, property := range value.ForEach {
				if depth > 0 {
					p.notes = append(p.notes, name.Str)
				} else if name.Str != protocol.FullResponse {
					p.names = append(p.names, name.Str)
					p.collect(property, depth+1)
				}
			}
		}
	}
}
