package terminal

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/fermata/fermata/callbacks"
	"github.com/fermata/fermata/internal/codec"
)

// fill asks for each field of a form until the answer is valid. It returns nil if the input or ctx ends first.
func (p *Prompt) fill(ctx context.Context, form *callbacks.Form) json.RawMessage {
	values := map[string]json.RawMessage{}
	for inputs := form.Inputs(); len(inputs) > 0; {
		input := inputs[0]
		typed, ok := p.ask(ctx, questionFor(input))
		if !ok {
			return nil
		}
		value, err := input.Read(typed)
		if err != nil {
			fmt.Fprintln(p.out, "  "+Line(err.Error()))
			continue
		}
		if inputs = inputs[1:]; value != nil {
			values[input.Name] = value
		}
	}
	return codec.MustMarshal(values)
}

func questionFor(input callbacks.Input) string {
	notes := []string{input.Description, input.Type}
	switch {
	case input.Default != "":
		notes = append(notes, "Enter for "+input.Default)
	case !input.Required:
		notes = append(notes, "Enter to leave out")
	}
	notes = slices.DeleteFunc(notes, func(note string) bool { return note == "" })
	return "  " + Line(fmt.Sprintf("%s (%s):", input.Name, strings.Join(notes, "; "))) + " "
}
