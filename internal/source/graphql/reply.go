package graphql

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/outbound"
	"github.com/fermata/fermata/protocol"
)

const maxSummarisedErrors = 3

// A reply is a GraphQL response. Data is nil if it is absent, as when nothing was executed.
type reply struct {
	Data       json.RawMessage   `json:"data"`
	Errors     []json.RawMessage `json:"errors"`
	Extensions json.RawMessage   `json:"extensions,omitzero"`
}

type replyError struct {
	Message   string `json:"message"`
	Path      []any  `json:"path"`
	Locations []any  `json:"locations"`
}

// result returns the root field's value or, if full, the reply, provided that it has data.
func (op *operation) result(response *outbound.Response, full bool) (json.RawMessage, error) {
	body, err := response.Value()
	if err != nil {
		return nil, err
	}
	var r reply
	var data values
	if codec.UnmarshalStored(body, &r) != nil || r.Data != nil && codec.UnmarshalStored(r.Data, &data) != nil || data[op.field.Name] == nil && len(r.Errors) == 0 {
		failure := response.Failure(protocol.CodeToolFailed, fmt.Sprintf("%s got a reply that is not GraphQL's: %s", op, body), body)
		if !op.read {
			return nil, inDoubt(failure)
		}
		return nil, failure.WithHint("Check that the source's url is that of the GraphQL endpoint.")
	}
	switch {
	case full && data != nil:
		return codec.Marshal(r)
	case len(r.Errors) == 0:
		return data[op.field.Name], nil
	default:
		return nil, op.failure(response, r, data.has(op.field.Name))
	}
}

// failure reports a reply's errors. If a write ran, or may have, the error says so,
// so that the script does not send it again.
func (op *operation) failure(response *outbound.Response, r reply, partial bool) *protocol.Error {
	faults := make([]replyError, len(r.Errors))
	for i, fault := range r.Errors {
		if codec.UnmarshalStored(fault, &faults[i]) != nil || faults[i].Message == "" {
			faults[i].Message = string(fault)
		}
	}
	failure := response.Failure(protocol.CodeToolFailed, fmt.Sprintf("%s failed: %s", op, summary(faults)), codec.MustMarshal(r))
	// An error below the root field shows that the root field ran, even if the error's null spread up to it.
	resolved := partial || slices.ContainsFunc(faults, func(e replyError) bool { return len(e.Path) > 1 })
	// An error with no path, after execution began, means that it was interrupted, for example by a time limit.
	cutOff := r.Data != nil && slices.ContainsFunc(faults, func(e replyError) bool { return len(e.Path)+len(e.Locations) == 0 })
	switch {
	case !op.read && resolved:
		failure.Code = protocol.CodeOutcomeUnknown
		return failure.WithHint("The %s ran, and then part of its result failed. Do not call it again; what came back is in the error's data.", op.kind)
	case !op.read && cutOff:
		return inDoubt(failure)
	case resolved:
		return failure.WithHint("Leave the failing fields out with %s, or pass %s: true to get the rest beside the errors.", selectArgument, protocol.FullResponse)
	default:
		return failure
	}
}

func inDoubt(failure *protocol.Error) *protocol.Error {
	failure.Code = protocol.CodeOutcomeUnknown
	return failure.WithHint("It may have taken effect. Check with a query before calling it again.")
}

func (op *operation) String() string { return "the " + string(op.kind) + " " + op.field.Name }

func summary(faults []replyError) string {
	var texts []string
	for i, fault := range faults {
		if i == maxSummarisedErrors {
			texts = append(texts, fmt.Sprintf("and %d more", len(faults)-i))
			break
		}
		text := strings.TrimSuffix(fault.Message, ".")
		if len(fault.Path) > 1 {
			text += " (at " + strings.Join(strings.Fields(fmt.Sprintln(fault.Path...)), ".") + ")"
		}
		texts = append(texts, text)
	}
	return strings.Join(texts, "; ")
}
