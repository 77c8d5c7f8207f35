package graphql

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"

	"github.com/vektah/gqlparser/v2/ast"

	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/outbound"
	"github.com/fermata/fermata/protocol"
)

// The arguments that are Fermata's own. No GraphQL name starts with $.
const (
	selectArgument    = protocol.Selection
	variablesArgument = "$variables"
)

// pageSize is the length of a connection's page if neither the script nor the schema gives
// one, since many servers insist on it.
const pageSize = "20"

// An operation is the plan for calling one root field. It never changes once loaded.
type operation struct {
	endpoint  *endpoint
	schema    *schema
	kind      ast.Operation
	read      bool
	field     *ast.FieldDefinition
	selection string // the default
}

// values are arguments or variables, each as the script wrote it.
type values map[string]json.RawMessage

func (v values) has(name string) bool { return v[name] != nil && string(v[name]) != "null" }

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
	if accounts := op.endpoint.accounts; accounts != nil {
		request.Account = accounts.For(call, nil)
	}
	response, err := op.endpoint.client.Do(ctx, request)
	if err != nil {
		return nil, err
	}
	return op.result(response, full)
}

// parse builds the request for the arguments. full reports whether they ask for the whole reply.
func (op *operation) parse(args json.RawMessage) (request *outbound.Request, full bool, err error) {
	var arguments values
	if err := codec.Unmarshal(args, &arguments); err != nil {
		return nil, false, err
	}
	selection, variables, err := op.selected(arguments)
	if err != nil {
		return nil, false, err
	}
	op.limitPage(arguments)

	var declared, passed []string
	for _, variable := range selection.variables {
		declared = append(declared, "$"+variable.Name+": "+variable.Type.String())
	}
	// Leave out the arguments that were not given: some servers treat a declared but missing variable as null.
	for _, argument := range op.field.Arguments {
		if value := arguments[argument.Name]; value != nil {
			name := argument.Name
			for selection.variables.ForName(name) != nil || variables[name] != nil {
				name += "_"
			}
			variables[name] = value
			declared = append(declared, "$"+name+": "+argument.Type.String())
			passed = append(passed, argument.Name+": $"+name)
		}
	}
	field := strings.TrimSpace(op.field.Name + parenthesised(passed) + " " + selection.text)
	query := string(op.kind) + " " + op.field.Name + parenthesised(declared) + " { " + field + " }"
	return op.endpoint.request(query, variables, op.read), string(arguments[protocol.FullResponse]) == "true", nil
}

// selected returns the script's selection, or else the default, and the values of its variables.
func (op *operation) selected(arguments values) (selection *customSelection, variables values, err error) {
	selection, variables = &customSelection{text: op.selection}, values{}
	if arguments.has(selectArgument) {
		var text string
		if err := codec.Unmarshal(arguments[selectArgument], &text); err != nil {
			return nil, nil, err
		}
		if selection, err = op.schema.selection(op.schema.typeOf(op.field), text); err != nil {
			return nil, nil, err
		}
	}
	if arguments.has(variablesArgument) {
		if err := codec.Unmarshal(arguments[variablesArgument], &variables); err != nil {
			return nil, nil, err
		}
	}
	return selection, variables, selection.checkValues(variables)
}

func (op *operation) needsPageSize() bool {
	return op.schema.isPaged(op.field) && op.field.Arguments.ForName("first").DefaultValue == nil
}

func (op *operation) limitPage(arguments values) {
	switch {
	case !op.needsPageSize(), arguments["first"] != nil, arguments.has("last"):
	case arguments.has("before") && op.field.Arguments.ForName("last") != nil:
		arguments["last"] = json.RawMessage(pageSize)
	default:
		arguments["first"] = json.RawMessage(pageSize)
	}
}

func parenthesised(items []string) string {
	if items == nil {
		return ""
	}
	return "(" + strings.Join(items, ", ") + ")"
}

func (e *endpoint) request(query string, variables values, read bool) *outbound.Request {
	body := codec.MustMarshal(struct {
		Query     string `json:"query"`
		Variables values `json:"variables"`
	}{query, variables})
	return &outbound.Request{Method: http.MethodPost, URL: e.address, Header: e.header, Body: body, Read: read, Credentials: &e.auth}
}
