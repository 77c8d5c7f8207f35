// Package outbound is the one HTTP client for upstreams.
//
// A write is sent at most once, and its error says whether it may have run. A read is
// tried again when that may help. Replies are bounded in size. Credentials go to the
// origin that they were meant for, and come back in no error and no result.
// The package knows nothing of tools, policy or API descriptions.
package outbound

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/fermata/fermata/internal/budget/wait"
)

const (
	maxReadAttempts = 3
	firstBackoff    = 150 * time.Millisecond
	maxRetryAfter   = 30 * time.Second
	connectTimeout  = 10 * time.Second
	idlePerHost     = 256
)

// Options configure a [Client]. The zero value is ready to use.
type Options struct {
	// Dial opens connections; by default, over the network.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	// TLS is nil to trust the system's roots.
	TLS *tls.Config
	// Guard, if set, judges every address before it is dialled, and no proxy is used.
	Guard *Guard
}

// A Client sends requests and keeps their connections. It is safe for concurrent use.
type Client struct {
	options       Options
	reads, writes *http.Transport
	anonymous     *Client // if this client has a certificate, its twin without one
}

// New returns a client. It honours HTTP_PROXY, HTTPS_PROXY and NO_PROXY.
func New(options Options) *Client {
	if options.Dial == nil {
		options.Dial = (&net.Dialer{Timeout: connectTimeout}).DialContext
	}
	// Writes keep to HTTP/1.1. Go's HTTP/2 client sends a request again after some stream
	// resets, and one lost connection would leave every write on it in doubt.
	return &Client{options: options, reads: newTransport(options, true), writes: newTransport(options, false)}
}

func newTransport(options Options, http2 bool) *http.Transport {
	protocols := new(http.Protocols)
	protocols.SetHTTP1(true)
	protocols.SetHTTP2(http2)
	return options.Guard.protect(&http.Transport{
		Protocols:              protocols,
		Proxy:                  http.ProxyFromEnvironment,
		DialContext:            options.Dial,
		TLSClientConfig:        options.TLS.Clone(),
		TLSHandshakeTimeout:    connectTimeout,
		MaxIdleConns:           4 * idlePerHost,
		MaxIdleConnsPerHost:    idlePerHost,
		IdleConnTimeout:        50 * time.Second, // many load balancers hang up at 60
		MaxResponseHeaderBytes: 1 << 20,
		HTTP2:                  &http.HTTP2Config{SendPingTimeout: 15 * time.Second},
	})
}

// WithCertificate returns a client that presents a certificate on the requests that have
// Credentials, and so not past a redirect to another origin. Its idle connections close by themselves.
func (c *Client) WithCertificate(certificate tls.Certificate) *Client {
	options := c.options
	options.TLS = cmp.Or(options.TLS.Clone(), &tls.Config{})
	options.TLS.Certificates = []tls.Certificate{certificate}
	identified := New(options)
	identified.anonymous = c
	return identified
}

// Close closes the connections that are not in use.
func (c *Client) Close() {
	c.reads.CloseIdleConnections()
	c.writes.CloseIdleConnections()
}

// A Request is what to send. The client does not change it.
type Request struct {
	Method string
	URL    *url.URL
	Header http.Header
	Body   []byte
	// Read promises that the request changes nothing, whatever its method, and so may be repeated.
	Read bool
	// ExpectsJSON treats a reply that parses as a JSON object or array as JSON, whatever its media type.
	ExpectsJSON bool
	// CheckRedirect, if set, may refuse a redirect before it is followed. Its error says why.
	CheckRedirect func(method string, target *url.URL) error
	// Credentials may be nil.
	Credentials Credentials
	// Account, if set, adds a user's bearer token to Credentials.
	Account Account
	// MaxBytes bounds the reply's body once decompressed; default [protocol.MaxValueBytes].
	MaxBytes int64
}

// String names the request in errors. It leaves out the query, where a key may be.
func (r *Request) String() string {
	return r.Method + " " + Display(r.URL)
}

// Do sends a request and returns its successful reply. Any other outcome is a
// [*protocol.Error]: TOOL_UNREACHABLE if nothing was sent, OUTCOME_UNKNOWN for a write that
// may have run, and otherwise TOOL_FAILED or TOO_LARGE. The errors of an [Account] come as they are.
func (c *Client) Do(ctx context.Context, request *Request) (*Response, error) {
	x, err := c.authorized(ctx, request, false)
	if err != nil {
		return nil, err
	}
	return x.outcome()
}

// Open is [Client.Do] for a reply that is read as it arrives. The caller closes the body,
// bounds it, and keeps secrets out of it with a [redact.Secrets].
func (c *Client) Open(ctx context.Context, request *Request) (*http.Response, error) {
	x, err := c.authorized(ctx, request, true)
	if err != nil {
		return nil, err
	}
	if x.opened != nil {
		return x.opened, nil
	}
	if _, err = x.outcome(); err == nil {
		err = x.failure() // a write was redirected to a result that cannot be fetched
	}
	return nil, err
}

type withoutRetries struct{}

// WithoutRetries returns a context in which a read is sent once.
func WithoutRetries(ctx context.Context) context.Context {
	return context.WithValue(ctx, withoutRetries{}, true)
}

// retry sends a request, repeats a read while that may help, and returns the last attempt.
func (c *Client) retry(ctx context.Context, request *Request, streaming bool) *exchange {
	waits := backoff.ExponentialBackOff{InitialInterval: firstBackoff, MaxInterval: maxRetryAfter, Multiplier: 2, RandomizationFactor: 0.3}
	for attempt := 1; ; attempt++ {
		x := &exchange{client: c, request: request, streaming: streaming}
		x.run(ctx)
		delay, worthRetrying := x.retryDelay(waits.NextBackOff())
		if !worthRetrying || attempt == maxReadAttempts || ctx.Value(withoutRetries{}) != nil || !sleep(ctx, delay) {
			return x
		}
	}
}

// retryDelay returns the wait that the reply asks for, or else usual.
func (x *exchange) retryDelay(usual time.Duration) (delay time.Duration, worthRetrying bool) {
	if !x.request.Read {
		return 0, false
	}
	if x.status == http.StatusTooManyRequests || x.status == http.StatusServiceUnavailable {
		delay = cmp.Or(retryAfter(x.header), usual)
		return delay, delay <= maxRetryAfter
	}
	broken := x.err != nil && x.sent.Load() && !errors.Is(x.err, errTooLarge) && !errors.Is(x.err, errRedirect)
	return usual, broken
}

// retryAfter returns the wait that a reply asks for, or zero.
func retryAfter(header http.Header) time.Duration {
	value := header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if at, err := http.ParseTime(value); err == nil {
		return max(time.Until(at), 0)
	}
	return 0
}

// sleep waits for delay, or reports false as soon as it is clear that ctx will end first.
func sleep(ctx context.Context, delay time.Duration) bool {
	if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) <= delay {
		return false
	}
	return wait.Sleep(ctx, delay)
}
