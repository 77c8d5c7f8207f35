package engine

import (
	"context"
	"encoding/json"
	"maps"

	"github.com/fermata/fermata/callbacks"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/runner"
	"github.com/fermata/fermata/internal/engine/state"
	"github.com/fermata/fermata/internal/policy"
	"github.com/fermata/fermata/protocol"
)

// A Model answers one type of question for the clients that do not.
type Model struct {
	// Destination identifies where questions are sent. An approval is valid only for that destination.
	Destination string
	// Answer must set its own deadline. It is called again if a crash loses its result.
	Answer func(ctx context.Context, q callbacks.Question) (json.RawMessage, error)
}

// Answers reports whether the server has a model for this type of question.
func (e *Engine) Answers(kind protocol.CallbackType) bool {
	return e.options.Models[kind].Answer != nil
}

// askModel has the server's model answer c.
func (x *execution) askModel(c *state.Call, q callbacks.Question) {
	model := x.engine.options.Models[q.Type]
	shown := func() json.RawMessage { return q.Payload }
	if !x.admitModel(c, q.Type, q.Operation, &runner.ModelCall{Destination: model.Destination, Source: policy.ModelSource(q.Type), Shown: shown}) {
		return
	}
	x.enqueue(&task{
		call: c, resumable: true,
		commitFirst: true, // so that a restart finds the execution, and the answers that were paid for
		serve: func(ctx context.Context, _ *protocol.Invocation) (journal.Result, error) {
			value, err := model.Answer(ctx, q)
			outcome, _ := q.Judge(protocol.Answer{Result: value}) // Judge never rejects a model's result
			return journal.Result{Value: outcome.Value, Err: outcome.Err}, err
		},
	})
}

// takeModelCalls keeps the prompts of a loop's open model calls, and reroutes the calls that were waiting for a replay.
func (x *execution) takeModelCalls(p *program) {
	made := runner.TakeModelCalls(p.machine)
	if made == nil {
		return
	}
	maps.Copy(made, p.modelCalls)
	for seq := range made {
		if c := x.Calls[p.Call.InnerID(seq)]; c == nil || c.Result != nil {
			delete(made, seq)
		} else if p.needsReplay {
			x.reroute(c)
		}
	}
	p.modelCalls, p.needsReplay = made, false
}

func (x *execution) routeModelCall(c *state.Call) {
	p := x.program(c.Parent.Run)
	model := p.modelCalls[c.Seq]
	if model == nil {
		p.needsReplay = true
		return
	}
	if !x.admitModel(c, protocol.CallbackLLM, protocol.OperationCall, model) {
		return
	}
	x.enqueue(&task{
		call: c, resumable: true,
		// The first model call has no earlier answer that a crash could lose, so it need not wait for a commit.
		commitFirst: c.Parent != x.Root || c.Seq > 1,
		serve: func(ctx context.Context, call *protocol.Invocation) (journal.Result, error) {
			value, err := model.Answer(ctx, call)
			if unusable := journal.CheckResult("the model", value); unusable != nil {
				return journal.Result{Err: unusable}, err
			}
			return x.engine.invoker.Redacted(journal.Result{Value: value}), err
		},
	})
}

// admitModel reports whether c may go to a model now. Unlike the client, a vendor is not trusted with sensitive data.
func (x *execution) admitModel(c *state.Call, kind protocol.CallbackType, operation string, model *runner.ModelCall) bool {
	if ended := x.enforceLLMLimit(c, kind); ended {
		return false
	}
	decision := journal.Decision{Action: string(policy.Allow), Destination: model.Destination, Model: kind}
	leak, target := x.viewer.Policy.Load().Leak(c.Taint, model.Source), x.Target(model.Destination, "")
	var shown json.RawMessage
	if leak != "" {
		shown = model.Shown()
	}
	switch grant := x.GrantFor(c, shown, target); {
	case leak == "":
	case c.ApprovedFor.Covers(target):
		decision.Reason = "approved"
	case grant != "":
		decision.Reason, decision.Grant = "granted", grant
	case c.Question != nil && c.Target.Covers(target):
		return false // the open approval request is still valid
	default:
		decision.Action, decision.Reason = string(policy.Ask), leak
	}
	x.write(journal.Entry{Call: c.ID, Decision: &decision})
	if decision.Action == string(policy.Ask) {
		function := &protocol.ToolDefinition{Namespace: model.Source, Name: operation, Metadata: protocol.ToolMetadata{OperationType: protocol.Read}}
		x.ask(c, callbacks.ForGate(function, shown, protocol.Gate{
			Tool: function.FullName(), Destination: model.Destination, Reason: leak, Line: c.Line, Grantable: true,
		}))
	}
	return decision.Action == string(policy.Allow)
}

// enforceLLMLimit ends the execution if c would be one LLM call too many.
func (x *execution) enforceLLMLimit(c *state.Call, kind protocol.CallbackType) (ended bool) {
	limit := x.limits().LLMCalls
	if kind != protocol.CallbackLLM || c.CountedAsLLM || x.Stats.LLMCalls < limit {
		return false
	}
	x.conclude(x.Root, journal.Result{Err: protocol.Errorf(protocol.CodeLLMCallLimit, "the script passed the limit of %d LLM calls", limit).
		WithHint("Put several items in one prompt, or raise limits.llmCalls.")})
	return true
}
