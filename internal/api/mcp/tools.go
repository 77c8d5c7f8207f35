package mcp

import (
	"context"
	"encoding/json"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/fermata/fermata/internal/api/toolset"
	"github.com/fermata/fermata/internal/engine"
	"github.com/fermata/fermata/internal/observe/traceparent"
	"github.com/fermata/fermata/protocol"
)

// A request is one call of a tool.
type request struct {
	*Server
	call   *mcp.CallToolRequest
	caller protocol.Caller
	unseen atomic.Bool // the host declined a question without showing it
}

func (s *Server) addTools() {
	for _, name := range toolset.Names() {
		// Over HTTP the SDK decodes a tool's schema at every call, so it gets a minimal one. listTools gives the real ones.
		s.protocol.AddTool(&mcp.Tool{Name: name, InputSchema: json.RawMessage(`{"type":"object"}`)}, s.callTool)
	}
	s.protocol.AddReceivingMiddleware(s.listTools, s.redirect)
}

// callTool turns a refusal into a result, which unlike a JSON-RPC error is sure to reach the model.
func (s *Server) callTool(ctx context.Context, call *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	s.replying.RLock()
	context.AfterFunc(ctx, s.replying.RUnlock) // the SDK ends ctx after writing the reply
	result, err := (&request{Server: s, call: call, caller: callerOf(ctx, call)}).run(ctx)
	if protocol.CodeOf(err) != "" {
		return resultOf(s.options.Tools.Refusal(err)), nil
	}
	return result, err
}

func (r *request) run(ctx context.Context) (*mcp.CallToolResult, error) {
	call, err := toolset.Parse(r.call.Params.Name, r.call.Params.Arguments)
	switch {
	case err != nil:
		return nil, err
	case call.Execute != nil:
		return r.execute(ctx, call.Execute)
	case call.Wait != nil:
		return r.wait(ctx, call.Wait)
	}
	reply, err := r.options.Tools.Search(ctx, toolset.Client{Caller: r.caller}, *call.Search)
	return resultOf(reply), err
}

func resultOf(reply protocol.ToolsetReply) *mcp.CallToolResult {
	result := &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: reply.Text}}, IsError: reply.IsError}
	for _, image := range reply.Images {
		result.Content = append(result.Content, &mcp.ImageContent{MIMEType: image.MIMEType, Data: image.Data})
	}
	return result
}

// listTools is middleware that replaces the placeholder tools in a tools/list result with the caller's own.
func (s *Server) listTools(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
		result, err := next(ctx, method, request)
		list, isList := result.(*mcp.ListToolsResult)
		if err != nil || !isList {
			return result, err
		}
		definitions, err := s.options.Tools.Definitions(ctx, toolset.Client{Caller: callerOf(ctx, request)})
		if err != nil {
			return nil, err
		}
		list.Tools = nil
		for _, d := range definitions {
			list.Tools = append(list.Tools, &mcp.Tool{Name: d.Name, Description: d.Description, InputSchema: d.InputSchema, Annotations: annotationsOf(d.Operation)})
		}
		return list, nil
	}
}

// annotationsOf is nil for a tool that may be destructive, which is what MCP assumes.
func annotationsOf(operation protocol.OperationType) *mcp.ToolAnnotations {
	switch operation {
	case protocol.Read:
		return &mcp.ToolAnnotations{ReadOnlyHint: true, IdempotentHint: true}
	case protocol.Write:
		return &mcp.ToolAnnotations{DestructiveHint: new(false)}
	}
	return nil
}

// redirect turns a call of a direct tool into one of execute.
func (s *Server) redirect(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
		if call, isCall := request.(*mcp.CallToolRequest); isCall && call.Params != nil {
			call.Params.Name, call.Params.Arguments = s.options.Tools.Redirect(ctx, toolset.Client{Caller: callerOf(ctx, call)}, call.Params.Name, call.Params.Arguments)
		}
		return next(ctx, method, request)
	}
}

func (r *request) execute(ctx context.Context, config *protocol.ExecutionConfig) (*mcp.CallToolResult, error) {
	ctx = traceparent.With(ctx, r.trace()) // in a session, ctx has the first request's trace
	f := r.newFollower(ctx, r.options.Wait)
	defer f.stop()
	return f.follow(ctx, func() (*protocol.Execution, error) {
		config.Wait, config.Services = f.timeLeft(), &protocol.ClientServices{HasLLM: f.host.samples}
		return r.options.Engine.Execute(ctx, f.client, config)
	})
}

// trace returns the call's trace context, from its _meta or else from its HTTP headers.
func (r *request) trace() traceparent.Place {
	place := traceparent.Read(func(name string) string {
		value, _ := r.call.Params.Meta[name].(string)
		return value
	})
	if extra := r.call.Extra; place.Parent == "" && extra != nil {
		return traceparent.Read(extra.Header.Get)
	}
	return place
}

func (r *request) wait(ctx context.Context, args *toolset.WaitArgs) (*mcp.CallToolResult, error) {
	switch {
	case args.Cancel:
		x, err := r.options.Engine.Cancel(ctx, engine.Client{Caller: r.caller}, &protocol.CancelParams{ExecutionID: args.ExecutionID})
		if err != nil {
			return nil, err
		}
		return resultOf(r.options.Tools.Report(x, "")), nil
	case args.ExecutionID == "":
		reply, err := r.options.Tools.Recent(ctx, r.caller)
		return resultOf(reply), err
	}
	f := r.newFollower(ctx, time.Duration(*args.Within(new(r.options.Wait.Milliseconds())))*time.Millisecond)
	defer f.stop()
	return f.follow(ctx, func() (*protocol.Execution, error) {
		x, err := f.resume(ctx, args.ExecutionID, nil)
		if err != nil {
			return nil, err
		}
		f.known = x.Callbacks
		return f.refreshLinks(ctx, x)
	})
}
