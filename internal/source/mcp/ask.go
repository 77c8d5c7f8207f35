package mcp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/fermata/fermata/internal/budget/wait"
	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/schema"
	"github.com/fermata/fermata/protocol"
)

const (
	methodElicit = "elicitation/create"
	methodSample = "sampling/createMessage"

	maxOpenQuestions = 256 // in one round, or open in one session
)

// answerAll asks the questions of one round together, so that they make one pause.
func (c *call) answerAll(ctx context.Context, questions object, round int) (json.RawMessage, error) {
	if len(questions) > maxOpenQuestions {
		return nil, protocol.Errorf(protocol.CodeToolFailed, "the server asked more than %d questions at once", maxOpenQuestions)
	}
	if len(questions) == 0 { // the server only wants to be called again
		wait.Sleep(ctx, min(time.Duration(round)*100*time.Millisecond, time.Second))
		return nil, context.Cause(ctx)
	}
	answers := make(object, len(questions))
	group, ctx := errgroup.WithContext(ctx)
	for i, question := range questions {
		group.Go(func() (err error) {
			asked := parseObject(question.value)
			answers[i].name = question.name
			answers[i].value, err = c.answer(ctx, asked.text("method"), parseObject(asked.get("params")))
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return answers.encode(), nil
}

// codeVisitFirst is the URL elicitation error of revision 2025-11-25: the user must open some pages first.
const codeVisitFirst = "-32042"

// pagesToVisit returns the URL elicitations in a [codeVisitFirst] error, or nil for any other err.
func pagesToVisit(err error) (questions object) {
	if err == nil || statusOf(err) != 0 {
		return nil
	}
	refusal := parseObject(protocol.AsError(err, "").Data)
	if string(refusal.get("code")) != codeVisitFirst {
		return nil
	}
	for i, params := range blocksOf(parseObject(refusal.get("data")).get("elicitations")) {
		question := object{{"method", codec.MustMarshal(methodElicit)}, {"params", params}}
		questions = append(questions, member{strconv.Itoa(i), question.encode()})
	}
	return questions
}

// visit asks the user to open the pages. If the user declines any, it returns refusal.
func (c *call) visit(ctx context.Context, pages object, refusal error) error {
	answers, err := c.answerAll(ctx, pages, 0)
	for _, answer := range parseObject(answers) {
		if parseObject(answer.value).text("action") != "accept" {
			return refusal
		}
	}
	return err
}

// answer turns a server's request into a callback, and the callback's answer into its result.
func (c *call) answer(ctx context.Context, method string, params object) (json.RawMessage, error) {
	switch method {
	case methodElicit:
		return c.elicit(ctx, params)
	case methodSample:
		return c.sample(ctx, params)
	default:
		return nil, protocol.Errorf(protocol.CodeToolFailed, "the server asked for %.80q, which Fermata does not offer", method)
	}
}

// elicit asks a person. It copies only known fields, so a server's question cannot look like a policy approval.
func (c *call) elicit(ctx context.Context, params object) (json.RawMessage, error) {
	mode := cmp.Or(params.text("mode"), "form")
	about := object{{"source", codec.MustMarshal(c.tool.Namespace)}, {"mode", codec.MustMarshal(mode)}}
	switch link, err := url.Parse(params.text("url")); {
	case mode == "form":
		about = about.with("requestedSchema", params.get("requestedSchema"))
	case mode == "url" && err == nil && (link.Scheme == "https" || link.Scheme == "http"):
		about = about.with("url", params.get("url"))
	default:
		return nil, errors.New("the server's question is neither a form nor a link to a web page")
	}
	question := protocol.ApprovalRequest{Message: cmp.Or(params.text("message"), c.tool.Namespace+" asks for input"), Context: about.encode()}
	reply, err := c.Ask(ctx, protocol.CallbackApproval, protocol.OperationRequest, codec.MustMarshal(question))
	if err != nil {
		return nil, err
	}
	switch approval := parseObject(reply); {
	case string(approval.get("approved")) != "true":
		return []byte(`{"action":"decline"}`), nil
	case mode == "url":
		return []byte(`{"action":"accept"}`), nil
	default:
		content, err := fillForm(params.get("requestedSchema"), approval.get("response"))
		return object{{"action", []byte(`"accept"`)}, {"content", content}}.encode(), err
	}
}

// fillForm adds the form's defaults to a response, and checks it.
func fillForm(form, response json.RawMessage) (json.RawMessage, error) {
	given := slices.DeleteFunc(parseObject(response), func(m member) bool { return string(m.value) == "null" })
	content := given
	for _, field := range parseObject(parseObject(form).get("properties")) {
		if given.get(field.name) == nil {
			content = append(content, member{field.name, parseObject(field.value).get("default")})
		}
	}
	var misfit error
	if response != nil && !isKind(response, '{') {
		misfit = errors.New("it is not an object")
	} else if wanted, err := schema.Compile(form, nil); err == nil { // if the form's schema is broken, let the server check the answer
		misfit = wanted.Check(content.encode())
	}
	if misfit != nil {
		return nil, protocol.Errorf(protocol.CodeInvalidAnswer, "the response does not fit the server's form: %v", misfit).
			WithHint(`Answer with {"approved": true, "response": {...}}, with the fields of the callback's context.requestedSchema.`)
	}
	return content.encode(), nil
}

// sample asks the client's model. The messages are also joined into one prompt, for handlers that read only that.
func (c *call) sample(ctx context.Context, params object) (json.RawMessage, error) {
	if len(blocksOf(params.get("tools"))) > 0 {
		return nil, errors.New("the server asked for sampling with tools, which Fermata does not offer")
	}
	messages := blocksOf(params.get("messages"))
	turns := make([]string, len(messages))
	for i, raw := range messages {
		message := parseObject(raw)
		if turns[i] = textOf(message.get("content")); len(messages) > 1 {
			turns[i] = message.text("role") + ": " + turns[i]
		}
	}
	prompt := strings.Join(turns, "\n\n")
	options := object{{"prompt", codec.MustMarshal(prompt)}, {"source", codec.MustMarshal(c.tool.Namespace)}}
	for _, name := range []string{"systemPrompt", "maxTokens", "temperature", "stopSequences", "modelPreferences", "messages"} {
		options = append(options, member{name, params.get(name)})
	}
	reply, err := c.Ask(ctx, protocol.CallbackLLM, protocol.OperationCall, codec.MustMarshal(protocol.LLMRequest{Prompt: prompt, Options: options.encode()}))
	if err != nil {
		return nil, err
	}
	if !isKind(reply, '"') {
		reply = codec.MustMarshal(string(reply))
	}
	content := object{{"type", []byte(`"text"`)}, {"text", reply}}
	return object{{"role", []byte(`"assistant"`)}, {"content", content.encode()}, {"model", []byte(`"unknown"`)}}.encode(), nil
}
