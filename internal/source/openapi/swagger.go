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
func (l *loader) upgradeRoot() {
	schemes := l.root.get("schemes")
	if slices.Contains(schemes.strings(), "https") {
		schemes = newStrings("https")
	}
	address := newObject().set("host", l.root.get("host")).set("basePath", l.root.get("basePath")).set("schemes", schemes)
	upgraded, err := upgrade(l, address, openapi2conv.ToV3)
	if err != nil {
		l.log.Warn("ignored the document's address", "error", err)
	}
	l.root.set("servers", upgraded.get("servers"))
	// API keys, the only schemes that are read, are declared alike in both versions.
	l.root.set("components", newObject().set("securitySchemes", l.root.get("securityDefinitions")).set("schemas", l.root.get("definitions")))
}

// upgradeInput converts an operation's parameters to parameters and a request body.
func (l *loader) upgradeInput(operation *node, parameters []*node) (*node, error) {
	consumes := operation.get("consumes").strings()
	if consumes == nil {
		consumes = l.root.get("consumes").strings()
	}
	var bodySchema *node
	encoding := newObject()
	for i, p := range parameters {
		if p.str("in") == "formData" && p.str("type") == "array" && p.str("collectionFormat") != "multi" {
			kind := map[string]string{"ssv": "spaceDelimited", "pipes": "pipeDelimited"}[p.str("collectionFormat")]
			encoding.set(p.str("name"), newObject().set("style", newString(kind)).set("explode", falseNode))
		}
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
	body := input.get("requestBody")
	if body != nil && slices.ContainsFunc(parameters, func(p *node) bool { return p.str("in") == "formData" && p.flag("required") }) {
		body.set("required", trueNode)
	}
	for _, media := range body.get("content").members() {
		media.set("schema", bodySchema).set("encoding", encoding)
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
