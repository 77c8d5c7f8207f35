package openapi

import (
	"cmp"
	"slices"
	"strings"
)

// OpenAPI 2.0 is converted a piece at a time, so that a flaw costs only its own piece.
// Schemas stay as they are: the differences are few, and [schemas] knows them.

func (l *loader) isSwagger() bool { return l.root.get("swagger") != nil }

// upgradeRoot adds servers and components to the root.
func (l *loader) upgradeRoot() {
	address := "/" + strings.TrimPrefix(l.root.str("basePath"), "/") // with no host, this is relative to the document's URL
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
func (l *loader) upgradeInput(operation *node, old []*node) (parameters []*node, body *node) {
	consumes := operation.get("consumes").strings()
	if consumes == nil {
		consumes = l.root.get("consumes").strings()
	}
	var fields []*node
	for _, p := range old {
		switch placeOf(p) {
		case "body":
			body = cmp.Or(body, p)
		case "formdata":
			fields = append(fields, p)
		default:
			parameters = append(parameters, delimit(p.without().set("schema", schemaOfParameter(p)), p))
		}
	}
	switch {
	case body != nil:
		if consumes == nil {
			consumes = []string{"*/*"}
		}
		return parameters, body.without().set("content", offer(consumes, newObject().set("schema", cmp.Or(body.get("schema"), newObject()))))
	case fields != nil:
		return parameters, upgradeForm(fields, consumes)
	default:
		return parameters, nil
	}
}

// schemaOfParameter returns the keywords that version 2 has in the parameter itself.
func schemaOfParameter(p *node) *node { return cmp.Or(p.get("schema"), p.without("required")) }

func upgradeForm(fields []*node, consumes []string) *node {
	properties, encoding, required := newObject(), newObject(), newArray()
	hasFile := false
	for _, p := range fields {
		properties.set(p.str("name"), schemaOfParameter(p))
		encoding.set(p.str("name"), delimit(newObject(), p))
		if p.flag("required") {
			required.items = append(required.items, newString(p.str("name")))
		}
		hasFile = hasFile || isBytes(p) || isBytes(p.get("items"))
	}
	contentType := mediaForm
	if hasFile || slices.Contains(consumes, mediaMultipart) && !slices.Contains(consumes, mediaForm) {
		contentType = mediaMultipart
	}
	form := newSchema("object").set("properties", properties).set("required", required)
	body := newObject().set("content", offer([]string{contentType}, newObject().set("schema", form).set("encoding", encoding)))
	if required.items != nil {
		body.set("required", trueNode)
	}
	return body
}

func offer(contentTypes []string, media *node) *node {
	content := newObject()
	for _, contentType := range slices.Sorted(slices.Values(contentTypes)) {
		content.set(contentType, media)
	}
	return content
}

// delimit gives a parameter or an encoding the style of an array's collectionFormat.
func delimit(to, old *node) *node {
	if old.str("type") != "array" || old.str("collectionFormat") == "multi" {
		return to
	}
	kind := map[string]string{"ssv": "spaceDelimited", "pipes": "pipeDelimited", "tsv": "tabDelimited"}[old.str("collectionFormat")]
	return to.set("style", newString(kind)).set("explode", falseNode)
}
