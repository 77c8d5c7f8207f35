package server

import (
	"bytes"
	"context"
	"net/http"
	"runtime/debug"
	"strings"

	a2aapi "github.com/fermata/fermata/internal/api/a2a"
	"github.com/fermata/fermata/internal/api/agents"
	"github.com/fermata/fermata/internal/api/atp"
	"github.com/fermata/fermata/internal/api/console"
	"github.com/fermata/fermata/internal/api/hooks"
	"github.com/fermata/fermata/internal/api/httpserver"
	mcpapi "github.com/fermata/fermata/internal/api/mcp"
	"github.com/fermata/fermata/internal/api/oauthweb"
	"github.com/fermata/fermata/internal/api/registry"
	"github.com/fermata/fermata/internal/api/rpc"
	"github.com/fermata/fermata/internal/api/services"
	"github.com/fermata/fermata/internal/api/toolset"
	"github.com/fermata/fermata/internal/auth/authserver"
	"github.com/fermata/fermata/internal/auth/linked"
	"github.com/fermata/fermata/internal/engine"
	"github.com/fermata/fermata/internal/observe/audit"
	"github.com/fermata/fermata/internal/observe/traceparent"
	"github.com/fermata/fermata/internal/source/scripts/saved"
	"github.com/fermata/fermata/internal/source/scripts/trigger"
)

// handlers serve the APIs. Every route is in http; rpc and mcp also serve streams.
type handlers struct {
	http http.Handler
	rpc  *rpc.Server
	mcp  *mcpapi.Server
}

func newHandlers(p *process, st *storage, t *tools, o observers, eng *engine.Engine, triggers *trigger.Triggers) *handlers {
	c, mux, accounts := p.config, http.NewServeMux(), t.sources.Accounts
	var issuer *authserver.Server
	if c.OIDC == nil {
		issuer = authserver.New(authserver.Options{Identity: st.identity, Tokens: st.store.Bucket("host-tokens"), Guarded: p.guarded, Issuer: p.address.SeenBy})
	}
	scripts := &saved.Scripts{Engine: eng, Sources: t.sources, Toolbox: t.userTools, Triggers: triggers}
	pages := console.New(console.Options{
		Engine: eng, Gate: st.gate, Hosts: issuer, Sessions: st.store.Bucket("browsers"), PublicURL: p.address.Configured,
		Accounts: accounts, Services: t.services.List, Providers: t.providers.List, Agents: t.agents.List, Scripts: scripts,
	})
	forModels := toolset.New(eng, toolset.Options{ResultBytes: int(c.Limits.MCPResult), Direct: c.MCPHosts.Direct})
	h := &handlers{
		http: httpserver.CheckHosts(c, p.address, mux),
		rpc: rpc.New(rpc.Options{
			Engine: eng, Toolset: forModels, Gate: st.gate, Accounts: accounts, Services: t.services, Providers: t.providers,
			Scripts: scripts, ConsoleLink: pages.Link, Logger: c.Logger,
		}),
		mcp: mcpapi.New(mcpapi.Options{
			Engine: eng, Identity: st.identity, Relay: st.relay, Accounts: hostAccounts{accounts, p.address, st.identity.Admin().User},
			Address: p.address.SeenBy, ExecutionPage: executionPage, Version: version(), ApproveCommand: c.ApproveCommand,
			Tools: forModels, Budget: p.budget, Wait: c.Limits.MCPWait, NoForms: c.MCPHosts.NoForms,
		}),
	}
	if o.Traces() {
		h.http = traceparent.Continue(h.http)
	}

	mux.Handle("/rpc", h.rpc)
	route := p.address.WithIssuer(mux, c.OIDC, "/mcp", h.mcp.Route())
	if issuer != nil {
		route.Identify = issuer.Identify
		httpserver.MountSignIn(mux, st.gate, issuer)
	}
	mcp := st.gate.Handler(route)
	mux.Handle("/mcp", mcp)
	mux.Handle("/mcp/{$}", mcp)
	mux.Handle("/api/", atp.New(atp.Options{
		Engine: eng, Gate: st.gate, KindOf: t.kindOf, Redact: audit.RedactData, Confirm: accounts.Confirm, Logger: c.Logger,
	}))
	mux.Handle(console.Root, pages)
	oauthweb.Mount(mux, st.gate, accounts, pages.SignedIn)
	mux.HandleFunc("GET "+linked.ClientDocumentPath, p.address.ServeClientDocument)

	mux.Handle("/registry/", registry.New(registry.Options{Agents: t.providers, Engine: eng, Gate: st.gate, Unasked: t.sources.Unasked, Logger: c.Logger}))
	hooks.Mount(mux, st.gate, triggers)
	services.Mount(mux, st.gate, t.services)
	rest := agents.NewRouter(mux, st.gate)
	rest.MountTools(t.userTools)
	rest.MountMCPs(t.userTools)
	rest.MountAgents(t.agents, chatModel(c.Model), offeredModels(c.Model))
	a2aapi.Mount(mux, a2aapi.Options{
		Agents: t.agents, Gate: st.gate, Tickets: st.store.Bucket("a2a-tasks"), Retention: eng.Limits().Retention, Pause: eng.Limits().Pause,
		BaseURL: p.address.SeenBy, Health: t.remotes.Health, Logger: c.Logger,
	})

	mux.Handle("GET /metrics", st.gate.Handler(httpserver.MetricsRoute(func(page *bytes.Buffer) { o.WriteMetrics(page, o.reading(p, t, eng)) })))
	httpserver.MountHealth(mux, p.draining, func() error {
		_, err := st.store.Bucket("health").Get(context.Background(), "ping")
		return err
	})
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "Not found. Fermata takes JSON-RPC at /rpc, by POST or WebSocket, and MCP at /mcp. Its console is at /console/.", http.StatusNotFound)
	})
	return h
}

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

// executionPage returns the URL of an execution's console page, or "" if no browser can reach this process.
func executionPage(address, id string) string {
	if address == "" {
		return ""
	}
	return address + console.Root + "executions/" + id
}

func (t *tools) kindOf(name string) atp.Kind {
	switch source := t.sources.Plan().Sources[name]; {
	case source.OpenAPI != "":
		return atp.OpenAPI
	case source.MCP != nil:
		return atp.MCP
	case source.GraphQL != nil:
		return atp.GraphQL
	}
	return atp.Custom // saved scripts, the program's tools, or a client's
}

// hostAccounts are the accounts as the MCP server needs them.
type hostAccounts struct {
	*linked.Accounts
	address *httpserver.Address
	admin   string
}

// NeedsCode is false only for the admin at a [httpserver.ConsentListener], which assumes that any browser is the admin's.
func (h hostAccounts) NeedsCode(user, url string) bool {
	public := h.address.Public()
	return user != h.admin || public != "" && strings.HasPrefix(url, public+"/")
}
