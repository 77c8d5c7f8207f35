package client

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync/atomic"
	"time"

	"github.com/fermata/fermata/internal/jsonrpc"
)

const dialTimeout = 10 * time.Second

// An endpoint is the server's URL and HTTP client. As a transport, it sends each request as a POST.
type endpoint struct {
	url    string
	header http.Header
	http   http.Client
	owned  bool // we made the HTTP client, so close closes its connections
}

func newEndpoint(url string, options Options) *endpoint {
	e := &endpoint{url: url, header: http.Header{"Content-Type": {"application/json"}}, owned: options.HTTPClient == nil}
	if key := strings.TrimSpace(options.APIKey); key != "" {
		e.header.Set("Authorization", "Bearer "+key)
	}
	if options.User != "" {
		e.header.Set("X-User-ID", options.User)
	}
	if e.owned {
		e.http.Transport = &http.Transport{
			Proxy:               http.ProxyFromEnvironment,
			DialContext:         (&net.Dialer{Timeout: dialTimeout}).DialContext,
			TLSHandshakeTimeout: dialTimeout,
			MaxIdleConnsPerHost: 256,
			IdleConnTimeout:     45 * time.Second, // close before servers do, which could lose a request
		}
	} else {
		e.http = *options.HTTPClient
	}
	// A redirect would take the script, and perhaps the key, somewhere else.
	e.http.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return e
}

func (e *endpoint) call(ctx context.Context, method string, params []byte, result any) error {
	// An error while connecting proves that nothing was sent: net/http tries a second connection only if it
	// wrote nothing to the first.
	var connecting atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GetConn: func(string) { connecting.Store(true) },
		GotConn: func(httptrace.GotConnInfo) { connecting.Store(false) },
	})
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, e.url, bytes.NewReader(jsonrpc.EncodeRequest(1, method, params)))
	if err != nil {
		return err
	}
	request.Header = e.header.Clone()
	response, err := e.http.Do(request)
	if err != nil {
		return &transportError{cause: err, unsent: connecting.Load()}
	}
	defer response.Body.Close()
	return e.decode(response, result, false)
}

// decode reads a response as a JSON-RPC reply, or says why it is none.
func (e *endpoint) decode(response *http.Response, result any, unsent bool) error {
	body, err := io.ReadAll(io.LimitReader(response.Body, maxReplyBytes))
	if err != nil {
		return &transportError{cause: err, unsent: unsent}
	}
	if err = jsonrpc.DecodeReply(body, result); !errors.Is(err, jsonrpc.ErrNotReply) {
		return err
	}
	if response.StatusCode >= http.StatusInternalServerError { // a proxy whose server is down
		return &transportError{cause: fmt.Errorf("%s answered HTTP %d", e.url, response.StatusCode), unsent: unsent}
	}
	return fmt.Errorf("%s answered HTTP %d, not JSON-RPC: check that it is the /rpc address of a Fermata server", e.url, response.StatusCode)
}

func (e *endpoint) close() {
	if e.owned {
		e.http.CloseIdleConnections()
	}
}
