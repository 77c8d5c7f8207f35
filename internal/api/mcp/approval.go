package mcp

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/fermata/fermata/callbacks"
	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/text/terminal"
	"github.com/fermata/fermata/protocol"
)

// No field has a default, so a host that fills in forms by itself approves nothing.
const (
	approvalForm = `{"type":"object","required":["approved"],"properties":{
"approved":{"type":"boolean","title":"Approve","description":"Yes allows it. No refuses it."}%s}}`

	grantFields = `,
"grant":{"type":"integer","minimum":0,"title":"Also allow this many more calls","description":"Optional. Of this tool, by this script, without asking again."},
"fix":{"type":"string","title":"Arguments that those calls must keep","description":"Optional. Names, with commas between. Left empty, they may have any arguments."}`

	boundFields = `,
"max":{"type":"string","title":"The most in each of those calls","description":"Optional. Such as amount=50."},
"total":{"type":"string","title":"The most in all of them together","description":"Optional. Such as amount=1000."}`
)

// questionFor returns what a host is asked for an approval or llm callback.
func (r *request) questionFor(callback protocol.Callback) mcp.InputRequest {
	if callback.Type == protocol.CallbackLLM {
		return samplingRequest(callback)
	}
	return elicitation(approvalOf(callback), r.whereWhole(callback.ExecutionID))
}

// answerFrom converts a host's response to an answer. It returns false if the response does not settle the callback.
func answerFrom(callback protocol.Callback, response mcp.InputResponse) (protocol.Answer, bool) {
	switch response := response.(type) {
	case *mcp.CreateMessageWithToolsResult:
		return answerFromSample(callback, response), callback.Type == protocol.CallbackLLM
	case *mcp.ElicitResult:
		approval, decided := decision(approvalOf(callback), response)
		return protocol.Answer{ID: callback.ID, Result: codec.MustMarshal(approval)}, decided && callback.Type == protocol.CallbackApproval
	}
	return protocol.Answer{}, false
}

func approvalOf(callback protocol.Callback) protocol.ApprovalRequest {
	return callbacks.Payload[protocol.ApprovalRequest](callback.Payload)
}

// ownForm returns the form that an upstream MCP server wants filled in, or nil.
func ownForm(request protocol.ApprovalRequest) json.RawMessage {
	schema := callbacks.RequestedSchema(request)
	var form struct {
		Type       string              `json:"type"`
		Properties map[string]struct{} `json:"properties"`
	}
	if codec.Unmarshal(schema, &form) != nil || form.Type != "object" || form.Properties == nil {
		return nil
	}
	return schema
}

// elicitation builds the form for an approval. It starts with our own words, so that a script cannot imitate a policy approval.
func elicitation(request protocol.ApprovalRequest, whole string) *mcp.ElicitParams {
	if form := ownForm(request); form != nil {
		return &mcp.ElicitParams{Mode: "form", Message: "A script, or a tool that it called, asks:" + verbatim(request.Message), RequestedSchema: form}
	}
	title, fields := "A script has a question for you.", ""
	if gate := request.Gate; gate != nil {
		title = "Allow this call of " + terminal.Line(gate.Tool) + "?"
		if gate.Grantable {
			fields = grantFields
		}
		if _, numbers := callbacks.ArgumentNames(request); gate.Grantable && len(numbers) > 0 {
			fields += boundFields
		}
	}
	form := json.RawMessage(fmt.Sprintf(approvalForm, fields))
	return &mcp.ElicitParams{Mode: "form", Message: title + verbatim(terminal.Summarize(request, whole)), RequestedSchema: form}
}

// verbatim indents text as a block of code, so that a host which renders Markdown hides none of it.
func verbatim(text string) string { return "\n\n    " + terminal.Indent(text, "    ") }

// decision reads an approval from a form's reply. decided is false unless the person clearly said yes or no.
func decision(request protocol.ApprovalRequest, reply *mcp.ElicitResult) (approval protocol.Approval, decided bool) {
	if reply.Action == "accept" && ownForm(request) != nil {
		return protocol.Approval{Approved: true, Response: codec.MustMarshal(reply.Content)}, true
	}
	approval.Approved, decided = yesOrNo(reply)
	if calls, _ := reply.Content["grant"].(float64); approval.Approved && calls >= 1 {
		list := func(name string) []string { return callbacks.Items(typed(reply, name)) }
		terms := callbacks.GrantTerms{Calls: int(min(calls, math.MaxInt32)), Fixed: list("fix"), Max: list("max"), Total: list("total")}
		// If the grant is invalid, as with a misspelt name, this one call is still approved.
		approval.Grant, _ = callbacks.NewGrant(request, terms)
	}
	return approval, decided
}

func yesOrNo(reply *mcp.ElicitResult) (approved, decided bool) {
	if reply.Action != "accept" {
		return false, reply.Action == "decline"
	}
	approved, decided = reply.Content["approved"].(bool)
	return approved, decided
}

// typed returns a text field. A value of another type is read as text too, so that a limit is never just dropped.
func typed(reply *mcp.ElicitResult, name string) string {
	if value := reply.Content[name]; value != nil {
		return fmt.Sprint(value)
	}
	return ""
}

// minReadingTime is less than a person needs to read a question and decline it.
const minReadingTime = time.Second

// elicit asks the user a question, at a host that has a session.
func (r *request) elicit(ctx context.Context, question *mcp.ElicitParams) (*mcp.ElicitResult, error) {
	asked := time.Now()
	reply, err := r.call.Session.Elicit(ctx, question)
	if err == nil {
		r.voidIfUnseen(reply, asked)
	}
	return reply, err
}

// voidIfUnseen turns a decline that came too quickly for a person into a cancel, and reports whether it did. Some hosts
// decline every form without showing it, which would leave no way to approve anything.
func (r *request) voidIfUnseen(reply *mcp.ElicitResult, asked time.Time) bool {
	unseen := reply.Action == "decline" && time.Since(asked) < minReadingTime
	if unseen {
		reply.Action = "cancel"
		r.unseen.Store(true)
	}
	return unseen
}
