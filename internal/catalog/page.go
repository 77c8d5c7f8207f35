package catalog

import (
	"cmp"
	"context"
	"encoding/base64"
	"slices"
	"strings"

	"github.com/fermata/fermata/internal/catalog/typescript"
	"github.com/fermata/fermata/protocol"
)

const (
	defaultPageSize = 100
	maxSummaryBytes = 300
)

// A listing names only this many registered sources, since it may go into a model's context.
const (
	maxListedRegistered      = 50
	maxListedRegisteredTools = 200
)

// firstListed returns as many of the registered sources as a listing may name.
func firstListed(registered []aliased) []aliased {
	tools := 0
	for i, s := range registered {
		if i == maxListedRegistered || tools >= maxListedRegisteredTools {
			return registered[:i]
		}
		tools += len(s.entries)
	}
	return registered
}

// Page lists tools in the order of their names, with the state of their sources.
func (v View) Page(ctx context.Context, params protocol.ToolListParams) (*protocol.ToolPage, error) {
	if err := params.Validate(); err != nil {
		return nil, err
	}
	// A cursor is the last name given, so it keeps its place while tools come and go.
	last, err := base64.RawURLEncoding.DecodeString(params.Cursor)
	lastSource, lastTool, isName := strings.Cut(string(last), ".")
	if params.Cursor != "" && (err != nil || !isName) {
		return nil, protocol.Errorf(protocol.CodeInvalidParams, "cursor is not one that a listing of tools gave").
			WithHint("Pass the last page's nextCursor as it is, or leave cursor out to start again.")
	}
	sources, err := v.scope(ctx, params.Source)
	if err != nil {
		return nil, err
	}
	page := &protocol.ToolPage{Tools: []protocol.ToolSummary{}}
	var registered []aliased
	if params.Source == "" {
		registered = v.showing(v.registered())
	}
	listed := firstListed(registered)
	for _, s := range slices.Concat(sources, listed) {
		page.Sources = append(page.Sources, v.status(s.source, s.alias, len(v.visible(s.source))))
	}
	page.MoreSources = len(registered) - len(listed)
	sources = append(sources, registered...)
	slices.SortFunc(sources, byAlias)
	limit := cmp.Or(params.Limit, defaultPageSize)
	for _, s := range sources {
		if s.alias < lastSource {
			continue
		}
		for _, entry := range v.visible(s.source) {
			if cmp.Or(cmp.Compare(s.alias, lastSource), cmp.Compare(entry.Alias, lastTool)) <= 0 {
				continue
			}
			if len(page.Tools) == limit {
				page.NextCursor = base64.RawURLEncoding.EncodeToString([]byte(page.Tools[limit-1].Name))
				return page, nil
			}
			page.Tools = append(page.Tools, s.summary(entry))
		}
	}
	return page, nil
}

func (s aliased) summary(entry *Entry) protocol.ToolSummary {
	return protocol.ToolSummary{
		Name:          s.alias + "." + entry.Alias,
		Description:   typescript.Abridge(entry.Description, maxSummaryBytes),
		OperationType: entry.Metadata.Operation(),
	}
}
