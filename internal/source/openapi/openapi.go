// Package openapi turns an OpenAPI 2.0 or 3.x document into a source of tools.
//
// Each operation becomes a tool that takes one flat object. A flaw in the document costs
// only the operation or schema that it is in, and is logged. Once loaded, a source keeps
// its schemas as bytes and a small plan for each request, and nothing of the document.
// Sending, retrying and secrecy belong to package outbound.
package openapi

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"

	"github.com/fermata/fermata/internal/catalog"
	"github.com/fermata/fermata/internal/outbound"
	"github.com/fermata/fermata/protocol"
)

// A loader holds what the operations of one document share while they are read.
type loader struct {
	*document
	options  *Options
	log      *slog.Logger
	header   http.Header
	schemas  *schemas
	routes   *routes
	common   []*node // see commonParameters
	linkable map[*route]*linkable
	given    *givenLinks
	schemes  map[string]outbound.Auth // Options.Schemes, each placed where the document says
	unmet    []string                 // operations whose security schemes have no credentials
	accounts outbound.Accounts        // nil without OAuth
}

// Load reads a document and returns its operations as tools.
func Load(ctx context.Context, options Options) (catalog.Source, error) {
	source := catalog.Source{Name: options.Name, Destination: Destination(options), Approval: protocol.ApproveWrites, ChecksResults: true}
	l, err := newLoader(ctx, &options)
	if err != nil {
		return source, err
	}
	endpoints := l.endpoints() // named before they are filtered, so that a filter renames nothing
	if err := l.checkServers(endpoints); err != nil {
		return source, err
	}
	if options.OAuth != nil {
		if l.accounts, err = options.OAuth.Accounts(l.destinations(endpoints), l.oauthSchemes()); err != nil {
			return source, err
		}
	}
	l.routes = &routes{guarded: map[string][]*route{}}
	for i, e := range endpoints {
		endpoints[i].route = l.routes.add(e, l.metadata(e))
	}
	l.common = l.commonParameters(endpoints)
	l.linkable, l.given = map[*route]*linkable{}, newGivenLinks()
	if endpoints, err = l.filter(endpoints); err != nil {
		return source, err
	}
	for _, e := range endpoints {
		tool, err := l.tool(e)
		if err != nil {
			l.log.Warn("skipped an operation", "operation", e.label(), "error", err)
			continue
		}
		source.Tools = append(source.Tools, tool)
	}
	if len(source.Tools) == 0 {
		l.log.Warn("the source has no tools: no operation under paths is usable and passes the filters")
	}
	if l.unmet != nil {
		l.log.Warn("some operations need security schemes that have no credentials", "count", len(l.unmet), "first", l.unmet[0])
	}
	source.Definitions, source.Fetch = l.schemas.definitions, l.fetch(source.Tools)
	return source, ctx.Err()
}

func newLoader(ctx context.Context, options *Options) (*loader, error) {
	header, err := options.prepare()
	if err != nil {
		return nil, err
	}
	d, err := openDocument(ctx, options, header)
	if err != nil {
		return nil, err
	}
	log := cmp.Or(options.Logger, slog.Default()).With("source", options.Name)
	l := &loader{document: d, options: options, log: log, header: header}
	if l.isSwagger() {
		l.upgradeRoot()
	}
	l.schemas = newSchemas(d, log)
	return l, l.readSchemes()
}
