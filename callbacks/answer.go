package callbacks

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/schema"
	"github.com/fermata/fermata/protocol"
)

// schemaLimit bounds the work on the schema of atp.llm.extract to a fraction of a second. It counts
// steps, not time, so that a replay comes to the same verdict.
var schemaLimit = schema.Limit{Steps: 20_000_000}

// An Outcome is what an answer means for the call that asked.
type Outcome struct {
	Value json.RawMessage
	// Err is thrown into the script: the handler failed, or its model gave an answer
	// that does not fit the question.
	Err *protocol.Error
	// Approval is set if a person decided.
	Approval *protocol.Approval
}

// Judge reads an answer to q. An error refuses the answer, and leaves q open.
func (q Question) Judge(answer protocol.Answer) (Outcome, error) {
	if failed := answer.Error; failed != nil {
		return Outcome{Err: &protocol.Error{
			Code:    cmp.Or(failed.Code, protocol.CodeCallbackFailed),
			Message: cmp.Or(failed.Message, fmt.Sprintf("the client's %s handler failed", q.Type)),
			Data:    failed.Data,
		}}, protocol.CheckValue("the error's data", failed.Data)
	}
	if err := protocol.CheckValue("the answer", answer.Result); err != nil {
		return Outcome{Err: protocol.AsError(err, protocol.CodeTooLarge)}, nil
	}
	if q.Type == protocol.CallbackApproval {
		approval, err := readApproval(answer.Result)
		if err == nil && approval.Approved {
			err = q.checkMembers(answer.Result)
		}
		return Outcome{Value: answer.Result, Approval: approval}, err
	}
	value, err := q.fit(answer.Result)
	if err != nil {
		return Outcome{Err: &protocol.Error{
			Code:    protocol.CodeInvalidAnswer,
			Message: fmt.Sprintf("the answer to atp.%s.%s does not fit: %v", q.Type, q.Operation, err),
			Hint:    "The answer is in the error's data. Catch the error to ask again.",
			Data:    answer.Result,
		}}, nil
	}
	return Outcome{Value: value}, nil
}

func readApproval(result json.RawMessage) (*protocol.Approval, error) {
	var read struct {
		Approved *bool           `json:"approved"`
		Reason   string          `json:"reason"`
		Grant    json.RawMessage `json:"grant"`
	}
	if codec.Unmarshal(result, &read) != nil || read.Approved == nil {
		return nil, protocol.Errorf(protocol.CodeInvalidParams, "an approval needs the boolean field approved").
			WithHint(`Answer with {"approved": true} or {"approved": false, "reason": "..."}.`)
	}
	approval := &protocol.Approval{Approved: *read.Approved, Reason: read.Reason}
	if read.Grant == nil {
		return approval, nil
	}
	var err error
	if approval.Grant, err = readGrant(read.Grant, approval.Approved); err != nil {
		return nil, err
	}
	return approval, nil
}

// checkMembers refuses extra fields in the approval of a tool call, since they cannot change its
// arguments. A script's or a tool's own question gets the whole answer, so that may hold anything.
func (q Question) checkMembers(result json.RawMessage) error {
	given := members(result)
	for _, name := range slices.Sorted(maps.Keys(given)) {
		// Allow the extra fields that a client's handler sends for any approval, including the timestamp from ATP clients.
		expected := slices.Contains([]string{"approved", "reason", "grant", "timestamp"}, name) || name == "response" && !q.edits(given[name])
		if !expected && gjson.GetBytes(q.Payload, "gate").IsObject() {
			return protocol.Errorf(protocol.CodeInvalidParams, "an approval cannot have %.40q: it would send the call as it was shown", name).
				WithHint(`Answer with {"approved": true}. To change the call, deny it with a reason.`)
		}
	}
	return nil
}

// edits reports whether an approval's response looks like new arguments for the call.
func (q Question) edits(response json.RawMessage) bool {
	shown := gjson.GetBytes(q.Payload, "context.params").Map()
	for name := range gjson.ParseBytes(response).Map() {
		if shown[name].Exists() || slices.Contains([]string{"arguments", "args", "params", "input"}, name) {
			return true
		}
	}
	return false
}

// fit returns the value that the script gets for an answer.
func (q Question) fit(result json.RawMessage) (json.RawMessage, error) {
	if q.Type == protocol.CallbackEmbedding {
		vector, err := field[[]float64](result, "it", "an array of numbers")
		if err == nil && len(vector) == 0 {
			err = fmt.Errorf("the vector %s is empty", result)
		}
		return result, err
	}
	if q.Type != protocol.CallbackLLM || q.Operation == protocol.OperationCall {
		return result, nil
	}
	var request protocol.LLMRequest
	if err := codec.Unmarshal(q.Payload, &request); err != nil {
		return nil, err
	}
	if q.Operation == protocol.OperationClassify {
		return category(request.Categories, result)
	}
	wanted, err := schemaLimit.Compile(request.Schema, nil)
	if err != nil {
		return nil, err
	}
	if result == nil {
		result = json.RawMessage("null")
	}
	return result, schemaLimit.Check(wanted, result)
}

// category matches a label to a category, ignoring letter case and surrounding white space.
func category(categories []string, result json.RawMessage) (json.RawMessage, error) {
	want := fmt.Sprintf("one of %q", categories)
	label, err := field[string](result, "it", want)
	if err != nil || slices.Contains(categories, label) {
		return result, err
	}
	alike := slices.DeleteFunc(slices.Clone(categories), func(c string) bool { return !strings.EqualFold(c, strings.TrimSpace(label)) })
	if len(alike) != 1 {
		return nil, fmt.Errorf("%.80q is not %s", label, want)
	}
	return codec.Marshal(alike[0])
}
