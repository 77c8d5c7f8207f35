package openapi

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/fermata/fermata/internal/outbound"
	"github.com/fermata/fermata/internal/source/fingerprint"
	"github.com/fermata/fermata/protocol"
)

const (
	mediaJSON      = "application/json"
	mediaJSONPatch = "application/json-patch+json"
	mediaForm      = "application/x-www-form-urlencoded"
	mediaMultipart = "multipart/form-data"
	mediaBytes     = "application/octet-stream"
)

// A format is a body's encoding. The lowest-numbered one that an operation offers is used, unless the arguments hold a file.
type format int

const (
	formatJSON format = iota
	formatForm
	formatMultipart
	formatText
	formatBytes
)

// A body is the plan for a request's body.
type body struct {
	format      format
	contentType string
	// key is the argument that holds the body, or "" if its fields are arguments themselves.
	key string
	// always sends a body even when no field is given.
	always bool
	// declared lists the known argument names, for catching typos. It is nil if the schema has a rule for other fields.
	declared []string
	fields   map[string]field // of a form or multipart body
	// upload, if set, is sent in place of this body when the arguments include one of upload's files.
	upload *body
}

// A field says how a member of a form or multipart body is written.
type field struct {
	style       style
	styled      bool // the document gives a style, so objects are not written as JSON
	contentType string
	file        bool
	place       int  // the field's position in the schema
	named       bool // only an object counts as a file, since the usual body takes text for this field
}

// fingerprints returns digests of every setting that affects how the body is built from arguments.
func (b *body) fingerprints() []string {
	all := []string{fingerprint.Of(b.key, b.contentType)}
	for name, f := range b.fields {
		all = append(all, fingerprint.Of(name, f.style.fingerprint(), f.contentType, fmt.Sprint(f.styled, f.file)))
		if b.format == formatMultipart {
			all = append(all, fingerprint.Of(name, fmt.Sprint(f.place, f.named)))
		}
	}
	if b.upload != nil {
		for _, part := range b.upload.fingerprints() {
			all = append(all, fingerprint.Of(part))
		}
	}
	return all
}

// addBody adds an operation's request body to its plan and its input schema.
func (l *loader) addBody(op *operation, input, requestBody *node) {
	content := l.contentOf(requestBody)
	b, media := l.chooseMedia(content)
	if b == nil {
		return
	}
	op.body = b
	shape := l.schemas.shapeOf(media.get("schema"))
	properties := l.fieldSchemas(b, shape, media.get("encoding"))
	op.revised = op.revised || b.isRevised() || requestBody.get("content").get(b.contentType).get("$ref") != nil
	for name, property := range properties.members() {
		if b.format != formatJSON && l.repeatsCredentials(op, name, property) {
			markUnneeded(property)
			shape.required = slices.DeleteFunc(shape.required, func(required string) bool { return required == name })
		}
	}
	taken := func(name string) bool { return isTaken(input, name) }
	if b.format <= formatMultipart && shape.object && !shape.other && !slices.ContainsFunc(slices.Concat(properties.keys, shape.required), taken) {
		l.addUpload(op, content, &shape, properties, taken)
		l.spread(op, input, media.get("schema"), shape, properties, requestBody.flag("required"))
		return
	}
	for b.key = "body"; taken(b.key); {
		b.key = "request_" + b.key
	}
	var whole *node
	switch b.format {
	case formatJSON:
		whole = l.schemas.translate(media.get("schema"))
	case formatForm, formatMultipart:
		whole = l.objectSchema(shape, properties)
	case formatText:
		whole = newSchema("string").set("contentMediaType", newString(b.contentType))
	case formatBytes:
		whole = bytesSchema()
	}
	if l.addUpload(op, content, &shape, properties, nil) {
		whole = anyOf([]*node{whole, l.objectSchema(shape, properties)})
	}
	addProperty(input, b.key, described(whole, requestBody), requestBody.flag("required"))
}

func (l *loader) objectSchema(shape shape, properties *node) *node {
	return newSchema("object").set("properties", properties).
		set("required", newStrings(l.schemas.required(shape, shape.required)...))
}

// isRevised is [operation.revised] for a body.
func (b *body) isRevised() bool {
	mediaType := outbound.MediaType(b.contentType)
	for _, f := range b.fields {
		if b.format == formatMultipart || f.styled && f.style.repeatsLists() {
			return true
		}
	}
	plainJSON := strings.HasSuffix(mediaType, "/json") || strings.HasSuffix(mediaType, "+json")
	return strings.Contains(mediaType, "json") && !plainJSON || b.format == formatBytes && outbound.IsText(mediaType)
}

func (l *loader) chooseMedia(content *node) (best *body, media *node) {
	for contentType, offered := range content.members() {
		b := &body{format: formatBytes, contentType: contentType}
		declared, _ := l.resolve(offered.get("schema")) // a broken reference is reported when the schema is translated
		switch mediaType := outbound.MediaType(contentType); {
		case outbound.IsJSON(mediaType), strings.HasSuffix(mediaType, "/*") && declared != nil && !isBytes(declared) && mediaType != "text/*":
			b.format = formatJSON
		case mediaType == mediaForm:
			b.format = formatForm
		case mediaType == mediaMultipart:
			b.format = formatMultipart
		case outbound.IsText(mediaType) && !isBytes(declared):
			b.format = formatText
			if strings.Contains(strings.ToLower(contentType), "charset=") {
				b.contentType = mediaType + "; charset=utf-8" // we always send UTF-8
			}
		}
		if strings.Contains(contentType, "*") {
			b.contentType = map[format]string{formatJSON: mediaJSON, formatText: "text/plain", formatBytes: mediaBytes}[b.format]
		}
		// Kubernetes gives every patch type an object schema, but a JSON Patch is an array, so prefer another JSON type.
		misfit := best != nil && best.contentType == mediaJSONPatch && b.format == formatJSON && declared.str("type") == "object"
		if best == nil || b.format < best.format || contentType == mediaJSON || misfit {
			best, media = b, offered
		}
	}
	return best, media
}

// fieldSchemas translates a body's properties, and notes how a form or multipart body writes them.
func (l *loader) fieldSchemas(b *body, shape shape, encodings *node) *node {
	properties := newObject()
	for name, property := range shape.properties.members() {
		properties.set(name, l.schemas.translate(property))
		if b.format != formatForm && b.format != formatMultipart {
			continue
		}
		encoding := encodings.get(name)
		f := field{place: len(b.fields), style: styleOf(name, inQuery, encoding), styled: cmp.Or(encoding.get("style"), encoding.get("explode")) != nil}
		if contentType := encoding.str("contentType"); !strings.ContainsAny(contentType, "*,\r\n") {
			f.contentType = contentType
		}
		if files := l.filesSchema(property, encoding); b.format == formatMultipart && files != nil {
			f.file = true
			properties.set(name, files)
		}
		if b.fields == nil {
			b.fields = map[string]field{}
		}
		b.fields[name] = f
	}
	return properties
}

// spread makes each field of the body an argument.
func (l *loader) spread(op *operation, input, declared *node, shape shape, properties *node, required bool) {
	parameters := newStrings(append(slices.Clone(input.get("properties").keys), protocol.FullResponse)...)
	for name, property := range properties.members() {
		addProperty(input, name, property, false)
	}
	if !l.schemas.spreadSubtypes(input, declared) {
		shape.additional = trueNode
	}
	additional := trueNode
	if shape.additional == nil {
		op.body.declared = slices.Concat(input.get("properties").keys, shape.undeclared())
	} else {
		additional = cmp.Or(l.schemas.keyword("additionalProperties", shape.additional), trueNode)
	}
	input.set("additionalProperties", additional)
	if shape.additional == nil && len(properties.keys) > 0 { // other fields are allowed, but cause a warning
		*input = *input.without("additionalProperties")
	}

	// An optional body's required fields apply only if the call gives some field of the body.
	demands, needed := input, l.schemas.required(shape, shape.required)
	demanding := needed != nil || shape.choices != nil
	if !required && demanding {
		demands = newObject()
		onlyParameters := newObject().set("propertyNames", newObject().set("enum", parameters))
		input.set("if", onlyParameters).set("else", demands)
	}
	demands.add("required", newStrings(needed...).items...)
	for _, choice := range shape.choices {
		demands.add("anyOf", newObject().set("required", newStrings(l.schemas.required(shape, choice)...)))
	}
	op.body.always = required || !demanding && slices.Contains([]string{"POST", "PUT", "PATCH"}, op.method)
}
