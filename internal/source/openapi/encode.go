package openapi

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"mime/multipart"
	"net/textproto"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/fermata/fermata/internal/outbound"
	"github.com/fermata/fermata/internal/schema/spelling"
)

// write gives a request its body, from the arguments that are not parameters.
func (b *body) write(request *outbound.Request, arguments []argument) error {
	if len(arguments) == 0 && !b.always {
		return nil
	}
	if b.key != "" && len(arguments) > 1 {
		return fmt.Errorf("%q is the whole body, so no field can be given beside it", b.key)
	}
	if err := b.checkSpelling(arguments); err != nil {
		return err
	}
	content := b.content(arguments)
	if b.upload != nil {
		object, err := parseJSON(content, nil)
		if err != nil {
			return err
		}
		if b.upload.isCalledFor(object) {
			return b.upload.write(request, arguments)
		}
	}
	request.Header.Set("Content-Type", b.contentType)
	if b.format == formatJSON {
		request.Body = content
		return nil
	}
	value, err := parseJSON(content, nil)
	if err != nil {
		return err
	}
	switch b.format {
	case formatForm:
		request.Body = b.form(value)
	case formatMultipart:
		err = b.multipart(request, value)
	case formatText:
		request.Body = []byte(value.text)
	default:
		request.Body, err = decodeBytes(b.key, value.text)
	}
	return err
}

// checkSpelling refuses an undeclared field that looks like a typo of a declared one. The
// schema allows it, but the upstream would most likely ignore it and carry on.
func (b *body) checkSpelling(arguments []argument) error {
	given := func(key string) bool {
		return slices.ContainsFunc(arguments, func(a argument) bool { return a.key == key })
	}
	for _, a := range arguments {
		if b.declared == nil || slices.Contains(b.declared, a.key) {
			continue
		}
		for _, meant := range b.declared {
			if spelling.IsTypo(a.key, meant) && !given(meant) {
				return fmt.Errorf("%q is not accepted (did you mean %q?): the keys are %s", a.key, meant, strings.Join(b.declared, ", "))
			}
		}
	}
	return nil
}

// content returns the body as JSON, with its keys and digits as the script gave them.
func (b *body) content(arguments []argument) json.RawMessage {
	if b.key != "" {
		return arguments[0].value // write has checked that this is the only argument
	}
	object := []byte{'{'}
	for i, a := range arguments {
		if i > 0 {
			object = append(object, ',')
		}
		object = append(append(appendString(object, a.key), ':'), a.value...)
	}
	return append(object, '}')
}

func (b *body) form(object *node) []byte {
	var pairs []string
	for name, value := range object.members() {
		f, ok := b.fields[name]
		if !ok {
			f.style = styleOf(name, inQuery, nil)
		}
		f.style.json = !f.styled && (value.is(kindObject) || outbound.IsJSON(f.contentType))
		if !value.is(kindNull) {
			pairs = append(pairs, f.style.pairs(value)...)
		}
	}
	return []byte(strings.Join(pairs, "&"))
}

func (b *body) multipart(request *outbound.Request, object *node) error {
	var buffer bytes.Buffer
	writer := multipart.NewWriter(&buffer)
	for _, name := range b.inOrder(object.keys) {
		value := object.get(name)
		f, values := b.fieldFor(name, value), []*node{value}
		if value.is(kindArray) && (f.file || !outbound.IsJSON(f.contentType)) {
			values = value.items
		}
		for _, value := range values {
			if value.is(kindNull) {
				continue
			}
			if err := f.writePart(writer, name, value); err != nil {
				return err
			}
		}
	}
	err := writer.Close()
	request.Body = buffer.Bytes()
	request.Header.Set("Content-Type", writer.FormDataContentType())
	return err
}

// inOrder sorts part names in the schema's order, since servers that stream a file need its other fields first. For the
// same reason, an undeclared part goes before any file.
func (b *body) inOrder(names []string) []string {
	firstFile := len(b.fields)
	for _, f := range b.fields {
		if f.file {
			firstFile = min(firstFile, f.place)
		}
	}
	rank := func(name string) int {
		if f, declared := b.fields[name]; declared {
			return 2*f.place + 1
		}
		return 2 * firstFile
	}
	return slices.SortedStableFunc(slices.Values(names), func(a, b string) int { return rank(a) - rank(b) })
}

func (f field) writePart(writer *multipart.Writer, name string, value *node) error {
	disposition, contentType := `form-data; name="`+escapeQuoted.Replace(name)+`"`, f.contentType
	var content []byte
	switch {
	case f.file:
		filename := cmp.Or(value.str("filename"), name)
		disposition += `; filename="` + escapeQuoted.Replace(filename) + `"`
		contentType = cmp.Or(value.str("mimeType"), contentType, mediaBytes)
		var err error
		if content, err = decodeBytes(name, cmp.Or(value.str("base64"), value.text)); err != nil {
			return err
		}
	case value.is(kindObject) || value.is(kindArray):
		content, contentType = value.encode(), cmp.Or(contentType, mediaJSON)
	default:
		content = []byte(value.text)
	}
	if !httpguts.ValidHeaderFieldValue(contentType) {
		return fmt.Errorf("the mimeType of %q cannot hold a line break or a control character", name)
	}
	header := textproto.MIMEHeader{"Content-Disposition": {disposition}}
	if contentType != "" {
		header.Set("Content-Type", contentType)
	}
	part, err := writer.CreatePart(header)
	if err == nil {
		_, err = part.Write(content)
	}
	return err
}

// escapeQuoted escapes a part's name as browsers do. It also escapes backslashes, which other parsers treat specially.
var escapeQuoted = strings.NewReplacer("\r", "%0D", "\n", "%0A", `"`, "%22", `\`, `\\`)

func decodeBytes(key, text string) ([]byte, error) {
	data, err := base64.StdEncoding.DecodeString(text)
	if err != nil {
		return nil, fmt.Errorf("%q must be bytes: a Uint8Array, or a string in base64", key)
	}
	return data, nil
}
