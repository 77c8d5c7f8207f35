package agent

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"hash"
	"strings"

	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/engine/runner"
	"github.com/fermata/fermata/internal/model"
	"github.com/fermata/fermata/protocol"
	"github.com/fermata/fermata/sandbox"
)

// Stored runs refer to their loop by name. If a change would make a loop's calls or events differ for the same journal,
// add it under a new name, and keep the old loop.
const agentLoop, relayLoop = "agent/1", "relay/1"

// Loops returns the programs that runs are made of.
func (s *Service) Loops() map[string]runner.Loop {
	return map[string]runner.Loop{agentLoop: s.runAgent, relayLoop: relay}
}

// A conversation is a run's state, which a replay rebuilds.
type conversation struct {
	*runner.LoopContext
	snapshot
	request model.Request
	digest  hash.Hash // of all inputs to request; stands for the prompt in the journal
}

func newConversation(loop *runner.LoopContext, input json.RawMessage) (*conversation, error) {
	c := &conversation{LoopContext: loop, digest: sha256.New()}
	c.digest.Write(input)
	return c, codec.UnmarshalStored(input, &c.snapshot)
}

// runAgent is the agent loop: it calls the model, and then its tools, until it asks for no more.
func (s *Service) runAgent(loop *runner.LoopContext, input json.RawMessage) (json.RawMessage, error) {
	c, err := newConversation(loop, input)
	if err != nil {
		return nil, err
	}
	c.open()
	for number, shown := 1, 0; ; number++ {
		reply, err := c.callModel(number, s.modelCall(c.Model, c.request, number, shown))
		if err != nil {
			return nil, err
		}
		if reply.Stop != model.StopTools {
			return c.finalAnswer(reply)
		}
		if number == c.MaxTurns {
			return nil, protocol.Errorf(protocol.CodeLLMCallLimit, "the agent %s had not finished after %d turns", c.Name, number).
				WithHint("Give it a smaller task, or raise agent_config.max_recursion_limit.")
		}
		shown = len(c.request.Messages)
		c.request.Messages = append(append(c.request.Messages, reply.Message), c.callTools(reply.Message.ToolCalls)...)
	}
}

// open builds the first request.
func (c *conversation) open() {
	for _, warning := range c.Warnings {
		c.note(Event{Kind: EventWarning, Text: warning})
	}
	c.request = model.Request{System: c.Instruction, Temperature: c.Model.Temperature, TopP: c.Model.TopP, MaxTokens: c.Model.MaxTokens}
	if c.Model.Tuning != nil {
		c.request.Tuning = *c.Model.Tuning
	}
	if c.request.Schema != nil {
		c.request.System += "\n\nYour final answer must be only JSON, which matches this JSON Schema: " + string(c.request.Schema)
	}
	for _, f := range c.Functions {
		c.request.Tools = append(c.request.Tools, f.Tool)
	}
	for _, message := range c.Input.History {
		switch {
		case strings.TrimSpace(message.Content) == "": // vendors refuse an empty message
		case message.Role == "system":
			c.request.System += "\n\n" + message.Content
		default:
			c.request.Messages = append(c.request.Messages, model.Message{Role: model.Role(message.Role), Text: message.Content})
		}
	}
	asked := model.Message{Role: model.RoleUser, Text: c.Input.Text}
	if strings.TrimSpace(asked.Text) == "" {
		asked.Text = "See the attached files."
	}
	for _, file := range c.Input.Files {
		asked.Files = append(asked.Files, model.File{Name: file.Name, Data: file.Data})
	}
	c.request.Messages = append(c.request.Messages, asked)
}

// modelCall describes one call of the model. If it needs approval, the approver sees the messages from index shown on.
func (s *Service) modelCall(m Model, request model.Request, turn, shown int) runner.ModelCall {
	destination, _ := s.destination(m) // Answer reports the error
	trustedAs := "atp.llm"
	if m.BaseURL != "" || m.KeyName != "" { // policy that trusts the server's model must not cover the caller's own
		trustedAs = source
	}
	return runner.ModelCall{
		Destination: destination, Source: trustedAs,
		Shown: func() json.RawMessage {
			return codec.MustMarshal(map[string]any{"messages": request.Messages[shown:]})
		},
		Answer: func(ctx context.Context, call *protocol.Invocation) (json.RawMessage, error) {
			client, err := s.connect(ctx, m)
			if err != nil {
				return nil, err
			}
			reply, err := client.Stream(ctx, request, tokenStreamer(call, turn))
			if err != nil {
				return nil, err
			}
			return codec.Marshal(reply)
		},
	}
}

func (c *conversation) callModel(number int, with runner.ModelCall) (reply model.Reply, err error) {
	args := codec.MustMarshal(map[string]any{"agent": c.Name, "turn": number, "prompt": hex.EncodeToString(c.digest.Sum(nil))})
	value, err := c.await(c.CallModel(args, with))
	if err == nil {
		err = codec.UnmarshalStored(value, &reply)
	}
	if err == nil {
		c.note(Event{Kind: EventTurn, Turn: number, Text: reply.Message.Text, Usage: reply.Usage})
	}
	return reply, err
}

func (c *conversation) await(call int) (json.RawMessage, error) {
	value, err := c.Await(call)
	c.digest.Write(value)
	c.digest.Write([]byte(protocol.CodeOf(err) + "\n"))
	return value, err
}

// finalAnswer returns the answer in the model's last turn, or an error if it has none.
func (c *conversation) finalAnswer(reply model.Reply) (json.RawMessage, error) {
	switch text := reply.Message.Text; {
	case reply.Stop == model.StopLength && text == "":
		return nil, protocol.Errorf(protocol.CodeCallbackFailed, "the model of %s reached its limit of tokens before it had answered", c.Name).
			WithHint("Raise lm_hyperparameters.max_tokens.")
	case reply.Stop == model.StopRefusal && text == "":
		return nil, protocol.Errorf(protocol.CodeCallbackFailed, "the model of %s refused to answer", c.Name).WithHint("Change the input or the instruction.")
	case reply.Stop == model.StopLength:
		c.note(Event{Kind: EventWarning, Text: "the answer was cut off at the model's limit of tokens"})
	}
	return codec.Marshal(reply.Message.Text)
}

// note journals an event. A client that follows a script sees it as progress.
func (c *conversation) note(event Event) {
	event.Agent = c.Name
	c.Emit(protocol.Event{Progress: &protocol.Progress{Message: event.String()}, Data: codec.MustMarshal(event)})
}

// relay is the run of an A2A agent: one call of its tool.
func relay(loop *runner.LoopContext, input json.RawMessage) (json.RawMessage, error) {
	c, err := newConversation(loop, input)
	if err != nil {
		return nil, err
	}
	value, err := c.await(c.Call(sandbox.OpTool, c.Remote, codec.MustMarshal(c.Input)))
	if err != nil {
		return nil, err
	}
	c.note(Event{Kind: EventTurn, Text: textOf(value)})
	return value, nil
}
