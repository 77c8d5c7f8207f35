package codec

import (
	"bytes"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// A Tokens reads a text token by token.
type Tokens struct {
	jsontext.Decoder
	text bytes.Buffer
}

var spareTokens = sync.Pool{New: func() any { return new(Tokens) }}

// The ways in which [ReadTokens] can treat a repeated key.
var (
	RefuseRepeats = jsontext.AllowInvalidUTF8(true)
	AllowRepeats  = json.JoinOptions(RefuseRepeats, jsontext.AllowDuplicateNames(true))
)

// ReadTokens returns a reader of data. The caller closes it, so that it can serve again.
func ReadTokens(data []byte, repeats jsontext.Options) *Tokens {
	t := spareTokens.Get().(*Tokens)
	t.text = *bytes.NewBuffer(data)
	t.Reset(&t.text, repeats)
	return t
}

// Close ends the use of t.
func (t *Tokens) Close() {
	t.text = bytes.Buffer{} // or the pool would keep a large text alive
	t.Reset(&t.text)
	spareTokens.Put(t)
}
