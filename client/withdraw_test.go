package client_test

import (
	"context"
	"encoding/json"
	"testing"

	"github.com/fermata/fermata/client"
	"github.com/fermata/fermata/protocol"
)

func TestAnswerFromElsewhereStopsTheHandler(t *testing.T) {
	onEveryTransport(t, func(t *testing.T, connect connector) {
		other, stopped := connect(client.Options{}), make(chan struct{})
		c := connect(client.Options{
			Approval: func(ctx context.Context, _ protocol.ApprovalRequest) (protocol.Approval, error) {
				asked := client.Callback(ctx)
				go func() {
					_, _ = other.Resume(t.Context(), asked.ExecutionID, protocol.Answer{ID: asked.ID, Result: json.RawMessage(`{"approved":true}`)})
				}()
				<-ctx.Done()
				close(stopped)
				return protocol.Approval{}, ctx.Err()
			},
			LLM: func(context.Context, string, protocol.LLMRequest) (any, error) {
				<-stopped // so the end of the execution cannot be what stops it
				return "done", nil
			},
		})
		expect(t, outcome(c.Execute(t.Context(), `await atp.approval.request("Go?"); return await atp.llm.call("hi")`, nil)), `success "done"`)
	})
}
