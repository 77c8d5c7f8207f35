package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/source/gotool"
	"github.com/fermata/fermata/protocol"
)

// An LLMHandler answers atp.llm. The operation is [protocol.OperationCall] or
// [protocol.OperationClassify], which want a string, or [protocol.OperationExtract], which
// wants a value that fits the request's schema.
type LLMHandler func(ctx context.Context, operation string, request protocol.LLMRequest) (any, error)

// An ApprovalHandler answers atp.approval.request, and the tool calls that policy holds.
type ApprovalHandler func(ctx context.Context, request protocol.ApprovalRequest) (protocol.Approval, error)

// An EmbeddingHandler answers atp.embedding with the vector of a text.
type EmbeddingHandler func(ctx context.Context, text string) ([]float64, error)

// A Tool runs in the client when a script calls it. [Func] makes one from a Go function.
// The invocation that its handler gets has no Host and no Caller.
type Tool = protocol.Tool

// ErrDecline is what a handler returns to leave its callback open for someone else, as a pause.
// Any other error is thrown into the script, with its code if it is a [*protocol.Error].
var ErrDecline = errors.New("the client leaves this callback for someone else")

// Func returns a tool whose schemas come from fn's types, by the rules of encoding/json.
// A script calls "crm.find" as api.crm.find(input), and "find" as api.client.find(input).
// Func panics unless In is a struct or a map.
func Func[In, Out any](name, description string, metadata protocol.ToolMetadata, fn func(context.Context, In) (Out, error)) Tool {
	return gotool.New(name, description, metadata, fn)
}

type callbackKey struct{}

// Callback returns the callback that the handler with this context is answering, or else the zero value.
func Callback(ctx context.Context) protocol.Callback {
	callback, _ := ctx.Value(callbackKey{}).(protocol.Callback)
	return callback
}

func (c *Client) services() protocol.ClientServices {
	o := &c.options
	return protocol.ClientServices{HasLLM: o.LLM != nil, HasApproval: o.Approval != nil || o.Plan != nil, HasEmbedding: o.Embedding != nil, HasTools: len(o.Tools) > 0}
}

// handles reports whether the client answers this type of callback. Account links are not among the
// services, since they always arrive in a pause.
func (c *Client) handles(services protocol.ClientServices, kind protocol.CallbackType) bool {
	return services.Has(kind) || kind == protocol.CallbackOAuth && c.options.Link != nil
}

// answer runs the callback's handler. It returns nil if the callback is declined.
func (c *Client) answer(ctx context.Context, callback protocol.Callback) (answer *protocol.Answer) {
	failed := func(err error) *protocol.Answer {
		e := protocol.AsError(err, "")
		failure := &protocol.AnswerError{Message: err.Error(), Code: e.Code}
		failure.Data, _ = encode(e.Data) // drop data that cannot be sent, and still report the failure
		return &protocol.Answer{ID: callback.ID, Error: failure}
	}
	defer func() {
		if cause := recover(); cause != nil {
			answer = failed(fmt.Errorf("the client's %s handler panicked: %v", callback.Type, cause))
		}
	}()
	value, err := c.handle(context.WithValue(ctx, callbackKey{}, callback), callback)
	switch {
	case errors.Is(err, ErrDecline), err != nil && (ctx.Err() != nil || c.ctx.Err() != nil): // a cancelled handler declines
		return nil
	case err != nil:
		return failed(err)
	}
	result, err := encode(value)
	if err != nil {
		return failed(fmt.Errorf("the client's %s handler ran, but its result cannot be sent: %w", callback.Type, err))
	}
	if result == nil { // a live reply must have a result, so send null over every transport
		result = json.RawMessage("null")
	}
	return &protocol.Answer{ID: callback.ID, Result: result}
}

// encode returns JSON that the server will take, or nil for a raw value that is empty.
func encode(value any) (raw json.RawMessage, err error) {
	raw, isRaw := value.(json.RawMessage)
	if !isRaw {
		raw, err = json.Marshal(value)
	}
	if err != nil || len(raw) == 0 {
		return nil, err
	}
	if err := protocol.CheckValue("the value", raw); err != nil {
		return nil, err
	}
	if raw, err = codec.Marshal(raw); err != nil {
		return nil, err
	}
	return raw, nil
}

func (c *Client) handle(ctx context.Context, callback protocol.Callback) (any, error) {
	if !c.handles(c.services(), callback.Type) {
		return nil, ErrDecline
	}
	switch callback.Type {
	case protocol.CallbackLLM:
		return withPayload(callback, func(r protocol.LLMRequest) (any, error) { return c.options.LLM(ctx, callback.Operation, r) })
	case protocol.CallbackApproval:
		return withPayload(callback, func(r protocol.ApprovalRequest) (any, error) { return c.approve(ctx, callback, r) })
	case protocol.CallbackEmbedding:
		return withPayload(callback, func(r protocol.EmbeddingRequest) (any, error) { return c.options.Embedding(ctx, r.Text) })
	case protocol.CallbackOAuth:
		return withPayload(callback, func(link protocol.Link) (any, error) { return nil, c.finishLink(ctx, link) })
	default:
		return withPayload(callback, func(r protocol.ToolRequest) (any, error) { return c.runTool(ctx, callback, r) })
	}
}

func withPayload[Payload any](callback protocol.Callback, f func(Payload) (any, error)) (any, error) {
	var payload Payload
	if err := codec.Unmarshal(callback.Payload, &payload); err != nil {
		return nil, fmt.Errorf("the client cannot read the %s callback: %w", callback.Type, err)
	}
	return f(payload)
}

// runTool runs a tool callback that is not in the task cache.
func (c *Client) runTool(ctx context.Context, callback protocol.Callback, request protocol.ToolRequest) (json.RawMessage, error) {
	name := (&protocol.ToolDefinition{Namespace: request.Namespace, Name: request.ToolName}).FullName()
	tool := c.tools[name]
	switch {
	case tool.Handler == nil:
		return nil, ErrDecline
	case callback.Redelivered && tool.Metadata.Operation() != protocol.Read:
		return nil, protocol.Errorf(protocol.CodeOutcomeUnknown, "%s was handed to a client before, and its result was lost", name).
			WithHint("It may have taken effect. Check with a read before calling it again.")
	case tool.Check != nil:
		if err := tool.Check(request.Input); err != nil {
			return nil, protocol.AsError(err, protocol.CodeInvalidArguments)
		}
	}
	return tool.Handler(ctx, &protocol.Invocation{Arguments: request.Input, ExecutionID: callback.ExecutionID, IdempotencyKey: keyOf(callback)})
}
