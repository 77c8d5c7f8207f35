package model

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"strings"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/anthropics/anthropic-sdk-go/v2/packages/param"
	"github.com/tidwall/gjson"

	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/model/endpoint"
)

const (
	// claudeMaxTokens is the default for max_tokens, which the API requires.
	claudeMaxTokens = 8192
	// samplingVersion is the last version of the API that has temperature and top_p.
	samplingVersion = "2023-06-01"
)

// claude speaks Anthropic's Messages API.
type claude struct {
	// The SDK's NewClient would look for credentials in the environment and in files. A bare service does not.
	service anthropic.MessageService
	name    string
}

func newAnthropic(api *endpoint.Endpoint, name string) claude {
	options := []option.RequestOption{option.WithBaseURL(api.Root()), option.WithHTTPClient(api), option.WithMaxRetries(0), option.WithoutOpenTelemetry()}
	if api.Key != "" {
		options = append(options, option.WithAPIKey(api.Key))
	}
	return claude{service: anthropic.MessageService{Options: options}, name: name}
}

// chat always streams, as Anthropic asks of requests that may take long.
func (c claude) chat(ctx context.Context, request Request, onText func(string)) (Reply, error) {
	stream := c.service.NewStreaming(ctx, c.params(request), sampling(request)...)
	defer stream.Close()
	var message anthropic.Message
	stopped := false
	for stream.Next() {
		event := stream.Current()
		if err := message.Accumulate(event); err != nil {
			return Reply{}, err
		}
		if stopped = stopped || event.Type == "message_stop"; onText != nil {
			onText(event.Delta.Text)
		}
	}
	if reported, ok := errors.AsType[*anthropic.Error](stream.Err()); ok {
		return Reply{}, endpoint.Refused(reported.RawJSON())
	} else if stream.Err() != nil {
		return Reply{}, stream.Err()
	} else if !stopped {
		return Reply{}, endpoint.ErrCutShort
	}
	return claudeReply(&message), nil
}

func sampling(request Request) (options []option.RequestOption) {
	for name, value := range map[string]*float64{"temperature": request.Temperature, "top_p": request.TopP} {
		if value != nil {
			options = append(options, option.WithJSONSet(name, *value), option.WithHeader("anthropic-version", samplingVersion))
		}
	}
	return options
}

func (c claude) params(request Request) anthropic.MessageNewParams {
	params := anthropic.MessageNewParams{Model: c.name, MaxTokens: cmp.Or(max(request.MaxTokens, 0), claudeMaxTokens), StopSequences: request.Stop}
	params.OutputConfig.Effort = anthropic.OutputConfigEffort(request.Effort)
	if request.System != "" {
		params.System = []anthropic.TextBlockParam{{Text: request.System}}
	}
	for _, message := range request.Messages {
		switch blocks, last := claudeBlocks(message), len(params.Messages)-1; {
		case len(blocks) == 0: // the API refuses an empty turn
		case message.Role == RoleAssistant:
			params.Messages = append(params.Messages, anthropic.NewAssistantMessage(blocks...))
		case last >= 0 && params.Messages[last].OfUser != nil: // the results of one turn's calls go together
			params.Messages[last].OfUser.Content = append(params.Messages[last].OfUser.Content, blocks...)
		default:
			params.Messages = append(params.Messages, anthropic.NewUserMessage(blocks...))
		}
	}
	for _, tool := range request.Tools {
		params.Tools = append(params.Tools, anthropic.ToolUnionParam{OfTool: &anthropic.ToolParam{
			Name: tool.Name, Description: anthropic.String(tool.Description), InputSchema: param.Override[anthropic.ToolInputSchemaParam](tool.schema()),
		}})
	}
	if request.Strict || gjson.GetBytes(request.Schema, "additionalProperties").Type == gjson.False { // the API takes only closed objects
		params.OutputConfig.Format.SetExtraFields(map[string]any{"schema": request.Schema})
	}
	return params
}

func claudeBlocks(message Message) (blocks []anthropic.ContentBlockParamUnion) {
	if message.Role == RoleTool {
		return append(blocks, anthropic.NewToolResultBlock(message.CallID, cmp.Or(message.Text, "(no output)"), message.Failed))
	}
	if verbatim := gjson.GetBytes(message.State, "content"); verbatim.IsArray() {
		for _, block := range verbatim.Array() {
			blocks = append(blocks, param.Override[anthropic.ContentBlockParamUnion](json.RawMessage(block.Raw)))
		}
		return blocks
	}
	for _, file := range message.Files {
		if file.mediaType() == pdf {
			blocks = append(blocks, anthropic.NewDocumentBlock(anthropic.Base64PDFSourceParam{Data: file.base64()}))
		} else {
			blocks = append(blocks, anthropic.NewImageBlockBase64(file.mediaType(), file.base64()))
		}
	}
	if strings.TrimSpace(message.Text) != "" {
		blocks = append(blocks, anthropic.NewTextBlock(message.Text))
	}
	for _, call := range message.ToolCalls {
		blocks = append(blocks, anthropic.NewToolUseBlock(call.ID, call.object(), call.Name))
	}
	return blocks
}

func claudeReply(message *anthropic.Message) Reply {
	usage := &message.Usage
	reply := Reply{Stop: StopEnd, Usage: Usage{Input: usage.InputTokens + usage.CacheReadInputTokens + usage.CacheCreationInputTokens, Output: usage.OutputTokens}}
	switch message.StopReason {
	case anthropic.StopReasonMaxTokens, anthropic.StopReasonModelContextWindowExceeded:
		reply.Stop = StopLength
	case anthropic.StopReasonRefusal:
		reply.Stop = StopRefusal
	default:
	}
	thought := false
	for _, block := range message.Content {
		switch block.Type {
		case "text":
			reply.Message.Text += block.Text
		case "tool_use":
			reply.Message.ToolCalls = append(reply.Message.ToolCalls, ToolCall{ID: block.ID, Name: block.Name, Arguments: block.Input})
		case "thinking", "redacted_thinking":
			thought = true
		}
	}
	// The API requires thinking blocks that led to tool calls to be sent back unchanged and in order, so keep the raw content.
	if content := gjson.Get(message.RawJSON(), "content").Raw; thought && reply.Message.ToolCalls != nil && codec.Valid([]byte(content)) {
		reply.Message.State = json.RawMessage(`{"content":` + content + `}`)
	}
	return reply
}
