package protocol

import "encoding/json"

// A CallbackType says what a script needs from outside the server.
type CallbackType string

// The types of callback.
const (
	CallbackLLM       CallbackType = "llm"       // [LLMRequest]
	CallbackApproval  CallbackType = "approval"  // [ApprovalRequest], answered with [Approval]
	CallbackEmbedding CallbackType = "embedding" // [EmbeddingRequest], answered with a vector
	CallbackTool      CallbackType = "tool"      // [ToolRequest]
	CallbackOAuth     CallbackType = "oauth"     // [Link]; the server answers it once the account is linked
)

// NeedsPerson reports whether a callback of this type waits for a person, not for a program.
func (t CallbackType) NeedsPerson() bool { return t == CallbackApproval || t == CallbackOAuth }

// The operations of callbacks.
const (
	OperationCall     = "call"     // llm and tool
	OperationExtract  = "extract"  // llm
	OperationClassify = "classify" // llm
	OperationRequest  = "request"  // approval
	OperationEmbed    = "embed"    // embedding
	OperationSearch   = "search"   // embedding
	OperationLink     = "link"     // oauth
)

// A Callback is a question that an execution waits on.
type Callback struct {
	ID          string          `json:"id"`
	ExecutionID string          `json:"executionId"`
	Type        CallbackType    `json:"type"`
	Operation   string          `json:"operation"`
	Payload     json.RawMessage `json:"payload"`
	ExpiresAt   int64           `json:"expiresAt"`
	// Redelivered marks a tool call that was handed out before, and so may have run.
	Redelivered bool `json:"redelivered,omitzero"`
}

// An LLMRequest is the payload of an llm callback.
type LLMRequest struct {
	Prompt     string          `json:"prompt,omitempty"`     // call and extract
	Schema     json.RawMessage `json:"schema,omitzero"`      // extract
	Text       *string         `json:"text,omitzero"`        // classify
	Categories []string        `json:"categories,omitempty"` // classify
	Options    json.RawMessage `json:"options"`              // the script's whole argument
}

// An ApprovalRequest is the payload of an approval callback.
type ApprovalRequest struct {
	Message string `json:"message"`
	// Context is whatever the script passed or, if Gate is set, a [GateContext].
	Context json.RawMessage `json:"context,omitzero"`
	// Gate is set when policy holds a tool call. No script can forge it.
	Gate *Gate `json:"gate,omitzero"`
}

// A Gate says which tool call waits for approval, and why.
type Gate struct {
	Tool        string `json:"tool"` // such as shop.refund
	Destination string `json:"destination,omitempty"`
	Reason      string `json:"reason"`
	Line        int    `json:"line,omitzero"`
	// Grantable says that a [Grant] could cover more calls like this one.
	Grantable bool `json:"grantable,omitzero"`
	// Earlier holds the arguments of a write that this call may be repeating.
	Earlier json.RawMessage `json:"earlier,omitzero"`
}

// A GateContext holds the exact arguments of a call that waits for approval.
type GateContext struct {
	Tool     string          `json:"tool"`
	Group    string          `json:"group"`
	Params   json.RawMessage `json:"params"`
	Metadata ToolMetadata    `json:"metadata"`
}

// An Approval answers an approval callback.
type Approval struct {
	Approved bool            `json:"approved"`
	Reason   string          `json:"reason,omitempty"`
	Response json.RawMessage `json:"response,omitzero"` // anything, for the script
	Grant    *Grant          `json:"grant,omitzero"`
}

// A Grant extends the approval of a [Gate] to more calls of that tool, in that execution.
// It does not cover those that were asked about before the approved one.
type Grant struct {
	Calls int `json:"calls"`
	// Arguments are those that a call must have, with these values, to be covered.
	Arguments map[string]json.RawMessage `json:"arguments,omitempty"`
	// Max bounds numeric arguments in each covered call, and Total their sum over those calls.
	// A call whose argument is missing, negative or no number is not covered.
	Max   map[string]json.RawMessage `json:"max,omitempty"`
	Total map[string]json.RawMessage `json:"total,omitempty"`
}

// An EmbeddingRequest is the payload of an embedding callback. Text is what to embed.
type EmbeddingRequest struct {
	Text     string          `json:"text"`
	Input    string          `json:"input,omitempty"` // embed
	IDs      []string        `json:"ids,omitempty"`   // embed
	Metadata json.RawMessage `json:"metadata,omitzero"`
	Query    string          `json:"query,omitempty"` // search
	Options  json.RawMessage `json:"options,omitzero"`
}

// A ToolRequest is the payload of a tool callback.
type ToolRequest struct {
	ToolName  string          `json:"toolName"`
	Namespace string          `json:"namespace"`
	Input     json.RawMessage `json:"input"`
}

// An Answer settles a callback. With neither field set, the script gets undefined.
type Answer struct {
	ID     string          `json:"id"`
	Result json.RawMessage `json:"result,omitzero"`
	Error  *AnswerError    `json:"error,omitzero"`
}

// An AnswerError is a handler's failure, which is thrown into the script.
type AnswerError struct {
	Message string          `json:"message"`
	Code    Code            `json:"code,omitempty"`
	Data    json.RawMessage `json:"data,omitzero"`
}

// UnmarshalJSON also accepts a bare message, and ignores a numeric code.
func (e *AnswerError) UnmarshalJSON(data []byte) error {
	if len(data) > 0 && data[0] == '"' {
		return json.Unmarshal(data, &e.Message)
	}
	var loose struct {
		Message string
		Code    any
		Data    json.RawMessage
	}
	err := json.Unmarshal(data, &loose)
	code, _ := loose.Code.(string)
	*e = AnswerError{Message: loose.Message, Code: Code(code), Data: loose.Data}
	return err
}
