package audit

import (
	"bytes"
	"encoding/json"
	"regexp"
	"strconv"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
)

const (
	redacted = "[redacted]"
	// maxArguments keeps a line readable. The journal has the whole value.
	maxArguments = 16 << 10
)

var (
	secretName = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?i)secret|passw|passphrase|credential|authorization|bearer|cookie|token$|(api|access|private|signing)[-_]?key|card[-_]?number|^(auth|pwd|pin|otp|cvv|cvc|ssn)$`)
	})
	secretValue = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?i:^(bearer|basic) \S{8,}$)|eyJ[\w-]{8,}\.[\w-]{8,}\.|PRIVATE KEY-----|://[^/\s:@]+:[^/\s@]+@|\b(sk[-_]|gh[pousr]_|xox[abprs]-|AKIA)[\w-]{16,}`)
	})
)

// Redact returns a call's arguments without the values that are named or shaped like secrets.
func Redact(args json.RawMessage) json.RawMessage {
	var out bytes.Buffer
	if len(args) > maxArguments || redactInto(&out, args) != nil {
		return json.RawMessage(`"[` + strconv.Itoa(len(args)) + ` bytes]"`)
	}
	return bytes.TrimSpace(out.Bytes())
}

func redactInto(out *bytes.Buffer, args []byte) error {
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
		hidesNext := isName && secretName().MatchString(token.String())
		if isString && !isName && secretValue().MatchString(token.String()) {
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
