package model

import (
	"context"
	"fmt"

	"github.com/fermata/fermata/internal/codec"
)

// A Prompt is one question, with no conversation before it.
type Prompt struct {
	System, Text string
	Temperature  *float64
	MaxTokens    int64 // 0 leaves it to the model
}

// A Chat answers prompts. It is safe for concurrent use.
type Chat struct{ endpoint }

// NewChat checks options, and sends nothing.
func NewChat(options Options) (*Chat, error) {
	at, err := newEndpoint(options, "/chat/completions", "gpt-4o-mini")
	if err != nil {
		return nil, err
	}
	return &Chat{at}, nil
}

// Complete returns the model's text.
func (c *Chat) Complete(ctx context.Context, prompt Prompt) (string, error) {
	var messages []map[string]string
	if prompt.System != "" {
		messages = append(messages, map[string]string{"role": "system", "content": prompt.System})
	}
	body := map[string]any{"messages": append(messages, map[string]string{"role": "user", "content": prompt.Text})}
	if prompt.Temperature != nil {
		body["temperature"] = *prompt.Temperature
	}
	if prompt.MaxTokens > 0 {
		body["max_completion_tokens"] = prompt.MaxTokens
	}
	response, err := c.post(ctx, body)
	if err != nil {
		return "", err
	}
	var reply struct {
		Choices []struct {
			Message struct {
				Content *string `json:"content"`
			} `json:"message"`
		} `json:"choices"`
	}
	if codec.Unmarshal(response.Body, &reply) != nil || len(reply.Choices) == 0 || reply.Choices[0].Message.Content == nil {
		return "", fmt.Errorf("%s replied with no text: the model refused, or baseUrl is not an API like OpenAI's", c.url.Host)
	}
	return *reply.Choices[0].Message.Content, nil
}
