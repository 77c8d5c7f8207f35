package atp

import (
	"slices"
	"strings"

	"github.com/fermata/fermata/protocol"
)

// maxBatch keeps a pause's id, which goes in a URL, within what proxies accept.
const maxBatch = 100

// A form is what a pause asks for.
type form string

const (
	formOne   form = "one"   // the answer of a model or a person
	formTool  form = "tool"  // the result of a client's tool
	formBatch form = "batch" // several answers, in order
	formWait  form = "wait"  // nothing: its resume only asks where the execution stands
)

// A pause is what a resume answers. The protocol's resumes name no question, so each pause
// has an executionId of its own that does: "ex_1.one.cb_1".
type pause struct {
	execution string
	form      form
	asked     []string // the ids of callbacks
	singly    []string // callbacks of a spoilt batch, which are to be asked one at a time
}

func (p pause) String() string {
	return strings.Join(slices.Concat([]string{p.execution, string(p.form)}, p.asked, p.singly), ".")
}

func parsePause(id string) (p pause, err error) {
	execution, rest, _ := strings.Cut(id, ".")
	parts := strings.Split(rest, ".")
	p, ids := pause{execution: execution, form: form(parts[0])}, parts[1:]
	switch {
	case len(ids) > maxBatch+1 || slices.Contains(ids, ""):
	case p.form == formWait && len(ids) == 0:
		return p, nil
	case p.form == formBatch && len(ids) > 0:
		p.asked = ids
		return p, nil
	case (p.form == formOne || p.form == formTool) && len(ids) > 0:
		p.asked, p.singly = ids[:1], ids[1:]
		return p, nil
	}
	return p, protocol.Errorf(protocol.CodeNotFound, "there is no pause %.80q", id).WithHint("Use the executionId of a paused result, as it is.")
}

// nextPause chooses among an execution's open callbacks, beginning with the oldest. Client
// tools and approvals go alone, since the client reports one handler's failure for a whole batch.
func nextPause(x *protocol.Execution, spoilt []string) (p pause, callbacks []protocol.Callback) {
	p = pause{execution: x.ID, form: formWait}
	if len(x.Callbacks) == 0 {
		return p, nil
	}
	first := x.Callbacks[0]
	p.form, callbacks = formOne, []protocol.Callback{first}
	if first.Type == protocol.CallbackTool {
		p.form = formTool
	}
	for _, other := range x.Callbacks[1:] {
		if slices.Contains(spoilt, other.ID) {
			p.singly = append(p.singly, other.ID)
		}
	}
	if isModel := first.Type == protocol.CallbackLLM || first.Type == protocol.CallbackEmbedding; isModel && len(p.singly) == 0 && !slices.Contains(spoilt, first.ID) {
		for _, other := range x.Callbacks[1:] {
			if other.Type == first.Type && len(callbacks) < maxBatch {
				p.form, callbacks = formBatch, append(callbacks, other)
			}
		}
	}
	for _, callback := range callbacks {
		p.asked = append(p.asked, callback.ID)
	}
	return p, callbacks
}
