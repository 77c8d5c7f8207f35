package openapi

import (
	"slices"

	"github.com/fermata/fermata/internal/outbound"
)

// uploadKey is the argument for a file that is a whole body, where the usual body has fields.
const uploadKey = "body"

// addUpload handles an operation that takes JSON or a form, and also a file in another media type.
// If that type declares files, it widens the body's shape and properties to cover both, and reports true.
// taken reports the argument names in use. It is nil unless the body's properties are arguments.
func (l *loader) addUpload(op *operation, content *node, whole *shape, properties *node, taken func(string) bool) bool {
	if op.body.format > formatForm {
		return false
	}
	upload, own, schemas := l.findUpload(content, taken != nil && properties.get(uploadKey) == nil && !taken(uploadKey))
	if upload == nil {
		return false
	}
	op.body.upload, op.revised = upload, true
	if upload.format == formatMultipart {
		upload.key = op.body.key
		for _, name := range properties.keys { // declare the usual fields, so that fieldFor mistakes none for a file
			if _, declared := upload.fields[name]; !declared {
				upload.fields[name] = field{place: len(upload.fields)}
			}
		}
	}
	if schemas == nil {
		return false
	}
	for name, schema := range schemas.members() {
		f, usual := upload.fields[name], whole.properties.get(name)
		switch {
		case taken != nil && taken(name):
			delete(upload.fields, name)
		case usual == nil, f.file && l.filesSchema(usual, nil) != nil:
			properties.set(name, schema)
		case f.file:
			f.named = true
			upload.fields[name] = f
			properties.set(name, anyOf([]*node{properties.get(name), fileSchemas()[1]}))
		}
	}
	whole.properties = whole.properties.without()
	whole.combine(own, "anyOf")
	if usual := whole.required; !slices.Equal(usual, own.required) || whole.choices != nil {
		choices := append(slices.Clone(whole.choices), own.required)
		if whole.choices == nil {
			choices = append(choices, usual)
		}
		whole.required = slices.DeleteFunc(slices.Clone(usual), func(name string) bool { return !slices.Contains(own.required, name) })
		if whole.choices = choices; slices.ContainsFunc(choices, func(names []string) bool { return len(names) == 0 }) {
			whole.choices = nil
		}
	}
	return true
}

// findUpload returns a multipart body that declares a file or else, if raw, one that is only bytes.
// Failing both, it returns any multipart body, with no schemas.
func (l *loader) findUpload(content *node, raw bool) (multipart *body, own shape, schemas *node) {
	for contentType, media := range content.members() {
		if outbound.MediaType(contentType) == mediaMultipart {
			multipart, own = &body{format: formatMultipart, contentType: contentType, fields: map[string]field{}}, l.schemas.shapeOf(media.get("schema"))
			schemas = l.fieldSchemas(multipart, own, media.get("encoding"))
			if slices.ContainsFunc(schemas.keys, func(name string) bool { return multipart.fields[name].file }) {
				return multipart, own, schemas
			}
		}
	}
	for contentType, media := range content.members() {
		declared, _ := l.resolve(media.get("schema")) // a broken reference does not count as a file
		if b, _ := l.chooseMedia(newObject().set(contentType, media)); raw && b.format == formatBytes && isBytes(declared) {
			b.key, b.fields = uploadKey, map[string]field{uploadKey: {file: true}}
			schemas = newObject().set(uploadKey, bytesSchema().set("description", newString("Bytes, in base64, to send in place of the other fields.")))
			return b, shape{properties: schemas, required: []string{uploadKey}}, schemas
		}
	}
	return multipart, own, nil
}

// fieldFor returns how to write a field. An undeclared {base64, filename} counts as a file, since some documents omit theirs.
func (b *body) fieldFor(name string, value *node) field {
	f, declared := b.fields[name]
	f.file = f.file || !declared && b.format == formatMultipart && value.get("base64").is(kindString) && value.get("filename").is(kindString)
	return f
}

// isCalledFor reports whether a call's fields include one of the files of b, which is an upload body.
func (b *body) isCalledFor(object *node) bool {
	for name, value := range object.members() {
		if f := b.fieldFor(name, value); f.file && !value.is(kindNull) && (!f.named || value.get("base64") != nil) {
			return true
		}
	}
	return false
}
