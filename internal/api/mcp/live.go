package mcp

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/fermata/fermata/internal/engine"
	"github.com/fermata/fermata/protocol"
)

const maxLive = 32 // the most questions that one request has open at once

// liveQuestions are the callbacks being asked while a request stays open, as opposed to in rounds. The zero value has
// none. Only the request's goroutine uses it.
type liveQuestions struct {
	withdraw map[string]context.CancelFunc // by callback; kept once answered, so that none is asked twice
	outcomes chan outcome
	asking   sync.WaitGroup
}

type outcome struct {
	callback protocol.Callback
	answered bool
}

// An asker gets a callback answered and tells the engine, or reports that it did not.
type asker func(ctx context.Context, callback protocol.Callback) bool

func (l *liveQuestions) has(id string) bool { return l.withdraw[id] != nil }

func (l *liveQuestions) idle() bool { return len(l.withdraw) == 0 }

func (l *liveQuestions) start(ctx context.Context, callback protocol.Callback, ask asker) {
	if l.withdraw == nil {
		l.withdraw, l.outcomes = map[string]context.CancelFunc{}, make(chan outcome)
	}
	if len(l.withdraw) == maxLive {
		return
	}
	ctx, l.withdraw[callback.ID] = context.WithCancel(ctx)
	l.asking.Go(func() {
		if answered := ask(ctx, callback); ctx.Err() == nil {
			select {
			case l.outcomes <- outcome{callback, answered}:
			case <-ctx.Done():
			}
		}
	})
}

// await waits up to limit for an outcome. It returns false if the person left a question unanswered.
func (l *liveQuestions) await(ctx context.Context, limit time.Duration) bool {
	select {
	case outcome := <-l.outcomes:
		forPerson := outcome.callback.Type == protocol.CallbackApproval || outcome.callback.Type == protocol.CallbackOAuth
		if id := outcome.callback.ID; !outcome.answered && forPerson && l.has(id) {
			l.withdraw[id]()
			delete(l.withdraw, id)
			return false
		}
	case <-time.After(limit):
	case <-ctx.Done():
	}
	return true
}

// keepOnly withdraws the questions that have been settled some other way, such as by a grant.
func (l *liveQuestions) keepOnly(open []protocol.Callback) {
	for id, withdraw := range l.withdraw {
		if !holds(open, id) {
			withdraw()
			delete(l.withdraw, id)
		}
	}
}

func (l *liveQuestions) withdrawAll() {
	l.keepOnly(nil)
	l.asking.Wait()
}

// askHost asks by a server-to-client request, which only hosts with a session support.
func (r *request) askHost(ctx context.Context, callback protocol.Callback) bool {
	var response mcp.InputResponse
	var err error
	switch question := r.questionFor(callback).(type) {
	case *mcp.ElicitParams:
		response, err = r.elicit(ctx, question)
	case *mcp.CreateMessageWithToolsParams:
		response, err = r.call.Session.CreateMessageWithTools(ctx, question)
	}
	if refusal, replied := errors.AsType[*jsonrpc.Error](err); replied && callback.Type == protocol.CallbackLLM && ctx.Err() == nil {
		return r.deliver(ctx, callback, failure(callback, protocol.CodeCallbackFailed, "the host refused to ask its model: "+refusal.Message))
	}
	if err != nil {
		return false
	}
	answer, answered := answerFrom(callback, response)
	return answered && r.deliver(ctx, callback, answer)
}

func (r *request) deliver(ctx context.Context, callback protocol.Callback, answer protocol.Answer) bool {
	return r.store(ctx, protocol.ResumeParams{ExecutionID: callback.ExecutionID, Answers: []protocol.Answer{answer}})
}

// store gives answers to the engine, even if the MCP request has just been cancelled, and reports success.
func (r *request) store(ctx context.Context, params protocol.ResumeParams) bool {
	params.Wait, params.Services = new(int64(0)), &protocol.ClientServices{}
	_, err := r.options.Engine.Resume(context.WithoutCancel(ctx), engine.Client{Caller: r.caller}, &params)
	return err == nil
}
