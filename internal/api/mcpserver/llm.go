package mcpserver

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/protocol"
)

// defaultMaxTokens is for sampling, which must name a limit.
const defaultMaxTokens = 4096

const noModelHint = "Do without, or have the user configure a model in fermata.yaml."

// A Prompt is one question for a chat model, whether the host's or the server's.
type Prompt struct {
	System, Text string
	Temperature  *float64
	MaxTokens    int64 // 0 if the script named none
}

func llmRequestOf(callback protocol.Callback) (request protocol.LLMRequest) {
	_ = codec.UnmarshalStored(callback.Payload, &request) // a tool may ask with a payload of its own
	return request
}

// promptFor turns each operation of atp.llm into plain words.
func promptFor(callback protocol.Callback) Prompt {
	request := llmRequestOf(callback)
	options := gjson.ParseBytes(request.Options) // one that a script gets wrong must not cost it the others
	prompt := Prompt{System: options.Get("systemPrompt").String(), Text: request.Prompt, MaxTokens: max(options.Get("maxTokens").Int(), 0)}
	if temperature := options.Get("temperature"); temperature.Type == gjson.Number {
		prompt.Temperature = &temperature.Num
	}
	if request.Text != nil {
		prompt.Text = "Classify this text:\n\n" + *request.Text
	}
	if about := options.Get("context"); about.Type != gjson.Null {
		prompt.Text += "\n\nContext: " + about.Raw
	}
	switch callback.Operation {
	case protocol.OperationExtract:
		prompt.Text += fmt.Sprintf("\n\nReply with nothing but JSON that fits this JSON Schema: %s", request.Schema)
	case protocol.OperationClassify:
		prompt.Text += fmt.Sprintf("\n\nReply with nothing but one of these categories: %s", codec.MustMarshal(request.Categories))
	}
	return prompt
}

// answerFromText takes off what models wrap an answer in. The engine checks that the rest fits.
func answerFromText(callback protocol.Callback, text string) protocol.Answer {
	switch callback.Operation {
	case protocol.OperationExtract:
		if value := jsonIn(text); value != nil {
			return protocol.Answer{ID: callback.ID, Result: value}
		}
	case protocol.OperationClassify:
		bare := func(label string) string { return strings.Trim(label, "\"'`*. \t\r\n") }
		categories := llmRequestOf(callback).Categories
		i := slices.IndexFunc(categories, func(category string) bool { return strings.EqualFold(bare(category), bare(text)) })
		if i >= 0 && !slices.Contains(categories, strings.TrimSpace(text)) {
			text = categories[i]
		}
	}
	return protocol.Answer{ID: callback.ID, Result: codec.MustMarshal(text)}
}

// jsonIn finds the JSON that is the whole text, or in a code fence, or amid prose.
func jsonIn(text string) []byte {
	candidates := []string{text}
	if _, rest, fenced := strings.Cut(text, "```"); fenced {
		code, _, _ := strings.Cut(strings.TrimPrefix(rest, "json"), "```")
		candidates = append(candidates, code)
	}
	if start, end := strings.IndexAny(text, "{["), strings.LastIndexAny(text, "}]"); 0 <= start && start < end {
		candidates = append(candidates, text[start:end+1])
	}
	for _, candidate := range candidates {
		if value := []byte(strings.TrimSpace(candidate)); codec.Valid(value) {
			return value
		}
	}
	return nil
}

func samplingRequest(prompt Prompt) *mcp.CreateMessageWithToolsParams {
	return &mcp.CreateMessageWithToolsParams{
		Messages:     []*mcp.SamplingMessageV2{{Role: "user", Content: []mcp.Content{&mcp.TextContent{Text: prompt.Text}}}},
		SystemPrompt: prompt.System,
		MaxTokens:    cmp.Or(prompt.MaxTokens, defaultMaxTokens),
		Temperature:  *cmp.Or(prompt.Temperature, new(0.0)), // the SDK leaves a zero out
	}
}

// answerFromSample fails a sample that would pass for a whole answer, and is not one.
func answerFromSample(callback protocol.Callback, sample *mcp.CreateMessageWithToolsResult) protocol.Answer {
	var texts []string
	for _, content := range sample.Content {
		if block, isText := content.(*mcp.TextContent); isText {
			texts = append(texts, block.Text)
		}
	}
	switch {
	case texts == nil:
		return failure(callback, protocol.CodeCallbackFailed, "the host's model replied with no text")
	case sample.StopReason == "maxTokens" && promptFor(callback).MaxTokens == 0:
		return failure(callback, protocol.CodeCallbackFailed, "the host's model was cut off at its limit of tokens: ask for less, or set maxTokens")
	}
	return answerFromText(callback, strings.Join(texts, ""))
}

// modelAnswer asks the server's own model.
func (s *Server) modelAnswer(ctx context.Context, callback protocol.Callback) protocol.Answer {
	var err error
	switch {
	case callback.Type == protocol.CallbackLLM && s.options.Chat != nil:
		var text string
		if text, err = s.options.Chat(ctx, promptFor(callback)); err == nil {
			return answerFromText(callback, text)
		}
	case callback.Type == protocol.CallbackEmbedding && s.options.Embed != nil:
		var request protocol.EmbeddingRequest
		_ = codec.Unmarshal(callback.Payload, &request) // as above
		var vectors [][]float32
		if vectors, err = s.options.Embed(ctx, []string{request.Text}); err == nil {
			return protocol.Answer{ID: callback.ID, Result: codec.MustMarshal(vectors[0])}
		}
	default:
		return failure(callback, protocol.CodeServiceNotProvided, fmt.Sprintf("there is no model to answer atp.%s", callback.Type))
	}
	return failure(callback, protocol.CodeCallbackFailed, "the server's model failed: "+err.Error())
}

func failure(callback protocol.Callback, code protocol.Code, message string) protocol.Answer {
	return protocol.Answer{ID: callback.ID, Error: &protocol.AnswerError{Code: code, Message: message}}
}
