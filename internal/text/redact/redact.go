// Package redact says what is secret, and takes secrets out of what others will read.
//
// A secret is found however it is escaped or encoded, in one pass whatever their number.
// What a script could store as data gets [Mark], so that a write which carries it can be refused.
package redact

import (
	"bytes"
	"slices"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/protocol"
)

const (
	// Mark replaces a secret in data. Unlike "[redacted]", it does not occur in ordinary text. Its length is a
	// multiple of 3, so that it fits into base64.
	Mark = "[redacted:fermata]"
	// Placeholder stands for a secret in a message.
	Placeholder = "[redacted]"

	// MinResultBytes is the length below which a secret, such as the password "admin", could occur in ordinary data by chance.
	MinResultBytes = 12
)

// A Redactor removes a set of secrets. It is safe for concurrent use.
type Redactor struct {
	inResults, inErrors func() *matcher
}

// Requests to an upstream usually carry the same secrets, so redactors are cached.
var remembered, _ = lru.New[string, *Redactor](256) // fails only for a size below 1

// New returns a redactor of the given secrets. It ignores empty ones.
func New(secrets []string) *Redactor {
	key := strings.Join(secrets, "\x00")
	r, ok := remembered.Get(key)
	if !ok {
		secrets = slices.Clone(secrets)
		r = &Redactor{
			inResults: sync.OnceValue(func() *matcher { return newMatcher(secrets, MinResultBytes) }),
			inErrors:  sync.OnceValue(func() *matcher { return newMatcher(secrets, 1) }),
		}
		remembered.Add(key, r)
	}
	return r
}

// Result marks the secrets of [MinResultBytes] or more. JSON stays JSON, and data with none is not copied.
func (r *Redactor) Result(data []byte) []byte { return r.inResults().mark(data) }

// ErrorData is [Redactor.Result] for secrets of any length.
func (r *Redactor) ErrorData(data []byte) []byte { return r.inErrors().mark(data) }

// Text puts [Placeholder] for every secret in a message.
func (r *Redactor) Text(text string) string {
	return string(replace([]byte(text), r.inErrors().find([]byte(text)), Placeholder))
}

// Finds reports whether text holds any of the secrets.
func (r *Redactor) Finds(text string) bool { return len(r.inErrors().find([]byte(text))) > 0 }

// Error returns a copy of err with no secret in it.
func (r *Redactor) Error(err *protocol.Error) *protocol.Error {
	clean := *err
	clean.Message, clean.Hint, clean.Data = r.Text(err.Message), r.Text(err.Hint), r.ErrorData(err.Data)
	return &clean
}

var marks = sync.OnceValue(func() *matcher { return newMatcher([]string{Mark}, MinResultBytes) })

// HasMark reports whether data holds [Mark], in any form in which a secret would be found.
func HasMark(data []byte) bool { return len(marks().find(data)) > 0 }

func (m *matcher) mark(data []byte) []byte {
	found := m.find(data)
	if len(found) > 0 && codec.Valid(data) {
		return m.markJSON(data)
	}
	return replace(data, found, Mark)
}

// markJSON rewrites each string or number that holds a secret as a whole, so that no escape is split.
func (m *matcher) markJSON(data []byte) (out []byte) {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(data), jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	for copied := 0; ; {
		if kind := decoder.PeekKind(); kind != '"' && kind != '0' {
			if _, err := decoder.ReadToken(); err != nil { // the end of the input, since data is valid
				return append(out, data[copied:]...)
			}
			continue
		}
		token, _ := decoder.ReadValue()
		text := []byte(token)
		if token.Kind() == '"' {
			text, _ = jsontext.AppendUnquote(nil, token) // fails only to say that it replaced invalid UTF-8
		}
		if found := m.find(text); len(found) > 0 {
			end := int(decoder.InputOffset())
			out, _ = jsontext.AppendQuote(append(out, data[copied:end-len(token)]...), replace(text, found, Mark))
			copied = end
		}
	}
}

// replace writes with in place of each match, encoded as the secret was. Matches that overlap become one.
func replace(text []byte, found []match, with string) []byte {
	if len(found) == 0 {
		return text
	}
	slices.SortFunc(found, func(a, b match) int { return a.start - b.start })
	out, copied := make([]byte, 0, len(text)), 0
	for _, m := range found {
		if m.start >= copied {
			out = append(append(out, text[copied:m.start]...), m.encode(with)...)
		}
		copied = max(copied, m.end)
	}
	return append(out, text[copied:]...)
}
