package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/fermata/fermata/protocol"
)

// Before the stateless revision, a server asks its questions as JSON-RPC requests. On a shared
// stream they do not name their call, so a question is refused unless only one execution can have caused it.

// cancelGrace is how long a server may go on with a call after it was told to stop.
const cancelGrace = 2 * time.Second

var (
	errNoCall    = protocol.Errorf(protocol.CodeServiceNotProvided, "nobody was asked, as no tool call is waiting")
	errAmbiguous = protocol.Errorf(protocol.CodeServiceNotProvided, "nobody was asked, as the server did not say which of several executions its question is for").
			WithHint("Nobody declined. Call the tool while no other execution uses this source, or use a server of MCP revision %s.", statelessRevision)
	errTooManyQuestions = protocol.Errorf(protocol.CodeServiceNotProvided, "nobody was asked, as %d questions, or %d MiB of them, are open already", maxOpenQuestions, maxMessageBytes>>20)
	errStoppedWaiting   = protocol.Errorf(protocol.CodePauseExpired, "the server stopped waiting for the answer to its question").
				WithHint("It was neither approved nor denied. Call the tool again when someone is there.")
)

// A pendingCall is a tools/call request that awaits its response.
type pendingCall struct {
	call      *call
	ctx       context.Context // ends when the call finishes
	finish    context.CancelFunc
	questions int // how many questions were asked through this call; guarded by session.mu
}

// An openQuestion is a request from the server that waits for a callback.
type openQuestion struct {
	candidates []*pendingCall // the calls that may have asked it, all of one execution
	withdraw   context.CancelFunc
	bytes      int
}

func (q *openQuestion) leftUnanswered(why *protocol.Error) {
	for _, p := range q.candidates {
		if p.ctx.Err() == nil {
			p.call.leftUnanswered(why)
		}
	}
}

func (s *session) trackCall(r *request) {
	p := &pendingCall{call: r.call}
	p.ctx, p.finish = context.WithCancel(context.Background())
	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls[r.ID] = p
}

func (s *session) findCall(id jsonrpc.ID) *pendingCall {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.calls[id]
}

func (s *session) finishCall(id jsonrpc.ID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if p := s.calls[id]; p != nil {
		p.finish()
		delete(s.calls, id)
	}
}

// abandon records that a call was given up with no response, so the server may still be working on it.
func (s *session) abandon(id jsonrpc.ID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if p := s.calls[id]; p != nil {
		s.abandoned[p.call.Caller.User] = time.Now()
		if !p.call.tool.isRead() {
			s.writeAbandoned = time.Now()
		}
	}
}

// takeQuestion handles a request from the server. It finds the calls that may have asked at once, and answers in the background.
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
	s.watchdog.noteReceived()
	ctx, withdraw := context.WithCancel(s.ctx)
	q := &openQuestion{withdraw: withdraw, bytes: len(question.Params)}
	if refused := s.admit(question.ID, q, within); refused != nil {
		withdraw()
		s.owner.log.Warn("refused a question from the MCP server", "error", refused.Message)
		q.leftUnanswered(refused)
		s.reply(question, nil, refused)
		return
	}
	go func() {
		result, err := s.askAmong(ctx, q.candidates, question)
		if s.closeQuestion(question.ID) == nil {
			return // the server has stopped waiting
		}
		if err != nil {
			q.leftUnanswered(protocol.AsError(err, protocol.CodeToolFailed))
		}
		s.reply(question, result, err)
	}()
}

// admit finds the calls that may have asked, and opens the question only if they all belong to one execution.
func (s *session) admit(id jsonrpc.ID, q *openQuestion, within *call) *protocol.Error {
	s.mu.Lock()
	defer s.mu.Unlock()
	var candidates []*pendingCall
	for _, p := range s.calls {
		if within == nil || p.call == within {
			candidates = append(candidates, p)
		}
	}
	if len(candidates) == 0 {
		return errNoCall
	}
	asker := candidates[0].call
	if slices.ContainsFunc(candidates, func(p *pendingCall) bool { return p.call.ExecutionID != asker.ExecutionID }) {
		return errAmbiguous
	}
	q.candidates = candidates
	// A server may ignore a cancellation, so the question could come from another user's cancelled call.
	for user, at := range s.abandoned {
		if otherUser := user != asker.Caller.User; within == nil && (otherUser || time.Since(at) < cancelGrace) {
			s.retired = s.retired || otherUser
			return errAmbiguous
		}
	}
	bytes := q.bytes
	for _, open := range s.questions {
		bytes += open.bytes
	}
	if len(s.questions) >= maxOpenQuestions || bytes > maxMessageBytes || s.questions[id] != nil {
		return errTooManyQuestions
	}
	s.questions[id] = q
	return nil
}

// askAmong asks the question through one of the candidate calls. If that call finishes before the answer comes, it was not
// the asker, so the next candidate is tried.
func (s *session) askAmong(ctx context.Context, candidates []*pendingCall, question *jsonrpc.Request) (json.RawMessage, error) {
	params := parseObject(s.owner.secrets.inResults().Result(question.Params))
	for p := s.leastAsked(candidates); p != nil; p = s.leastAsked(candidates) {
		asking, stop := context.WithCancel(ctx)
		unhook := context.AfterFunc(p.ctx, stop)
		result, err := p.call.answer(asking, question.Method, params)
		unhook()
		stop()
		if err == nil || ctx.Err() != nil || p.ctx.Err() == nil {
			return result, err
		}
	}
	return nil, errNoCall
}

// leastAsked spreads questions over the calls in flight: an execution pauses only once all its calls wait.
func (s *session) leastAsked(candidates []*pendingCall) (chosen *pendingCall) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range candidates {
		if p.ctx.Err() == nil && (chosen == nil || p.questions < chosen.questions) {
			chosen = p
		}
	}
	if chosen != nil {
		chosen.questions++
	}
	return chosen
}

// closeQuestion withdraws an open question and returns it, or nil if there is none with that id.
func (s *session) closeQuestion(id jsonrpc.ID) *openQuestion {
	s.mu.Lock()
	defer s.mu.Unlock()
	q := s.questions[id]
	if q != nil {
		q.withdraw()
		delete(s.questions, id)
	}
	return q
}

// reply answers a server's request. No answer is reported as an error, since "cancel" would mean that a person dismissed it.
func (s *session) reply(question *jsonrpc.Request, result json.RawMessage, err error) {
	response := &jsonrpc.Response{ID: question.ID, Result: result}
	if wire, ok := errors.AsType[*jsonrpc.Error](err); ok {
		response.Error = wire
	} else if err != nil {
		response.Result, response.Error = nil, &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: protocol.AsError(err, "").Message}
	}
	// Send from another goroutine, to keep reading: a server that is blocked on writing may not be reading.
	select {
	case s.replying <- struct{}{}:
	case <-s.ctx.Done():
		return
	}
	go func() {
		defer func() { <-s.replying }()
		if err := s.transport.send(s.ctx, response); err != nil && s.ctx.Err() == nil {
			s.owner.log.Warn("cannot answer the MCP server", "error", s.owner.excerpt(err.Error()))
		}
	}()
}
