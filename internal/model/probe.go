package model

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/fermata/fermata/protocol"
)

// ErrNoToolCall is in the error of [Client.Probe] for a model that serves scripts, but not agents.
var ErrNoToolCall = errors.New("it answers, but an agent could use no tool with it")

// Probe has the model call a tool and take its result, as in an agent's run. The vendor charges for two short turns.
func (c *Client) Probe(ctx context.Context) error {
	request := Request{
		Messages:  []Message{{Role: RoleUser, Text: "Call the tool ping with the word OK. Then say OK."}},
		Tools:     []Tool{{Name: "ping", Description: "Tests the connection.", Schema: json.RawMessage(`{"type":"object","properties":{"word":{"type":"string"}}}`)}},
		MaxTokens: 2048, // reasoning tokens count against this
	}
	ignore := func(string) {}
	reply, err := c.Stream(ctx, request, ignore)
	switch {
	case err == nil && reply.Stop != StopTools:
		return fmt.Errorf("%s: %w: told to call one, it said %.100q", c, ErrNoToolCall, reply.Message.Text)
	case err == nil:
		request.Messages = append(request.Messages, reply.Message)
		for _, call := range reply.Message.ToolCalls {
			request.Messages = append(request.Messages, Message{Role: RoleTool, CallID: call.ID, Text: "OK"})
		}
		_, err = c.Stream(ctx, request, ignore)
	}
	if err == nil || protocol.AsError(err, "").Status != http.StatusBadRequest {
		return err
	}
	if _, plain := c.Chat(ctx, Request{Messages: []Message{{Role: RoleUser, Text: "Say OK."}}, MaxTokens: request.MaxTokens}); plain != nil {
		return plain
	}
	return fmt.Errorf("%s: %w: %w", c, ErrNoToolCall, err)
}
