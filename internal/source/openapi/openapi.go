// Package openapi turns an OpenAPI 2.0, 3.0 or 3.1 document into a source of tools.
//
// Each operation becomes a tool that takes one flat object. A flaw in the document costs
// only the operation or schema that it is in, and is logged. Once loaded, a source keeps
// its schemas as bytes and a small plan for each request, and nothing of the document.
// Sending, retrying and secrecy belong to package outbound.
package openapi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"

	"github.com/fermata/fermata/internal/outbound"
	"github.com/fermata/fermata/protocol"
)

// Options describe a source. Name, Location and Client are required.
type Options struct {
	Name     string
	Location string // a file's path, or an http or https URL
	// BaseURL replaces every server that the document names.
	BaseURL string
	Auth    outbound.Auth
	// Headers go with every request. A script cannot change them.
	Headers  map[string]string
	Approval protocol.ApprovalMode // default: writes
	Client   *outbound.Client
	Logger   *slog.Logger // default: slog.Default
}

// Load reads a document and returns its operations as tools.
func Load(ctx context.Context, options Options) (protocol.Source, error) {
	source, err := load(ctx, &options)
	if err != nil {
		return protocol.Source{}, fmt.Errorf("source %q: %w", options.Name, err)
	}
	return source, nil
}

// A loader holds what the operations of one document share while they are read.
type loader struct {
	*document
	options *Options
	log     *slog.Logger
	header  http.Header
	schemas *schemas
}

func load(ctx context.Context, options *Options) (protocol.Source, error) {
	source := protocol.Source{Name: options.Name, Approval: cmp.Or(options.Approval, protocol.ApproveWrites)}
	if err := options.validate(); err != nil {
		return source, err
	}
	options.Auth.Secrets = slices.Concat(options.Auth.Secrets, options.secretHeaders())
	d, err := openDocument(ctx, options)
	if err != nil {
		return source, err
	}
	log := cmp.Or(options.Logger, slog.Default()).With("source", options.Name)
	l := &loader{document: d, options: options, log: log, header: options.header(), schemas: newSchemas(d, log)}
	if l.isSwagger() {
		l.upgradeRoot()
	}
	if _, err := l.auth(nil); err != nil {
		return source, err
	}
	endpoints := l.endpoints()
	// A document may name servers only in its operations.
	base, err := l.server(append([]*node{l.root}, firstScopes(endpoints)...)...)
	if err != nil {
		return source, err
	}
	source.Destination = display(base)
	for _, e := range endpoints {
		tool, err := l.tool(e)
		if err != nil {
			log.Warn("skipped an operation", "operation", e.label(), "error", err)
			continue
		}
		source.Tools = append(source.Tools, tool)
	}
	if len(source.Tools) == 0 {
		log.Warn("the document has no usable operations under paths")
	}
	source.Definitions = l.schemas.definitions
	return source, ctx.Err()
}

// An endpoint is an operation where the document has it.
type endpoint struct {
	name, method, path  string
	operation, pathItem *node
}

func (e endpoint) label() string { return strings.ToLower(e.method) + " " + e.path }

// scopes are the places that can say something of an operation, the nearest first.
func (e endpoint) scopes() []*node { return []*node{e.operation, e.pathItem} }

func firstScopes(endpoints []endpoint) []*node {
	if len(endpoints) == 0 {
		return nil
	}
	return endpoints[0].scopes()
}

var methods = []string{"GET", "HEAD", "OPTIONS", "POST", "PUT", "PATCH", "DELETE", "TRACE"}

// endpoints lists the operations, each under a name of its own.
func (l *loader) endpoints() []endpoint {
	var all []endpoint
	labels, uses := map[string]bool{}, map[string]int{}
	for path, item := range l.root.get("paths").members() {
		item, err := l.resolve(item)
		if err != nil {
			l.log.Warn("skipped a path", "path", path, "error", err)
		}
		for method, operation := range item.members() {
			e := endpoint{method: strings.ToUpper(method), path: path, pathItem: item}
			if !slices.Contains(methods, e.method) || strings.HasPrefix(path, "x-") {
				continue
			}
			if e.operation, err = l.resolve(operation); err == nil && (labels[e.label()] || !e.operation.is(kindObject)) {
				err = errors.New("it is empty, or is given twice")
			}
			if err != nil {
				l.log.Warn("skipped an operation", "operation", e.label(), "error", err)
				continue
			}
			e.name = cmp.Or(strings.TrimSpace(e.operation.str("operationId")), e.label())
			labels[e.label()] = true
			uses[e.name]++
			all = append(all, e)
		}
	}
	for i, e := range all {
		if uses[e.name] > 1 {
			all[i].name = e.label()
			l.log.Warn("an operationId is not unique, so the tool is named after its path", "operationId", e.name, "tool", e.label())
		}
	}
	return all
}
