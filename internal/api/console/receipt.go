package console

import (
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/fermata/fermata/internal/engine/history"
	"github.com/fermata/fermata/internal/text/shorten"
	"github.com/fermata/fermata/protocol"
)

const (
	// answeredParam names the callbacks that were answered on a page, the latest first.
	answeredParam   = "answered"
	maxReceipts     = 5
	maxReceiptError = 140 // characters
	// manyCalls is the suffix, in answeredParam, of an answer that covered later calls too.
	manyCalls = "/all"
)

// A Receipt says what an answer has led to so far. All of it comes from the journal.
type Receipt struct {
	*history.Pause
	Many    bool // the answer covered later calls too
	Outcome string
	Status  protocol.CallStatus // the worst status among the calls
}

// goBackAnswered redirects to the form's page, which then shows a receipt for the answer.
func (v *view) goBackAnswered(notice string, pause *history.Pause, many bool) error {
	name := pause.ExecutionID + "/" + pause.ID
	if many {
		name += manyCalls
	}
	return v.goBackWith(notice, url.Values{answeredParam: {name}})
}

// receipts returns the receipt of the latest answer, and of earlier answers whose calls neither succeeded nor were denied.
func (v *view) receipts() (receipts []*Receipt) {
	answered := v.r.URL.Query()[answeredParam]
	for i, name := range answered[:min(len(answered), maxReceipts)] {
		if r := v.receipt(name); r != nil && (i == 0 || r.Status != protocol.CallSucceeded && r.Status != protocol.CallDenied) {
			receipts = append(receipts, r)
		}
	}
	return receipts
}

// receipt returns nil unless the callback is closed, and the viewer may see it.
func (v *view) receipt(name string) *Receipt {
	name, many := strings.CutSuffix(name, manyCalls)
	id, callback, _ := strings.Cut(name, "/")
	trace, err := v.Engine.Trace(v.ctx(), v.caller, id)
	if err != nil {
		return nil
	}
	pause := trace.Pause(callback)
	if pause == nil || pause.ClosedAt == 0 {
		return nil
	}
	r := &Receipt{Pause: pause, Many: many, Status: pause.Span.Status}
	if many {
		r.Outcome, r.Status = tally(trace, pause.ClosedAt)
	} else if pause.Span.IsTool {
		r.Outcome = fateOf(pause.Span)
	}
	if fate := scriptFates[trace.Status]; r.Outcome == "" || many || trace.Status.Ended() && trace.Status != protocol.StatusSuccess {
		r.Outcome = strings.TrimSpace(r.Outcome + " The script " + fate + ".")
	}
	return r
}

var scriptFates = map[protocol.Status]string{
	protocol.StatusRunning: "is running", protocol.StatusPaused: "is paused", protocol.StatusSuccess: "has finished",
	protocol.StatusError: "has failed", protocol.StatusTimeout: "has timed out", protocol.StatusCancelled: "was cancelled",
}

func fateOf(call *history.Span) string {
	switch call.Status {
	case protocol.CallSucceeded:
		return call.Tool + " succeeded."
	case protocol.CallFailed:
		why := shorten.Runes(strings.TrimSuffix(call.Error, ".")+".", maxReceiptError)
		if call.Write && !call.Sent {
			return call.Tool + " was not run: " + why
		}
		return call.Tool + " failed: " + why
	case protocol.CallUnknown:
		return call.Tool + " was sent, but its outcome is unknown."
	case protocol.CallPending:
		if slices.ContainsFunc(call.Pauses, func(p *history.Pause) bool { return p.ClosedAt == 0 }) {
			return call.Tool + " waits for another answer."
		}
		return call.Tool + " is on its way."
	}
	return call.Tool + " was not run."
}

var worstFirst = []protocol.CallStatus{
	protocol.CallUnknown, protocol.CallFailed, protocol.CallPending, protocol.CallWithdrawn, protocol.CallDenied, protocol.CallSucceeded,
}

// tally counts, by status, the writes and the asked or denied calls that had not ended before since.
func tally(trace *history.Trace, since int64) (text string, worst protocol.CallStatus) {
	counts := map[protocol.CallStatus]int{}
	for _, span := range trace.Spans {
		if span.IsTool && (span.Write || len(span.Pauses) > 0 || span.Status == protocol.CallDenied) && (span.EndedAt == 0 || span.EndedAt >= since) {
			counts[span.Status]++
		}
	}
	var parts []string
	for _, status := range slices.Backward(worstFirst) {
		if counts[status] > 0 {
			parts, worst = append(parts, fmt.Sprintf("%d %s", counts[status], strings.ToLower(statusLabels[string(status)]))), status
		}
	}
	return "Calls: " + strings.Join(parts, ", ") + ".", worst
}
