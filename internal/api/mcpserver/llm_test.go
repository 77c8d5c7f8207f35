package mcpserver_test

import (
	"context"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

func sampling(reply func(*mcp.CreateMessageParams) *mcp.CreateMessageResult) *mcp.ClientOptions {
	return &mcp.ClientOptions{CreateMessageHandler: func(_ context.Context, request *mcp.CreateMessageRequest) (*mcp.CreateMessageResult, error) {
		return reply(request.Params), nil
	}}
}

func TestOptionsReachTheModelAsWritten(t *testing.T) {
	t.Parallel()
	h := newShop(t).connect(newEra, sampling(func(asked *mcp.CreateMessageParams) *mcp.CreateMessageResult {
		text := asked.SystemPrompt + " " + asked.Messages[0].Content.(*mcp.TextContent).Text
		return &mcp.CreateMessageResult{Role: "assistant", Content: &mcp.TextContent{Text: text}}
	}))
	h.expect(h.execute(`return atp.llm.call({prompt: "P", maxTokens: 100 / 3, temperature: "low", systemPrompt: "S", context: {z: 1, id: 9007199254740993n}})`),
		`"S P\n\nContext: {\"z\":1,\"id\":9007199254740993}"`)
}
