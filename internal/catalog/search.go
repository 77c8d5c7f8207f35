package catalog

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strings"

	"github.com/fermata/fermata/internal/catalog/search"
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
			page.Sources = append(page.Sources, v.status(s.source, s.alias, 0))
		}
	}
	query := search.Query{Text: strings.TrimSpace(options.Query), Limit: cmp.Or(options.Limit, defaultSearchResults)}
	if query.Text == "" || query.Text == "*" {
		if options.Source == "" {
			sources = append(sources, v.registered()...)
		}
		page.Tools = v.firstTools(sources, query.Limit)
		return page, nil
	}
	var segments []*segment
	if options.Source == "" {
		segments = v.catalog.server.registered.segments(v.caller.User)
	}
	embeddings, names := v.catalog.server.embeddings.Load(), v.parseName(query.Text)
	parts := make([]search.Part, 0, len(sources)+len(segments))
	for _, s := range sources {
		part := search.Part{Index: s.words(), Visible: v.shown(s.toolset), Vectors: embeddings.of(s.toolset)}
		names.mark(&part, s, 0)
		parts = append(parts, part)
	}
	for _, group := range segments {
		parts = append(parts, v.partOf(group, names))
	}
	query.Vector = embeddings.ofQuery(ctx, query.Text)
	for _, hit := range search.Rank(query, parts) {
		var summary protocol.ToolSummary
		if hit.Part < len(sources) {
			summary = sources[hit.Part].summary(sources[hit.Part].entries[hit.Document])
		} else {
			entry := segments[hit.Part-len(sources)].entries[hit.Document]
			summary = aliased{alias: Alias(entry.Namespace)}.summary(entry)
		}
		summary.Score = math.Ceil(float64(hit.Score)*1000) / 1000
		page.Tools = append(page.Tools, summary)
	}
	return page, nil
}

func (v View) firstTools(sources []aliased, limit int) []protocol.ToolSummary {
	tools := []protocol.ToolSummary{}
	for _, s := range sources {
		for _, entry := range v.visible(s.source) {
			if tools = append(tools, s.summary(entry)); len(tools) == limit {
				return tools
			}
		}
	}
	return tools
}

// partOf returns a segment to search, hiding the sources that are unregistered or not for this caller.
func (v View) partOf(group *segment, names queryName) search.Part {
	part := search.Part{Index: group.words(), Visible: slices.Clone(v.shown(group.toolset))}
	first, configured := 0, v.catalog.server.current.Load()
	for _, s := range group.members {
		if v.reaches(s, configured) {
			names.mark(&part, aliased{s.alias, s}, first)
		} else {
			clear(part.Visible[first:][:len(s.entries)])
		}
		first += len(s.entries)
	}
	return part
}

// queryName is a query read as a name: that of a tool alone, or with its source.
type queryName struct{ whole, source, tool string }

func (v View) parseName(query string) queryName {
	source, tool, _ := v.split(query)
	return queryName{whole: query, source: source, tool: tool}
}

// mark notes the tools of s that the query names. They start at position first of part.
func (n queryName) mark(part *search.Part, s aliased, first int) {
	names := []string{n.whole, n.tool}
	if !s.isCalled(n.source) {
		names = names[:1]
	}
	for _, name := range names {
		if entry, ok := s.tools.find(name); ok && part.Visible[first+entry.position] {
			part.Named = append(part.Named, first+entry.position)
		}
	}
}
