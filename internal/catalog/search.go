package catalog

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/fermata/fermata/internal/catalog/search"
	"github.com/fermata/fermata/internal/schema"
	"github.com/fermata/fermata/protocol"
)

const defaultSearchResults = 10

// Search returns the tools that best answer a query, or the first tools for an empty one.
func (v View) Search(ctx context.Context, options protocol.SearchOptions) (*protocol.ToolPage, error) {
	if err := options.Validate(); err != nil {
		return nil, err
	}
	sources, err := v.scope(ctx, options.Source)
	if err != nil {
		return nil, err
	}
	page := &protocol.ToolPage{Tools: []protocol.ToolSummary{}}
	for _, s := range sources {
		if s.absent() {
			page.Sources = append(page.Sources, s.status(s.alias, 0))
		}
	}
	query := search.Query{Text: strings.TrimSpace(options.Query), Limit: cmp.Or(options.Limit, defaultSearchResults)}
	if query.Text == "" || query.Text == "*" {
		for _, s := range sources {
			visible := v.visible(s.source)
			for _, entry := range visible[:min(len(visible), query.Limit-len(page.Tools))] {
				page.Tools = append(page.Tools, s.summary(entry))
			}
		}
		return page, nil
	}
	meanings := v.catalog.server.meanings.Load()
	parts := make([]search.Part, len(sources))
	for i, s := range sources {
		parts[i] = v.part(s, query.Text)
		parts[i].Vectors = meanings.of(s.toolset)
	}
	query.Vector = meanings.ofQuery(ctx, query.Text)
	for _, hit := range search.Rank(query, parts) {
		s := sources[hit.Part]
		summary := s.summary(s.entries[hit.Document])
		summary.Score = math.Ceil(float64(hit.Score)*1000) / 1000
		page.Tools = append(page.Tools, summary)
	}
	return page, nil
}

func (v View) part(s aliased, query string) search.Part {
	part := search.Part{Index: s.words(), Visible: v.shown(s.source)}
	names := []string{query}
	if source, name, _ := v.split(query); s.isCalled(source) {
		names = append(names, name)
	}
	for _, name := range names {
		if entry, ok := s.tools.find(name); ok && part.Visible[entry.position] {
			part.Named = append(part.Named, entry.position)
		}
	}
	return part
}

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
	return search.Document{
		Source:         e.Namespace,
		Name:           e.Name,
		Description:    e.Description,
		Tags:           strings.Join(slices.Concat(e.Keywords, e.Metadata.Tags, []string{e.Metadata.Category}), " "),
		Parameters:     strings.Join(p.names, " "),
		ParameterNotes: strings.Join(p.notes, " "),
	}
}

const maxParameterSteps = 500

// parameters collects the words of an input schema's own properties.
type parameters struct {
	entry        *Entry
	names, notes []string
	stepsLeft    int // since references may form a ring
}

func (p *parameters) collect(node gjson.Result, depth int) {
	if p.stepsLeft--; p.stepsLeft < 0 || !node.IsObject() {
		return
	}
	for keyword, value := range node.ForEach {
		switch keyword.Str {
		case "$ref":
			p.collect(gjson.ParseBytes(p.entry.Definitions[strings.TrimPrefix(value.Str, schema.DefinitionPrefix)]), depth)
		case "allOf", "anyOf", "oneOf":
			for _, part := range value.ForEach {
				p.collect(part, depth)
			}
		case "items":
			p.collect(value, depth)
		case "description", "enum":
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
