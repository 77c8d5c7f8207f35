// Package atp serves clients of monday.com's Agent Tool Protocol: its REST
// form, under /api/.
//
// Every route needs credentials. The package only translates, and keeps no state: what it
// must know of a pause travels in that pause's executionId, so any process can take the answer.
package atp

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"unicode/utf8"

	"github.com/fermata/fermata/internal/api/httpapi"
	"github.com/fermata/fermata/internal/auth"
	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/engine"
	"github.com/fermata/fermata/internal/jsonrpc"
	"github.com/fermata/fermata/protocol"
)

// version is that of the protocol, as its own server reports it.
const version = "1.0.0"

// Options configure the API. All are required.
type Options struct {
	Engine *engine.Engine
	*httpapi.Gate
	// KindOf says where a source belongs in the tree that /api/explore shows.
	KindOf func(source string) Kind
	// Redact takes the secrets out of a JSON value.
	Redact func(json.RawMessage) json.RawMessage
	// Confirm finishes the link of a caller's account.
	Confirm func(context.Context, protocol.Caller, *protocol.ConfirmParams) (*protocol.Account, error)
	Logger  *slog.Logger
}

// A call is a request whose caller is known.
type call struct {
	*Options
	w       http.ResponseWriter
	r       *http.Request
	who     *auth.Principal
	session *protocol.Session // newly signed; nil for a caller with only a key
}

// A route returns the body of its reply, or nil if it has written that itself.
type route func(*call) (any, error)

// New returns the handler of /api/.
func New(options Options) http.Handler {
	mux := http.NewServeMux()
	for pattern, handle := range map[string]route{
		"POST /api/init":           (*call).initialize,
		"POST /api/token/refresh":  (*call).refresh,
		"GET /api/info":            (*call).info,
		"GET /api/definitions":     (*call).definitions,
		"GET /api/runtime":         (*call).runtime,
		"GET /api/search":          (*call).searchByURL,
		"POST /api/search":         (*call).searchByBody,
		"POST /api/explore":        (*call).explore,
		"POST /api/execute":        (*call).execute,
		"POST /api/execute/stream": (*call).stream,
		"POST /api/resume/{pause}": (*call).resume,
		"/":                        (*call).unknown,
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			(&call{Options: &options, w: w, r: r}).serve(handle)
		})
	}
	return mux
}

func (c *call) serve(handle route) {
	c.Handler(httpapi.Route{
		MaxBody: protocol.MaxMessageBytes,
		Identify: func(http.ResponseWriter, *http.Request) (*auth.Principal, error) {
			err := c.authenticate()
			return c.who, err
		},
		Urgent: func(r *http.Request) bool { return r.PathValue("pause") != "" },
		Serve: func(w http.ResponseWriter, r *http.Request, _ *auth.Principal) error {
			c.w, c.r = w, r
			body, err := handle(c)
			if err == nil && body != nil {
				httpapi.WriteJSON(w, http.StatusOK, codec.MustMarshal(body))
			}
			return err
		},
		Refuse: func(w http.ResponseWriter, _ *http.Request, status int, err *protocol.Error) {
			httpapi.WriteJSON(w, status, codec.MustMarshal(c.explain(err)))
		},
	}).ServeHTTP(c.w, c.r)
}

func (c *call) unknown() (any, error) {
	return nil, protocol.Errorf(protocol.CodeNotFound, "there is no route %.10s %.100q", c.r.Method, c.r.URL.Path).
		WithHint("POST to init, execute, resume/ID, search or explore, or GET info, definitions or runtime.")
}

// decode reads the body into the struct that v points to, and refuses unknown fields.
func (c *call) decode(v any) error {
	defer c.r.Body.Close()
	body, err := io.ReadAll(c.r.Body)
	if err != nil {
		return err
	}
	body = bytes.TrimSpace(bytes.TrimPrefix(body, []byte("\uFEFF")))
	if !bytes.HasPrefix(body, []byte("{")) || !utf8.Valid(body) || !codec.Valid(body) {
		return protocol.Errorf(protocol.CodeParseError, "the body must be one JSON object, in UTF-8")
	}
	return jsonrpc.Request{Params: body}.Decode(v)
}

// A refusal is an error reply. Its error is a string, since the client prints it.
type refusal struct {
	Error     string        `json:"error"`
	Code      protocol.Code `json:"code"`
	RequestID string        `json:"requestId"`
}

// explain converts an error to a reply. The cause of an internal error is only logged, under the reply's request id.
func (c *call) explain(err error) refusal {
	failure, id := protocol.AsError(err, protocol.CodeInternal), rand.Text()
	if httpapi.Status(http.Header{}, failure) != http.StatusInternalServerError {
		return refusal{failure.Error(), failure.Code, id}
	}
	if c.r.Context().Err() == nil {
		c.Logger.Error("an ATP request failed", "route", c.r.Pattern, "request", id, "error", err)
	}
	return refusal{"the server failed; its log has the cause", protocol.CodeInternal, id}
}
