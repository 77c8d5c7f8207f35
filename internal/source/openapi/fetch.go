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
	"regexp"
	"slices"
	"strings"

	"github.com/fermata/fermata/internal/catalog"
	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/outbound"
	"github.com/fermata/fermata/internal/source/fingerprint"
	"github.com/fermata/fermata/protocol"
)

// A fetcher is the tool that reads links on a source's own origin.
//
// A link to an operation becomes a call of that operation, which policy checks. A link with a path or query parameter that
// the document lacks needs approval, unless the source itself returned that link.
type fetcher struct {
	general  *operation // the settings for a request that matches no operation
	basePath string
	reads    map[*route]*linkable // the GET operations that are read tools
	excluded []*regexp.Regexp     // in lower case
}

// fetch returns the source's fetch tool, or nil if the document has no usable top-level server.
func (l *loader) fetch(tools []protocol.Tool) *catalog.Fetch {
	base, err := l.server(l.root)
	if err != nil {
		return nil
	}
	nowhere := endpoint{operation: newObject()}
	f := &fetcher{basePath: strings.TrimSuffix(base.Path, "/"), reads: l.linkable, general: &operation{
		client: l.options.Client, header: l.header, credentials: l.credentials(nowhere), routes: l.routes, given: l.given, read: true,
		origin: url.URL{Scheme: base.Scheme, Host: base.Host, RawQuery: base.RawQuery},
	}}
	if l.takesAccount(nowhere) {
		f.general.accounts, f.general.scopes = l.accounts, l.requiredScopes(nowhere)
	}
	for _, pattern := range l.options.Exclude.Paths {
		f.excluded = append(f.excluded, pathPattern(strings.ToLower(pathVariable.ReplaceAllString(pattern, "*"))))
	}
	metadata := protocol.ToolMetadata{OperationType: protocol.Read}
	if slices.ContainsFunc(tools, func(tool protocol.Tool) bool { return tool.Metadata.SensitivityLevel == protocol.Sensitive }) {
		metadata.SensitivityLevel = protocol.Sensitive // a link may lead to a sensitive operation's data
	}
	input := newSchema("object").set("properties", newObject()).set("additionalProperties", falseNode)
	addProperty(input, "url", newSchema("string"), true)
	addProperty(input, protocol.FullResponse, fullResponseSchema(), false)
	return &catalog.Fetch{Reach: f.reach, Tool: protocol.Tool{
		ToolDefinition: protocol.ToolDefinition{
			Name: protocol.FetchTool, Description: "Reads a link that this source returned, such as an attachment or a next page.",
			InputSchema: input.encode(), Metadata: metadata,
		},
		Destination: l.options.display(base),
		Fingerprint: fingerprint.OfFixed(base.RawQuery, l.header, l.options.Auth.Secrets),
		Handler:     f.call,
	}}
}

// A fetchPlan is the fetch tool's arguments, and the request and calls derived from its link.
type fetchPlan struct {
	Link string `json:"url"`
	Full bool   `json:"$full"`

	op          *operation
	request     *outbound.Request
	calls       []catalog.Call
	undescribed bool
}

func (f *fetcher) reach(user string, args json.RawMessage) (reach catalog.Reach, err error) {
	p, err := f.plan(args)
	if err != nil {
		return reach, err
	}
	reach.Calls = p.calls
	switch {
	case p.op == f.general && namesChange(p.request.URL):
		reach.Caution = "the source's description lacks this address, whose name states a change"
	case p.undescribed && !f.general.given.has(user, p.Link):
		reach.Caution = "the source's description does not cover this link, and no recent reply of the source held it"
	}
	return reach, nil
}

func (f *fetcher) call(ctx context.Context, call *protocol.Invocation) (json.RawMessage, error) {
	p, err := f.plan(call.Arguments)
	if err != nil {
		return nil, protocol.AsError(err, protocol.CodeInvalidArguments)
	}
	p.request.CheckRedirect = func(_ string, target *url.URL) error { return f.checkRedirect(p.request.URL, target) }
	return p.op.send(ctx, call, p.request, p.Full)
}

func (f *fetcher) plan(args json.RawMessage) (*fetchPlan, error) {
	p := new(fetchPlan)
	if err := codec.Unmarshal(args, p); err != nil {
		return nil, err
	}
	address, err := f.general.origin.Parse(p.Link)
	if err != nil || address.User != nil || address.Opaque != "" || !strings.HasPrefix(p.Link, "/") && !strings.Contains(p.Link, "://") {
		return nil, errors.New(`"url" must be a whole address with no user in it, or a path that starts with /`)
	}
	query, err := checkAddress(address)
	if err != nil {
		return nil, err
	}
	reached, rest := f.locate(address)
	target := f.reads[cmp.Or(reached...)]
	switch {
	case reached == nil:
	case target == nil || len(reached) > 1:
		return nil, errors.New("it leads to an operation that is no read, or is not among the source's tools")
	case rest == "":
		return p, p.asCall(target, address, query)
	default:
		if p.calls, err = target.callsAbove(address, rest, query); err != nil {
			return nil, err
		}
	}
	return p, p.asIs(f, address, query)
}

// asCall builds the request from the arguments that policy will see, and adds the rest of the query.
func (p *fetchPlan) asCall(target *linkable, address *url.URL, query []pair) error {
	if err := checkOrigin(target.operation, address); err != nil {
		return err
	}
	args, others, err := target.arguments(address.EscapedPath(), query)
	if err = cmp.Or(err, checkMethod(others)); err != nil {
		return err
	}
	p.op, p.calls, p.undescribed = target.operation, []catalog.Call{{Tool: target.name, Args: args.encode()}}, others != nil
	if p.request, _, err = target.parse(p.calls[0].Args); err == nil {
		addPairs(p.request.URL, others)
	}
	return err
}

func (p *fetchPlan) asIs(f *fetcher, address *url.URL, query []pair) error {
	own := f.general.origin
	own.Path, own.RawPath = address.Path, address.RawPath
	addPairs(&own, slices.DeleteFunc(slices.Clone(query), f.general.sendsItself))
	p.op, p.undescribed = f.general, true
	p.request = &outbound.Request{Method: http.MethodGet, URL: &own, Header: http.Header{"Accept": {preferJSON}}, Read: true, Credentials: p.op.credentials}
	maps.Copy(p.request.Header, p.op.header)
	return cmp.Or(checkOrigin(p.op, address), f.checkExcluded(address), checkMethod(query))
}

func checkOrigin(op *operation, address *url.URL) error {
	if !outbound.SameOrigin(&op.origin, address) {
		return fmt.Errorf("it reads only links to %s://%s", op.origin.Scheme, op.origin.Host)
	}
	return nil
}

// checkRedirect refuses a redirect to any operation, since policy has not checked that call. The source may redirect to a
// file on another host, but not to a host that the link itself names.
func (f *fetcher) checkRedirect(link, target *url.URL) error {
	written, _ := url.PathUnescape(strings.ToLower(link.RequestURI())) // checkAddress has validated the escapes
	if !outbound.SameOrigin(link, target) && strings.Contains(strings.ToLower(written), strings.ToLower(target.Hostname())) {
		return errors.New("it leads to another origin, which the link itself names")
	}
	reached, rest := f.locate(target)
	if strings.EqualFold(target.Hostname(), f.general.origin.Hostname()) {
		query, err := checkAddress(target)
		if err := cmp.Or(err, checkMethod(query), f.checkExcluded(target)); err != nil {
			return err
		}
		if namesChange(target) {
			return errors.New("it leads to an address whose name states a change")
		}
	} else if rest != "" {
		return nil
	}
	if reached != nil {
		return errors.New("it leads to one of the source's operations, which must be called by its own name")
	}
	return nil
}
