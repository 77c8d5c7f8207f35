package openapi

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/getkin/kin-openapi/openapi2"
	"github.com/getkin/kin-openapi/openapi2conv"
	"github.com/getkin/kin-openapi/openapi3"
)

// OpenAPI 2.0 is converted a piece at a time, since converting a whole document fails on its
// first flaw. Schemas stay as they are: the differences are few, and [schemas] knows them.

func (l *loader) isSwagger() bool { return l.root.get("swagger") != nil }

// upgradeRoot adds servers and components to the root.
func (l *loader) upgradeRoot() error {
	head := newObject()
	for _, key := range []string{"host", "basePath", "schemes", "securityDefinitions"} {
		head.set(key, l.root.get(key))
	}
	if slices.Contains(l.root.get("schemes").strings(), "https") {
		head.set("schemes", newStrings("https"))
	}
	upgraded, err := upgrade(l, head, openapi2conv.ToV3)
	if err != nil {
		return err
	}
	l.root.set("servers", upgraded.get("servers"))
	l.root.set("components", upgraded.get("components").without().set("schemas", l.root.get("definitions")))
	return nil
}

// upgradeInput converts an operation's parameters to parameters and a request body.
func (l *loader) upgradeInput(operation *node, parameters []*node) (*node, error) {
	consumes := operation.get("consumes").strings()
	if consumes == nil {
		consumes = l.root.get("consumes").strings()
	}
	var bodySchema *node
	for i, p := range parameters {
		switch {
		case p.str("in") == "body":
			bodySchema, parameters[i] = p.get("schema"), p.without().set("schema", newObject())
		case p.str("type") == "file":
			consumes = []string{mediaMultipart}
		case p.str("in") == "formData" && !slices.Contains(consumes, mediaMultipart):
			consumes = []string{mediaForm}
		case p.str("in") == inQuery && p.str("type") == "array" && p.get("collectionFormat") == nil:
			parameters[i] = p.without().set("collectionFormat", newString("csv")) // version 3 has another default
		}
	}
	input, err := upgrade(l, newObject().set("parameters", newArray(parameters...)), func(old *openapi2.Operation) (*openapi3.Operation, error) {
		return openapi2conv.ToV3Operation(&openapi3.Components{}, &openapi2.PathItem{}, old, consumes)
	})
	for _, media := range input.get("requestBody").get("content").members() {
		media.set("schema", bodySchema)
	}
	return input, err
}

func upgrade[Old, New any](l *loader, piece *node, convert func(*Old) (*New, error)) (*node, error) {
	var old Old
	if err := json.Unmarshal(piece.encode(), &old); err != nil {
		return nil, fmt.Errorf("not valid OpenAPI 2.0: %w", err)
	}
	converted, err := convert(&old)
	if err != nil {
		return nil, fmt.Errorf("not valid OpenAPI 2.0: %w", err)
	}
	text, err := json.Marshal(converted)
	if err != nil {
		return nil, err
	}
	return parseJSON(text, l.location)
}
