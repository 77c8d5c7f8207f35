package typescript

import (
	"regexp"
	"strings"
	"sync"

	"github.com/fermata/fermata/protocol"
)

// The legends explain the short form once for a whole reply, rather than for each tool.
const (
	sketchLegend = "// In a result, a bare field is a string, and ? may be null. … is left out: search with names shows more.\n"
	fullLegend   = `// Add $full: true to get {status, headers, body} from OpenAPI, {content} from MCP, {data, errors} from GraphQL.` + "\n"
	selectLegend = `// For other fields from GraphQL, add $select: "a b { c }".` + "\n"

	// MaxLegendBytes bounds [Brief.Legend].
	MaxLegendBytes = len(sketchLegend + fullLegend + selectLegend)
)

// A Brief declares tools in a short form, for a model to read and not for tsc. Each tool is written as a script calls it,
// with its types inline. The zero value has declared none.
type Brief struct {
	said                        []string // the comments so far, which are not repeated
	hasTool, hasFull, hasSelect bool
}

// Declare writes the first tool of source in about budget bytes. If the caller uses the text, it continues with the new Brief.
func (b Brief) Declare(source Source, budget int) (string, Brief) {
	tool, shared := source.Tools[0], newLibrary(source)
	input, output := shared.root("", tool.Input), shared.root("", tool.Output)
	input.isInput = true
	head := comment(append([]string{prose(tool.Description, budget/5)}, tool.tags()...)...) + "api." + source.Name + "." + tool.Name

	room := budget - len(head)
	// Arguments get most of the room: a wrong argument fails the script, while an unknown result can just be inspected.
	arguments := fit(input, inputSketches, room-min(room/3, len(fit(output, outputSketches, room, nil).text)), b.said)
	result := fit(output, outputSketches, room-len(arguments.text), nil)
	if arguments.text == unknown.text {
		arguments.text = anyRecord
	}

	properties := input.schema.Get("properties")
	b.said, b.hasTool = arguments.said, true
	b.hasFull = b.hasFull || child(properties, protocol.FullResponse).Exists()
	b.hasSelect = b.hasSelect || child(properties, protocol.Selection).Exists()
	return head + "(" + arguments.text + "): Promise<" + result.text + ">\n", b
}

// Legend returns the comments that go with all that b has declared.
func (b Brief) Legend() (text string) {
	if b.hasTool {
		text += sketchLegend
	}
	if b.hasFull {
		text += fullLegend
	}
	if b.hasSelect {
		text += selectLegend
	}
	return text
}

// Instructions returns a source's instructions as a comment of about budget bytes, or "" if it has none.
func Instructions(source Source, budget int) string {
	text := prose(source.Instructions, budget)
	if text == "" {
		return ""
	}
	if len(text) < len(prose(source.Instructions, instructionsBudget)) {
		text += " (Search with only source for more.)"
	}
	return comment("The source "+source.Name+" says:", text)
}

var sentenceEnd = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\pL{2}[.!?]\s`) })

// Summary returns the first sentence of a description, on one line and in about limit bytes.
func Summary(description string, limit int) string {
	text := prose(description, 4*limit)
	if at := sentenceEnd().FindStringIndex(text); at != nil {
		text = text[:at[1]]
	}
	return Abridge(strings.TrimSuffix(strings.Join(strings.Fields(text), " "), "."), limit)
}
