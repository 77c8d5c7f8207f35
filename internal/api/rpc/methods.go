package rpc

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"sync/atomic"

	"github.com/fermata/fermata/internal/api/httpapi"
	"github.com/fermata/fermata/internal/auth"
	"github.com/fermata/fermata/internal/budget"
	"github.com/fermata/fermata/internal/engine"
	"github.com/fermata/fermata/internal/engine/judge"
	"github.com/fermata/fermata/internal/jsonrpc"
	"github.com/fermata/fermata/protocol"
)

// A connection is a WebSocket, a stream, or one HTTP request.
type connection struct {
	*Server
	principal atomic.Pointer[auth.Principal]       // nil until it authenticates
	peer      engine.Peer                          // nil over HTTP
	events    atomic.Pointer[[]protocol.EventType] // the event types that the client wants; nil for all
	header    http.Header                          // nil on a stream
	socket    *httpapi.Conn                        // nil on a stream

	// These decide the status of a POST. Only handle touches them.
	admitted bool
	refusal  error // the last refusal, for a bad credential or a limit
}

// A call is a request, with the connection's principal at the time when it arrived.
type call struct {
	*connection
	jsonrpc.Request
	who *auth.Principal
}

// A method holds a JSON-RPC method's handler, and its description for rpc.discover.
type method struct {
	begin          func(call) (jsonrpc.Work, error)
	summary        string
	params, result reflect.Type
}

// methodTable has every method but rpc.discover, which describes the table.
func (s *Server) methodTable() map[string]method {
	return map[string]method{
		protocol.MethodInitialize: {
			call.initialize, "Declares services and tools once, and returns a session.",
			reflect.TypeFor[protocol.InitializeParams](), reflect.TypeFor[protocol.Session](),
		},
		protocol.MethodSelectEvents: {
			call.selectEvents, "Chooses the events that this live connection gets.",
			reflect.TypeFor[protocol.EventSelection](), reflect.TypeFor[protocol.EventSelection](),
		},
		protocol.MethodExecute:       concurrent(call.execute, "Runs a script until its end or its next pause."),
		protocol.MethodResume:        asClient(s.Engine.Resume, "Answers an execution's callbacks, and follows it to its end or its next pause."),
		protocol.MethodGet:           asClient(s.Engine.Get, "Returns an execution as it stands, or once there is news."),
		protocol.MethodPlan:          concurrent(call.plan, "Lists the calls that wait for approval, and those that would follow."),
		protocol.MethodCancel:        asClient(s.Engine.Cancel, "Ends an execution."),
		protocol.MethodCheck:         asCaller(s.Engine.Check, "Records that a person has looked into an execution's unknown outcomes."),
		protocol.MethodList:          asClient(s.Engine.List, "Lists executions, newest first."),
		protocol.MethodToolsSearch:   concurrent(exploring(engine.Tools.Search), "Finds the tools that best answer a query."),
		protocol.MethodToolsDescribe: concurrent(exploring(engine.Tools.Describe), "Declares tools or whole sources in TypeScript."),
		protocol.MethodToolsList:     concurrent(exploring(engine.Tools.Page), "Lists tools by name, with the state of their sources."),
		protocol.MethodPolicyExplain: concurrent(call.explain, "Says what policy would do with one call, and why. The call is not made."),
		protocol.MethodToolsetList:   concurrent(call.listToolset, "Returns search, execute and wait, as tools for a model."),
		protocol.MethodToolsetCall:   concurrent(call.callToolset, "Makes a model's call of such a tool, and returns a reply of its size."),
		protocol.MethodKeysCreate:    asCaller(s.Identity.CreateKey, "Makes an API key, and shows it this once. For admins."),
		protocol.MethodKeysList:      asCaller(s.Identity.ListKeys, "Lists the stored API keys. For admins."),
		protocol.MethodKeysRevoke:    asCaller(s.Identity.RevokeKey, "Ends an API key, with its sessions and connections. For admins."),

		protocol.MethodScriptsList:    asCaller(s.Scripts.List, "Lists the saved scripts, with their rights and their next and last runs."),
		protocol.MethodScriptsSave:    asCaller(s.Scripts.Save, "Makes a saved script of a successful execution. Only an admin gives it rights."),
		protocol.MethodScriptsRemove:  asCaller(s.Scripts.Remove, "Deletes a script that was saved at run time."),
		protocol.MethodScriptsSuspend: asCaller(s.Scripts.Suspend, "Stops a script's schedule and hook, or starts them again. For admins."),

		protocol.MethodProvidersList:   asCaller(s.Providers.List, "Lists the provider agents, with their track records. For admins."),
		protocol.MethodProvidersRemove: asCaller(s.Providers.Remove, "Removes a provider agent, and frees its id. For admins."),
		protocol.MethodOAuthLink:       asCaller(s.Accounts.Link, "Asks for consent to link the caller's account at a source."),
		protocol.MethodOAuthConfirm:    asCaller(s.Accounts.Confirm, "Finishes a link with the code that followed consent, or waits until it is finished."),
		protocol.MethodOAuthList:       concurrent(call.listAccounts, "Lists the sources that take an account, and whether the caller has one."),
		protocol.MethodOAuthUnlink:     concurrent(call.unlink, "Forgets the caller's account at a source, and has its issuer revoke it."),

		protocol.MethodServicesList:   concurrent(call.listServices, "Lists the services that have registered, with their instances. For admins."),
		protocol.MethodServicesRemove: concurrent(call.removeService, "Forgets a service, and ends its connections. For admins."),

		protocol.MethodConsoleLink: concurrent(call.consoleLink, "Makes a link that signs one browser in to the console as the caller."),
	}
}

// concurrent makes a method of f, which may run in any order with the connection's other requests.
func concurrent[Params, Result any](f func(call, context.Context, *Params) (*Result, error), summary string) method {
	begin := func(c call) (jsonrpc.Work, error) {
		params := new(Params)
		if err := c.Decode(params); err != nil {
			return nil, err
		}
		// Drop references to the message and its params, so that they can be freed while the work waits for a script.
		rest := call{connection: c.connection, who: c.who}
		return func(ctx context.Context) (any, error) {
			taken := params
			params = nil
			return f(rest, ctx, taken)
		}, nil
	}
	return method{begin, summary, reflect.TypeFor[Params](), reflect.TypeFor[Result]()}
}

// asCaller is [concurrent] for a function that needs only to know who calls.
func asCaller[Params, Result any](f func(context.Context, protocol.Caller, *Params) (*Result, error), summary string) method {
	return concurrent(func(c call, ctx context.Context, params *Params) (*Result, error) {
		return f(ctx, c.who.Caller, params)
	}, summary)
}

// asClient is [concurrent] for a function of the engine that may call back over the connection.
func asClient[Params, Result any](f func(context.Context, engine.Client, *Params) (*Result, error), summary string) method {
	return concurrent(func(c call, ctx context.Context, params *Params) (*Result, error) { return f(ctx, c.client(), params) }, summary)
}

// exploring gives f the tools that a script of the caller's session would see.
func exploring[Params, Result any](f func(engine.Tools, context.Context, Params) (*Result, error)) func(call, context.Context, *Params) (*Result, error) {
	return func(c call, ctx context.Context, params *Params) (*Result, error) {
		tools, err := c.Engine.Tools(c.who.Caller, c.who.Tools, nil)
		if err != nil {
			return nil, err
		}
		return f(tools, ctx, *params)
	}
}

// explain serves policy.explain. For an admin it also covers the tools that policy hides.
func (c call) explain(ctx context.Context, params *protocol.ExplainParams) (_ *protocol.Explanation, err error) {
	who := c.who
	if params.User != "" && params.User != who.Caller.User {
		if err := who.Caller.Require(protocol.PermissionActAs); err != nil {
			return nil, err
		}
		if who, err = who.ActingAs(http.Header{"X-User-Id": {params.User}}); err != nil {
			return nil, err
		}
	}
	tools, err := c.Engine.Tools(who.Caller, who.Tools, nil)
	if err != nil {
		return nil, err
	}
	return judge.Explain(ctx, tools.Viewer(), c.Budget, *params, c.who.Caller.Can(protocol.PermissionAdmin))
}

func (s *Server) newConnection(principal *auth.Principal, header http.Header) *connection {
	cn := &connection{Server: s, header: header}
	cn.principal.Store(principal)
	return cn
}

func (cn *connection) dispatcher() jsonrpc.Dispatcher {
	return jsonrpc.Dispatcher{Handler: cn.handle, Logger: cn.Logger, Account: func() *budget.Account { return cn.Budget.Open(cn.user(), budget.Held) }}
}

func (cn *connection) user() string {
	if who := cn.principal.Load(); who != nil {
		return who.Caller.User
	}
	return budget.Unauthenticated
}

func (cn *connection) authenticated() bool { return cn.principal.Load() != nil }

func (c call) begin() (jsonrpc.Work, error) {
	if c.Method == methodDiscover {
		return func(context.Context) (any, error) { return c.openRPC() }, nil
	}
	method, ok := c.methods[c.Method]
	if !ok {
		return nil, c.UnknownMethod(append(slices.Sorted(maps.Keys(c.methods)), methodDiscover))
	}
	return method.begin(c)
}

func (c call) client() engine.Client {
	return engine.Client{Caller: c.who.Caller, Peer: c.peer, Services: c.who.Services}
}

// initialize sets the connection's session before the next request is read. Only storing the session is asynchronous.
func (c call) initialize() (jsonrpc.Work, error) {
	var params protocol.InitializeParams
	if err := c.Decode(&params); err != nil {
		return nil, err
	}
	if err := c.takeKey(&params.APIKey); err != nil {
		return nil, err
	}
	session, err := c.Identity.NewSession(c.who, &params)
	if err != nil {
		return nil, err
	}
	c.principal.Store(&session.Principal)
	return func(ctx context.Context) (any, error) { return c.Identity.Issue(ctx, session) }, nil
}

func (c call) execute(ctx context.Context, config *protocol.ExecutionConfig) (*protocol.Execution, error) {
	if err := c.takeKey(&config.APIKey); err != nil {
		return nil, err
	}
	if config.Tools == nil {
		config.Tools = slices.Clone(c.who.Tools) // copy, since other requests share the session's tools
	}
	config.Services = cmp.Or(config.Services, c.who.Services)
	return c.Engine.Execute(ctx, c.client(), config)
}

func (c call) plan(ctx context.Context, params *protocol.PlanParams) (*protocol.Plan, error) {
	return c.Engine.Plan(ctx, c.who.Caller, *params)
}

func (c call) listServices(ctx context.Context, _ *struct{}) (*protocol.ServiceList, error) {
	if err := c.who.Caller.Require(protocol.PermissionAdmin); err != nil {
		return nil, err
	}
	services, err := c.Services.List(ctx)
	return &protocol.ServiceList{Services: services}, err
}

func (c call) removeService(ctx context.Context, params *protocol.ServiceRef) (*protocol.Service, error) {
	if err := c.who.Caller.Require(protocol.PermissionAdmin); err != nil {
		return nil, err
	}
	return c.Services.Remove(ctx, params.Name)
}

func (c call) consoleLink(ctx context.Context, _ *struct{}) (*protocol.ConsoleLink, error) {
	return c.ConsoleLink(ctx, c.who)
}

func (c call) listAccounts(ctx context.Context, _ *struct{}) (*protocol.AccountList, error) {
	return c.Accounts.List(ctx, c.who.Caller)
}

func (c call) unlink(ctx context.Context, params *protocol.UnlinkParams) (*protocol.Account, error) {
	return c.Accounts.Unlink(ctx, c.who.Caller, params.Source)
}
