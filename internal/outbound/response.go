package outbound

import (
	"bytes"
	"cmp"
	"encoding/json"
	"mime"
	"net/http"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/text/shorten"
	"github.com/fermata/fermata/internal/text/textfile"
	"github.com/fermata/fermata/protocol"
)

// A Response is a complete reply with a 2xx status.
type Response struct {
	Status int
	Header http.Header // as it arrived, so not free of secrets; see [Response.Headers]
	Body   []byte

	request *Request
	secrets secrets
}

// Value returns the body as a script sees it: JSON as it arrived, text as a string,
// nothing as null, and other bytes as {"mimeType", "base64"}. It has no secret, and may repeat a key.
func (r *Response) Value() (json.RawMessage, error) {
	value, err := r.value()
	if err == nil {
		err = protocol.CheckValue("the reply", value)
	}
	if err != nil {
		return nil, unusable(r.request, r.Status, protocol.AsError(err, ""))
	}
	return value, nil
}

func (r *Response) value() (json.RawMessage, error) {
	if len(r.Body) == 0 {
		return json.RawMessage("null"), nil
	}
	mediaType := MediaType(r.Header.Get("Content-Type"))
	if r.isMislabelledJSON(mediaType) {
		mediaType = "application/json"
	}
	var text []byte
	isText := mediaType == "" || IsJSON(mediaType) || IsText(mediaType)
	if isText {
		text, isText = decodeText(r.Header, r.Body)
	}
	if isText && !bytes.Equal(text, r.Body) { // decoding the charset may have revealed a secret
		text = r.secrets.redactor().Result(text)
	}
	switch {
	case !isText:
		return codec.Marshal(struct {
			MimeType string `json:"mimeType"`
			Base64   []byte `json:"base64"`
		}{cmp.Or(mediaType, "application/octet-stream"), r.Body})
	case IsText(mediaType):
		return quote(text), nil
	case len(bytes.TrimSpace(text)) == 0:
		return json.RawMessage("null"), nil
	}
	if value := bytes.TrimSpace(text); codec.Valid(value) {
		return value, nil
	}
	if mediaType != "" && r.request.Read {
		return nil, protocol.Errorf(protocol.CodeToolFailed, "the reply is not valid JSON: %q", shorten.Bytes(r.secrets.redactor().Text(string(text)), maxExcerptBytes))
	}
	return quote(text), nil // the write succeeded, even if its body is not valid JSON
}

// isMislabelledJSON reports whether a reply is JSON sent under another media type. Unless the request expects JSON, a
// reply labelled as text or bytes is left alone: it may be a download of a JSON file.
func (r *Response) isMislabelledJSON(mediaType string) bool {
	if mediaType == "" || IsJSON(mediaType) || !r.request.ExpectsJSON && (IsText(mediaType) || strings.HasSuffix(mediaType, "/octet-stream")) {
		return false
	}
	text := bytes.TrimLeft(r.Body, "\uFEFF \t\r\n")
	return len(text) > 0 && (text[0] == '{' || text[0] == '[') && !isJSONLines(mediaType) && codec.Valid(text)
}

// MediaType returns a Content-Type in lower case and without its parameters.
func MediaType(contentType string) string {
	mediaType, _, _ := strings.Cut(contentType, ";")
	mediaType, _, _ = strings.Cut(mediaType, ",") // a proxy may have joined two headers
	return strings.ToLower(strings.TrimSpace(mediaType))
}

// IsJSON reports whether a media type is a kind of JSON, such as application/x-amz-json-1.1.
func IsJSON(mediaType string) bool {
	_, subtype, _ := strings.Cut(mediaType, "/")
	return subtype == "json" || strings.HasSuffix(subtype, "+json") ||
		slices.Contains(strings.FieldsFunc(subtype, func(r rune) bool { return r == '-' || r == '.' || r == '+' }), "json") &&
			!isJSONLines(mediaType) && !strings.HasSuffix(subtype, "zip")
}

// isJSONLines reports whether a media type is a series of JSON values.
func isJSONLines(mediaType string) bool {
	return slices.ContainsFunc([]string{"ndjson", "jsonl", "jsonlines", "json-lines", "json-seq", "json-stream"}, func(end string) bool {
		return strings.HasSuffix(mediaType, end)
	})
}

// IsText reports whether a media type is text other than JSON.
func IsText(mediaType string) bool {
	kind, subtype, _ := strings.Cut(mediaType, "/")
	switch subtype[strings.LastIndexAny(subtype, "+.")+1:] {
	case "xml", "yaml", "x-yaml", "javascript", "graphql", "sql", "toml", "x-www-form-urlencoded", "html", "diff", "patch":
		return true
	default:
		return kind == "text" && !IsJSON(mediaType) || isJSONLines(mediaType)
	}
}

// decodeText returns a body as UTF-8, or false if it is not in the charset that it claims.
func decodeText(header http.Header, body []byte) ([]byte, bool) {
	if charset := charsetOf(header.Get("Content-Type")); charset != "" && !strings.EqualFold(charset, "utf-8") {
		if encoding, err := htmlindex.Get(charset); err == nil {
			// As in a browser, a byte order mark outranks the header, and what cannot be read is replaced.
			body, _, _ = transform.Bytes(unicode.BOMOverride(encoding.NewDecoder()), body)
		}
	}
	text, err := textfile.Decode(body)
	return text, err == nil
}

func charsetOf(contentType string) string {
	if !strings.Contains(contentType, ";") {
		return ""
	}
	_, parameters, _ := mime.ParseMediaType(contentType)
	return parameters["charset"]
}

// ErrorData returns text as JSON that any client can read, or else as a string. Nil stays nil.
func ErrorData(text []byte) json.RawMessage {
	if text == nil {
		return nil
	}
	if data, ok := asJSON(text); ok && protocol.CheckValue("", data) == nil {
		return data
	}
	return quote(text)
}

func asJSON(text []byte) (json.RawMessage, bool) {
	text = bytes.TrimSpace(text)
	if jsontext.Value(text).IsValid(jsontext.AllowInvalidUTF8(true)) {
		return text, true
	}
	if !json.Valid(text) {
		return nil, false
	}
	// A key is repeated, which a client may refuse. As in JSON.parse, the last one wins.
	var value any
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	if decoder.Decode(&value) != nil {
		return nil, false
	}
	text, err := json.Marshal(value)
	return text, err == nil
}

func quote(text []byte) json.RawMessage {
	quoted, _ := jsontext.AppendQuote(nil, text) // fails only to say that it replaced invalid UTF-8
	return quoted
}
