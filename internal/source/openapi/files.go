package openapi

import (
	"cmp"
	"slices"
	"strings"

	"github.com/fermata/fermata/internal/outbound"
)

// filesSchema returns the schema of a part that holds a file or several, and nil for any other.
func (l *loader) filesSchema(property, encoding *node) *node {
	// Version 3.1 may mark a file only by the media type of its part.
	first, _, _ := strings.Cut(encoding.str("contentType"), ",")
	isFile := func(declared *node) bool {
		bare := cmp.Or(declared.get("format"), declared.get("contentEncoding"), declared.get("properties"), declared.get("$ref")) == nil &&
			cmp.Or(declared.get("anyOf"), declared.get("oneOf"), declared.get("allOf")) == nil
		return isBytes(declared) || bare && isBinary(first) && cmp.Or(declared.str("type"), "string") == "string"
	}
	var choices []*node
	var one, many, nullable bool
	for _, variant := range l.variants(property) {
		one = one || isFile(variant)
		many = many || slices.ContainsFunc(l.variants(variant.get("items")), isFile)
		nullable = nullable || variant.flag("nullable") || slices.Contains(typeNames(variant.get("type")), "null")
	}
	if one {
		choices = fileSchemas()
	}
	if many {
		choices = append(choices, newSchema("array").set("items", anyOf(fileSchemas())))
	}
	if choices == nil {
		return nil
	}
	if nullable {
		choices = append(choices, newSchema("null"))
	}
	target, _ := l.resolve(property)
	// The TypeScript type is only "string", so the description must say how to pass bytes.
	return anyOf(choices).set("description", newString(strings.TrimSpace("Bytes, in base64. "+target.str("description"))))
}

// variants returns a schema and those that it is composed of, up to a handful.
func (d *document) variants(declared *node) (all []*node) {
	const most = 16
	for queue := []*node{declared}; len(queue) > 0 && len(all) < most; queue = queue[1:] {
		if next, _ := d.resolve(queue[0]); next != nil {
			all = append(all, next)
			queue = slices.Concat(queue, next.get("allOf").list(), next.get("anyOf").list(), next.get("oneOf").list())
		}
	}
	return all
}

func isBytes(declared *node) bool {
	if mediaType := declared.str("contentMediaType"); mediaType != "" && declared.get("contentEncoding") == nil {
		return isBinary(mediaType)
	}
	return declared.str("format") == "binary" || declared.str("contentEncoding") == "binary" || declared.str("type") == "file"
}

func isBinary(contentType string) bool {
	mediaType := outbound.MediaType(contentType)
	return mediaType != "" && !outbound.IsJSON(mediaType) && !outbound.IsText(mediaType)
}

func bytesSchema() *node {
	return newSchema("string").set("contentEncoding", newString("base64"))
}

// fileSchemas returns the two forms of a file argument: base64 text, and {base64, filename, mimeType}.
func fileSchemas() []*node {
	text := newSchema("string")
	named := newSchema("object").
		set("properties", newObject().set("base64", bytesSchema()).set("filename", text).set("mimeType", text)).
		set("required", newStrings("base64")).set("additionalProperties", falseNode)
	return []*node{bytesSchema(), named}
}

func anyOf(choices []*node) *node {
	if len(choices) == 1 {
		return choices[0]
	}
	return newObject().set("anyOf", newArray(choices...))
}
