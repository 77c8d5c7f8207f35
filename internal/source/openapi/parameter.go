package openapi

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/fermata/fermata/internal/outbound"
)

// The places of a parameter.
const (
	inPath   = "path"
	inQuery  = "query"
	inHeader = "header"
	inCookie = "cookie"

	inWholeQuery = "querystring" // a kind of inQuery
)

// places is in order of priority: of parameters with the same name, the first keeps it and the others get a prefix.
var places = []string{inPath, inQuery, inHeader, inCookie}

const idempotencyHeader = "Idempotency-Key"

// A parameter is an argument that goes outside the body.
type parameter struct {
	key string // in the arguments
	in  string
	style
	preset *node // sent if the argument is left out; may be nil
	rooted bool  // as in [variable]
}

// addParameters adds an operation's parameters to its plan and its input schema.
func (l *loader) addParameters(op *operation, input *node, t template, declared []*node) error {
	declared = moveToQuery(l.withVersion(declared), t.queried)
	for _, v := range t.variables {
		if !slices.ContainsFunc(declared, func(p *node) bool { return placeOf(p) == inPath && p.str("name") == v.name }) {
			declared = append(declared, newObject().set("name", newString(v.name)).set("in", newString(inPath)).
				set("schema", newObject().set("type", newStrings("string", "number"))))
		}
	}
	slices.SortStableFunc(declared, func(a, b *node) int { return slices.Index(places, placeOf(a)) - slices.Index(places, placeOf(b)) })
	for _, from := range declared {
		name, in := from.str("name"), placeOf(from)
		switch {
		case name == "" || !slices.Contains(places, in):
			return fmt.Errorf("the parameter %q needs a name, and an \"in\" that is one of %q", name, places)
		case (in == inHeader || in == inCookie) && !httpguts.ValidHeaderFieldName(name):
			return fmt.Errorf("%q cannot be the name of a %s", name, in)
		case in == inHeader && strings.EqualFold(name, idempotencyHeader):
			op.idempotent = true
			continue
		case op.supplies(in, name), in == inPath && t.variable(name) == nil:
			continue
		}
		l.addParameter(op, input, from, t.variable(name))
	}
	return nil
}

// addParameter adds the parameter from. v is the path's variable of the same name, or nil.
func (l *loader) addParameter(op *operation, input, from *node, v *variable) {
	name, in := from.str("name"), placeOf(from)
	p := parameter{key: name, in: in, style: styleOf(name, in, from), preset: l.presetOf(op, from)}
	for isTaken(input, p.key) {
		p.key = in + "_" + p.key
	}
	declared := from.get("schema")
	for contentType, media := range l.contentOf(from).members() {
		declared, p.json = media.get("schema"), strings.Contains(contentType, "json")
		if from.str("in") == inWholeQuery && outbound.MediaType(contentType) != mediaForm {
			p.kind = styleWholeQuery
		}
	}
	schema, required := described(l.schemas.translate(declared), from), in == inPath || from.flag("required")
	_, fixed := op.fixed(name)
	switch {
	case in == inPath && v.spans:
		p.kind, p.keep, p.rooted = styleSegments, "/", v.rooted
		if v.glob != "" {
			schema.set("pattern", newString("^"+v.pattern()+"$"))
		}
	case in == inPath && l.schemas.hasOnlyReadOnly(declared): // .NET describes a version string as an object with read-only fields
		schema = described(anyOf([]*node{newSchema("string"), schema.without("description")}), schema)
	case in == inQuery && fixed:
		p.preset, required, op.revised = nil, false, true
	case l.repeatsCredentials(op, name, from):
		p.preset, required, schema = nil, false, markUnneeded(schema)
	}
	op.revised = op.revised || p.preset != nil || p.kind == "cookie" || p.repeatsLists() && l.schemas.mayBeObject(declared)
	addProperty(input, p.key, schema.set("default", p.preset), required && p.preset == nil)
	op.parameters = append(op.parameters, p)
}

// moveToQuery turns the parameters used in a template's query, as in ?q={text}, into query parameters (here named q).
func moveToQuery(declared []*node, queried map[string]string) []*node {
	declared = slices.Clone(declared)
	for i, p := range declared {
		if name, ok := queried[p.str("name")]; ok && (placeOf(p) == inPath || placeOf(p) == inQuery) {
			declared[i] = p.without().set("name", newString(name)).set("in", newString(inQuery))
		}
	}
	return declared
}

func placeOf(parameter *node) string {
	if parameter.str("in") == inWholeQuery {
		return inQuery
	}
	return strings.ToLower(parameter.str("in"))
}

func (op *operation) parameterKeys() (keys []string) {
	for _, p := range op.parameters {
		keys = append(keys, p.key)
	}
	return keys
}

// described gives a schema the description of the parameter or body that it belongs to.
func described(schema, owner *node) *node {
	if text := cmp.Or(owner.str("description"), schema.str("description")); text != "" {
		schema.set("description", newString(text))
	}
	return schema
}

// managedHeaders are set by the HTTP client or by Fermata, never by a script, even if a document declares them.
var managedHeaders = []string{
	"Accept", "Accept-Encoding", "Authorization", "Connection", "Content-Length", "Content-Type", "Host",
	"Proxy-Authorization", "Te", "Trailer", "Transfer-Encoding", "Upgrade",
}

// methodHeaders make many servers run another method than the request's own.
var methodHeaders = []string{"X-Http-Method", "X-Http-Method-Override", "X-Method-Override"}

// supplies reports whether Fermata sets a parameter itself, so that a script cannot.
func (op *operation) supplies(in, name string) bool {
	header := http.CanonicalHeaderKey(name)
	managed := slices.Contains(managedHeaders, header) || op.read && slices.Contains(methodHeaders, header)
	return in == inHeader && (managed || op.header[header] != nil) || op.credentials.occupy(in, name)
}
