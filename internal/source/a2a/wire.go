package a2a

import (
	"bytes"
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2aclient"
	"github.com/a2aproject/a2a-go/v2/a2acompat/a2av0"

	"github.com/fermata/fermata/internal/budget"
	"github.com/fermata/fermata/internal/outbound"
	"github.com/fermata/fermata/internal/source/a2a/a2adata"
	"github.com/fermata/fermata/internal/text/redact"
	"github.com/fermata/fermata/protocol"
)

func (a *Agent) request(method string, address *url.URL, header http.Header) *outbound.Request {
	header = header.Clone()
	maps.Copy(header, a.header)
	header.Set(a2a.SvcParamVersion, string(a2a.Version))
	return &outbound.Request{Method: method, URL: address, Header: header, Credentials: a.auth}
}

// A wire carries the SDK's requests for one call through [outbound], which resends no
// write and follows no redirect of one. It is not safe for concurrent use.
type wire struct {
	agent    *Agent
	card     *Card
	account  outbound.Account // may be nil
	token    string           // the account's latest
	redactor *redact.Redactor
}

func (w *wire) transport() a2aclient.Transport {
	client, endpoint := &http.Client{Transport: w}, w.card.endpoint
	switch {
	case w.card.isOldREST():
		transport, _ := a2av0.NewRESTTransport(a2av0.RESTTransportConfig{URL: endpoint.String(), Client: client}) // fails only for an invalid URL
		return transport
	case w.card.isOld():
		return a2av0.NewJSONRPCTransport(a2av0.JSONRPCTransportConfig{URL: endpoint.String(), Client: client})
	case w.card.chosen.ProtocolBinding == a2a.TransportProtocolHTTPJSON:
		return a2aclient.NewRESTTransport(endpoint, client)
	}
	return a2aclient.NewJSONRPCTransport(endpoint.String(), client)
}

type readKey struct{}

// reading marks ctx's requests as read-only. The HTTP method cannot tell, since JSON-RPC always uses POST.
func reading(ctx context.Context) context.Context { return context.WithValue(ctx, readKey{}, true) }

// RoundTrip fails for any status but 2xx, with an error that says whether a write may have run.
func (w *wire) RoundTrip(r *http.Request) (_ *http.Response, err error) {
	layout := a2adata.Layout{OldREST: w.card.isOldREST()}
	request := w.agent.request(r.Method, r.URL, r.Header)
	request.Read, request.Account = r.Context().Value(readKey{}) != nil, w.account
	if w.card.isOld() {
		request.Header.Set(a2a.SvcParamVersion, string(a2av0.Version))
	}
	if r.Body != nil {
		defer r.Body.Close()
		if request.Body, err = io.ReadAll(r.Body); err != nil {
			return nil, err
		}
		request.Body = layout.Restore(request.Body)
	}
	reply, err := w.agent.options.Client.Open(r.Context(), request)
	if err != nil {
		return nil, err
	}
	if token := strings.TrimPrefix(reply.Request.Header.Get("Authorization"), "Bearer "); w.account != nil && token != w.token {
		w.token, w.redactor = token, redact.New(append(slices.Clip(w.agent.secrets), token, w.token))
	}
	reply.StatusCode = http.StatusOK // the SDK accepts only 200, but JavaScript's 0.3 server answers 201
	body := http.MaxBytesReader(nil, reply.Body, protocol.MaxValueBytes)
	metered := budget.From(r.Context()).Meter(r.Context(), body)
	if strings.Contains(r.Header.Get("Accept"), "text/event-stream") { // the SDK will parse the body as events
		reply.Body = struct {
			io.Reader
			io.Closer
		}{layout.WrapEvents(metered), body}
		return reply, nil
	}
	defer body.Close()
	document, err := io.ReadAll(metered)
	if err != nil {
		return nil, err
	}
	reply.Body = io.NopCloser(bytes.NewReader(layout.Wrap(document)))
	return reply, nil
}

// explain converts an SDK error to a protocol error. Unless the error came from outbound or is the agent's refusal, the
// reply was lost or unreadable, and the code is ifLost.
func (w *wire) explain(err error, ifLost protocol.Code) error {
	if needed, ok := errors.AsType[*protocol.LinkRequired](err); ok {
		return needed
	}
	if failure, ok := errors.AsType[*protocol.Error](err); ok {
		return failure
	}
	text := w.redactor.Text(err.Error())
	if _, refused := errors.AsType[*a2a.Error](err); refused {
		return protocol.Errorf(protocol.CodeToolFailed, "the agent answered %s: %.500s", a2a.ErrorReason(err), text)
	}
	if oversize(err) {
		text = "it is larger than the limit"
	}
	failure := protocol.Errorf(ifLost, "the agent's reply could not be read: %.500s", text)
	if ifLost == protocol.CodeOutcomeUnknown {
		failure.Hint = "It may have acted on the request. Check before sending that again."
	}
	return failure
}

func oversize(err error) bool {
	_, is := errors.AsType[*http.MaxBytesError](err)
	return is
}
