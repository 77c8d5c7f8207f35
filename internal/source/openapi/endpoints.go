package openapi

import (
	"cmp"
	"errors"
	"iter"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// An endpoint is an operation together with its method, path and server in the document.
type endpoint struct {
	name, method, path  string
	operation, pathItem *node
	parameters          []*node  // including those inherited from the path item
	server              *url.URL // nil if there is no usable server
	broken              error    // why its server or its parameters cannot be read
	template            template
	route               *route
}

func (e endpoint) label() string { return strings.ToLower(e.method) + " " + e.path }

// scopes returns the nodes from which an operation takes its settings, the most specific first.
func (e endpoint) scopes() []*node { return []*node{e.operation, e.pathItem} }

// methods are the HTTP methods that have their own key in a path item. Others are under additionalOperations.
var methods = []string{"GET", "HEAD", "OPTIONS", "QUERY", "POST", "PUT", "PATCH", "DELETE", "TRACE"}

// safeMethods change nothing, according to their standards.
var safeMethods = []string{"GET", "HEAD", "OPTIONS", "QUERY", "PROPFIND", "REPORT", "SEARCH"}

// endpoints lists the operations, each with a unique name.
func (l *loader) endpoints() []endpoint {
	var all []endpoint
	labels, uses := map[string]bool{}, map[string]int{}
	for path, item := range l.paths() {
		for method, operation := range l.operations(path, item) {
			e := endpoint{method: method, path: path, pathItem: item}
			var err error
			switch e.operation, err = l.resolve(operation); {
			case err != nil:
			case labels[e.label()] || !e.operation.is(kindObject):
				err = errors.New("it is empty, or is given twice")
			case !httpguts.ValidHeaderFieldName(method) || strings.EqualFold(method, http.MethodConnect):
				err = errors.New("its method cannot be sent")
			}
			if err != nil {
				l.log.Warn("skipped an operation", "operation", e.label(), "error", err)
				continue
			}
			e.name = cmp.Or(strings.TrimSpace(e.operation.str("operationId")), e.label())
			e.server, e.broken = l.server(e.operation, item, l.root)
			e.parameters, err = l.parametersOf(e)
			e.broken = cmp.Or(e.broken, err)
			e.template = parseTemplate(l.restorePlus(path), e.parameters)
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

// paths yields the path items, including Azure's x-ms-paths, which differ only in their query.
func (l *loader) paths() iter.Seq2[string, *node] {
	return func(yield func(string, *node) bool) {
		for _, key := range []string{"paths", "x-ms-paths"} {
			for path, item := range l.root.get(key).members() {
				if strings.HasPrefix(path, "x-") {
					continue
				}
				item, err := l.resolve(item)
				if err != nil {
					l.log.Warn("skipped a path", "path", path, "error", err)
				} else if !yield(path, item) {
					return
				}
			}
		}
	}
}

// operations yields the operations of one path item, keyed by HTTP method.
func (l *loader) operations(path string, item *node) iter.Seq2[string, *node] {
	found := newObject()
	add := func(method string, operation *node) {
		if slices.Contains(methods, strings.ToUpper(method)) {
			method = strings.ToUpper(method)
		}
		found.keys, found.items = append(found.keys, method), append(found.items, operation)
	}
	for key, value := range item.members() {
		switch {
		case slices.Contains(methods, strings.ToUpper(key)):
			add(key, value)
		case key == "additionalOperations" || key == "x-oai-additionalOperations":
			for method, operation := range value.members() {
				add(method, operation)
			}
		case value.get("responses") != nil: // such as x-amazon-apigateway-any-method
			l.log.Warn("skipped an operation", "operation", key+" "+path, "error", "OpenAPI has no such method: put it under additionalOperations")
		}
	}
	return found.members()
}

func (l *loader) parametersOf(e endpoint) (parameters []*node, err error) {
	for _, p := range slices.Concat(e.operation.get("parameters").list(), e.pathItem.get("parameters").list()) {
		if p, err = l.resolve(p); err != nil {
			return nil, err
		}
		if p.is(kindObject) && !slices.ContainsFunc(parameters, sameParameter(p)) {
			parameters = append(parameters, p)
		}
	}
	return parameters, nil
}

func sameParameter(p *node) func(*node) bool {
	return func(q *node) bool { return q.str("name") == p.str("name") && q.str("in") == p.str("in") }
}
