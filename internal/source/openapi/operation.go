package openapi

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/outbound"
	"github.com/fermata/fermata/internal/source/fingerprint"
	"github.com/fermata/fermata/protocol"
)

// An operation is the plan for turning a tool's arguments into a request. It never changes once loaded.
type operation struct {
	accounts outbound.Accounts // nil unless the operation uses the caller's token
	scopes   []string

	client      *outbound.Client
	credentials credentials
	header      http.Header // shared by the source
	route       *route
	routes      *routes     // of the whole document
	given       *givenLinks // shared by the source
	method      string
	read        bool
	idempotent  bool
	accept      string
	expectsJSON bool
	origin      url.URL  // with any fixed query
	path        []string // alternates escaped text (even indexes) and variable names (odd)
	parameters  []parameter
	body        *body // nil if there is none
	// revised says that releases from before fingerprints built a different request from the same
	// arguments. An approval that one of them stored must then be asked for again.
	revised bool
}

// An argument is a member of the object that a tool is called with.
type argument struct {
	key   string
	value json.RawMessage
}

func (op *operation) setAddress(base *url.URL, t template) {
	op.origin = url.URL{Scheme: base.Scheme, Host: base.Host, RawQuery: strings.Trim(base.RawQuery+"&"+escape(t.query, "%&=+,:/"), "&")}
	for i, text := range t.texts {
		if i == 0 {
			text = strings.TrimSuffix(base.EscapedPath(), "/") + "/" + strings.TrimPrefix(text, "/")
		} else {
			op.path = append(op.path, t.variables[i-1].name)
		}
		op.path = append(op.path, escape(text, "/%!$&'()*+,;=:@"))
	}
	op.revised = op.revised || t.dialect
}

// fingerprint hashes everything that affects the request for given arguments. It uses the path's template and not the full
// path, since the server's base path may hold a credential.
func (op *operation) fingerprint(template, fixed string) string {
	var places []string
	for _, p := range op.parameters {
		places = append(places, fingerprint.Of(p.key, p.in, p.fingerprint()))
		if p.preset != nil {
			places = append(places, fingerprint.Of(p.key, string(p.preset.encode())))
		}
		if p.rooted {
			places = append(places, fingerprint.Of(p.key))
		}
	}
	if op.body != nil {
		places = append(places, op.body.fingerprints()...)
	}
	slices.Sort(places)
	digest := fingerprint.Of(append(places, op.method, template, fixed)...)
	if op.revised {
		return digest + protocol.Revised
	}
	return digest
}

func (op *operation) checkRedirect(method string, target *url.URL) error {
	return op.routes.check(op.route, method, target)
}

// rehearse checks the arguments by building the request, without sending it.
func (op *operation) rehearse(args json.RawMessage) error {
	_, _, err := op.parse(args)
	return err
}

func (op *operation) call(ctx context.Context, call *protocol.Invocation) (json.RawMessage, error) {
	request, full, err := op.parse(call.Arguments)
	if err != nil {
		return nil, protocol.AsError(err, protocol.CodeInvalidArguments)
	}
	return op.send(ctx, call, request, full)
}

func (op *operation) send(ctx context.Context, call *protocol.Invocation, request *outbound.Request, full bool) (json.RawMessage, error) {
	if op.idempotent && call.IdempotencyKey != "" {
		request.Header.Set(idempotencyHeader, call.IdempotencyKey)
	}
	if op.accounts != nil {
		request.Account = op.accounts.For(call, op.scopes)
	}
	response, err := op.client.Do(ctx, request)
	if err != nil {
		return nil, err
	}
	value, err := response.Value()
	op.noteLinks(call, response, value)
	if err != nil || !full {
		return value, err
	}
	return codec.Marshal(struct {
		Status  int               `json:"status"`
		Headers map[string]string `json:"headers"`
		Body    json.RawMessage   `json:"body"`
	}{response.Status, response.Headers(), value})
}

// parse builds the request for the arguments. full reports whether they ask for the whole reply.
func (op *operation) parse(args json.RawMessage) (request *outbound.Request, full bool, err error) {
	var arguments []argument
	err = codec.EachMember(args, func(key string, value []byte) { arguments = append(arguments, argument{key, value}) })
	if err != nil {
		return nil, false, err
	}
	arguments, flag := take(arguments, protocol.FullResponse)
	request, err = op.request(arguments)
	return request, string(flag) == "true", err
}

// take removes an argument and returns its value, which is nil if it is not there.
func take(arguments []argument, key string) (rest []argument, value json.RawMessage) {
	i := slices.IndexFunc(arguments, func(a argument) bool { return a.key == key })
	if i < 0 {
		return arguments, nil
	}
	value = arguments[i].value
	return slices.Delete(arguments, i, i+1), value
}

// A draft is a request while its parameters are being placed.
type draft struct {
	path    []string
	query   []string
	cookies []string
	header  http.Header
	spans   bool // a value in the path has several segments
}

func (op *operation) request(arguments []argument) (*outbound.Request, error) {
	d := draft{path: slices.Clone(op.path), header: http.Header{"Accept": {op.accept}}}
	for _, p := range op.parameters {
		value := nullNode
		var text json.RawMessage
		if arguments, text = take(arguments, p.key); text != nil {
			var err error
			if value, err = parseJSON(text, nil); err != nil {
				return nil, err
			}
		}
		if value.is(kindNull) && p.preset != nil {
			value = p.preset
		}
		if err := op.place(&d, p, value); err != nil {
			return nil, err
		}
	}
	request := &outbound.Request{Method: op.method, Header: d.header, Read: op.read, ExpectsJSON: op.expectsJSON, CheckRedirect: op.checkRedirect, Credentials: op.credentials}
	maps.Copy(d.header, op.header)
	if d.cookies != nil {
		d.header.Set("Cookie", strings.Join(slices.Concat(d.header["Cookie"], d.cookies), "; "))
	}
	if op.body != nil {
		if err := op.body.write(request, arguments); err != nil {
			return nil, err
		}
	}
	var err error
	if request.URL, err = op.address(&d); err != nil {
		return nil, err
	}
	if d.spans && slices.ContainsFunc(strings.Split(request.URL.EscapedPath(), "/"), isDotSegment) { // as in {+name}.{type}
		return nil, errors.New(`these values would put "." or ".." between the slashes of the path`)
	}
	if op.read {
		err = op.routes.checkOwn(op.route, request.URL)
	}
	if err == nil && d.spans {
		err = op.routes.checkSpanning(op.route, request.URL)
	}
	if err != nil {
		return nil, fmt.Errorf("the address cannot be used with these values: %w", err)
	}
	return request, nil
}

func (op *operation) place(d *draft, p parameter, value *node) error {
	switch {
	case p.in == inPath:
		if err := checkPathValue(p.key, value); err != nil {
			return err
		}
		text := p.text(value)
		if p.rooted {
			text = strings.TrimPrefix(text, "/")
		}
		d.spans = d.spans || strings.Contains(text, "/")
		for i := 1; i < len(op.path); i += 2 {
			if op.path[i] == p.name {
				d.path[i] = text
			}
		}
	case value.is(kindNull):
	case p.in == inQuery:
		if err := cmp.Or(op.checkFixed(p, value), op.checkSpread(p, value)); err != nil {
			return err
		}
		if _, sent := op.fixed(p.name); !sent {
			d.query = append(d.query, p.pairs(value)...)
		}
	case p.in == inCookie:
		d.cookies = append(d.cookies, p.pairs(value)...)
	default:
		text := p.text(value)
		if !httpguts.ValidHeaderFieldValue(text) {
			return fmt.Errorf("%q goes in a header, so it cannot hold a line break or a control character", p.key)
		}
		d.header.Set(p.name, text)
	}
	return nil
}

// checkFixed refuses an argument that would override a value in the operation's fixed query. Most servers use the later
// value, which could turn ?action=list into another operation.
func (op *operation) checkFixed(p parameter, value *node) error {
	if fixed, ok := op.fixed(p.name); ok && !slices.Equal(fixed, style{plain: true}.parts(value)) {
		return fmt.Errorf("%q cannot differ from the value that the operation's address fixes", p.key)
	}
	return nil
}

// checkSpread refuses an exploded object with a key that would override the HTTP method, the fixed query or another
// argument. Policy checks that other argument, and would not see the override.
func (op *operation) checkSpread(p parameter, value *node) error {
	if !value.is(kindObject) || !p.explode || p.json || p.kind == "deepObject" {
		return nil
	}
	for i, key := range value.keys {
		if method := strings.ToUpper(value.items[i].text); op.read && slices.Contains(methodNames, foldName(key)) &&
			slices.Contains(methods, method) && !slices.Contains(safeMethods, method) {
			return fmt.Errorf("%q cannot hold %q, with which a server may take this read for a %s", p.key, key, method)
		}
		if _, ok := op.fixed(key); ok {
			return fmt.Errorf("%q cannot hold %q, which the operation's address fixes", p.key, key)
		}
		for _, other := range op.parameters {
			if other.in == inQuery && other.key != p.key && strings.EqualFold(other.name, key) {
				return fmt.Errorf("%q cannot hold %q: pass it as the argument %q", p.key, key, other.key)
			}
		}
	}
	return nil
}

// fixed returns the values that the fixed query has for a name, in any letter case.
func (op *operation) fixed(name string) (values []string, ok bool) {
	if op.origin.RawQuery == "" {
		return nil, false
	}
	for key, values := range op.origin.Query() {
		if strings.EqualFold(key, name) {
			return values, true
		}
	}
	return nil, false
}

// checkPathValue refuses a value that would reach another resource than the operation's.
// Slashes are escaped, but some servers decode them before they resolve dots.
func checkPathValue(key string, value *node) error {
	text := strings.Join(style{plain: true}.parts(value), "/")
	segments := strings.FieldsFunc(text, func(r rune) bool { return r == '/' || r == '\\' })
	if value.is(kindNull) || len(segments) == 0 || strings.TrimSpace(text) == "" {
		return fmt.Errorf("%q is part of the path, so it cannot be empty", key)
	}
	if slices.ContainsFunc(segments, isDotSegment) {
		return fmt.Errorf(`%q is part of the path, so it cannot be "." or "..", nor hold them between slashes`, key)
	}
	return nil
}

func isDotSegment(segment string) bool { return segment == "." || segment == ".." }

func (op *operation) address(d *draft) (*url.URL, error) {
	address := op.origin
	address.RawPath = strings.Join(d.path, "")
	address.RawQuery = strings.Trim(address.RawQuery+"&"+strings.Join(d.query, "&"), "&")
	var err error
	address.Path, err = url.PathUnescape(address.RawPath)
	return &address, err
}
