package console

import (
	"encoding/json"
	"slices"

	"github.com/fermata/fermata/callbacks"
	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/engine/history"
	"github.com/fermata/fermata/internal/text/shorten"
	"github.com/fermata/fermata/protocol"
)

const (
	maxRecentCalls = 5
	maxExcerptLine = 500 // characters
	briefArguments = 120 // characters
	shortenedBytes = 1500
)

// A Card is an open callback, with what a person needs in order to answer it.
type Card struct {
	*history.Pause
	Frame   *Frame
	User    string // whose execution it is
	History History
	Excerpt []Line
	// Needs is the permission that the viewer lacks, if any.
	Needs protocol.Permission
	// Kept says that the refreshing page already shows this card, so its fixed parts are left out.
	Kept bool
	// Looking says that a plan is still being made. Known is the name of the finished [lookup].
	Looking bool
	Known   string
	// ByHand lets the viewer answer in place of the client.
	ByHand bool

	// One of these is set.
	Plan     *Plan
	Approval *Approval
	Link     *Link
	Ask      *Ask
}

// A History is what a script has done so far.
type History struct {
	Calls, Writes, Unknown int
	// MayHaveWritten is true if any write was sent, even one that failed, was lost or is still in flight.
	MayHaveWritten bool
	Recent         []*history.Span
}

// An Approval is a policy's request to approve a tool call (a gate), or a question from a script or a tool.
type Approval struct {
	protocol.ApprovalRequest
	Metadata  protocol.ToolMetadata
	Exact     json.RawMessage // the arguments, or the question's context
	Arguments Value
	Earlier   Value
	Fixable   []string // the arguments that a grant may fix
	Numbers   []string // the arguments that a grant may put a limit on
	Inputs    []callbacks.Input
	// Shortened says that the card omits something, listed in Cuts. It then has no approve button: nobody may approve unseen.
	Shortened bool
	Cuts      []string
}

// A Link is a request for an account.
type Link struct {
	protocol.Link
	Calls int  // how many calls wait for the link
	Own   bool // the account would be the viewer's
}

// An Ask is a question for a model, or a call of a client's tool.
type Ask struct {
	Question Value
	Choices  []string
	Takes    string // what the answer must be, if not free text
}

// questions returns the open callbacks that get a card. Requests for an account at the same source share one card.
func questions(trace *history.Trace) []*history.Pause {
	asked := map[string]bool{}
	return slices.DeleteFunc(slices.Clone(trace.Open), func(pause *history.Pause) bool {
		source := linkIn(pause).Source
		repeat := source != "" && asked[source]
		asked[source] = true
		return repeat
	})
}

// sameQuestion returns the open callbacks that the card of pause stands for.
func sameQuestion(trace *history.Trace, pause *history.Pause) []*history.Pause {
	source := linkIn(pause).Source
	return slices.DeleteFunc(slices.Clone(trace.Open), func(other *history.Pause) bool {
		return other != pause && (source == "" || linkIn(other).Source != source)
	})
}

// linkIn returns the link that a callback asks for, or zero if it asks for something else.
func linkIn(pause *history.Pause) (link protocol.Link) {
	if pause.Type == protocol.CallbackOAuth {
		link = callbacks.Payload[protocol.Link](pause.Payload)
	}
	return link
}

// card returns the parts of a card that do not depend on the kind of question.
func (v *view) card(frame *Frame, trace *history.Trace, pause *history.Pause) *Card {
	return &Card{Pause: pause, Frame: frame, User: trace.User, History: historyOf(trace), Excerpt: excerpt(linesOf(pause.Span.Script, 0), pause.Span.Line), Kept: v.kept(pause.ID)}
}

// addQuestion fills in the card's question. An approval of more than maxBytes is shortened.
func (v *view) addQuestion(card *Card, trace *history.Trace, maxBytes int) {
	needs := protocol.PermissionExecute
	switch card.Type {
	case protocol.CallbackApproval:
		if card.Approval = approvalOf(card.Callback, len(card.Payload) > maxBytes); card.Approval.Gate != nil || v.caller.Can(protocol.PermissionApprove) {
			needs = protocol.PermissionApprove
		}
	case protocol.CallbackOAuth:
		card.Link = &Link{Own: trace.User == v.caller.User}
		for _, same := range sameQuestion(trace, card.Pause) {
			if link := linkIn(same); len(link.Scopes) >= len(card.Link.Scopes) { // later requests only add scopes, so show the widest
				card.Link.Link = link
			}
			card.Link.Calls++
		}
	default:
		card.Ask = askOf(card.Callback)
	}
	if !v.caller.Can(needs) {
		card.Needs = needs
	}
}

func excerpt(lines []Line, number int) []Line {
	if number < 1 || number > len(lines) {
		return nil
	}
	around := slices.Clone(lines[max(number-2, 0):min(number+1, len(lines))])
	for i := range around {
		line := &around[i]
		line.Text, line.Marked = shorten.Runes(line.Text, maxExcerptLine), line.Number == number
	}
	return around
}

func brief(arguments json.RawMessage) string {
	return shorten.Runes(string(arguments[:min(len(arguments), 5*briefArguments)]), briefArguments)
}

func historyOf(trace *history.Trace) (h History) {
	for _, span := range slices.Backward(trace.Spans) {
		if !span.IsTool {
			continue
		}
		h.MayHaveWritten = h.MayHaveWritten || span.Write && span.Sent
		if span.Status == protocol.CallPending {
			continue
		}
		h.Calls++
		switch {
		case span.Status == protocol.CallUnknown:
			h.Unknown++
		case span.Write && span.Status == protocol.CallSucceeded:
			h.Writes++
		}
		if len(h.Recent) < maxRecentCalls {
			h.Recent = slices.Insert(h.Recent, 0, span)
		}
	}
	return h
}

func requestOf(callback protocol.Callback) (request protocol.ApprovalRequest) {
	if codec.UnmarshalStored(callback.Payload, &request) != nil { // a tool may ask with a payload of its own
		return protocol.ApprovalRequest{Context: callback.Payload}
	}
	return request
}

func approvalOf(callback protocol.Callback, shortened bool) *Approval {
	a := &Approval{ApprovalRequest: requestOf(callback), Shortened: shortened}
	a.Exact = a.Context
	var call protocol.GateContext
	if a.Gate != nil && codec.UnmarshalStored(a.Context, &call) == nil && call.Params != nil {
		a.Exact, a.Metadata = call.Params, call.Metadata
		a.Fixable, a.Numbers = callbacks.ArgumentNames(a.ApprovalRequest)
	}
	if shortened {
		if a.Message = shorten.Bytes(a.Message, shortenedBytes); a.Exact != nil {
			short, cuts := shorten.JSON(a.Exact, shortenedBytes)
			a.Arguments, a.Cuts, a.Exact = layOut(short, 0), cuts, nil
		}
		return a
	}
	if gate := a.Gate; gate != nil {
		gate.Destination = callbacks.Destination(gate.Tool, gate.Destination)
		if gate.Earlier != nil {
			a.Earlier = layOut(gate.Earlier, 0)
		}
	}
	if form := callbacks.FormOf(a.ApprovalRequest); form != nil {
		a.Inputs = form.Inputs()
	} else if a.Exact != nil {
		a.Arguments = layOut(a.Exact, 0)
	}
	return a
}

func askOf(callback protocol.Callback) *Ask {
	var payload struct {
		protocol.LLMRequest
		Input json.RawMessage `json:"input"`
	}
	_ = codec.UnmarshalStored(callback.Payload, &payload) // an unreadable payload is shown raw
	ask, question := &Ask{Choices: payload.Categories}, callback.Payload
	switch callback.Type {
	case protocol.CallbackEmbedding:
		ask.Takes = "A vector, such as [0.1, 0.7, 0.2]"
	case protocol.CallbackTool:
		ask.Takes, question = "The tool's result, as JSON", payload.Input
	default:
		if question = payload.Options; callback.Operation == protocol.OperationExtract {
			ask.Takes = "JSON that fits the schema"
		}
	}
	if question == nil {
		question = callback.Payload
	}
	ask.Question = layOut(question, 0)
	return ask
}
