// Package a2a lets A2A 1.0 and 0.3 clients call hosted agents.
//
// An A2A task is an agent run, and its state is always read from the run, so any process can serve it. A message starts at
// most one run, and cannot answer an approval: [Agents] has no method for that. The A2A SDK has the wire formats. The
// package only translates.
package a2a

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"reflect"
	"strings"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2acompat/a2av0"
	"github.com/a2aproject/a2a-go/v2/a2asrv"
	a2alog "github.com/a2aproject/a2a-go/v2/log"
	"github.com/tidwall/gjson"

	"github.com/fermata/fermata/internal/agent"
	"github.com/fermata/fermata/internal/api/httpapi"
	"github.com/fermata/fermata/internal/auth"
	"github.com/fermata/fermata/internal/budget"
	"github.com/fermata/fermata/internal/jsonrpc"
	"github.com/fermata/fermata/internal/source/a2a/a2adata"
	"github.com/fermata/fermata/internal/store/kv"
	"github.com/fermata/fermata/internal/text/textfile"
	"github.com/fermata/fermata/protocol"
)

const (
	root         = "/a2a/"
	maxBodyBytes = 4 << 20
	keepAlive    = 15 * time.Second
)

// Agents is the part of [agent.Service] that A2A may reach.
type Agents interface {
	Get(ctx context.Context, caller protocol.Caller, id string) (*agent.Agent, error)
	Published(id string) *agent.Agent
	SubAgents(a *agent.Agent) []*agent.Agent
	Start(ctx context.Context, caller protocol.Caller, agentID, runID string, input agent.Input, each func(agent.Event)) (*agent.Run, error)
	Follow(ctx context.Context, caller protocol.Caller, runID string, each func(agent.Event)) (*agent.Run, error)
	Run(ctx context.Context, caller protocol.Caller, runID string) (*agent.Run, error)
	AddPlan(ctx context.Context, caller protocol.Caller, run *agent.Run)
	Runs(ctx context.Context, caller protocol.Caller, agentID string, skip, limit int) ([]*agent.Summary, int, error)
	Cancel(ctx context.Context, caller protocol.Caller, runID string) (*agent.Run, error)
}

// Options configure the API. All are required.
type Options struct {
	Agents Agents
	Gate   *httpapi.Gate
	// Tickets maps each A2A task to its run.
	Tickets kv.Bucket
	// Retention is how long a run is kept after it ends, and Pause how long it may wait before that. Tickets last for both.
	Retention, Pause time.Duration
	// BaseURL is the server's address, as the sender of a request should use it.
	BaseURL func(*http.Request) string
	// Health fails for an agent that cannot be called now.
	Health func(context.Context, *agent.Agent) error
	Logger *slog.Logger

	tickets kv.Table[ticket]
	indexes indexes
}

// Mount adds the routes under /a2a/.
func Mount(mux *http.ServeMux, options Options) {
	options.tickets, options.indexes = kv.Table[ticket]{Bucket: options.Tickets}, newIndexes()
	route := options.Gate.Handler(httpapi.Route{
		MaxBody: maxBodyBytes,
		Serve:   options.serve,
		Refuse:  refuse,
		Urgent:  func(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, ":cancel") },
	})
	mux.Handle(root+"{agent}", route)
	mux.Handle(root+"{agent}/{rest...}", options.withPublicCards(route))
}

// A handler serves one request of a caller to one of their agents. It is the SDK's RequestHandler.
type handler struct {
	*Options
	unsupported
	caller  protocol.Caller
	agent   *agent.Agent
	baseURL string
	version string // the major A2A version that the client asked for, if any
	// old says that the request is of A2A 0.3, and oldREST that it came over HTTP+JSON.
	old, oldREST bool
	// freeBody releases the request body's memory budget before a long wait. By then the message is charged to the run.
	freeBody func()
	kept     *budget.Account // from then on, for the copy of the body that the SDK keeps until its reply
}

func (o *Options) serve(w http.ResponseWriter, r *http.Request, who *auth.Principal) error {
	h := &handler{Options: o, caller: who.Caller, baseURL: o.BaseURL(r), version: majorVersion(r), kept: o.Gate.Budget.Open(who.Caller.User, budget.Held)}
	defer h.kept.Close()
	if err := h.prepare(r); err != nil {
		return err
	}
	r = r.WithContext(a2alog.AttachLogger(r.Context(), o.Logger))
	overRPC, overREST := a2asrv.NewJSONRPCHandler, a2asrv.NewRESTHandler
	if h.old {
		overRPC, overREST = a2av0.NewJSONRPCHandler, a2av0.NewRESTHandler
	}
	switch rest := r.PathValue("rest"); {
	case rest == "":
		overRPC(h, a2asrv.WithTransportKeepAlive(keepAlive)).ServeHTTP(w, r)
	case asksForCard(r):
		writeCard(w, r, cardOf(h.agent, h.baseURL, h.skills()))
	case r.Method == http.MethodGet && rest == "health":
		if err := o.Health(r.Context(), h.agent); err != nil {
			refuse(w, r, http.StatusServiceUnavailable, protocol.AsError(err, protocol.CodeToolUnreachable))
		} else {
			writeJSON(w, http.StatusOK, map[string]string{"status": "ok"})
		}
	default:
		http.StripPrefix(root+r.PathValue("agent"), overREST(h, a2asrv.WithTransportKeepAlive(keepAlive))).ServeHTTP(w, r)
	}
	return nil
}

func majorVersion(r *http.Request) string {
	major, _, _ := strings.Cut(r.Header.Get(a2a.SvcParamVersion), ".")
	return major
}

// prepare finds the agent and the A2A version. It reads the body itself, since the SDK reports an oversized one as a parse error.
func (h *handler) prepare(r *http.Request) (err error) {
	if err := h.caller.Require(protocol.PermissionExecute); err != nil {
		return err
	}
	if h.agent, err = h.Agents.Get(r.Context(), h.caller, strings.ToLower(r.PathValue("agent"))); err != nil {
		return err
	}
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return err
	}
	if body, err = textfile.Decode(body); err != nil {
		return protocol.Errorf(protocol.CodeInvalidParams, "the request cannot be read: %v", err)
	}
	h.oldREST = strings.HasPrefix("/"+r.PathValue("rest"), a2av0.RESTPathPrefix+"/")
	h.old = h.oldREST || r.PathValue("rest") == "" && strings.Contains(gjson.GetBytes(body, "method").Str, "/")
	if h.old && gjson.GetBytes(body, "params.configuration").Exists() && !gjson.GetBytes(body, "params.message").IsObject() { // the SDK would panic
		return protocol.Errorf(protocol.CodeInvalidParams, "message is missing")
	}
	body = a2adata.Layout{OldREST: h.oldREST}.Wrap(body)
	charged, buffered, size := r.Body, bytes.NewReader(body), int64(len(body))
	r.Body, h.freeBody = io.NopCloser(buffered), func() {
		h.kept.Set(size)
		buffered.Reset(nil)
		charged.Close()
	}
	return jsonrpc.CheckItems(body, reflect.TypeFor[any]())
}

// refuse answers a request that never reached a method, with the error body of HTTP+JSON.
func refuse(w http.ResponseWriter, _ *http.Request, status int, err *protocol.Error) {
	writeJSON(w, status, map[string]any{"error": map[string]any{"code": status, "status": err.Code, "message": err.Error()}})
}

func writeJSON(w http.ResponseWriter, status int, body any) {
	text, _ := json.Marshal(body) // the SDK's types are written for this package, and always encode
	httpapi.WriteJSON(w, status, text)
}
