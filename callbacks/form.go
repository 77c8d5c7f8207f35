package callbacks

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/schema"
	"github.com/fermata/fermata/protocol"
)

// A Form is what an approval wants filled in, as when an MCP server asks for input in mid-call.
type Form struct {
	Fields   map[string]json.RawMessage `json:"properties"` // the JSON Schema of each
	Required []string                   `json:"required"`
}

// RequestedSchema returns the schema of the form that request carries, or nil. A gate has none.
func RequestedSchema(request protocol.ApprovalRequest) json.RawMessage {
	var about struct {
		Schema json.RawMessage `json:"requestedSchema"`
	}
	if request.Gate != nil || codec.Unmarshal(request.Context, &about) != nil {
		return nil
	}
	return about.Schema
}

// FormOf returns nil unless request has a form with fields.
func FormOf(request protocol.ApprovalRequest) *Form {
	var form Form
	if codec.Unmarshal(RequestedSchema(request), &form) != nil || len(form.Fields) == 0 {
		return nil
	}
	return &form
}

// Check validates a response against the form, so that a mistake is caught while the question is still open.
func (f *Form) Check(response json.RawMessage) error {
	values := members(response)
	if values == nil {
		return fmt.Errorf("it must be an object with the fields %s", listNames(f.Fields))
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if f.Fields[name] == nil {
			return fmt.Errorf("the form has no field %q; it has: %s", name, listNames(f.Fields))
		}
	}
	for _, input := range f.Inputs() {
		if err := input.check(values[input.Name]); err != nil {
			return fmt.Errorf("%s: %w", input.Name, err)
		}
	}
	return nil
}

// An Input is a field of a [Form].
type Input struct {
	Name, Type, Description, Default string
	Required                         bool     // and has no default
	Choices                          []string // empty if it takes any text

	schema json.RawMessage
}

// Inputs returns the form's fields, in order of name.
func (f *Form) Inputs() (inputs []Input) {
	for _, name := range slices.Sorted(maps.Keys(f.Fields)) {
		about := members(f.Fields[name])
		input := Input{
			Name: name, Type: Payload[string](about["type"]), Description: Payload[string](about["description"]), Default: string(about["default"]),
			Required: slices.Contains(f.Required, name) && about["default"] == nil, schema: f.Fields[name],
		}
		if input.Type == "boolean" {
			input.Choices = []string{"yes", "no"}
		} else if codec.Unmarshal(about["enum"], &input.Choices) != nil {
			input.Choices = nil
		}
		inputs = append(inputs, input)
	}
	return inputs
}

// Read turns what was typed into each of [Form.Inputs] into a response that fits.
func (f *Form) Read(typed func(input int) string) (json.RawMessage, error) {
	values := map[string]json.RawMessage{}
	for i, input := range f.Inputs() {
		value, err := input.Read(typed(i))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", input.Name, err)
		}
		if value != nil {
			values[input.Name] = value
		}
	}
	return codec.MustMarshal(values), nil
}

// Read turns what was typed into a value that fits, or nil if the field is left out.
func (in Input) Read(typed string) (json.RawMessage, error) {
	value := in.parse(typed)
	return value, in.check(value)
}

var truths = map[string]string{"y": "true", "yes": "true", "true": "true", "n": "false", "no": "false", "false": "false"}

// IsYes reports whether a person typed a word for yes.
func IsYes(typed string) bool { return truths[strings.ToLower(typed)] == "true" }

func (in Input) parse(typed string) json.RawMessage {
	switch truth := truths[strings.ToLower(typed)]; {
	case typed == "" && in.Default == "":
		return nil
	case typed == "":
		return json.RawMessage(in.Default)
	case in.Type == "boolean" && truth != "":
		return json.RawMessage(truth)
	case in.Type != "string" && codec.Valid([]byte(typed)):
		return json.RawMessage(typed)
	case in.Type == "array":
		items := strings.Split(typed, ",")
		for i := range items {
			items[i] = strings.TrimSpace(items[i])
		}
		return codec.MustMarshal(items)
	}
	return codec.MustMarshal(typed)
}

// check takes nil for a field that is left out.
func (in Input) check(value json.RawMessage) error {
	if value == nil {
		if in.Required {
			return errors.New("a value is required")
		}
		return nil
	}
	wanted, err := schema.Compile(in.schema, nil)
	if err != nil {
		return nil //nolint:nilerr // whoever sent an invalid schema must check the answer
	}
	return wanted.Check(value)
}
