package audit

import (
	"bytes"
	"encoding/json"
	"regexp"
	"strconv"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/text/redact"
)

// maxArguments keeps a line readable. The journal has the whole value.
const maxArguments = 16 << 10

// Redact returns a call's arguments without the values that are named or shaped like secrets.
func Redact(args json.RawMessage) json.RawMessage { return redactWith(redact.Placeholder, args) }

// RedactData is [Redact] for a value that a script will read. It uses [redact.Mark], so that a write which sends it is refused.
func RedactData(value json.RawMessage) json.RawMessage { return redactWith(redact.Mark, value) }

func redactWith(redacted string, args json.RawMessage) json.RawMessage {
	var out bytes.Buffer
	if len(args) > maxArguments || redactInto(&out, args, redacted) != nil {
		return json.RawMessage(`"[` + strconv.Itoa(len(args)) + ` bytes]"`)
	}
	return bytes.TrimSpace(out.Bytes())
}

func redactInto(out *bytes.Buffer, args []byte, redacted string) error {
	decoder := jsontext.NewDecoder(bytes.NewReader(args), jsontext.AllowInvalidUTF8(true))
	encoder := jsontext.NewEncoder(out, jsontext.AllowInvalidUTF8(true))
	for first := true; first || decoder.StackDepth() > 0; first = false {
		token, err := decoder.ReadToken()
		if err != nil {
			return err
		}
		within, count := decoder.StackIndex(decoder.StackDepth())
		isString := token.Kind() == '"'
		isName := isString && within == '{' && count%2 == 1
		hidesNext := isName && redact.NamesSecret(token.String())
		if isString && !isName && (redact.ShapedLikeSecret(token.String()) || len(redact.InURL(token.String())) > 0) {
			token = jsontext.String(redacted)
		}
		if err = encoder.WriteToken(token); err == nil && hidesNext {
			if err = decoder.SkipValue(); err == nil {
				err = encoder.WriteToken(jsontext.String(redacted))
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

var labelledValue = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?i)([\w-]+)["']?\s*[:=]|\b(bearer) \S{8}`) })

// RedactText replaces a whole message if it looks like a secret, or labels one, as in "password: x".
func RedactText(text string) string {
	asArguments := map[string]string{"": text}
	for _, label := range labelledValue().FindAllStringSubmatch(text, -1) {
		asArguments[label[1]+label[2]] = ""
	}
	if args := codec.MustMarshal(asArguments); codec.Sorted(Redact(args)) != codec.Sorted(args) {
		return redact.Placeholder
	}
	return text
}
