// Package callbacks builds the questions that an execution asks of its client, and checks the answers. It also has what
// every API needs to put them to a person: forms, grants and summaries.
//
// It does no I/O and keeps no state, so a question stored before a restart is judged
// the same way after it.
package callbacks

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/protocol"
)

// A Question is a callback that has no id yet.
type Question struct {
	Type      protocol.CallbackType `json:"type"`
	Operation string                `json:"operation"`
	Payload   json.RawMessage       `json:"payload"`
}

var usage = map[string]string{
	"llm.call":         `atp.llm.call({prompt: "..."})`,
	"llm.extract":      `atp.llm.extract({prompt: "...", schema: {type: "object", properties: {...}}})`,
	"llm.classify":     `atp.llm.classify({text: "...", categories: ["a", "b"]})`,
	"approval.request": `atp.approval.request("Ship it?", {optional: "context"})`,
	"embedding.embed":  `atp.embedding.embed("text")`,
	"embedding.search": `atp.embedding.search("query")`,
}

// FromScript turns a call of atp.<function>, such as "llm.call", into its question.
// An embedding function's args are its payload; the others' are the script's arguments.
func FromScript(function string, args json.RawMessage) (Question, error) {
	kind, operation, _ := strings.Cut(function, ".")
	q := Question{Type: protocol.CallbackType(kind), Operation: operation}
	var payload any
	var err error
	switch {
	case usage[function] == "":
		return q, protocol.Errorf(protocol.CodeInvalidArguments, "there is no atp.%s", function)
	case q.Type == protocol.CallbackLLM:
		payload, err = llmRequest(operation, argument(args, 0))
	case q.Type == protocol.CallbackApproval:
		payload, err = approvalRequest(argument(args, 0), argument(args, 1))
	default:
		payload, err = field[protocol.EmbeddingRequest](args, "the text", "a string")
	}
	if err != nil {
		return q, protocol.Errorf(protocol.CodeInvalidArguments, "atp.%s: %v", function, err).WithHint("Call it as %s.", usage[function])
	}
	q.Payload = codec.MustMarshal(payload)
	return q, nil
}

// argument returns nil for one that is missing or null.
func argument(args json.RawMessage, i int) json.RawMessage {
	var list []json.RawMessage
	if codec.Unmarshal(args, &list) != nil || i >= len(list) || string(list[i]) == "null" {
		return nil
	}
	return list[i]
}

// field decodes a required value, which the error calls name and describes as want.
func field[T any](value json.RawMessage, name, want string) (T, error) {
	var decoded *T
	if codec.Unmarshal(value, &decoded) != nil || decoded == nil {
		return *new(T), fmt.Errorf("%s must be %s", name, want)
	}
	return *decoded, nil
}

func text(value json.RawMessage, name string) (string, error) {
	s, err := field[string](value, name, "a string")
	if err == nil && s == "" {
		err = fmt.Errorf("%s is empty", name)
	}
	return s, err
}

func llmRequest(operation string, options json.RawMessage) (request protocol.LLMRequest, err error) {
	if operation == protocol.OperationCall && len(options) > 0 && options[0] == '"' {
		options = codec.MustMarshal(map[string]json.RawMessage{"prompt": options})
	}
	request.Options = options
	fields, err := field[map[string]json.RawMessage](options, "the argument", "an object")
	if err != nil {
		return request, err
	}
	if operation == protocol.OperationClassify {
		return classifyRequest(request, fields)
	}
	if request.Prompt, err = text(fields["prompt"], "prompt"); err != nil || operation == protocol.OperationCall {
		return request, err
	}
	request.Schema = fields["schema"]
	if _, err := field[struct{}](request.Schema, "schema", "a JSON Schema object"); err != nil {
		return request, err
	}
	_, err = schemaLimit.Compile(request.Schema, nil)
	return request, err
}

func classifyRequest(request protocol.LLMRequest, fields map[string]json.RawMessage) (protocol.LLMRequest, error) {
	subject, err := field[string](fields["text"], "text", "a string")
	if err != nil {
		return request, err
	}
	request.Text = &subject
	request.Categories, err = field[[]string](fields["categories"], "categories", "an array of strings")
	if err == nil && len(request.Categories) == 0 {
		err = errors.New("categories is empty")
	}
	return request, err
}

func approvalRequest(message, context json.RawMessage) (protocol.ApprovalRequest, error) {
	said, err := text(message, "the message")
	return protocol.ApprovalRequest{Message: said, Context: context}, err
}

// ForGate asks a person whether a tool may be called with these arguments.
func ForGate(tool *protocol.ToolDefinition, args json.RawMessage, gate protocol.Gate) Question {
	kind := "operation"
	if tool.Metadata.OperationType == protocol.Destructive {
		kind = "destructive operation"
	} else if tool.Metadata.SensitivityLevel == protocol.Sensitive {
		kind = "sensitive operation"
	}
	context := protocol.GateContext{Tool: tool.Name, Group: namespace(tool), Params: args, Metadata: tool.Metadata}
	return Question{protocol.CallbackApproval, protocol.OperationRequest, codec.MustMarshal(protocol.ApprovalRequest{
		Message: fmt.Sprintf("Approve %s: %s", kind, tool.FullName()),
		Context: codec.MustMarshal(context),
		Gate:    &gate,
	})}
}

// ForTool asks the client to run one of its own tools.
func ForTool(tool *protocol.ToolDefinition, args json.RawMessage) Question {
	request := protocol.ToolRequest{ToolName: tool.Name, Namespace: namespace(tool), Input: args}
	return Question{protocol.CallbackTool, protocol.OperationCall, codec.MustMarshal(request)}
}

// ForLink asks a person to link an account. An answer to it only says "try again".
func ForLink(link protocol.Link) Question {
	return Question{protocol.CallbackOAuth, protocol.OperationLink, codec.MustMarshal(link)}
}

// Link returns what q asks for, if that is an account.
func (q Question) Link() (link protocol.Link, ok bool) {
	ok = q.Type == protocol.CallbackOAuth && codec.Unmarshal(q.Payload, &link) == nil
	return link, ok
}

func namespace(tool *protocol.ToolDefinition) string {
	return cmp.Or(tool.Namespace, protocol.ClientNamespace)
}

// Title says in a line what q is about.
func (q Question) Title() string {
	if link, ok := q.Link(); ok {
		return "Link an account at " + link.Source
	}
	var about struct {
		Message  string `json:"message"`
		ToolName string `json:"toolName"`
	}
	if q.Type == protocol.CallbackApproval || q.Type == protocol.CallbackTool {
		_ = codec.Unmarshal(q.Payload, &about) // a tool may ask with a payload of its own
	}
	return cmp.Or(about.Message, about.ToolName, string(q.Type)+"."+q.Operation)
}

// Unsupported returns the error for a question that the client cannot answer. It returns nil if the client has the
// service, or if a person can answer from elsewhere.
func (q Question) Unsupported(services protocol.ClientServices) *protocol.Error {
	flag, needed := map[protocol.CallbackType]string{
		protocol.CallbackLLM: "hasLLM", protocol.CallbackEmbedding: "hasEmbedding", protocol.CallbackTool: "hasTools",
	}[q.Type]
	if !needed || services.Has(q.Type) {
		return nil
	}
	remedy := "have the client declare services." + flag
	if q.Type != protocol.CallbackTool {
		remedy += ", or give the server a model in its config"
	}
	return protocol.Errorf(protocol.CodeServiceNotProvided, "the client does not answer %s callbacks", q.Type).WithHint("Do without, or %s.", remedy)
}
