package rpc

import (
	"cmp"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/fermata/fermata/protocol"
)

const methodDiscover = "rpc.discover"

// An object is a part of the OpenRPC document.
type object = map[string]any

// callbackTypes are the types of events, callback payloads and answers. They are listed here, as no method refers to them.
var callbackTypes = []any{
	protocol.Event{}, protocol.LLMRequest{}, protocol.ApprovalRequest{}, protocol.GateContext{}, protocol.Approval{},
	protocol.EmbeddingRequest{}, protocol.ToolRequest{}, protocol.Link{},
}

// describeMethods makes the OpenRPC document from the methods' Go types, so that it cannot fall behind them.
func (s *Server) describeMethods() (json.RawMessage, error) {
	var described []object
	named := components{}
	for _, name := range slices.Sorted(maps.Keys(s.methods)) {
		m := s.methods[name]
		params, err := named.describe(m.params)
		if err = cmp.Or(err, named.add(m.params), named.add(m.result)); err != nil {
			return nil, err
		}
		described = append(described, object{
			"name": name, "summary": m.summary, "paramStructure": "by-name", "params": descriptors(params),
			"result": object{"name": m.result.Name(), "schema": reference(m.result)},
		})
	}
	for _, value := range callbackTypes {
		if err := named.add(reflect.TypeOf(value)); err != nil {
			return nil, err
		}
	}
	return json.Marshal(object{
		"openrpc": "1.3.2",
		"info": object{
			"title": "Fermata", "version": "1",
			"description": "On WebSocket and stdio, the server also sends the request `callback`, with a Callback, and the notification `execution.event`, with an Event.",
		},
		"methods":    described,
		"components": object{"schemas": named},
	})
}

// components has the schema of each named struct and enum, so that generated types get the names of Go's.
type components map[string]*jsonschema.Schema

func reference(t reflect.Type) *jsonschema.Schema {
	return &jsonschema.Schema{Ref: "#/components/schemas/" + t.Name()}
}

func (c components) add(t reflect.Type) (err error) {
	if t.Name() != "" && c[t.Name()] == nil {
		c[t.Name()], err = c.describe(t)
	}
	return err
}

// describe returns the schema of t, whose members refer to components.
func (c components) describe(t reflect.Type) (*jsonschema.Schema, error) {
	schema, err := schemaOf(t)
	if err != nil || schema.Properties == nil {
		return schema, err
	}
	for _, field := range reflect.VisibleFields(t) {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if member := schema.Properties[name]; member != nil {
			if schema.Properties[name], err = c.refer(field.Type, member); err != nil {
				return nil, err
			}
		}
	}
	return schema, nil
}

// refer replaces the named types in a member's schema with references. It drops the null of a
// pointer or a list, since the server sends a value or leaves the member out.
func (c components) refer(t reflect.Type, schema *jsonschema.Schema) (_ *jsonschema.Schema, err error) {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if len(schema.Types) == 2 && schema.Types[0] == "null" {
		schema.Type, schema.Types = schema.Types[1], nil
	}
	switch {
	case t.Name() != "" && (t.Kind() == reflect.Struct || schema.Enum != nil):
		return reference(t), c.add(t)
	case schema.Items != nil:
		schema.Items, err = c.refer(t.Elem(), schema.Items)
	}
	return schema, err
}

// descriptors lists the params, with the required ones first as OpenRPC asks.
func descriptors(params *jsonschema.Schema) []object {
	required, optional := []object{}, []object{} // OpenRPC needs [] and not null
	for _, name := range params.PropertyOrder {
		descriptor := object{"name": name, "schema": params.Properties[name]}
		if slices.Contains(params.Required, name) {
			descriptor["required"] = true
			required = append(required, descriptor)
		} else {
			optional = append(optional, descriptor)
		}
	}
	return append(required, optional...)
}

func schemaOf(t reflect.Type) (*jsonschema.Schema, error) {
	return jsonschema.ForType(t, &jsonschema.ForOptions{TypeSchemas: map[reflect.Type]*jsonschema.Schema{
		reflect.TypeFor[json.RawMessage](): {Description: "Any JSON value."},
		reflect.TypeFor[[]byte]():          {Type: "string", ContentEncoding: "base64"},
		reflect.TypeFor[protocol.CallbackType](): oneOf(protocol.CallbackLLM, protocol.CallbackApproval, protocol.CallbackEmbedding,
			protocol.CallbackTool, protocol.CallbackOAuth),
		reflect.TypeFor[protocol.CallStatus](): oneOf(protocol.CallPending, protocol.CallSucceeded, protocol.CallFailed,
			protocol.CallDenied, protocol.CallUnknown, protocol.CallWithdrawn),
		reflect.TypeFor[protocol.EventType](): oneOf(protocol.EventStarted, protocol.EventLog, protocol.EventProgress, protocol.EventCallStarted,
			protocol.EventCallFinished, protocol.EventPaused, protocol.EventWithdrawn, protocol.EventRefused),
		reflect.TypeFor[protocol.Decision](): oneOf(protocol.DecisionAllow, protocol.DecisionAsk, protocol.DecisionBlock),
		reflect.TypeFor[protocol.Status](): oneOf(protocol.StatusRunning, protocol.StatusPaused, protocol.StatusSuccess,
			protocol.StatusError, protocol.StatusTimeout, protocol.StatusCancelled),
		reflect.TypeFor[protocol.OperationType]():    oneOf(protocol.Read, protocol.Write, protocol.Destructive),
		reflect.TypeFor[protocol.SensitivityLevel](): oneOf(protocol.Public, protocol.Internal, protocol.Sensitive),
		reflect.TypeFor[protocol.SourceState]():      oneOf(protocol.SourceLoading, protocol.SourceReady, protocol.SourceDown, protocol.SourceUnlinked),
	}})
}

func oneOf(words ...any) *jsonschema.Schema { return &jsonschema.Schema{Type: "string", Enum: words} }
