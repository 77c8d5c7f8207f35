package main

import (
	"context"
	"fmt"
	"strconv"

	"github.com/fermata/fermata/protocol"
)

// An operation is one use of a server, which fails unless it ends as it should.
type operation struct {
	name string
	try  func(ctx context.Context) error
}

func (c operation) do(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, scriptDeadline)
	defer cancel()
	if err := c.try(ctx); err != nil {
		return fmt.Errorf("%s: %w", c.name, err)
	}
	return nil
}

// shipment makes a write, which policy holds for approval.
var shipment = workload{name: "shipment", source: `return await api.depot.ship({ id: $N });`, want: strconv.Itoa}

// soakMix returns the operations that a soak test cycles through.
func soakMix(s *instance) []operation {
	rpc, mcp, agent := s.admin(), mcpRunner(s.lab, s.url), agentRunner(s.lab, s.url)
	succeeds := func(w workload, via string, run runner) operation {
		return operation{w.name + " " + via, func(ctx context.Context) error {
			code, want := s.lab.checker.next(w)
			_, err := timeScript(ctx, run, code, want)
			return err
		}}
	}
	fails := func(code string, timeout int64, want protocol.Code) operation {
		return operation{code, func(ctx context.Context) error {
			x, err := rpc.call(ctx, request(protocol.MethodExecute, protocol.ExecutionConfig{Code: code, Timeout: timeout}))
			if err == nil && (x.ErrorInfo == nil || x.ErrorInfo.Code != want) {
				err = fmt.Errorf("status %s (%s), want %s", x.Status, x.Error, want)
			}
			return err
		}}
	}
	return []operation{
		succeeds(trivial(), "over HTTP", rpc.run),
		succeeds(usualReport().inTypeScript(), "over HTTP", rpc.run),
		succeeds(parallel(10, 0), "over HTTP", rpc.run),
		succeeds(slowCalls, "over HTTP", rpc.run),
		succeeds(shipment, "over HTTP", rpc.run),
		succeeds(conversation(3, 0), "on a new WebSocket", webSocketOnce(s.url)),
		succeeds(usualReport(), "over MCP", mcp),
		succeeds(shipment, "over MCP", mcp),
		succeeds(sequential(3, 0), "by an agent", agent),
		fails(`return (`, 0, protocol.CodeSyntaxError),
		fails(`throw new Error("no")`, 0, protocol.CodeScriptError),
		fails(`await api.depot.fail({})`, 0, protocol.CodeToolFailed),
		fails(`for (;;);`, 5, protocol.CodeTimeout),
		fails(`await api.depot.countStock({ id: 1 })`, 50, protocol.CodeTimeout),
		{"a pause that is cancelled", s.pauseAndCancel},
		{"a pause that nobody answers", func(ctx context.Context) error {
			_, err := s.pause(ctx, pausingScript(0, 1))
			return err
		}},
	}
}

func (s *instance) pauseAndCancel(ctx context.Context) error {
	x, err := s.pause(ctx, pausingScript(0, 1))
	if err != nil {
		return err
	}
	x, err = s.admin().call(ctx, request(protocol.MethodCancel, protocol.CancelParams{ExecutionID: x.ID}))
	if err == nil && x.Status != protocol.StatusCancelled {
		err = fmt.Errorf("status %s after a cancellation", x.Status)
	}
	return err
}
