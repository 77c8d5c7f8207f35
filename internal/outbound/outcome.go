package outbound

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/fermata/fermata/internal/text/shorten"
	"github.com/fermata/fermata/protocol"
)

const (
	maxExcerptBytes = 300
	hintMayHaveRun  = "It may have taken effect. Check with a read before calling it again."
)

// outcome turns a finished exchange into a reply or an error, with no secret in either.
func (x *exchange) outcome() (*Response, error) {
	if x.err == nil && succeeded(x.status) {
		body := x.secrets.redactor().Result(x.body)
		return &Response{Status: x.status, Header: x.header, Body: body, request: x.request, secrets: x.secrets}, nil
	}
	failure, redactor := *x.failure(), x.secrets.redactor()
	failure.Message, failure.Hint = redactor.Text(failure.Message), redactor.Text(failure.Hint)
	return nil, &failure
}

func (x *exchange) failure() *protocol.Error {
	switch {
	case x.err == nil:
		return x.refusal()
	case errors.Is(x.err, errTooLarge):
		return unusable(x.request, x.status, protocol.Errorf(protocol.CodeTooLarge, "the reply is larger than the limit of %d bytes", x.request.maxBytes()).
			WithHint("Ask for fewer items or fields at a time."))
	case errors.Is(x.err, errRedirect):
		return unusable(x.request, x.status, protocol.AsError(x.err, protocol.CodeToolFailed))
	case x.status != 0:
		return unusable(x.request, x.status, protocol.Errorf(protocol.CodeToolFailed, "the reply is incomplete: %v", x.err))
	case protocol.CodeOf(x.err) != "": // from the credentials
		return protocol.AsError(x.err, "")
	case !x.sent.Load():
		return protocol.Errorf(protocol.CodeToolUnreachable, "%s was not sent: %v", x.request, x.err).
			WithHint("Nothing happened upstream. Check that the service is up and that its address is right.")
	case x.request.Read:
		return protocol.Errorf(protocol.CodeToolFailed, "%s got no reply: %v", x.request, x.err).
			WithHint("It only reads, so it is safe to call again.")
	default:
		return protocol.Errorf(protocol.CodeOutcomeUnknown, "%s was sent, but no reply arrived: %v", x.request, x.err).
			WithHint(hintMayHaveRun)
	}
}

// unusable returns the error for a successful reply whose body cannot be used. For a write, it must not
// look like an ordinary failure, or the caller would send the write again.
func unusable(request *Request, status int, why *protocol.Error) *protocol.Error {
	failure := protocol.Errorf(why.Code, "%s answered %d, but %s", request, status, why.Message)
	failure.Status, failure.Hint = status, why.Hint
	if !request.Read {
		failure.Code, failure.Hint = protocol.CodeOutcomeUnknown, "The upstream accepted it. Do not call it again; read the result instead."
	}
	return failure
}

// refusal reports a status other than 2xx.
func (x *exchange) refusal() *protocol.Error {
	status := strings.TrimSpace(fmt.Sprintf("%d %s", x.status, http.StatusText(x.status)))
	failure := protocol.Errorf(protocol.CodeToolFailed, "%s answered %s", x.request, status)
	failure.Status = x.status
	// Decode, then redact, then cut: cutting earlier could split a secret, which would then not be recognised.
	if text, ok := decodeText(x.header, x.body); ok && len(text) > 0 {
		data, message := x.secrets.redactor().ErrorData(text), x.secrets.redactor().Text(string(text))
		if len(x.body) == maxErrorBytes {
			data = cut(data, maxErrorBytes/2)
		}
		failure.Data = ErrorData(data)
		failure.Message += ": " + strings.Join(strings.Fields(shorten.Bytes(message, maxExcerptBytes)), " ")
	}
	switch wait := retryAfter(x.header); {
	case !x.request.Read && mayHaveRun(x.status):
		failure.Code, failure.Hint = protocol.CodeOutcomeUnknown, hintMayHaveRun
	case isRedirect(x.status) && !x.request.Read:
		location, _, _ := strings.Cut(x.header.Get("Location"), "?")
		failure.Hint = fmt.Sprintf("A write does not follow a redirect. This one leads to %q.", location)
	case x.status == http.StatusUnauthorized:
		failure.Hint = "The source's credentials are missing, wrong or expired."
	case wait > 0:
		failure.Hint = fmt.Sprintf("Try again in %v.", wait.Round(time.Second))
	}
	return failure
}

// mayHaveRun reports whether a write may have run in spite of the status. Gateways answer
// 502, 504, 520 and 524 when they lose the origin's reply, and 302 may mean "done, see
// there" as well as "log in first".
func mayHaveRun(status int) bool {
	switch status {
	case http.StatusFound, http.StatusBadGateway, http.StatusGatewayTimeout, 520, 524:
		return true
	default:
		return false
	}
}

func cut(text []byte, limit int) []byte { return []byte(shorten.Bytes(string(text), limit)) }
