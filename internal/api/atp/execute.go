package atp

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/fermata/fermata/callbacks"
	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/engine"
	"github.com/fermata/fermata/protocol"
)

func (c *call) client() engine.Client {
	return engine.Client{Caller: c.who.Caller, Terms: engine.Terms{OneAtATime: true, OwnSession: true}}
}

func (c *call) execute() (any, error) {
	from, run, err := c.readExecution()
	if err != nil {
		return nil, err
	}
	x, err := c.Engine.Execute(c.r.Context(), from, run)
	if err != nil {
		return nil, err
	}
	return c.resultOf(x, retry{}), nil
}

// resume answers the callbacks that are named in the pause's id. If they are already answered it changes nothing, and the
// reply gives the execution's current state.
func (c *call) resume() (any, error) {
	p, err := parsePause(c.r.PathValue("pause"))
	if err != nil {
		return nil, err
	}
	var body resumeBody
	if err := c.decodeIfAny(&body); err != nil {
		return nil, err
	}
	answers, err := body.answers(p)
	if err == nil && p.form == formLink {
		err = c.confirm(body)
	}
	if err != nil {
		return nil, err
	}
	failure, again := sharedFailure(answers), retry{singly: p.singly}
	switch {
	case failure == nil:
	case len(body.Results) > 1: // the client fails a whole batch if one handler throws, so ask again singly
		answers, again.singly = nil, p.asked
	case p.form == formOne && brokeOff(failure): // retry only once, as the handler's own fetch may be what fails
		answers, again.lost = nil, p.asked[0]
	}
	x, err := c.deliver(p.execution, answers...)
	if failure != nil && protocol.CodeOf(err) == protocol.CodePauseExpired {
		x, err = c.deliver(p.execution) // the client is only reporting the expiry, so return the current state
	}
	if err == nil && failure != nil && lostContact(failure) && len(x.Callbacks) > 0 && x.Callbacks[0].Redelivered {
		// The client has left its resume loop, so the tool call that it was given will never be answered.
		x, err = c.deliver(p.execution, protocol.Answer{ID: x.Callbacks[0].ID, Error: errResultLost})
	}
	if err != nil {
		return nil, err
	}
	return c.resultOf(x, again), nil
}

func (c *call) deliver(execution string, answers ...protocol.Answer) (*protocol.Execution, error) {
	return c.Engine.Resume(c.r.Context(), c.client(), &protocol.ResumeParams{ExecutionID: execution, Answers: answers})
}

// A resumeBody with neither member says that the handler returned undefined.
type resumeBody struct {
	Result  json.RawMessage `json:"result"`
	Results []struct {
		ID     string          `json:"id"`
		Result json.RawMessage `json:"result"`
	} `json:"results"`
}

func (b *resumeBody) answers(p pause) (answers []protocol.Answer, err error) {
	if b.Results != nil && b.Result != nil {
		return nil, invalid("a resume has result or results, and not both").WithHint("None of the answers was taken.")
	}
	if b.Results != nil {
		for i, entry := range b.Results {
			if !slices.Contains(p.asked, entry.ID) {
				return nil, invalid("results[%d].id is not one that this pause asked for", i).WithHint("None of the answers was taken.")
			}
			answers = append(answers, p.answer(entry.ID, entry.Result))
		}
		return answers, nil
	}
	results := slices.Repeat([]json.RawMessage{b.Result}, len(p.asked))
	if p.form == formBatch && failureIn(b.Result) == nil {
		if results = nil; codec.Unmarshal(b.Result, &results) != nil || len(results) != len(p.asked) {
			return nil, invalid("this pause is a batch, so result must be an array of %d answers, in order", len(p.asked))
		}
	}
	for i, id := range p.asked {
		answers = append(answers, p.answer(id, results[i]))
	}
	return answers, nil
}

var errResultLost = &protocol.AnswerError{
	Code:    protocol.CodeOutcomeUnknown,
	Message: "the client's tool may have run, but a request failed before its result came",
}

func (p pause) answer(id string, result json.RawMessage) protocol.Answer {
	switch failure := failureIn(result); {
	case failure == nil:
		return protocol.Answer{ID: id, Result: result}
	case p.form == formTool && lostContact(failure):
		return protocol.Answer{ID: id, Error: &protocol.AnswerError{Code: errResultLost.Code, Message: errResultLost.Message + ": " + failure.Message}}
	default:
		return protocol.Answer{ID: id, Error: failure}
	}
}

// failureIn returns the failure that the client reports in place of a result, if it does.
func failureIn(result json.RawMessage) *protocol.AnswerError {
	if gjson.GetBytes(result, "__error").Type != gjson.True {
		return nil
	}
	failure := &protocol.AnswerError{Message: gjson.GetBytes(result, "message").String()}
	if strings.HasSuffix(failure.Message, " service not provided by client") {
		failure.Code = protocol.CodeServiceNotProvided
	}
	return failure
}

// sharedFailure returns the failure if every answer reports the same one, and otherwise nil.
func sharedFailure(answers []protocol.Answer) *protocol.AnswerError {
	if len(answers) == 0 || slices.ContainsFunc(answers, func(a protocol.Answer) bool {
		return a.Error == nil || a.Error.Message != answers[0].Error.Message
	}) {
		return nil
	}
	return answers[0].Error
}

// lostContact reports whether a failure came from the client's own request to us, and not from a handler. The client
// reports both alike, so only the text tells them apart. When in doubt it says yes, which at worst makes a person approve
// before a call is repeated.
func lostContact(failure *protocol.AnswerError) bool {
	return failure.Code == protocol.CodeOutcomeUnknown || brokeOff(failure) ||
		mentions(failure, "Resume failed: ", "Batch resume failed: ") ||
		// The handler returned, but with a value that JSON cannot hold.
		mentions(failure, "Converting circular structure to JSON", "Do not know how to serialize a BigInt")
}

// brokeOff recognises Node's errors for a lost connection, a truncated reply, and a reply that is not JSON, such as a
// proxy's error page.
func brokeOff(failure *protocol.AnswerError) bool {
	return strings.HasPrefix(failure.Message, "fetch failed") || failure.Message == "terminated" ||
		mentions(failure, " is not valid JSON", " JSON at position ", "Unexpected end of JSON input")
}

func mentions(failure *protocol.AnswerError, phrases ...string) bool {
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(failure.Message, phrase) })
}

// showLink puts an account link in the result, for the app to pass on. The client would reject it as a callback.
func (r *result) showLink(callback protocol.Callback) {
	r.Link = new(callbacks.Payload[protocol.Link](callback.Payload))
	then := `then call resume with this executionId and {code: "what the last page showed them"}`
	if r.Link.UserCode != "" {
		then = "the page asks for the code " + r.Link.UserCode + ". Then call resume with this executionId"
	}
	r.Hint = fmt.Sprintf("The script needs the user's account at %s. Have them open %s and consent; %s.", r.Link.Source, r.Link.URL, then)
}

// confirm finishes a link, if a resume brings the code for it.
func (c *call) confirm(body resumeBody) error {
	code := gjson.GetBytes(body.Result, "code")
	if !code.Exists() {
		return nil
	}
	_, err := c.Confirm(c.r.Context(), c.who.Caller, &protocol.ConfirmParams{Code: code.String()})
	return err
}
