package journal

import (
	"encoding/json"

	"github.com/fermata/fermata/protocol"
	"github.com/fermata/fermata/sandbox"
)

// A Plan is what looking ahead foresaw. It covers no call until a [PlanAnswer] follows.
type Plan struct {
	ID string `json:"id,omitempty"`
	// Calls and ClosedGates are the state's counts of calls and of closed tool approvals when looking ahead began.
	Calls       int `json:"calls"`
	ClosedGates int `json:"closedGates,omitzero"`
	// Stopped says why the script was not followed to its end.
	Stopped string `json:"stopped,omitempty"`
	Rows    []Row  `json:"rows"`
}

// A Row is a call that was answered with a placeholder. The placeholder's number is the row's 1-based index.
type Row struct {
	// N is the number that a person sees. It is 0 for a row that is there only to be referred to.
	N    int        `json:"n,omitzero"`
	Op   sandbox.Op `json:"op"`
	Tool string     `json:"tool,omitempty"`
	Line int        `json:"line,omitzero"`
	// Call is set if the script had already made the call. Otherwise Args is set, with a marker for each reference.
	Call string          `json:"call,omitempty"`
	Args json.RawMessage `json:"args,omitzero"`
	// Normalized is what will be sent, and is shown, if that is not Args.
	Normalized json.RawMessage `json:"normalized,omitzero"`
	// Now is the text in Args that came from the script's clock. It matches whatever time the real call has there.
	Now string `json:"now,omitempty"`

	Decision Decision `json:"decision,omitzero"`
	// Taint limits the row: it covers no call that is tainted by any other source.
	Taint     []string        `json:"taint,omitempty"`
	Earlier   json.RawMessage `json:"earlier,omitzero"`
	AsksAgain bool            `json:"asksAgain,omitzero"`
}

// A PlanAnswer approves and denies a plan's rows.
type PlanAnswer struct {
	protocol.PlanAnswer
	By    string `json:"by"`
	Actor string `json:"actor,omitempty"`
	// Sources, if set, are the only ones whose rows By was shown.
	Sources []string `json:"sources,omitempty"`
}

// Size is about how many bytes r takes.
func (r *Row) Size() int { return 256 + len(r.Args) + len(r.Earlier) }
