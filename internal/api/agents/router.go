// Package agents is the REST API for hosted agents, their tools and their MCP
// servers, in the wire format of the AI Agent Platform.
//
// Every route is authenticated and counts against its user's limits, and every reply has
// the platform's envelope. The package only translates.
package agents

import (
	"cmp"
	"errors"
	"io"
	"mime"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/fermata/fermata/internal/agent/resource"
	"github.com/fermata/fermata/internal/api/httpapi"
	"github.com/fermata/fermata/internal/auth"
	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/jsonrpc"
	"github.com/fermata/fermata/internal/text/textfile"
	"github.com/fermata/fermata/protocol"
)

const (
	maxBodyBytes           = 4 << 20
	defaultPage, maxPaging = 20, 100
)

// A Router serves the routes that have been added to it. It is safe for concurrent use.
type Router struct {
	outer, routes *http.ServeMux
	gate          *httpapi.Gate
	claimed       map[string]bool // the first path segments that are already routed from outer
}

// NewRouter returns a router whose routes, as they are added, appear on mux.
func NewRouter(mux *http.ServeMux, gate *httpapi.Gate) *Router {
	rt := &Router{outer: mux, routes: http.NewServeMux(), gate: gate, claimed: map[string]bool{}}
	rt.routes.HandleFunc("/", rt.noRoute)
	return rt
}

// A request is one whose caller is known and allowed, and whose path has valid ids.
type request struct {
	*http.Request
	w       http.ResponseWriter
	caller  protocol.Caller
	ignored *[]string // the fields of its body that have no effect
}

// A need lists the permissions for a route. Any one of them is enough.
type need []protocol.Permission

var (
	toRead   = need{protocol.PermissionExecute, protocol.PermissionRegister}
	toChange = need{protocol.PermissionRegister}
	toRun    = need{protocol.PermissionExecute}
	toFollow = need{protocol.PermissionExecute, protocol.PermissionApprove}
)

// handle adds a route such as "GET /agents/{id}", with and without a final slash.
// If serve returns an error, it must have written nothing.
func (rt *Router) handle(pattern string, needs need, serve func(request) error) {
	guarded := rt.gate.Handler(httpapi.Route{
		MaxBody: maxBodyBytes,
		Refuse: func(w http.ResponseWriter, _ *http.Request, status int, err *protocol.Error) {
			refuse(w, cmp.Or(statuses[err.Code], status), err)
		},
		Urgent: func(*http.Request) bool {
			return strings.HasSuffix(pattern, "/decision") || strings.HasSuffix(pattern, "/cancel")
		},
		Serve: func(w http.ResponseWriter, r *http.Request, who *auth.Principal) error {
			if !slices.ContainsFunc(needs, who.Caller.Can) {
				return who.Caller.Require(needs[0])
			}
			if err := checkIDs(r); err != nil {
				return err
			}
			return serve(request{r, w, who.Caller, new([]string)})
		},
	})
	rt.routes.Handle(pattern, guarded)
	rt.routes.Handle(pattern+"/{$}", guarded)
	if root := "/" + strings.Split(pattern, "/")[1]; !rt.claimed[root] {
		rt.claimed[root] = true
		rt.outer.Handle(root, rt.routes)
		rt.outer.Handle(root+"/", rt.routes)
	}
}

// noRoute answers 405 if the path exists with another method, and otherwise 404.
func (rt *Router) noRoute(w http.ResponseWriter, r *http.Request) {
	var allowed []string
	for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete} {
		if _, pattern := rt.routes.Handler(&http.Request{Method: method, URL: r.URL}); pattern != "/" {
			allowed = append(allowed, method)
		}
	}
	if allowed == nil {
		refuse(w, http.StatusNotFound, protocol.Errorf(protocol.CodeNotFound, "there is no such route"))
		return
	}
	w.Header().Set("Allow", strings.Join(allowed, ", "))
	refuse(w, http.StatusMethodNotAllowed, protocol.Errorf(protocol.CodeMethodNotFound, "this route takes %s", w.Header().Get("Allow")))
}

// checkIDs refuses a path whose ids are not UUIDs, and normalizes the valid ones.
func checkIDs(r *http.Request) error {
	for _, wildcard := range []string{"id", "run_id"} {
		if given := r.PathValue(wildcard); given != "" {
			id, err := resource.ParseID(wildcard, given)
			if err != nil {
				return err
			}
			r.SetPathValue(wildcard, id)
		}
	}
	return nil
}

func (r request) id() string { return r.PathValue("id") }

// fields reads the body as a JSON object, and releases its memory budget, since a run that follows may take long.
func (r request) fields() (given fields, err error) {
	defer r.Body.Close()
	body, err := io.ReadAll(r.Body)
	if err == nil {
		body, err = textfile.Decode(body)
	}
	if err != nil {
		return nil, unreadable(err)
	}
	err = decode(body, &given)
	return given, err
}

// fieldsOr is [request.fields], but reads a multipart form with readForm.
func (r request) fieldsOr(readForm func() (fields, error)) (fields, error) {
	if kind, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); kind == "multipart/form-data" {
		return readForm()
	}
	return r.fields()
}

// unreadable explains a failure to read a body.
func unreadable(err error) error {
	return httpapi.Unreadable(err, resource.Invalid("body", "cannot be read: %v", err))
}

// decode reads a body's JSON. Its errors quote no value, as one may be a secret.
func decode(data []byte, into any) error {
	if err := jsonrpc.CheckItems(data, reflect.TypeOf(into)); err != nil {
		return err
	}
	err := codec.Unmarshal(data, into)
	if mistyped, ok := errors.AsType[*json.SemanticError](err); ok {
		path := strings.Trim(strings.ReplaceAll(string(mistyped.JSONPointer), "/", "."), ".")
		return resource.Invalid(cmp.Or(path, "body"), "has the wrong type")
	} else if err != nil {
		return resource.Invalid("body", "is not valid JSON").WithHint("Send one JSON object, with no key twice.")
	}
	return nil
}

// paging reads the query's page and limit.
func (r request) paging() (page, limit int, err error) {
	query := r.URL.Query()
	if page, err = strconv.Atoi(cmp.Or(query.Get("page"), "1")); err != nil || page < 1 || page > 1<<20 {
		return 0, 0, resource.Invalid("page", "must be a whole number from 1")
	}
	if limit, err = strconv.Atoi(cmp.Or(query.Get("limit"), strconv.Itoa(defaultPage))); err != nil || limit < 1 || limit > maxPaging {
		return 0, 0, resource.Invalid("limit", "must be a whole number from 1 to %d", maxPaging)
	}
	return page, limit, nil
}
