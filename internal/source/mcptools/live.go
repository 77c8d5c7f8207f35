package mcptools

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/fermata/fermata/protocol"
)

// Before the stateless revision, a server asks its questions as live requests. On a shared
// stream they do not say which call they are for. This file works that out, or refuses.

// windDown is how long a server may go on with a call after it was told to stop.
const windDown = 2 * time.Second

var (
	errNoCall = protocol.Errorf(protocol.CodeServiceNotProvided, "nobody was asked, as no tool call is waiting")
	errWhose  = protocol.Errorf(protocol.CodeServiceNotProvided, "nobody was asked, as the server did not say which of several executions its question is for").
			WithHint("Nobody declined. Call the tool while no other execution uses this source, or use a server of MCP revision %s.", statelessRevision)
	errTooManyQuestions = protocol.Errorf(protocol.CodeServiceNotProvided, "nobody was asked, as %d questions are open already", maxOpenQuestions)
	errStoppedWaiting   = protocol.Errorf(protocol.CodePauseExpired, "the server stopped waiting for the answer to its question").
				WithHint("It was neither approved nor denied. Call the tool again when someone is there.")
)

// A flight is a tools/call request that awaits its response.
type flight struct {
	call    *call
	ctx     context.Context // ends when it lands
	land    context.CancelFunc
	carried int // open questions; under the session's lock
}

func (s *session) launch(r *request) {
	f := &flight{call: r.call}
	f.ctx, f.land = context.WithCancel(context.Background())
	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls[r.ID] = f
}

func (s *session) flight(id jsonrpc.ID) *flight {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.calls[id]
}

func (s *session) land(id jsonrpc.ID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if f := s.calls[id]; f != nil {
		f.land()
		delete(s.calls, id)
	}
}

// abandon notes that the server may still be at work on a call that nobody waits for.
func (s *session) abandon(id jsonrpc.ID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if f := s.calls[id]; f != nil {
		s.abandoned[f.call.Caller.User] = time.Now()
	}
}

// takeQuestion settles at once whose question this may be, and answers in the background.
func (s *session) takeQuestion(question *jsonrpc.Request, within *call) {
	switch question.Method {
	case methodPing:
		s.reply(question, []byte("{}"), nil)
		return
	case methodElicit, methodSample:
	default:
		s.reply(question, nil, &jsonrpc.Error{Code: jsonrpc.CodeMethodNotFound, Message: "method not found"})
		return
	}
	ctx, withdraw := context.WithCancelCause(s.ctx)
	suspects, refused := s.admit(question.ID, withdraw, within)
	if refused != nil {
		withdraw(nil)
		s.owner.log.Warn("refused a question from the MCP server", "error", refused.Message)
		if len(suspects) == 1 {
			suspects[0].call.leftUnanswered(refused)
		}
		s.reply(question, nil, refused)
		return
	}
	go func() {
		defer s.withdrawQuestion(question.ID)
		result, err := s.askAmong(ctx, suspects, question)
		if ctx.Err() == nil {
			s.reply(question, result, err)
		}
	}()
}

// admit returns the calls that may have asked. It refuses unless they are of one execution.
func (s *session) admit(id jsonrpc.ID, withdraw context.CancelCauseFunc, within *call) (suspects []*flight, refused *protocol.Error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, f := range s.calls {
		if within == nil || f.call == within {
			suspects = append(suspects, f)
		}
	}
	switch {
	case len(suspects) == 0:
		return nil, errNoCall
	case len(s.questions) >= maxOpenQuestions || s.questions[id] != nil:
		return suspects, errTooManyQuestions
	case slices.ContainsFunc(suspects, func(f *flight) bool { return f.call.ExecutionID != suspects[0].call.ExecutionID }):
		return suspects, errWhose
	}
	// A server need not heed a cancellation. Only a fresh session is free of another user's call.
	for user, at := range s.abandoned {
		if within == nil && (user != suspects[0].call.Caller.User || time.Since(at) < windDown) {
			s.retired = s.retired || user != suspects[0].call.Caller.User
			return suspects, errWhose
		}
	}
	s.questions[id] = withdraw
	return suspects, nil
}

// askAmong asks through one of the calls that may have asked. If that one lands first, it
// was not the asker, and the question moves on to the next.
func (s *session) askAmong(ctx context.Context, suspects []*flight, question *jsonrpc.Request) (json.RawMessage, error) {
	params := parseObject(s.owner.resultRedactor.Result(question.Params))
	for f := s.carrier(suspects); f != nil; f = s.carrier(suspects) {
		asking, stop := context.WithCancel(ctx)
		unhook := context.AfterFunc(f.ctx, stop)
		result, err := f.call.answer(asking, question.Method, params)
		unhook()
		stop()
		switch {
		case err == nil:
			return result, nil
		case errors.Is(context.Cause(ctx), errStoppedWaiting):
			f.call.leftUnanswered(errStoppedWaiting)
			return nil, errStoppedWaiting
		case f.ctx.Err() == nil:
			f.call.leftUnanswered(protocol.AsError(err, protocol.CodeToolFailed))
			return nil, err
		}
	}
	return nil, errNoCall
}

// carrier spreads questions over the calls in flight: an execution pauses only once all its calls wait.
func (s *session) carrier(suspects []*flight) (chosen *flight) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, f := range suspects {
		if f.ctx.Err() == nil && (chosen == nil || f.carried < chosen.carried) {
			chosen = f
		}
	}
	if chosen != nil {
		chosen.carried++
	}
	return chosen
}

func (s *session) withdrawQuestion(id jsonrpc.ID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if withdraw := s.questions[id]; withdraw != nil {
		withdraw(errStoppedWaiting)
		delete(s.questions, id)
	}
}

// reply reports a want of an answer as an error. "cancel" would say that a person dismissed it.
func (s *session) reply(question *jsonrpc.Request, result json.RawMessage, err error) {
	response := &jsonrpc.Response{ID: question.ID, Result: result}
	if wire, ok := errors.AsType[*jsonrpc.Error](err); ok {
		response.Error = wire
	} else if err != nil {
		response.Result, response.Error = nil, &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: protocol.AsError(err, "").Message}
	}
	// Never on the reader's goroutine: a server that is blocked writing may not be reading.
	select {
	case s.replying <- struct{}{}:
	case <-s.ctx.Done():
		return
	}
	go func() {
		defer func() { <-s.replying }()
		if err := s.link.send(s.ctx, response); err != nil && s.ctx.Err() == nil {
			s.owner.log.Warn("cannot answer the MCP server", "error", s.owner.excerpt(err.Error()))
		}
	}()
}
