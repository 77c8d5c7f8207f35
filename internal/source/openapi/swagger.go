package openapi

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/getkin/kin-openapi/openapi2"
	"github.com/getkin/kin-openapi/openapi2conv"
	"github.com/getkin/kin-openapi/openapi3"
)

// OpenAPI 2.0 is converted a piece at a time, since converting a whole document fails on its
// first flaw. Schemas stay as they are: the differences are few, and [schemas] knows them.

func (l *loader) isSwagger() bool { return l.root.get("swagger") != nil }

// upgradeRoot adds servers and components to the root.
func (l *loader) upgradeRoot() {
	address := "/" + strings.TrimPrefix(l.root.str("basePath"), "/") // alone, it is on the document's own host
	if host := l.root.str("host"); host != "" {
		scheme := cmp.Or(l.location.Scheme, "https")
		if schemes := l.root.get("schemes").strings(); slices.Contains(schemes, "https") {
			scheme = "https"
		} else if slices.Contains(schemes, "http") {
			scheme = "http"
		}
		address = scheme + "://" + strings.TrimSuffix(host, "/") + address
	}
	l.root.set("servers", newArray(newObject().set("url", newString(address))))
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
		if p.str("in") == "formData" && isDelimited(p) {
			encoding.set(p.str("name"), delimit(newObject(), p))
		}
		switch {
		case p.str("in") == "body":
			bodySchema, parameters[i] = p.get("schema"), p.without().set("schema", newObject())
		case p.str("type") == "file":
			consumes = []string{mediaMultipart}
		case p.str("in") == "formData" && !slices.Contains(consumes, mediaMultipart):
			consumes = []string{mediaForm}
		}
	}
	input, err := l.convertParameters(parameters, consumes)
	for _, converted := range input.get("parameters").list() {
		if i := slices.IndexFunc(parameters, sameParameter(converted)); i >= 0 && isDelimited(parameters[i]) {
			delimit(converted, parameters[i])
		}
	}
	body := input.get("requestBody")
	if body != nil && slices.ContainsFunc(parameters, func(p *node) bool { return p.str("in") == "formData" && p.flag("required") }) {
		body.set("required", trueNode)
	}
	for _, media := range body.get("content").members() {
		media.set("schema", bodySchema).set("encoding", encoding)
	}
	return input, err
}

func isDelimited(parameter *node) bool {
	return parameter.str("type") == "array" && parameter.str("collectionFormat") != "multi"
}

// delimit gives a parameter or an encoding the style of an array's collectionFormat. The
// converter knows neither its default nor tsv, and applies it only in a query.
func delimit(to, old *node) *node {
	kind := map[string]string{"ssv": "spaceDelimited", "pipes": "pipeDelimited", "tsv": "tabDelimited"}[old.str("collectionFormat")]
	return to.set("style", newString(kind)).set("explode", falseNode)
}

func (l *loader) convertParameters(parameters []*node, consumes []string) (*node, error) {
	var old openapi2.Operation
	if err := json.Unmarshal(newObject().set("parameters", newArray(parameters...)).encode(), &old); err != nil {
		return nil, fmt.Errorf("not valid OpenAPI 2.0: %w", err)
	}
	converted, err := openapi2conv.ToV3Operation(&openapi3.Components{}, &openapi2.PathItem{}, &old, consumes)
	if err != nil {
		return nil, fmt.Errorf("not valid OpenAPI 2.0: %w", err)
	}
	text, err := json.Marshal(converted)
	if err != nil {
		return nil, err
	}
	return parseJSON(text, l.location)
}
