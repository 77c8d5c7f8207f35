// Package endpoint is the HTTP side of calling a model: base URLs, size limits, retries and errors,
// alike for all vendors. It imports no vendor's SDK, so client packages can use it too.
package endpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/tidwall/gjson"

	"github.com/fermata/fermata/internal/budget"
	"github.com/fermata/fermata/internal/budget/wait"
	"github.com/fermata/fermata/internal/outbound"
	"github.com/fermata/fermata/internal/text/redact"
	"github.com/fermata/fermata/protocol"
)

const (
	callTimeout   = 10 * time.Minute // with all its attempts
	maxAttempts   = 3
	firstBackoff  = 375 * time.Millisecond
	maxRetryAfter = 30 * time.Second
	maxRedirects  = 3
	maxReplyBytes = 64 << 20
	maxErrorBytes = 64 << 10
)

// ErrCutShort is the error of a reply that ended early.
var ErrCutShort = errors.New("the reply was cut short")

// An Endpoint is one vendor's API, with the key for it. It is safe for concurrent use.
type Endpoint struct {
	Provider, Key string

	client http.Client
	base   *url.URL
}

// New sends nothing. An empty baseURL is the provider's own, and a nil client is [http.DefaultClient].
func New(provider, baseURL, key string, client *http.Client) (*Endpoint, error) {
	provider, err := Provider(provider)
	if err != nil {
		return nil, err
	}
	base, err := ParseBaseURL(cmp.Or(baseURL, defaultBaseURLs[provider]))
	if err != nil {
		return nil, err
	}
	e := &Endpoint{Provider: provider, Key: strings.TrimSpace(key), client: *cmp.Or(client, http.DefaultClient), base: base}
	e.client.CheckRedirect = func(next *http.Request, via []*http.Request) error {
		if len(via) > maxRedirects || !outbound.SameOrigin(next.URL, base) {
			return http.ErrUseLastResponse
		}
		return nil
	}
	return e, nil
}

// Host is where requests go. It holds no credential.
func (e *Endpoint) Host() string { return e.base.Host }

// HasRoute reports whether the user gave the base URL with this route at its end.
func (e *Endpoint) HasRoute(route string) bool {
	return strings.HasSuffix(strings.TrimRight(e.base.Path, "/"), route)
}

// Root returns the URL that the API's routes are relative to. It drops a route that the user
// pasted along with the base URL.
func (e *Endpoint) Root() string {
	routes := []string{"/chat/completions", "/responses", "/embeddings"}
	if e.Provider == Anthropic {
		routes = []string{"/v1/messages", "/v1"}
	}
	root := url.URL{Scheme: e.base.Scheme, Host: e.base.Host, Path: strings.TrimRight(e.base.Path, "/")}
	for _, route := range routes {
		if path, found := strings.CutSuffix(root.Path, route); found {
			root.Path = path
			break
		}
	}
	return root.String() + "/"
}

// Do returns a successful response, with its body bounded.
func (e *Endpoint) Do(request *http.Request) (*http.Response, error) {
	request.URL.User, request.URL.RawQuery = e.base.User, e.base.RawQuery // restore these, which the SDKs drop
	response, err := e.client.Do(request)
	if err != nil {
		return nil, errors.Unwrap(err) // unwrap, to leave out the URL
	}
	if response.StatusCode/100 == 2 {
		if !strings.HasPrefix(response.Header.Get("Content-Type"), "text/event-stream") {
			response.Header.Set("Content-Type", "application/json") // the SDKs refuse JSON that a local server labels as text
		}
		body := http.MaxBytesReader(nil, response.Body, maxReplyBytes)
		response.Body = struct {
			io.Reader
			io.Closer
		}{budget.From(request.Context()).Meter(request.Context(), body), body}
		return response, nil
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxErrorBytes)) // on failure, the status is enough
	seconds, _ := strconv.ParseUint(response.Header.Get("Retry-After"), 10, 32)
	return nil, &refusal{status: response.StatusCode, body: string(body), wait: time.Duration(seconds) * time.Second}
}

// A refusal is a vendor's own report of a failure.
type refusal struct {
	status int // 0 for an error inside a successful response
	body   string
	wait   time.Duration
}

// Refused returns the error for a failure that the vendor reported inside a reply with status 200.
func Refused(body string) error { return &refusal{body: body} }

func (r *refusal) Error() string {
	// Google wraps its error in an array.
	said := cmp.Or(gjson.Get(r.body, "error.message").Str, gjson.Get(r.body, "0.error.message").Str, r.body)
	if r.status == 0 {
		return said
	}
	return strings.TrimSuffix(fmt.Sprintf("status %d: %s", r.status, said), ": ")
}

func (r *refusal) temporary() bool {
	return r.status == 0 || r.status == http.StatusTooManyRequests || r.status >= http.StatusInternalServerError
}

func (r *refusal) hint() string {
	switch {
	case r.wait > 0:
		return fmt.Sprintf("Try again in %v.", r.wait)
	case r.status == http.StatusTooManyRequests:
		return "Make fewer calls at a time, or check the account's quota."
	case r.temporary():
		return "The fault is the vendor's. Try again later."
	case r.status == http.StatusUnauthorized, r.status == http.StatusForbidden:
		return "Check the model's API key."
	case r.status == http.StatusNotFound, r.status < http.StatusBadRequest:
		return "Check the model's name, provider and base URL."
	}
	return "The same request would be refused again."
}

// IsBadRequest reports whether the vendor refused the request as malformed.
func IsBadRequest(err error) bool {
	r, refused := errors.AsType[*refusal](err)
	return refused && (r.status == http.StatusBadRequest || r.status == http.StatusUnprocessableEntity)
}

// Objection returns what the vendor said if it refused the request itself, and otherwise "".
func Objection(err error) string {
	if r, refused := errors.AsType[*refusal](err); refused && !r.temporary() {
		return r.body
	}
	return ""
}

// Retry repeats an attempt that the vendor refused temporarily. Its error is a [*protocol.Error] that holds no secret.
func (e *Endpoint) Retry(ctx context.Context, attempt func(context.Context) (repeatable bool, err error)) error {
	ctx, cancel := context.WithTimeoutCause(ctx, callTimeout, fmt.Errorf("it had not finished after %v", callTimeout))
	defer cancel()
	waits := backoff.ExponentialBackOff{InitialInterval: firstBackoff, MaxInterval: maxRetryAfter, Multiplier: 2, RandomizationFactor: 0.3}
	for attempts := 1; ; attempts++ {
		repeatable, err := attempt(ctx)
		if err == nil {
			return nil
		}
		delay := waits.NextBackOff()
		r, refused := errors.AsType[*refusal](err)
		if refused {
			delay = cmp.Or(r.wait, delay)
		}
		if !refused || !r.temporary() || !repeatable || attempts == maxAttempts || delay > maxRetryAfter {
			return e.explain(cmp.Or(context.Cause(ctx), err))
		}
		if !wait.Sleep(ctx, delay) {
			return e.explain(context.Cause(ctx))
		}
	}
}

func (e *Endpoint) explain(err error) *protocol.Error {
	redactor := redact.New(append(redact.InURL(e.base.String()), e.Key))
	if own, ok := errors.AsType[*protocol.Error](err); ok { // the HTTP client's address guard refused
		return redactor.Error(own)
	}
	if errors.Is(err, io.ErrUnexpectedEOF) {
		err = ErrCutShort
	}
	// Redacting comes before cutting, which could split a secret.
	failure := protocol.Errorf(protocol.CodeCallbackFailed, "the model at %s failed: %.400s", e.base.Host, redactor.Text(strings.TrimSpace(err.Error())))
	if r, refused := errors.AsType[*refusal](err); refused {
		failure.Status = r.status
		return failure.WithHint("%s", r.hint())
	}
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return protocol.Errorf(protocol.CodeTooLarge, "the model at %s sent more than %d MiB", e.base.Host, maxReplyBytes>>20).WithHint("Ask for less.")
	}
	return failure.WithHint("Try again. If it keeps failing, check the model's provider and base URL.")
}
