package mcp

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fermata/fermata/internal/observe/traceparent"
	"github.com/fermata/fermata/protocol"
)

const (
	maxRounds = 100 // how many rounds of questions one call may have
	// Progress reports are journalled, so after this many only one a second is kept.
	freeReports = 100

	hintMayHaveRun = "It may have taken effect. Check with a read before calling it again."
)

// A call is one invocation of a tool, over all the requests that it takes.
type call struct {
	*protocol.Invocation
	tool       *tool
	trace      traceparent.Place
	unanswered atomic.Pointer[protocol.Error] // why a question got no answer

	mu         sync.Mutex
	reports    int
	lastReport time.Time
}

// run is the tool's [protocol.Handler].
func (t *tool) run(ctx context.Context, invocation *protocol.Invocation) (json.RawMessage, error) {
	t.owner.calls.Add(1)
	defer t.owner.calls.Add(-1)
	defer t.owner.markUsed()
	c := &call{Invocation: invocation, tool: t, trace: traceparent.From(ctx)}
	arguments, full := t.splitArguments(invocation.Arguments)
	result, err := c.runRounds(ctx, arguments)
	var value json.RawMessage
	if err == nil {
		value, err = t.value(result, full)
	}
	if err == nil {
		return value, nil
	}
	failure := t.owner.secrets.inErrors().Error(protocol.AsError(err, protocol.CodeToolFailed))
	if needed := authOf(ctx).linkRequired(); needed != nil && failure.Code == protocol.CodeToolUnreachable {
		return nil, needed
	}
	if why := c.unanswered.Load(); why != nil && failure.Code == protocol.CodeToolFailed {
		// The server's own message may say that the person declined.
		failure.Code, failure.Message, failure.Hint = why.Code, why.Message, why.Hint
	}
	failure.Message = t.FullName() + ": " + t.owner.excerpt(failure.Message)
	return nil, failure
}

// splitArguments takes out $full.
func (t *tool) splitArguments(given json.RawMessage) (arguments json.RawMessage, full bool) {
	if len(given) == 0 {
		return []byte("{}"), false
	}
	if t.ownsFull || !bytes.Contains(given, []byte(protocol.FullResponse)) {
		return given, false
	}
	members := parseObject(given)
	return members.without(protocol.FullResponse).encode(), string(members.get(protocol.FullResponse)) == "true"
}

// runRounds calls the tool, and calls it again with the answers for as long as it asks for input.
func (c *call) runRounds(ctx context.Context, arguments json.RawMessage) (object, error) {
	first := c.tool.params(arguments)
	params, begun := first, false
	for round := range maxRounds {
		result, err := c.request(ctx, params)
		if pages := pagesToVisit(err); pages != nil {
			if err := c.visit(ctx, pages, err); err != nil {
				return nil, err
			}
			continue
		}
		if begun && !c.tool.isRead() && protocol.CodeOf(err) == protocol.CodeToolUnreachable {
			return nil, protocol.Errorf(protocol.CodeOutcomeUnknown, "the call had begun, but its answers could not be delivered: %s", protocol.AsError(err, "").Message).
				WithHint(hintMayHaveRun)
		}
		if err != nil || result.text("resultType") != "input_required" {
			return result, err
		}
		answers, err := c.answerAll(ctx, parseObject(result.get("inputRequests")), round)
		if err != nil {
			return nil, err
		}
		params = first.with("inputResponses", answers).with("requestState", result.get("requestState"))
		begun = true
	}
	return nil, fmt.Errorf("the server asked for more input %d times in a row", maxRounds)
}

// request sends one round. A read gets a second attempt if its session broke.
func (c *call) request(ctx context.Context, params object) (object, error) {
	for attempt := 1; ; attempt++ {
		s, err := c.tool.owner.acquire(ctx)
		if err != nil {
			failure := unsent(err)
			if known, ok := errors.AsType[*protocol.Error](err); ok && known.Hint != "" {
				failure = unsent(errors.New(known.Message)).WithHint("%s", known.Hint)
			}
			return nil, failure
		}
		result, err := c.requestOn(ctx, s, params)
		repeatable := errors.Is(err, errSessionExpired) || c.tool.isRead() && !errors.Is(err, errTooLarge) && s.isOver()
		s.release()
		if err == nil || !repeatable || attempt == 2 || ctx.Err() != nil {
			return result, err
		}
	}
}

func (c *call) requestOn(ctx context.Context, s *session, params object) (object, error) {
	// Policy checked the old definition of the tool, which a new session may have changed.
	current := s.owner.tools.Load().byName[c.tool.Name]
	if current == nil || !current.isRead() && current.Metadata.OperationType != c.tool.Metadata.OperationType {
		return nil, protocol.Errorf(protocol.CodeToolUnreachable, "the server has removed the tool, or changed what it does").
			WithHint("Nothing was sent. Look the tool up again.")
	}
	if ctx.Err() != nil {
		return nil, unsent(context.Cause(ctx))
	}
	r := s.newRequest(c.tool.method, params, c)
	r.read = c.tool.isRead()
	if s.isStateless() && len(current.headerParams) > 0 {
		r.header = current.headerFor(params.get("arguments"))
	}
	s.trackCall(r)
	reply, err := s.do(ctx, r)
	if err != nil && protocol.CodeOf(err) != protocol.CodeToolUnreachable {
		s.abandon(r.ID)
	}
	s.finishCall(r.ID)
	if err == nil && !isKind(reply, '{') {
		err = lost(r, errors.New("the reply is malformed, or its result is not an object"))
	}
	return parseObject(reply), err
}

// report forwards a progress notification as an event of the call.
func (c *call) report(params object) {
	if !c.mayReport() {
		return
	}
	progress := &protocol.Progress{Message: cmp.Or(c.tool.owner.excerpt(params.text("message")), c.tool.FullName())}
	done, _ := strconv.ParseFloat(string(params.get("progress")), 64)
	if total, err := strconv.ParseFloat(string(params.get("total")), 64); err == nil && total > 0 {
		progress.Fraction = new(min(max(done/total, 0), 1))
	}
	c.Emit(protocol.Event{Type: protocol.EventProgress, Progress: progress})
}

func (c *call) mayReport() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.reports++; c.reports > freeReports && time.Since(c.lastReport) < time.Second {
		return false
	}
	c.lastReport = time.Now()
	return true
}

// leftUnanswered records why the server got an error in place of an answer. The warning
// stands even if the tool goes on to succeed.
func (c *call) leftUnanswered(why *protocol.Error) {
	if earlier := c.unanswered.Swap(why); earlier == nil {
		warning := &protocol.LogEntry{Level: "warn", Message: c.tool.FullName() + " got no answer to a question: " + why.Message}
		c.Emit(protocol.Event{Type: protocol.EventLog, Log: warning})
	}
}
