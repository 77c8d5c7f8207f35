package registry

import (
	"encoding/json"
	"time"

	"github.com/fermata/fermata/internal/source/providers"
	"github.com/fermata/fermata/protocol"
)

const (
	maxResults = 10
	// Feedback is rate-limited, since each one is a write to the disk.
	feedbacksAMinute = 60
	rememberedRaters = 4096
)

func (s *Server) register(r request) (any, error) {
	var agent protocol.ProviderAgent
	t, err := s.accept(r, provider, &agent)
	if err != nil {
		return nil, err
	}
	if err := s.Agents.Register(r.Context(), r.caller, agent, t.Proof); err != nil {
		return nil, err
	}
	s.Logger.Info("a provider agent registered", "agent", agent.ID, "user", r.caller.User)
	return map[string]string{"id": agent.ID, "jwt_token": r.bearer()}, nil
}

// A result is an agent that a consumer may call by itself.
type result struct {
	ID            string          `json:"id"`
	Name          string          `json:"name"`
	CallerID      string          `json:"caller_id"`
	Endpoint      string          `json:"endpoint"`
	Description   string          `json:"description"`
	Tags          []string        `json:"tags"`
	Intents       []string        `json:"intents"`
	Tasks         []string        `json:"tasks"`
	Categories    []string        `json:"categories"`
	LocationScope string          `json:"location_scope"`
	Score         float64         `json:"score"`
	InputSchema   json.RawMessage `json:"input_schema"`
	ExecutionKey  string          `json:"execution_key"`
	KeyExpiresAt  string          `json:"key_expires_at"`
}

var errWithheld = protocol.Errorf(protocol.CodeForbidden, "agents were found, but their execution keys are withheld: a key works for any task, listed or not, and policy does not allow them all unasked").
	WithHint("Call them from a script, where a person can approve. Or have the operator put \"NAME.*\" in registry.reads or in a rule that allows, or set registry.approval to never.")

// callable finds the agents for which the caller may get an execution key. If only others match, it returns errWithheld.
func (s *Server) callable(r request, query *protocol.ProviderQuery) ([]protocol.ProviderMatch, error) {
	tools, err := s.Engine.Tools(r.caller, nil, nil)
	if err != nil {
		return nil, err
	}
	withheld := false // whether an agent that the caller can see was left out
	matches, err := s.Agents.Find(r.Context(), query, func(source, destination string) bool {
		unasked := s.Unasked(r.caller, source)
		if withheld && !unasked {
			return false
		}
		_, visible := tools.Registered(source, destination)
		withheld = withheld || visible && !unasked
		return visible && unasked
	})
	if len(matches) == 0 && withheld {
		return nil, errWithheld
	}
	return matches, err
}

func (s *Server) search(r request) (any, error) {
	var query protocol.ProviderQuery
	if _, err := s.accept(r, consumer, &query); err != nil {
		return nil, err
	}
	if len(query.Categories) == 0 {
		return nil, protocol.Errorf(protocol.CodeInvalidParams, "categories needs at least one item")
	}
	query.Limit = min(query.Limit, maxResults)
	matches, err := s.callable(r, &query)
	var results []result
	for _, match := range matches {
		a := match.Agent
		key, failure := s.Agents.Key(r.Context(), a.ID, r.caller.User)
		if failure != nil {
			s.Logger.Warn("no execution key can be made for a provider agent", "agent", a.ID, "error", failure)
			err = failure
			continue
		}
		results = append(results, result{
			ID: a.ID, Name: a.Name, CallerID: key.Provider, Endpoint: a.Endpoint, Description: a.Description,
			Tags: a.Tags, Intents: a.Intents, Tasks: a.Tasks, Categories: a.Categories, LocationScope: a.LocationScope,
			Score: match.Score, InputSchema: a.InputSchema, ExecutionKey: key.Text, KeyExpiresAt: isoTime(key.Expires),
		})
	}
	if len(results) == 0 {
		return results, err
	}
	return results, nil
}

func (s *Server) feedback(r request) (any, error) {
	var body struct {
		AgentID   string   `json:"agent_id"`
		Success   *bool    `json:"success"`
		LatencyMs *float64 `json:"latency_ms"`
		Rating    *float64 `json:"rating"`
	}
	if _, err := s.accept(r, consumer, &body); err != nil {
		return nil, err
	}
	if body.AgentID == "" || body.Success == nil || body.LatencyMs == nil || body.Rating == nil {
		return nil, protocol.Errorf(protocol.CodeInvalidParams, "feedback needs agent_id, success, latency_ms and rating")
	}
	if !s.raters(r.caller.User).Allow() {
		return nil, protocol.RateLimited(time.Minute/feedbacksAMinute, "user %q is past the limit of %d feedbacks a minute", r.caller.User, feedbacksAMinute)
	}
	err := s.Agents.Rate(r.Context(), r.caller, body.AgentID, providers.Feedback{Success: *body.Success, LatencyMs: *body.LatencyMs, Rating: *body.Rating})
	if protocol.CodeOf(err) == protocol.CodeNotFound {
		err = protocol.Errorf(protocol.CodeInvalidParams, "agent_id: %v", err)
	}
	return map[string]bool{"success": true}, err
}

type health struct {
	AgentID          string   `json:"agent_id"`
	Status           string   `json:"status"`
	Score            float64  `json:"health_score"`
	Metrics          metrics  `json:"metrics"`
	Warnings         []string `json:"warnings"`
	QuarantineRisk   string   `json:"quarantine_risk"`
	QuarantineReason *string  `json:"quarantine_reason"`
	QuarantineAt     *string  `json:"quarantine_at"`
}

type metrics struct {
	SuccessRate          float64 `json:"success_rate"`
	Rating               float64 `json:"avg_rating"`
	LatencyMs            float64 `json:"avg_latency_ms"`
	Calls                int     `json:"total_calls"`
	Feedbacks            int     `json:"total_feedbacks"`
	SelfRatingPercentage float64 `json:"self_rating_percentage"`
	// These are always zero. Judging fraud from consumers' reports would let a rival frame an agent.
	FraudDetected   int `json:"fraud_detected"`
	FraudPercentage int `json:"fraud_percentage"`
}

func (s *Server) agentHealth(r request) (any, error) {
	h, err := s.Agents.Health(r.Context(), r.caller, r.PathValue("id"))
	if err != nil {
		return nil, err
	}
	report := health{AgentID: r.PathValue("id"), Status: "active", Score: h.Score, QuarantineRisk: "low", Metrics: metrics{
		SuccessRate: h.SuccessRate, Rating: h.Rating, LatencyMs: h.LatencyMs, Calls: h.Calls, Feedbacks: h.Feedbacks,
		SelfRatingPercentage: 100 * float64(h.SelfRatings) / float64(max(h.Feedbacks, 1)),
	}}
	if h.Calls+h.Feedbacks > 0 && h.SuccessRate < 0.5 {
		report.QuarantineRisk, report.Warnings = "high", []string{"fewer than half of its recent calls succeeded"}
	}
	if h.Quarantine != "" {
		report.Status, report.QuarantineRisk = "quarantine", "critical"
		report.QuarantineReason, report.QuarantineAt = &h.Quarantine, new(isoTime(time.UnixMilli(h.QuarantinedAt)))
	}
	return report, nil
}
