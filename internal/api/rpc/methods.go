package rpc

import (
	"context"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/engine"
	"github.com/fermata/fermata/internal/identity"
	"github.com/fermata/fermata/internal/jsonrpc"
	"github.com/fermata/fermata/protocol"
)

// A visit is one HTTP request or one live connection.
type visit struct {
	*Server
	principal atomic.Pointer[identity.Principal] // nil until it authenticates
	peer      engine.Peer                        // nil over HTTP
}

// A call is a request together with who the visitor was when it arrived.
type call struct {
	*visit
	jsonrpc.Request
	who *identity.Principal
}

var methods = map[string]func(call) (jsonrpc.Work, error){
	protocol.MethodInitialize: call.initialize,
	protocol.MethodExecute:    concurrent(call.execute),
	protocol.MethodResume:     concurrent(call.resume),
	protocol.MethodGet:        concurrent(call.get),
	protocol.MethodCancel:     concurrent(call.cancel),
	protocol.MethodList:       concurrent(call.list),
}

// concurrent makes a method of f, whose place among the visit's requests does not matter.
func concurrent[Params, Result any](f func(call, context.Context, *Params) (Result, error)) func(call) (jsonrpc.Work, error) {
	return func(c call) (jsonrpc.Work, error) {
		return func(ctx context.Context) (any, error) {
			var params Params
			if err := c.Decode(&params); err != nil {
				return nil, err
			}
			return f(c, ctx, &params)
		}, nil
	}
}

func (s *Server) newVisit(principal *identity.Principal) *visit {
	v := &visit{Server: s}
	v.principal.Store(principal)
	return v
}

func (v *visit) dispatcher() jsonrpc.Dispatcher {
	return jsonrpc.Dispatcher{Handler: v.handle, Logger: v.logger}
}

func (v *visit) authenticated() bool { return v.principal.Load() != nil }

func (v *visit) handle(request jsonrpc.Request) (jsonrpc.Work, error) {
	who, err := v.authenticate(request)
	if err != nil {
		return nil, err
	}
	method, ok := methods[request.Method]
	if !ok {
		return nil, request.UnknownMethod(slices.Sorted(maps.Keys(methods)))
	}
	return method(call{v, request, who})
}

// authenticate lets a key in the params stand for the rest of a visit that has no other.
func (v *visit) authenticate(request jsonrpc.Request) (*identity.Principal, error) {
	if who := v.principal.Load(); who != nil {
		return who, who.Check()
	}
	var params struct {
		APIKey string `json:"apiKey"`
	}
	takesKey := request.Method == protocol.MethodInitialize || request.Method == protocol.MethodExecute
	if !takesKey || codec.Unmarshal(request.Params, &params) != nil || params.APIKey == "" {
		return nil, identity.ErrNoCredentials
	}
	who, err := v.identity.FromKey(params.APIKey)
	v.principal.Store(who)
	return who, err
}

// takeKey removes a key from the params. A wrong one is refused even if it was not needed.
func (c call) takeKey(key *string) (err error) {
	if *key != "" {
		_, err = c.identity.FromKey(*key)
		*key = ""
	}
	return err
}

func (c call) client() engine.Client { return engine.Client{Caller: c.who.Caller, Peer: c.peer} }

// initialize takes effect before the next request is read. Only the storing is left for later.
func (c call) initialize() (jsonrpc.Work, error) {
	var params protocol.InitializeParams
	if err := c.Decode(&params); err != nil {
		return nil, err
	}
	if err := c.takeKey(&params.APIKey); err != nil {
		return nil, err
	}
	session, err := c.identity.NewSession(c.who, &params)
	if err != nil {
		return nil, err
	}
	c.principal.Store(&session.Principal)
	return func(ctx context.Context) (any, error) { return c.identity.Issue(ctx, session) }, nil
}

func (c call) execute(ctx context.Context, config *protocol.ExecutionConfig) (*protocol.Execution, error) {
	if err := c.takeKey(&config.APIKey); err != nil {
		return nil, err
	}
	if err := c.declare(ctx, config); err != nil {
		return nil, err
	}
	return c.engine.Execute(ctx, c.client(), config)
}

func (c call) resume(ctx context.Context, params *protocol.ResumeParams) (_ *protocol.Execution, err error) {
	if params.Services, err = c.services(ctx, params.Services); err != nil {
		return nil, err
	}
	return c.engine.Resume(ctx, c.client(), params)
}

func (c call) get(ctx context.Context, params *protocol.GetParams) (_ *protocol.Execution, err error) {
	if params.Services, err = c.services(ctx, params.Services); err != nil {
		return nil, err
	}
	return c.engine.Get(ctx, c.client(), params)
}

func (c call) cancel(ctx context.Context, params *protocol.CancelParams) (*protocol.Execution, error) {
	return c.engine.Cancel(ctx, c.client(), params)
}

func (c call) list(ctx context.Context, params *protocol.ListParams) (*protocol.ExecutionPage, error) {
	return c.engine.List(ctx, c.client(), params)
}
