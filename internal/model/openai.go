package model

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/packages/param"
	"github.com/openai/openai-go/v3/packages/ssestream"
	"github.com/openai/openai-go/v3/shared"
	"github.com/tidwall/gjson"

	"github.com/fermata/fermata/internal/model/endpoint"
)

// formatName is the name given to a reply's schema, since the API requires one.
const formatName = "reply"

// openAI speaks Chat Completions, which every provider but Anthropic offers, and OpenAI's Responses API.
type openAI struct {
	// Services are built from these options only. The SDK's NewClient would add a key and headers from the environment.
	options        []option.RequestOption
	name, provider string
	official       bool // the server is OpenAI's own
	onlyResponses  bool
	// newLimit sends max_completion_tokens. OpenAI's reasoning models refuse max_tokens, and Ollama ignores the other.
	newLimit bool
}

func newOpenAI(api *endpoint.Endpoint, name string) openAI {
	official := strings.HasSuffix("."+strings.ToLower(api.Host()), ".api.openai.com") // or one of its regions
	return openAI{
		name: name, provider: api.Provider, official: official, newLimit: official, onlyResponses: api.HasRoute("/responses"),
		options: []option.RequestOption{option.WithBaseURL(api.Root()), option.WithAPIKey(api.Key), option.WithHTTPClient(api), option.WithMaxRetries(0)},
	}
}

// chat picks between Chat Completions and Responses. OpenAI's current models take tools only in Responses, which has no
// stop or seed, and which many other servers lack. Behind a gateway, OpenAI is recognised only by its errors.
func (o openAI) chat(ctx context.Context, request Request, onText func(string)) (Reply, error) {
	begun := slices.ContainsFunc(request.Messages, func(m Message) bool { return len(m.responseItems()) > 0 })
	if o.onlyResponses || begun || o.official && len(request.Tools) > 0 && request.Stop == nil && request.Seed == nil {
		return o.respond(ctx, request, onText)
	}
	reply, err := o.complete(ctx, request, onText)
	if !o.newLimit && request.MaxTokens > 0 && strings.Contains(endpoint.Objection(err), "max_completion_tokens") {
		o.newLimit = true
		reply, err = o.complete(ctx, request, onText)
	}
	if strings.Contains(endpoint.Objection(err), "v1/responses") {
		return o.respond(ctx, request, onText)
	}
	return reply, err
}

func (o openAI) complete(ctx context.Context, request Request, onText func(string)) (Reply, error) {
	service, params := openai.NewChatCompletionService(o.options...), o.params(request)
	if onText == nil {
		completion, err := service.New(ctx, params)
		if err != nil {
			return Reply{}, err
		}
		return openAIReply(completion)
	}
	var turn openAITurn
	params.StreamOptions.IncludeUsage = openai.Bool(true)
	stream := service.NewStreaming(ctx, params)
	defer stream.Close()
	for stream.Next() {
		onText(turn.addChunk(stream.Current()))
	}
	if stream.Err() != nil || turn.finish == "" {
		return Reply{}, streamFailure(stream.Err())
	}
	return turn.reply()
}

// streamFailure says why a stream ended before its reply did.
func streamFailure(err error) error {
	if reported, ok := errors.AsType[*ssestream.StreamError](err); ok {
		return endpoint.Refused(string(reported.Event.Data))
	}
	return cmp.Or(err, endpoint.ErrCutShort)
}

func optional[T comparable](value *T) param.Opt[T] {
	if value == nil {
		return param.Opt[T]{}
	}
	return param.NewOpt(*value)
}

func (o openAI) params(request Request) openai.ChatCompletionNewParams {
	params := openai.ChatCompletionNewParams{
		Model: o.name, ResponseFormat: o.format(request), Temperature: optional(request.Temperature), TopP: optional(request.TopP),
		ReasoningEffort: shared.ReasoningEffort(request.Effort), Stop: openai.ChatCompletionNewParamsStopUnion{OfStringArray: request.Stop},
	}
	if request.System != "" {
		params.Messages = append(params.Messages, openai.SystemMessage(request.System))
	}
	for _, message := range request.Messages {
		params.Messages = append(params.Messages, o.message(message))
	}
	for _, tool := range request.Tools {
		function := shared.FunctionDefinitionParam{Name: tool.Name, Description: openai.String(tool.Description)}
		function.SetExtraFields(map[string]any{"parameters": tool.schema()}) // raw, since the SDK's map would lose key order
		params.Tools = append(params.Tools, openai.ChatCompletionFunctionTool(function))
	}
	if TakesSeed(o.provider) {
		params.Seed = optional(request.Seed)
	}
	switch {
	case request.MaxTokens <= 0:
	case o.newLimit:
		params.MaxCompletionTokens = openai.Int(request.MaxTokens)
	default:
		params.MaxTokens = openai.Int(request.MaxTokens)
	}
	return params
}

func (o openAI) format(request Request) (format openai.ChatCompletionNewParamsResponseFormatUnion) {
	switch {
	case gjson.GetBytes(request.Schema, "type").Str != "object": // the API has no mode for anything else
	case o.provider == DeepSeek && !request.Strict, string(request.Schema) == AnyObject:
		format.OfJSONObject = &shared.ResponseFormatJSONObjectParam{}
	default:
		format.OfJSONSchema = &shared.ResponseFormatJSONSchemaParam{JSONSchema: shared.ResponseFormatJSONSchemaJSONSchemaParam{Name: formatName, Schema: request.Schema}}
		if request.Strict {
			format.OfJSONSchema.JSONSchema.Strict = openai.Bool(true)
		}
	}
	return format
}

func (o openAI) message(message Message) openai.ChatCompletionMessageParamUnion {
	switch {
	case message.Role == RoleTool:
		return openai.ToolMessage(message.Text, message.CallID)
	case message.Role == RoleAssistant:
		return openai.ChatCompletionMessageParamUnion{OfAssistant: o.assistant(message)}
	case message.Files == nil:
		return openai.UserMessage(message.Text)
	}
	parts := []openai.ChatCompletionContentPartUnionParam{openai.TextContentPart(message.Text)}
	for _, file := range message.Files {
		if file.mediaType() == pdf && o.provider != Google { // Google has no file parts
			parts = append(parts, openai.FileContentPart(openai.ChatCompletionContentPartFileFileParam{Filename: openai.String(file.pdfName()), FileData: openai.String(file.url())}))
		} else {
			parts = append(parts, openai.ImageContentPart(openai.ChatCompletionContentPartImageImageURLParam{URL: file.url()}))
		}
	}
	return openai.UserMessage(parts)
}

func (o openAI) assistant(message Message) *openai.ChatCompletionAssistantMessageParam {
	assistant := &openai.ChatCompletionAssistantMessageParam{}
	if message.Text != "" || len(message.ToolCalls) == 0 {
		assistant.Content.OfString = param.NewOpt(message.Text)
	}
	reasoning := map[string]any{}
	if o.provider == DeepSeek { // DeepSeek requires the field, even for a turn with no reasoning
		reasoning["reasoning_content"] = ""
	}
	for _, name := range []string{"reasoning_content", "reasoning_details"} {
		if value := gjson.GetBytes(message.State, name); value.Exists() {
			reasoning[name] = json.RawMessage(value.Raw)
		}
	}
	assistant.SetExtraFields(reasoning)
	for _, call := range message.ToolCalls {
		function := &openai.ChatCompletionMessageFunctionToolCallParam{ID: call.ID}
		function.Function.Name, function.Function.Arguments = call.Name, string(call.object())
		if call.State != nil {
			function.SetExtraFields(map[string]any{"extra_content": call.State})
		}
		assistant.ToolCalls = append(assistant.ToolCalls, openai.ChatCompletionMessageToolCallUnionParam{OfFunction: function})
	}
	return assistant
}
