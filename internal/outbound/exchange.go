package outbound

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"

	"github.com/fermata/fermata/internal/budget"
	"github.com/fermata/fermata/internal/observe/traceparent"
	"github.com/fermata/fermata/protocol"
)

const (
	maxRedirects  = 5
	maxErrorBytes = 64 << 10
)

var (
	errTooLarge = errors.New("the reply is too large")
	errRedirect = errors.New("the redirect cannot be followed")
)

// An exchange is one attempt at a request, with the redirects that it leads to.
type exchange struct {
	client      *Client
	request     *Request
	secrets     secrets
	sent        atomic.Bool // whether the upstream may have seen the request
	redirected  bool
	crossOrigin bool // whether a redirect has led to another origin

	streaming bool           // a successful reply is left unread
	opened    *http.Response // the unread reply, if streaming

	// The latest reply. The status is zero if there was none.
	status int
	header http.Header
	body   []byte
	err    error
}

func (x *exchange) run(ctx context.Context) {
	x.send(ctx, x.request)
	switch {
	case x.request.Read:
		x.follow(ctx, *x.request)
	case x.status == http.StatusSeeOther:
		// The write is done, and stays done if its result cannot be fetched.
		header, lookup := x.header, *x.request
		lookup.Read = true
		if x.follow(ctx, lookup); x.err != nil || !succeeded(x.status) {
			x.status, x.header, x.body, x.err = http.StatusNoContent, header, nil, nil
		}
	}
}

// follow follows the redirects of a read. After leaving the first origin it drops the credentials, and the caller's
// headers except Accept and Content-Type, since any other may hold a credential.
func (x *exchange) follow(ctx context.Context, hop Request) {
	for redirects := 0; isRedirect(x.status) && x.header.Get("Location") != ""; redirects++ {
		target, err := hop.URL.Parse(x.header.Get("Location"))
		switch {
		case err != nil || target.Scheme != "http" && target.Scheme != "https":
			x.err = fmt.Errorf("%w: it is not to an HTTP address", errRedirect)
			return
		case redirects == maxRedirects:
			x.err = fmt.Errorf("%w: there are more than %d in a row", errRedirect, maxRedirects)
			return
		}
		if x.status == http.StatusSeeOther && hop.Method != http.MethodHead || x.status < http.StatusSeeOther && hop.Method == http.MethodPost {
			hop.Method, hop.Body = http.MethodGet, nil
		}
		if hop.CheckRedirect != nil {
			if err := hop.CheckRedirect(hop.Method, target); err != nil {
				x.err = fmt.Errorf("%w: %w", errRedirect, err)
				return
			}
		}
		if !SameOrigin(target, hop.URL) {
			hop.Credentials, hop.Header, x.crossOrigin = nil, only(hop.Header, "Accept", "Content-Type"), true
		}
		if hop.Credentials == nil {
			target.RawQuery = withoutPairs(target.RawQuery, x.secrets.occurIn)
			if x.secrets.occurIn(target.String()) {
				x.err = fmt.Errorf("%w: it would take a credential to another host", errRedirect)
				return
			}
		}
		hop.URL, x.redirected = target, true
		x.send(ctx, &hop)
	}
}

// send makes one round trip.
func (x *exchange) send(ctx context.Context, hop *Request) {
	x.status, x.header, x.body = 0, nil, nil
	x.sent.Store(false)
	// On a write, net/http asks for a second connection only if no byte left on the first.
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GetConn:      func(string) { x.sent.Store(false) },
		WroteHeaders: func() { x.sent.Store(true) },
	})
	var request *http.Request
	if request, x.err = x.prepare(ctx, hop); x.err != nil {
		return
	}
	client := x.client
	if hop.Credentials == nil {
		client = cmp.Or(client.anonymous, client)
	}
	transport := client.reads
	if !hop.Read {
		transport = client.writes
		forbidReplay(request)
	}
	var reply *http.Response
	if reply, x.err = transport.RoundTrip(request); x.err != nil {
		return
	}
	decompress(reply)
	x.status, x.header = reply.StatusCode, reply.Header
	if x.streaming && succeeded(x.status) {
		x.opened = reply
		return
	}
	defer reply.Body.Close()
	if succeeded(x.status) {
		x.body, x.err = readBody(request.Context(), reply, x.request.maxBytes())
	} else {
		x.body, _ = io.ReadAll(io.LimitReader(reply.Body, maxErrorBytes)) // the status says enough without it
	}
}

func (x *exchange) prepare(ctx context.Context, hop *Request) (*http.Request, error) {
	request, err := http.NewRequestWithContext(ctx, hop.Method, "", bytes.NewReader(hop.Body))
	if err != nil {
		return nil, err
	}
	*request.URL = *hop.URL
	request.Header["User-Agent"] = []string{"fermata"}
	if !x.crossOrigin {
		traceparent.From(ctx).Write(request.Header.Set)
	}
	maps.Copy(request.Header, hop.Header)
	request.Host = request.Header.Get("Host")
	if hop.Credentials != nil {
		found, err := hop.Credentials.Authorize(request)
		x.secrets = append(x.secrets, found...)
		if err != nil {
			return nil, err
		}
	}
	return request, nil
}

// forbidReplay keeps net/http from sending a request again when a kept connection breaks.
// It does so if the request has a safe method or an idempotency key, and no body or one
// that it can rewind.
func forbidReplay(request *http.Request) {
	for _, name := range []string{"Idempotency-Key", "X-Idempotency-Key"} {
		if values, ok := request.Header[name]; ok {
			delete(request.Header, name)
			request.Header[strings.ToLower(name)] = values // net/http looks only for the canonical spelling
		}
	}
	switch request.Method {
	case http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace, "QUERY":
		request.Body, request.GetBody = struct{ io.ReadCloser }{request.Body}, nil
	}
}

func readBody(ctx context.Context, reply *http.Response, limit int64) ([]byte, error) {
	if reply.Request.Method == http.MethodHead {
		return nil, nil
	}
	if reply.ContentLength > limit {
		return nil, errTooLarge
	}
	account, source := budget.From(ctx), io.LimitReader(reply.Body, limit+1)
	if reply.ContentLength < 0 {
		source = account.Meter(ctx, source)
	} else if reply.ContentLength > budget.Small { // the buffer is allocated up front
		if err := account.Wait(ctx, reply.ContentLength); err != nil {
			return nil, err
		}
	}
	body := bytes.NewBuffer(make([]byte, 0, max(reply.ContentLength, 0)+bytes.MinRead))
	size, err := body.ReadFrom(source)
	if size > limit {
		return nil, errTooLarge
	}
	return body.Bytes(), err
}

func (r *Request) maxBytes() int64 { return cmp.Or(r.MaxBytes, protocol.MaxValueBytes) }

// SameOrigin reports whether two addresses have one scheme, host and port.
func SameOrigin(a, b *url.URL) bool {
	port := func(u *url.URL) string {
		if u.Scheme == "https" {
			return cmp.Or(u.Port(), "443")
		}
		return cmp.Or(u.Port(), "80")
	}
	return a.Scheme == b.Scheme && strings.EqualFold(a.Hostname(), b.Hostname()) && port(a) == port(b)
}

func only(header http.Header, names ...string) http.Header {
	kept := http.Header{}
	for _, name := range names {
		kept[name] = header[name]
	}
	return kept
}

func succeeded(status int) bool { return status >= 200 && status < 300 }

func isRedirect(status int) bool {
	return status >= http.StatusMovedPermanently && status <= http.StatusSeeOther ||
		status == http.StatusTemporaryRedirect || status == http.StatusPermanentRedirect
}
