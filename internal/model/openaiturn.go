package model

import (
	"cmp"
	"encoding/json"
	"errors"
	"strings"

	"github.com/openai/openai-go/v3"
	"github.com/tidwall/gjson"

	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/model/endpoint"
)

// An openAITurn gathers a reply from its chunks. The SDK's accumulator would drop what other
// vendors add to the format, and merge Google's parallel calls, which share an index or have none.
type openAITurn struct {
	text, reasoning strings.Builder  // reasoning is DeepSeek's reasoning_content
	details         []map[string]any // OpenRouter's reasoning
	calls           []ToolCall
	latest          map[int64]int // maps a chunk's index to its position in calls
	whole           bool          // the reply was not streamed, so no pieces need joining
	refused         bool
	finish          string
	usage           Usage
}

// openAIReply reads a reply that was not streamed.
func openAIReply(completion *openai.ChatCompletion) (Reply, error) {
	if completion != nil && gjson.Parse(completion.JSON.ExtraFields["error"].Raw()).IsObject() { // OpenRouter reports some failures under status 200
		return Reply{}, endpoint.Refused(completion.RawJSON())
	}
	var message openai.ChatCompletionChunkChoiceDelta // unlike the SDK's type for a whole message, it keeps the extra fields of calls
	if completion == nil || len(completion.Choices) == 0 || !completion.Choices[0].JSON.Message.Valid() ||
		message.UnmarshalJSON([]byte(completion.Choices[0].Message.RawJSON())) != nil {
		return Reply{}, errors.New("its reply is not a chat completion")
	}
	t := openAITurn{whole: true, finish: completion.Choices[0].FinishReason, usage: openAIUsage(completion.Usage)}
	t.add(message)
	return t.reply()
}

func openAIUsage(usage openai.CompletionUsage) Usage {
	// Google counts reasoning only in the total.
	return Usage{Input: usage.PromptTokens, Output: max(usage.CompletionTokens, usage.TotalTokens-usage.PromptTokens)}
}

// addChunk adds a streamed chunk to the turn, and returns its text.
func (t *openAITurn) addChunk(chunk openai.ChatCompletionChunk) string {
	if chunk.JSON.Usage.Valid() {
		t.usage = openAIUsage(chunk.Usage)
	}
	if len(chunk.Choices) == 0 {
		return ""
	}
	t.finish = cmp.Or(chunk.Choices[0].FinishReason, t.finish)
	return t.add(chunk.Choices[0].Delta)
}

func (t *openAITurn) add(message openai.ChatCompletionChunkChoiceDelta) (text string) {
	for _, call := range message.ToolCalls {
		t.addCall(call)
	}
	for _, detail := range gjson.Parse(message.JSON.ExtraFields["reasoning_details"].Raw()).Array() {
		t.addDetail(detail)
	}
	t.reasoning.WriteString(gjson.Parse(message.JSON.ExtraFields["reasoning_content"].Raw()).Str)
	t.refused = t.refused || message.Refusal != ""
	text = message.Content + message.Refusal
	t.text.WriteString(text)
	return text
}

func (t *openAITurn) addCall(part openai.ChatCompletionChunkChoiceDeltaToolCall) {
	at, begun := t.latest[part.Index]
	if t.whole || !begun || part.Function.Name != "" && (part.ID != t.calls[at].ID || part.ID == "") {
		if t.latest == nil {
			t.latest = map[int64]int{}
		}
		at, t.calls = len(t.calls), append(t.calls, ToolCall{ID: part.ID, Name: part.Function.Name})
		t.latest[part.Index] = at
	}
	call := &t.calls[at]
	// Some servers send an object in place of the string.
	call.Arguments = append(call.Arguments, gjson.Parse(part.Function.JSON.Arguments.Raw()).String()...)
	if extra := gjson.Parse(part.JSON.ExtraFields["extra_content"].Raw()); extra.IsObject() {
		call.State = json.RawMessage(extra.Raw)
	}
}

// addDetail joins the pieces of one block of reasoning, since its signature covers the whole.
func (t *openAITurn) addDetail(part gjson.Result) {
	detail, ok := part.Value().(map[string]any)
	if !ok {
		return
	}
	kind := part.Get("type").Str
	field := map[string]string{"reasoning.text": "text", "reasoning.summary": "summary"}[kind]
	if t.whole || len(t.details) == 0 || field == "" {
		t.details = append(t.details, detail)
		return
	}
	last := t.details[len(t.details)-1]
	index, _ := last["index"].(float64)
	if signed, _ := last["signature"].(string); last["type"] != kind || index != part.Get("index").Num || signed != "" && part.Get(field).Str != "" {
		t.details = append(t.details, detail)
		return
	}
	before, _ := last[field].(string)
	last[field] = before + part.Get(field).Str
	if signature := part.Get("signature").Str; signature != "" {
		last["signature"] = signature
	}
}

func (t *openAITurn) reply() (Reply, error) {
	reply := Reply{Message: Message{Text: t.text.String(), ToolCalls: t.calls}, Stop: StopEnd, Usage: t.usage}
	switch {
	case t.finish == "error", t.finish == "insufficient_system_resource": // from OpenRouter and DeepSeek
		return Reply{}, endpoint.Refused("it stopped early, for the reason " + t.finish)
	case t.finish == "length":
		reply.Stop = StopLength
	case t.refused, strings.HasPrefix(t.finish, "content_filter"):
		reply.Stop = StopRefusal
	}
	if t.reasoning.Len() > 0 || t.details != nil {
		reply.Message.State = codec.MustMarshal(struct {
			Content string           `json:"reasoning_content,omitempty"`
			Details []map[string]any `json:"reasoning_details,omitempty"`
		}{t.reasoning.String(), t.details})
	}
	return reply, nil
}
