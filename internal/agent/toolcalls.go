package agent

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/fermata/fermata/internal/catalog/portable"
	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/model"
	"github.com/fermata/fermata/internal/text/shorten"
	"github.com/fermata/fermata/protocol"
	"github.com/fermata/fermata/sandbox"
)

const (
	maxResultBytes = 32 << 10 // of one call's result, as the model sees it
	maxEventBytes  = 1000     // of the arguments, or the output, in an event
	maxHits        = 15       // of a search
	maxDeclared    = 5        // search hits that get a full declaration; the rest are only named
)

// A future waits for the result of a call that has been started.
type future func() (json.RawMessage, error)

// callTools makes all of a turn's calls at once, and returns what the model is told of each.
func (c *conversation) callTools(calls []model.ToolCall) []model.Message {
	futures, events := make([]future, len(calls)), make([]Event, len(calls))
	for i, call := range calls {
		var f function
		if at := slices.IndexFunc(c.Functions, func(f function) bool { return f.Name == call.Name }); at >= 0 {
			f = c.Functions[at]
		}
		events[i] = Event{Kind: EventCall, CallID: call.ID, Tool: cmp.Or(f.Calls, portable.Name(call.Name, "._-"))}
		events[i].Arguments, _ = shorten.JSON(call.Arguments, maxEventBytes)
		c.note(events[i])
		futures[i] = c.start(f, call)
	}
	results := make([]model.Message, len(calls))
	for i, event := range events {
		value, err := futures[i]()
		if err != nil {
			value = failure(err)
		}
		results[i] = model.Message{Role: model.RoleTool, CallID: event.CallID, Text: abridged(value, maxResultBytes), Failed: err != nil}
		event.Kind, event.Output, event.Failed = EventResult, abridged(value, maxEventBytes), err != nil
		c.note(event)
	}
	return results
}

func (c *conversation) start(f function, call model.ToolCall) future {
	switch f.Calls {
	case "":
		return failed(protocol.Errorf(protocol.CodeToolNotFound, "you have no tool %.80q", call.Name).WithHint("Call only the tools that you were given."))
	case callsSearch:
		return c.search(call.Arguments)
	case callsExecute:
		return c.execute(gjson.GetBytes(call.Arguments, "code").Str)
	}
	return c.call(sandbox.OpTool, f.Calls, call.Arguments)
}

func (c *conversation) call(op sandbox.Op, tool string, args json.RawMessage) future {
	number := c.Call(op, tool, args)
	return func() (json.RawMessage, error) { return c.await(number) }
}

func failed(err error) future { return func() (json.RawMessage, error) { return nil, err } }

func (c *conversation) execute(code string) future {
	if strings.TrimSpace(code) == "" || len(code) > protocol.MaxSourceBytes {
		return failed(protocol.Errorf(protocol.CodeInvalidArguments, "code must be a script of at most %d bytes", protocol.MaxSourceBytes))
	}
	script := c.call(journal.OpRun, "", codec.MustMarshal(journal.Program{Code: code}))
	return func() (json.RawMessage, error) {
		value, err := script()
		if cause := protocol.AsError(err, ""); cause != nil && cause.Code != protocol.CodeSyntaxError {
			err = cause.WithHint("%s", strings.TrimSpace(cause.Hint+" The calls that the script had completed are not undone: do not repeat its writes."))
		}
		return value, err
	}
}

// search declares the tools that are named, or else the best for a query.
func (c *conversation) search(arguments json.RawMessage) future {
	var args struct {
		Query string   `json:"query"`
		Names []string `json:"names"`
	}
	if codec.UnmarshalStored(arguments, &args) != nil {
		return failed(protocol.Errorf(protocol.CodeInvalidArguments, "search takes query, a string, or names, a list of strings"))
	}
	if len(args.Names) > 0 {
		return func() (json.RawMessage, error) { return c.declare(args.Names, "") }
	}
	found := c.call("tools.search", "", codec.MustMarshal([]any{protocol.SearchOptions{Query: args.Query, Limit: maxHits}}))
	return func() (json.RawMessage, error) {
		value, err := found()
		if err != nil {
			return nil, err
		}
		var page protocol.ToolPage
		_ = codec.UnmarshalStored(value, &page) // the engine wrote it
		var best []string
		var comments strings.Builder
		for _, source := range page.Sources {
			fmt.Fprintf(&comments, "// The source %s is %s. %q\n", source.Name, source.State, source.Error)
		}
		for _, tool := range page.Tools {
			if len(best) < maxDeclared {
				best = append(best, tool.Name)
			} else {
				fmt.Fprintf(&comments, "// Also, to declare by name: %s %q\n", tool.Name, tool.Description)
			}
		}
		if best == nil {
			return codec.Marshal(comments.String() + "// No tool matches. Try other words, or no query.")
		}
		return c.declare(best, comments.String())
	}
}

func (c *conversation) declare(names []string, comments string) (json.RawMessage, error) {
	value, err := c.call("tools.describe", "", codec.MustMarshal(names))()
	if err != nil {
		return nil, err
	}
	return codec.Marshal(comments + gjson.GetBytes(value, "typescript").Str)
}

// failure is what a model is told of an error, so that it can try another way.
func failure(err error) json.RawMessage {
	return codec.MustMarshal(map[string]any{"error": protocol.AsError(err, protocol.CodeToolFailed)})
}

// abridged returns a value as text of about that many bytes, saying what was left out.
func abridged(value json.RawMessage, bytes int) string {
	if value == nil {
		return "(no result)"
	}
	short, cuts := shorten.JSON(value, bytes)
	if len(short) == len(value) {
		return textOf(value)
	}
	return fmt.Sprintf("%s\n[shortened from %d bytes: %s]", textOf(short), len(value), strings.Join(cuts, "; "))
}

// textOf returns a string's text, and any other value's JSON.
func textOf(value json.RawMessage) string {
	if parsed := gjson.ParseBytes(value); parsed.Type == gjson.String {
		return parsed.Str
	}
	return string(value)
}
