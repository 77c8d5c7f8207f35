package agent

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/fermata/fermata/callbacks"
	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/engine"
	"github.com/fermata/fermata/protocol"
)

// A Request is what a run needs of a person: an approval, or an account link.
type Request struct {
	ID, RunID, AgentID string
	Callback           protocol.Callback
	AskedAt            time.Time
	Plan               *protocol.Plan // from [Service.Pending], on the first request that it would settle
}

// The id of a request names its run too, so that any process can find it.
const idSeparator = "_"

// RunOf returns the id of a request's run.
func RunOf(requestID string) string {
	runID, _, _ := strings.Cut(requestID, idSeparator)
	return runID
}

func (f *follower) request(callback protocol.Callback) Request {
	return Request{ID: f.run.ID + idSeparator + callback.ID, RunID: f.run.ID, AgentID: f.run.AgentID, Callback: callback, AskedAt: f.askedAt[callback.ID]}
}

// AddPlan sets run.Plan, if the paused run's scripts have a plan to offer. Otherwise its requests are answered one by one.
func (s *Service) AddPlan(ctx context.Context, caller protocol.Caller, run *Run) {
	var open []protocol.Callback
	for _, request := range run.Requests {
		open = append(open, request.Callback)
	}
	if !slices.ContainsFunc(open, callbacks.IsGate) {
		return
	}
	if plan, err := s.engine.Plan(ctx, caller, protocol.PlanParams{ExecutionID: run.ExecutionID}); err == nil && callbacks.Offered(plan, open) {
		run.Plan = plan
	}
}

// PlanRequest returns the place of the first request that the run's plan would settle, or -1.
func (r *Run) PlanRequest() int {
	if r.Plan == nil {
		return -1
	}
	rows := callbacks.RowsAsking(r.Plan)
	return slices.IndexFunc(r.Requests, func(request Request) bool { return rows[request.Callback.ID] > 0 })
}

// Pending returns the requests of the paused runs that the caller may see, oldest run first.
func (s *Service) Pending(ctx context.Context, caller protocol.Caller) (pending []Request, err error) {
	params := &protocol.ListParams{Status: protocol.StatusPaused, NeedsPerson: true, Limit: protocol.MaxPageSize}
	for more := true; more; more = params.Cursor != "" {
		page, err := s.engine.List(ctx, engine.Client{Caller: caller}, params)
		if err != nil {
			return nil, err
		}
		for _, execution := range page.Executions {
			id, possible := runIDOf(execution.ID)
			if !possible {
				continue
			}
			if run, err := s.Run(ctx, caller, id); err == nil {
				s.AddPlan(ctx, caller, run)
				if i := run.PlanRequest(); i >= 0 {
					run.Requests[i].Plan = run.Plan
				}
				pending = append(pending, run.Requests...)
			} else if run == nil && protocol.CodeOf(err) != protocol.CodeNotFound {
				return nil, err
			}
		}
		params.Cursor = page.NextCursor
	}
	slices.SortStableFunc(pending, func(a, b Request) int { return cmp.Compare(a.RunID, b.RunID) })
	return pending, nil
}

// Decide answers a request with a person's decision, and returns once that is on disk. It reports whether the request
// was still open. Approving an account link retries its call. If plan is not nil, the decision applies to the plan
// instead: approval covers every row except plan.Deny, and rejection denies them all.
func (s *Service) Decide(ctx context.Context, caller protocol.Caller, requestID string, decision protocol.Approval, plan *protocol.PlanAnswer) (wasOpen bool, err error) {
	unknown := protocol.Errorf(protocol.CodeNotFound, "you have no request %.100q", requestID).WithHint("Use a request_id from the run's stream, or from the pending ones.")
	runID, callbackID, _ := strings.Cut(requestID, idSeparator)
	run, err := s.Run(ctx, caller, runID)
	if protocol.CodeOf(err) == protocol.CodeNotFound || callbackID == "" {
		return false, unknown
	} else if err != nil {
		return false, err
	}
	answer := protocol.Answer{ID: callbackID, Result: codec.MustMarshal(decision)}
	at := slices.IndexFunc(run.Requests, func(r Request) bool { return r.Callback.ID == callbackID })
	if at >= 0 && run.Requests[at].Callback.Type == protocol.CallbackOAuth && !decision.Approved {
		answer = protocol.Answer{ID: callbackID, Error: &protocol.AnswerError{Message: cmp.Or(decision.Reason, "the person declined")}}
	}
	params := &protocol.ResumeParams{ExecutionID: run.ExecutionID, Answers: []protocol.Answer{answer}, Wait: new(int64(0))}
	if plan != nil {
		if at < 0 {
			return false, nil
		}
		if params.Answers, params.Plan, plan.Reason = nil, plan, decision.Reason; !decision.Approved {
			shown, err := s.engine.Plan(ctx, caller, protocol.PlanParams{ExecutionID: run.ExecutionID})
			if err != nil {
				return false, err
			}
			plan.Deny = callbacks.AllRows(shown) // if that is a newer plan, the engine refuses the id
		}
	}
	_, err = s.engine.Resume(ctx, engine.Client{Caller: caller}, params)
	if protocol.CodeOf(err) == protocol.CodeNotFound {
		return false, unknown
	}
	return at >= 0, err
}
