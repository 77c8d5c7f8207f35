package a2a

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/store/kv"
	"github.com/fermata/fermata/protocol"
)

// threadLife is how long after its last answer a chat can be continued.
const threadLife = 30 * 24 * time.Hour

// A Turn is something that was said in a chat.
type Turn struct {
	Role    string `json:"role"` // user, assistant or system
	Content string `json:"content"`
}

// Chats talk to agents for callers that send a chat's whole history and no A2A ids. If the history ends with the agent's own answer,
// the chat continues in that context, and in that task if the answer was a question. Any other history is sent as text.
type Chats struct{ Threads kv.Bucket }

// Ask sends text to an agent, and returns its answer or question. The answer is also streamed to say.
func (c Chats) Ask(ctx context.Context, a *Agent, call *protocol.Invocation, history []Turn, text string, files []File, say func(string)) (string, error) {
	card, err := a.Card(ctx)
	if err != nil {
		return "", protocol.Errorf(protocol.CodeToolUnreachable, "the agent is down, and was sent nothing: %v", err)
	}
	threads := kv.Table[handle]{Bucket: c.Threads}
	key := func(turns []Turn) string {
		return fmt.Sprintf("%x", sha256.Sum256(codec.MustMarshal([]any{call.Caller.User, a.options.URL, turns})))
	}
	r := request{Text: transcript(history, text)}
	// Take deletes the entry, because after this message the agent's context no longer matches that history.
	switch thread, err := threads.Take(ctx, key(history)); {
	case err != nil:
		return "", err
	case thread != nil:
		r = request{Text: text, TaskID: thread.TaskID, ContextID: thread.ContextID}
	}

	r.Files = files
	f := a.follow(card, call)
	f.say = say
	if err := sendMessage(ctx, f, r); err != nil {
		return "", err
	}
	answer, thread := string(f.redactor.Result([]byte(f.reply().prose()))), f.handle()
	if f.task.Status.State.Terminal() {
		thread.TaskID = ""
	}
	if thread.ContextID != "" || thread.TaskID != "" {
		history = append(slices.Clip(history), Turn{"user", text}, Turn{"assistant", answer})
		// If storing fails, the next message carries the history as text, so the answer is still returned.
		_ = threads.Put(ctx, key(history), &thread, kv.Any, time.Now().Add(threadLife))
	}
	return answer, nil
}

func transcript(history []Turn, text string) string {
	if len(history) == 0 {
		return text
	}
	lines := []string{"The conversation so far:"}
	for _, turn := range history {
		lines = append(lines, turn.Role+": "+turn.Content)
	}
	return strings.Join(append(lines, "", text), "\n")
}

// prose is the reply's text, and whatever else it has as JSON.
func (r reply) prose() string {
	text := r.Text
	if r.Data != nil {
		text += "\n\n" + string(codec.MustMarshal(r.Data))
	}
	if r.Files != nil {
		text += "\n\n" + string(codec.MustMarshal(r.Files))
	}
	if r.State != "completed" {
		text = cmp.Or(text, "The agent's task is "+r.State+".")
	}
	return strings.TrimPrefix(text, "\n\n")
}
