package outbound

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/fermata/fermata/internal/text/redact"
	"github.com/fermata/fermata/protocol"
)

// hiddenHeaders may hold credentials that the client never sent, and so cannot redact by value.
var hiddenHeaders = []string{
	"authorization", "proxy-authorization", "authentication-info", "proxy-authentication-info",
	"cookie", "set-cookie", "set-cookie2", "x-auth-token", "x-subject-token",
}

var queryValue = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`=[^&#>\s]+`) })

// Headers returns the reply's headers as a script may see them: names in lower case, repeats joined, and no cookie or
// credential. In a URL, only a secret query value is redacted.
func (r *Response) Headers() map[string]string {
	// A value that is exactly a secret is redacted, however short the secret.
	redactor := r.secrets.redactor()
	alone := func(text string) string {
		if redactor.Text(text) == redact.Placeholder && text != redact.Placeholder {
			return redact.Mark
		}
		return text
	}
	headers := make(map[string]string, len(r.Header))
	for name, values := range r.Header {
		if name = strings.ToLower(name); slices.Contains(hiddenHeaders, name) {
			continue
		}
		value := queryValue().ReplaceAllStringFunc(strings.Join(values, ", "), func(found string) string { return "=" + alone(found[1:]) })
		headers[name] = string(redactor.Result([]byte(alone(value))))
	}
	return headers
}

// Failure returns a redacted error for a 2xx reply whose body reports a failure.
func (r *Response) Failure(code protocol.Code, message string, data json.RawMessage) *protocol.Error {
	redactor := r.secrets.redactor()
	return &protocol.Error{
		Code: code, Status: r.Status, Data: ErrorData(redactor.ErrorData(data)),
		Message: string(cut([]byte(redactor.Text(message)), 3*maxExcerptBytes)),
	}
}
