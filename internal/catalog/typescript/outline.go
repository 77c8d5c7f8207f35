package typescript

import (
	"encoding/json"
	"strings"
)

const outlineBudget = 800

// Outline writes the type of a schema on one line, with no comments. It names the
// definitions that it reaches, and leaves declaring them to [Declare].
func Outline(schema json.RawMessage, definitions map[string]json.RawMessage) string {
	root := newLibrary(Source{Definitions: definitions}).root("", schema)
	fitting, _ := root.within(outlineBudget, 0)
	lines := strings.Split(root.draft(fitting.afforded).text, "\n")
	for i, line := range lines {
		lines[i] = strings.TrimSpace(line)
	}
	return strings.Join(lines, " ")
}
