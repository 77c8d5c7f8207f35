package mcp

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/fermata/fermata/callbacks"
	"github.com/fermata/fermata/protocol"
)

// defaultMaxTokens is for sampling, which must name a limit.
const defaultMaxTokens = 4096

// nearZero stands in for a temperature of 0, which the SDK would omit, so that the host would use its default.
const nearZero = 1e-6

func questionIn(callback protocol.Callback) callbacks.Question {
	return callbacks.Question{Type: callback.Type, Operation: callback.Operation, Payload: callback.Payload}
}

func samplingRequest(callback protocol.Callback) *mcp.CreateMessageWithToolsParams {
	prompt := questionIn(callback).Prompt()
	var temperature float64
	if prompt.Temperature != nil {
		temperature = cmp.Or(*prompt.Temperature, nearZero)
	}
	return &mcp.CreateMessageWithToolsParams{
		Messages:     []*mcp.SamplingMessageV2{{Role: "user", Content: []mcp.Content{&mcp.TextContent{Text: prompt.Text}}}},
		SystemPrompt: prompt.System,
		MaxTokens:    cmp.Or(prompt.MaxTokens, defaultMaxTokens),
		Temperature:  temperature,
	}
}

// answerFromSample fails an empty or truncated sample, which a script would mistake for a whole answer.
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
	case sample.StopReason == "maxTokens" && questionIn(callback).Prompt().MaxTokens == 0:
		return failure(callback, protocol.CodeCallbackFailed, "the host's model was cut off at its limit of tokens: ask for less, or set maxTokens")
	}
	return protocol.Answer{ID: callback.ID, Result: questionIn(callback).ResultOf(strings.Join(texts, ""))}
}

// passOn declines a question that the host cannot answer, so that the engine uses the server's model, if there is one.
func (r *request) passOn(ctx context.Context, callback protocol.Callback) bool {
	return r.deliver(ctx, callback, failure(callback, protocol.CodeServiceNotProvided, fmt.Sprintf("there is no model to answer atp.%s", callback.Type)))
}

func failure(callback protocol.Callback, code protocol.Code, message string) protocol.Answer {
	return protocol.Answer{ID: callback.ID, Error: &protocol.AnswerError{Code: code, Message: message}}
}
