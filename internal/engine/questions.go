package engine

import (
	"context"
	"slices"
	"time"

	"github.com/fermata/fermata/callbacks"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/request"
	"github.com/fermata/fermata/internal/engine/state"
	"github.com/fermata/fermata/protocol"
	"github.com/fermata/fermata/sandbox"
)

// ask opens a callback for c, unless the server's model is to answer.
func (x *execution) ask(c *state.Call, q callbacks.Question) {
	if x.engine.Answers(q.Type) && (c.Decision.Model == q.Type || !x.Start.Services.Has(q.Type) && !x.Start.AnyService) {
		x.askModel(c, q)
		return
	}
	if err := q.Unsupported(x.Start.Services); err != nil && !x.Start.AnyService {
		x.fail(c, err)
		return
	}
	if ended := x.enforceLLMLimit(c, q.Type); ended {
		return
	}
	patience := x.limits().Pause
	if ms, _ := c.Scope().Asks(c.Tool); ms > 0 && q.Type == protocol.CallbackApproval {
		patience = time.Duration(min(ms, patience.Milliseconds())) * time.Millisecond
	}
	x.write(journal.Entry{Call: c.ID, Question: &journal.Question{
		ID: newID("cb"), Type: q.Type, Operation: q.Operation, Payload: q.Payload, ExpiresAt: time.Now().Add(patience).UnixMilli(),
	}})
}

// deliverSignals takes a request's answers, after any that another process stored sooner.
func (x *execution) deliverSignals(r *request.Request) error {
	if len(r.Signals) == 0 {
		return nil
	}
	// Read the store only for a person's answer or a cancellation. Any other stored answer may safely lose the race, because
	// its sender is not told that it counts until a live owner has taken it.
	fromPerson := slices.ContainsFunc(r.Signals, func(signal journal.Signal) bool {
		q := x.Questions[signal.ID]
		return q == nil || q.Type.NeedsPerson()
	})
	if notified := x.hasSignals.Swap(false); notified || fromPerson {
		if err := x.readSignals(); err != nil && !r.Cancels() { // a stored signal may be a denial
			return journal.Unavailable(err)
		}
	}
	x.expireQuestions(time.Now())
	if err := x.CheckSignals(r.Caller, r.Signals); err != nil {
		return err
	}
	for _, signal := range r.Signals {
		x.take(signal)
	}
	return nil
}

func (x *execution) readSignals() error {
	if !x.stored() {
		return nil
	}
	signals, err := x.engine.options.Store.Signals(context.Background(), x.ID)
	if err != nil {
		x.engine.options.Logger.Warn("cannot read stored answers", "execution", x.ID, "error", err)
	}
	x.takeStored(signals)
	return err
}

func (x *execution) takeStored(signals []journal.Signal) {
	for _, signal := range signals {
		if !slices.Contains(x.takenSignals, signal.ID) {
			x.takenSignals, x.dirty = append(x.takenSignals, signal.ID), true
			x.take(signal)
		}
	}
}

// take acts on a signal that has been checked. The first answer wins.
func (x *execution) take(signal journal.Signal) {
	switch q := x.Questions[signal.ID]; {
	case signal.ID == "":
		x.cancel(signal.By, signal.Actor)
	case signal.Plan != nil:
		x.takePlanAnswer(signal.Plan)
	case signal.Source != "":
		x.takeLink(signal)
	case q != nil && q.IsOpen():
		if outcome, err := q.Judge(signal.Answer); err == nil {
			x.answer(q, &journal.Answer{By: signal.By, Actor: signal.Actor}, outcome)
		}
	}
}

func (x *execution) answer(q *state.Question, answer *journal.Answer, outcome callbacks.Outcome) {
	c, asked := q.Call, q.Question // copy now, since applying the answer drops the payload
	if approval := outcome.Approval; approval != nil {
		answer.Approved, answer.Reason, answer.Grant = &approval.Approved, approval.Reason, approval.Grant
	}
	if q.Type == protocol.CallbackTool { // the client may have run the call without being handed it
		x.markSent(c)
	}
	x.write(journal.Entry{Call: c.ID, Answer: answer})
	x.dirty = true

	switch link, isLink := asked.Link(); {
	case outcome.Err != nil && outcome.Err.Code == protocol.CodeServiceNotProvided && x.engine.Answers(q.Type):
		x.askModel(c, asked) // the client has no model after all
	case c.Op != sandbox.OpTool && !q.IsGate, q.Type == protocol.CallbackTool:
		x.settle(c, x.engine.invoker.Redacted(journal.Result{Value: outcome.Value, Err: outcome.Err}))
	case isLink && outcome.Err != nil:
		x.giveUp(c, notLinked(c.Tool, link.Source, outcome.Err.Message))
	case isLink, c.DeniedRow() != nil:
		x.reroute(c)
	case outcome.Err != nil:
		x.giveUp(c, unapproved(c.Name(), outcome.Err))
	case !outcome.Approval.Approved:
		x.giveUp(c, denied(c.Name(), answer.Reason))
	default:
		x.reroute(c)
		for _, other := range x.Open { // a grant may cover calls that are already asking
			if answer.Grant != nil && other.IsGate && other.Call.Tool == c.Tool {
				x.reroute(other.Call)
			}
		}
	}
}

func (x *execution) expireQuestions(now time.Time) {
	due := func() bool { return len(x.Open) > 0 && x.Open[0].ExpiresAt <= now.UnixMilli() }
	if due() {
		_ = x.readSignals() // another process may have stored an answer in time
	}
	for due() {
		q := x.Open[0]
		x.giveUp(q.Call, protocol.Errorf(protocol.CodePauseExpired, "nobody answered in time: %s", q.ShortTitle()).
			WithHint("It was neither approved nor denied. Ask again when someone is there, or raise limits.pause."))
	}
}
