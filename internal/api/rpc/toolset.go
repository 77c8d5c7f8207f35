package rpc

import (
	"cmp"
	"context"

	"github.com/fermata/fermata/internal/api/toolset"
	"github.com/fermata/fermata/protocol"
)

const callWait = "It has not ended. Call wait with this executionId, and do not run the script again."

// toolsetClient returns the caller with the tools that the request declares, or else those of its session.
func (c call) toolsetClient(declared []protocol.ToolDefinition, rules *protocol.ToolRules) (toolset.Client, error) {
	client := toolset.Client{Caller: c.who.Caller, Tools: c.who.Tools, Rules: rules}
	if declared != nil {
		client.Tools = declared
	}
	return client, cmp.Or(rules.Validate(), (&protocol.InitializeParams{Tools: declared}).Validate())
}

func (c call) listToolset(ctx context.Context, params *protocol.ToolsetParams) (*protocol.Toolset, error) {
	client, err := c.toolsetClient(params.Tools, nil)
	if err != nil {
		return nil, err
	}
	tools, err := c.Toolset.Definitions(ctx, client)
	return &protocol.Toolset{Instructions: toolset.Instructions, Tools: tools}, err
}

// callToolset turns errors that a model can correct into a reply for the model. Other errors go to the calling program.
func (c call) callToolset(ctx context.Context, params *protocol.ToolsetCall) (*protocol.ToolsetReply, error) {
	client, err := c.toolsetClient(params.Tools, params.ToolRules)
	if err != nil {
		return nil, err
	}
	reply, err := c.runTool(ctx, client, params)
	switch protocol.CodeOf(err) {
	case protocol.CodeInvalidParams, protocol.CodeInvalidArguments, protocol.CodeNotFound, protocol.CodeToolNotFound, protocol.CodeConflict, protocol.CodeTooLarge:
		return new(c.Toolset.Refusal(err)), nil
	default:
		return &reply, err
	}
}

func (c call) runTool(ctx context.Context, client toolset.Client, params *protocol.ToolsetCall) (reply protocol.ToolsetReply, err error) {
	asked, err := toolset.Parse(c.Toolset.Redirect(ctx, client, params.Name, params.Arguments))
	var x *protocol.Execution
	switch config, wait := asked.Execute, asked.Wait; {
	case err != nil:
	case asked.Search != nil:
		return c.Toolset.Search(ctx, client, *asked.Search)
	case config != nil:
		config.Tools, config.Services, config.Context, config.ToolRules = params.Tools, params.Services, params.Context, params.ToolRules
		config.IdempotencyKey, config.Tag, config.Wait = params.IdempotencyKey, params.Tag, params.Wait
		x, err = c.execute(ctx, config)
	case wait.Cancel:
		x, err = c.Engine.Cancel(ctx, c.client(), &protocol.CancelParams{ExecutionID: wait.ExecutionID})
	case wait.ExecutionID == "":
		return c.Toolset.Recent(ctx, c.who.Caller)
	default:
		x, err = c.Engine.Resume(ctx, c.client(), &protocol.ResumeParams{ExecutionID: wait.ExecutionID, Services: params.Services, Wait: wait.Within(params.Wait)})
	}
	if err != nil {
		return reply, err
	}
	next := callWait
	if x.Status.Ended() {
		next = ""
	}
	reply = c.Toolset.Report(x, next)
	x.Result, x.Logs, reply.Execution = nil, nil, x
	return reply, nil
}
