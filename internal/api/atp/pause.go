package atp

import (
	"cmp"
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
	formAgain form = "again" // formOne, asked again because the first answer was lost in transit
	formTool  form = "tool"  // the result of a client's tool
	formBatch form = "batch" // several answers, in order
	formWait  form = "wait"  // nothing: a resume only asks for the execution's state
	formLink  form = "link"  // an account link: like formWait, but the resume may bring a code to confirm
)

// A pause is the set of callbacks that one resume answers. An ATP resume does not say which callback it answers, so each
// pause gets its own executionId that does: "ex_1.one.cb_1".
type pause struct {
	execution string
	form      form
	asked     []string // the ids of callbacks
	singly    []string // callbacks of a batch in which one handler threw, to be asked again one at a time
}

func (p pause) String() string {
	return strings.Join(slices.Concat([]string{p.execution, string(p.form)}, p.asked, p.singly), ".")
}

func parsePause(id string) (p pause, err error) {
	execution, rest, _ := strings.Cut(id, ".")
	parts := strings.Split(cmp.Or(rest, string(formWait)), ".") // a bare execution id means formWait
	p, ids := pause{execution: execution, form: form(parts[0])}, parts[1:]
	switch {
	case len(ids) > maxBatch+1 || slices.Contains(ids, ""):
	case (p.form == formWait || p.form == formLink) && len(ids) == 0:
		return p, nil
	case p.form == formBatch && len(ids) > 0:
		p.asked = ids
		return p, nil
	case (p.form == formOne || p.form == formAgain || p.form == formTool) && len(ids) > 0:
		p.asked, p.singly = ids[:1], ids[1:]
		return p, nil
	}
	return p, protocol.Errorf(protocol.CodeNotFound, "there is no pause %.80q", id).WithHint("Use the executionId of a paused result, as it is.")
}

// A retry is what a resume left unanswered, to be asked again.
type retry struct {
	singly []string // as in [pause]
	lost   string   // a callback whose answer did not arrive
}

// nextPause picks which open callbacks to ask next, starting with the oldest. Client tools and approvals are never
// batched, since the client fails a whole batch if one handler fails.
func nextPause(x *protocol.Execution, again retry) (p pause, callbacks []protocol.Callback) {
	if len(x.Callbacks) == 0 {
		return pause{execution: x.ID, form: formWait}, nil
	}
	first, others := x.Callbacks[0], x.Callbacks[1:]
	p, callbacks = pause{execution: x.ID, form: formOne, asked: []string{first.ID}}, []protocol.Callback{first}
	for _, other := range others {
		if slices.Contains(again.singly, other.ID) {
			p.singly = append(p.singly, other.ID)
		}
	}
	switch {
	case first.Type == protocol.CallbackOAuth:
		p = pause{execution: x.ID, form: formLink}
	case first.Type == protocol.CallbackTool:
		p.form = formTool
	case first.ID == again.lost:
		p.form = formAgain
	case len(p.singly) > 0 || slices.Contains(again.singly, first.ID):
	case first.Type == protocol.CallbackLLM || first.Type == protocol.CallbackEmbedding:
		for _, other := range others {
			if other.Type == first.Type && len(callbacks) < maxBatch {
				p.form, p.asked, callbacks = formBatch, append(p.asked, other.ID), append(callbacks, other)
			}
		}
	}
	return p, callbacks
}
