package plan

import (
	"encoding/json"
	"fmt"
	"maps"
	"strings"

	"github.com/fermata/fermata/internal/codec/placeholder"
)

// dropRepeats removes the last rows if they only repeat earlier ones. A loop that waits for its own writes to take
// effect never ends while looking ahead, and nobody should be asked to approve thousands of copies of one call.
func (l *Lookahead) dropRepeats() {
	seen, rows, listed := maps.Clone(l.asking), 0, 0
	for i, row := range l.plan.Rows {
		if shape := shapeOf(row.Tool, row.Args, row.Now); row.N > 0 && (row.Call != "" || !seen[shape]) {
			seen[shape], rows, listed = true, i+1, row.N
		}
	}
	if l.plan.Rows = l.plan.Rows[:rows]; listed < l.listed {
		l.plan.Stopped += fmt.Sprintf(", and leaves out the last %d, which repeat earlier ones", l.listed-listed)
	}
}

// shapeOf is equal for calls that differ only in the time, and in which calls they refer to.
func shapeOf(tool string, args []byte, now string) string {
	if placeholder.In(args) {
		args, _ = placeholder.Fill(args, func(placeholder.Reference, string) json.RawMessage { return json.RawMessage(`""`) }) // a string fits anywhere
	}
	return tool + strings.ReplaceAll(string(args), now, "")
}
