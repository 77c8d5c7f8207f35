package agents

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/fermata/fermata/internal/agent"
	"github.com/fermata/fermata/internal/agent/resource"
	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/engine/state"
	"github.com/fermata/fermata/internal/text/shorten"
	"github.com/fermata/fermata/protocol"
)

var hitlDecisions = map[state.Verdict]string{
	"": "pending", state.Granted: "approved", state.Refused: "rejected", state.Expired: "timeout_skip", state.Withdrawn: "skipped",
}

// A hitlRequest is a request for an approval or an account link, in the platform's terms.
type hitlRequest struct {
	agent.Request
	kind, tool, message string
	arguments           json.RawMessage
	link                string
}

func readRequest(request agent.Request) hitlRequest {
	payload := gjson.ParseBytes(request.Callback.Payload)
	r := hitlRequest{Request: request, kind: "approval", tool: "atp.approval.request", message: payload.Get("message").Str}
	arguments := payload.Get("context")
	if gate := payload.Get("gate"); gate.Exists() {
		r.tool, arguments = gate.Get("tool").Str, arguments.Get("params")
		r.message += " (" + gate.Get("reason").Str + ")"
	}
	if request.Callback.Type == protocol.CallbackOAuth {
		r.kind, r.tool, r.link = "account_link", payload.Get("source").Str, payload.Get("url").Str
	}
	if r.arguments = json.RawMessage(cmp.Or(arguments.Raw, "{}")); r.arguments[0] != '{' {
		r.arguments = codec.MustMarshal(object{"context": r.arguments})
	}
	return r
}

func (r hitlRequest) hitl(verdict state.Verdict) object {
	expires := time.UnixMilli(r.Callback.ExpiresAt).UTC()
	hitl := object{
		"required": true, "type": r.kind, "decision": hitlDecisions[verdict], "request_id": r.ID,
		"timeout_at": expires, "timeout_seconds": int64(expires.Sub(r.AskedAt).Round(time.Second).Seconds()),
	}
	if r.link != "" {
		hitl["url"] = r.link
	}
	return hitl
}

func (a agentRoutes) listPending(r request) error {
	pending, err := a.service.Pending(r.Context(), r.caller)
	if err != nil {
		return err
	}
	return replyList(r, "Pending requests retrieved successfully", pending, func(request agent.Request) object {
		shown := readRequest(request)
		item := object{
			"request_id": request.ID, "tool": shown.tool, "arguments": shown.arguments, "created_at": request.AskedAt,
			"agent_id": request.AgentID, "run_id": request.RunID, "hitl_metadata": shown.hitl(""), "additional_context": request.Callback.Payload,
		}
		if request.Plan != nil {
			item["plan"] = request.Plan
		}
		return item
	})
}

// decisionFields are the only fields allowed in a decision. Others are refused, as one may be meant to limit the approval.
var decisionFields = []string{"request_id", "decision", "operator_input", "run_id", "plan"}

func (a agentRoutes) decide(r request) error {
	given, err := r.fields()
	if err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if !slices.Contains(decisionFields, name) {
			return resource.Invalid(shorten.Bytes(name, 100), "is not part of a decision, so nothing was decided").
				WithHint("A decision has only %s. To change the call, reject it and say how in operator_input.", strings.Join(decisionFields, ", "))
		}
	}
	var body struct {
		RequestID     string          `json:"request_id"`
		Decision      string          `json:"decision"`
		OperatorInput string          `json:"operator_input"`
		RunID         string          `json:"run_id"`
		Plan          json.RawMessage `json:"plan"`
	}
	switch _, err := r.decodeOver(nil, given, &body); {
	case err != nil:
		return err
	case body.RequestID == "":
		return resource.Invalid("request_id", "required field missing")
	case body.Decision != "approved" && body.Decision != "rejected" && body.Decision != "skipped":
		return resource.Invalid("decision", "must be approved, rejected or skipped")
	case body.RunID != "" && !strings.EqualFold(body.RunID, agent.RunOf(body.RequestID)):
		return resource.Invalid("run_id", "is not the run of that request, so nothing was decided").WithHint("Check both, or leave out run_id.")
	}
	var plan *protocol.PlanAnswer
	if body.Plan != nil && codec.UnmarshalStrict(body.Plan, &plan) != nil { // a misspelt "deny" would approve all
		return resource.Invalid("plan", "must have an id and may have deny, a list of numbers, so nothing was decided")
	}
	decision := protocol.Approval{Approved: body.Decision == "approved", Reason: body.OperatorInput}
	if body.OperatorInput != "" {
		decision.Response = codec.MustMarshal(body.OperatorInput)
	}
	wasOpen, err := a.service.Decide(r.Context(), r.caller, body.RequestID, decision, plan)
	if err != nil {
		return err
	}
	message := "The request is " + body.Decision
	if !wasOpen {
		message = "The request had been settled already, so this decision changed nothing"
	}
	// The platform documents status and message, and its SDK returns data.
	return send(r.w, http.StatusOK, object{"success": true, "status": "ok", "message": message, "data": object{"status": "ok", "message": message}})
}
