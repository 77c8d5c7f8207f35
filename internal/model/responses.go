package model

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/packages/param"
	"github.com/openai/openai-go/v3/responses"
	"github.com/openai/openai-go/v3/shared"
	"github.com/tidwall/gjson"

	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/model/endpoint"
)

// respond speaks OpenAI's Responses API, always as a stream.
func (o openAI) respond(ctx context.Context, request Request, onText func(string)) (Reply, error) {
	service := responses.NewResponseService(o.options...)
	stream := service.NewStreaming(ctx, o.responseParams(request))
	defer stream.Close()
	var output []responses.ResponseOutputItemUnion
	for stream.Next() {
		switch event := stream.Current(); event.Type {
		case "response.output_text.delta", "response.refusal.delta":
			if onText != nil {
				onText(event.Delta)
			}
		case "response.output_item.done":
			output = append(output, event.Item)
		case "response.completed", "response.incomplete":
			if output != nil { // only these items are sure to have the complete reasoning
				event.Response.Output = output
			}
			return responseReply(&event.Response), nil
		case "response.failed":
			return Reply{}, endpoint.Refused(event.Response.Error.Message)
		case "error":
			return Reply{}, endpoint.Refused(event.Message)
		}
	}
	return Reply{}, streamFailure(stream.Err())
}

func (o openAI) responseParams(request Request) responses.ResponseNewParams {
	params := responses.ResponseNewParams{
		Model: o.name, Store: openai.Bool(false), // by default, OpenAI stores every conversation
		Temperature: optional(request.Temperature), TopP: optional(request.TopP),
		Reasoning: shared.ReasoningParam{Effort: shared.ReasoningEffort(request.Effort)},
	}
	input := &params.Input.OfInputItemList
	if request.System != "" { // JSON mode looks for the word JSON here, and not in instructions
		*input = append(*input, responses.ResponseInputItemParamOfMessage(request.System, responses.EasyInputMessageRoleSystem))
	}
	for _, message := range request.Messages {
		*input = append(*input, inputItems(message)...)
	}
	for _, tool := range request.Tools {
		// Strict is the default here, and would make every argument required.
		function := &responses.FunctionToolParam{Name: tool.Name, Description: openai.String(tool.Description), Strict: openai.Bool(false)}
		function.SetExtraFields(map[string]any{"parameters": tool.schema()})
		params.Tools = append(params.Tools, responses.ToolUnionParam{OfFunction: function})
	}
	if request.MaxTokens > 0 {
		params.MaxOutputTokens = openai.Int(request.MaxTokens)
	}
	if request.Stop != nil { // send it and let OpenAI refuse, rather than silently ignore it
		params.SetExtraFields(map[string]any{"stop": request.Stop})
	}
	format := o.format(request)
	if params.Text.Format.OfJSONObject = format.OfJSONObject; format.OfJSONSchema != nil {
		params.Text.Format.OfJSONSchema = &responses.ResponseFormatTextJSONSchemaConfigParam{Name: formatName, Strict: openai.Bool(request.Strict)}
		params.Text.Format.OfJSONSchema.SetExtraFields(map[string]any{"schema": request.Schema})
	}
	return params
}

// responseItems returns a turn as the Responses API gave it, if it came from there.
func (m Message) responseItems() []gjson.Result { return gjson.GetBytes(m.State, "output").Array() }

func inputItems(message Message) (items []responses.ResponseInputItemUnionParam) {
	if message.Role == RoleTool {
		result := responses.ResponseInputItemParamOfFunctionCallOutput(message.Text)
		result.OfFunctionCallOutput.CallID = openai.String(message.CallID)
		return append(items, result)
	}
	if message.Files != nil {
		return append(items, responses.ResponseInputItemParamOfMessage(inputParts(message), responses.EasyInputMessageRoleUser))
	}
	for _, item := range message.responseItems() {
		items = append(items, param.Override[responses.ResponseInputItemUnionParam](json.RawMessage(item.Raw)))
	}
	if items != nil {
		return items
	}
	if message.Text != "" || len(message.ToolCalls) == 0 {
		items = append(items, responses.ResponseInputItemParamOfMessage(message.Text, responses.EasyInputMessageRole(message.Role)))
	}
	for _, call := range message.ToolCalls {
		items = append(items, responses.ResponseInputItemParamOfFunctionCall(string(call.object()), call.ID, call.Name))
	}
	return items
}

func inputParts(message Message) responses.ResponseInputMessageContentListParam {
	parts := responses.ResponseInputMessageContentListParam{{OfInputText: &responses.ResponseInputTextParam{Text: message.Text}}}
	for _, file := range message.Files {
		var part responses.ResponseInputContentUnionParam
		if file.mediaType() == pdf {
			part.OfInputFile = &responses.ResponseInputFileParam{Filename: openai.String(file.pdfName()), FileData: openai.String(file.url())}
		} else {
			part.OfInputImage = &responses.ResponseInputImageParam{ImageURL: openai.String(file.url()), Detail: responses.ResponseInputImageDetailAuto}
		}
		parts = append(parts, part)
	}
	return parts
}

func responseReply(response *responses.Response) Reply {
	reply := Reply{Stop: StopEnd, Usage: Usage{Input: response.Usage.InputTokens, Output: response.Usage.OutputTokens}}
	var verbatim []json.RawMessage
	for _, item := range response.Output {
		switch verbatim = append(verbatim, json.RawMessage(item.RawJSON())); item.Type {
		case "function_call":
			reply.Message.ToolCalls = append(reply.Message.ToolCalls, ToolCall{ID: item.CallID, Name: item.Name, Arguments: json.RawMessage(item.Arguments.OfString)})
		case "message":
			for _, part := range item.Content {
				if reply.Message.Text += part.Text + part.Refusal; part.Refusal != "" {
					reply.Stop = StopRefusal
				}
			}
		}
	}
	if response.IncompleteDetails.Reason == "content_filter" {
		reply.Stop = StopRefusal
	} else if response.Status == responses.ResponseStatusIncomplete {
		reply.Stop = StopLength
	}
	// Keep the raw items, since reasoning that led to calls must be sent back in order. But reasoning with no encrypted
	// content is only a reference to an item that OpenAI did not store.
	onlyNamed := func(item responses.ResponseOutputItemUnion) bool {
		return item.Type == "reasoning" && item.EncryptedContent == ""
	}
	if reply.Message.ToolCalls != nil && !slices.ContainsFunc(response.Output, onlyNamed) {
		reply.Message.State, _ = codec.Marshal(map[string]any{"output": verbatim}) // on failure, the turn is sent back without State
	}
	return reply
}
