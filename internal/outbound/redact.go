package outbound

import (
	"bytes"
	"slices"

	"github.com/fermata/fermata/protocol"
)

// A Redactor keeps secrets out of what did not come through [Client.Do].
type Redactor struct {
	secrets  secrets
	inResult [][]byte
}

// NewRedactor returns a redactor of the given secrets, however an upstream spells them.
func NewRedactor(values []string) *Redactor {
	r := &Redactor{secrets: values}
	for _, spelling := range r.secrets.distinctive().spellings() {
		r.inResult = append(r.inResult, []byte(spelling))
	}
	return r
}

// Result removes the secrets that are too long to occur in honest data by chance.
func (r *Redactor) Result(data []byte) []byte {
	if !slices.ContainsFunc(r.inResult, func(spelling []byte) bool { return bytes.Contains(data, spelling) }) {
		return data
	}
	return r.secrets.distinctive().scrub(data)
}

// Text removes every secret.
func (r *Redactor) Text(text string) string { return string(r.secrets.scrub([]byte(text))) }

// Error returns a copy of err with no secret in it.
func (r *Redactor) Error(err *protocol.Error) *protocol.Error {
	clean := *err
	clean.Message, clean.Hint, clean.Data = r.Text(err.Message), r.Text(err.Hint), r.secrets.scrub(err.Data)
	return &clean
}
