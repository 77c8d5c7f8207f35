package publish

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/fermata/fermata/internal/codec"
)

// RequestTimeout bounds one attempt to reach the server.
const RequestTimeout = 10 * time.Second

// HTTPClient returns a copy of client, or of the default one, that follows no redirect:
// one would take the key, or a provider's secret, somewhere else.
func HTTPClient(client *http.Client) *http.Client {
	var copied http.Client
	if client != nil {
		copied = *client
	}
	copied.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &copied
}

// BackOff returns waits that start short and grow to about longest.
func BackOff(longest time.Duration) backoff.BackOff {
	waits := backoff.NewExponentialBackOff()
	waits.InitialInterval, waits.MaxInterval, waits.Multiplier = min(100*time.Millisecond, longest), longest, 2
	waits.Reset()
	return waits
}

// Unreachable explains a request to server that got no response, without quoting its URL.
func Unreachable(server *url.URL, err error) error {
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err = failure.Err
	}
	if errors.Is(err, context.Canceled) {
		return err
	}
	return fmt.Errorf("cannot reach %s: %w", server.Host, err)
}

// A StatusError is a response other than the one that was wanted.
type StatusError struct {
	status int
	text   string
}

// ReadStatusError takes the server's reason from the body of response.
func ReadStatusError(server *url.URL, response *http.Response) *StatusError {
	var reply struct {
		Error string `json:"error"`
	}
	body, _ := io.ReadAll(io.LimitReader(response.Body, 4<<10)) // on failure, the status is enough
	// Do not quote any other body: it may be a proxy's page that repeats the URL, with the key in it.
	if codec.Unmarshal(body, &reply) != nil || reply.Error == "" {
		reply.Error = "check the URL, and the key in it"
	}
	if path := strings.TrimRight(server.Path, "/"); path != "" {
		reply.Error = strings.ReplaceAll(reply.Error, path, "/…")
	}
	return &StatusError{response.StatusCode, fmt.Sprintf("%s answered HTTP %d: %s", server.Host, response.StatusCode, reply.Error)}
}

func (e *StatusError) Error() string { return e.text }

// Final reports whether err is a response that trying again would only repeat.
func Final(err error) bool {
	e, ok := errors.AsType[*StatusError](err)
	return ok && e.status < http.StatusInternalServerError &&
		e.status != http.StatusTooManyRequests && e.status != http.StatusRequestTimeout
}
