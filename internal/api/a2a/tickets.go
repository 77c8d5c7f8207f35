package a2a

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/fermata/fermata/internal/agent"
	"github.com/fermata/fermata/internal/agent/resource"
	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/store/kv"
	"github.com/fermata/fermata/protocol"
)

const (
	maxHistoryTasks = 50
	maxHistoryBytes = 1 << 20
)

// A ticket ties a task to its run. It is stored before the run starts, so that a message
// starts one at most. Add fields; never change one.
type ticket struct {
	ID        a2a.TaskID `json:"id"`
	ContextID string     `json:"contextId"`
	MessageID string     `json:"messageId"`
	Digest    string     `json:"digest"` // of the input
	CreatedAt time.Time  `json:"createdAt"`
	RunID     string     `json:"runId"`
}

func (t *ticket) TaskInfo() a2a.TaskInfo { return a2a.TaskInfo{TaskID: t.ID, ContextID: t.ContextID} }

func digest(texts ...string) string {
	return fmt.Sprintf("%.12x", sha256.Sum256(codec.MustMarshal(texts)))
}

// newTicket derives the task's id from the message, so a repeated message gets the same id. The id starts with a digest of
// the context, so one stored item can be found by message, by id or by context.
func (h *handler) newTicket(message *a2a.Message, content string) *ticket {
	contextID := cmp.Or(message.ContextID, digest(h.agent.ID, message.ID))
	return &ticket{
		ID: a2a.TaskID(h.contextPrefix(contextID) + digest(message.ID)), ContextID: contextID,
		MessageID: message.ID, Digest: digest(content), CreatedAt: time.Now(), RunID: resource.NewID(),
	}
}

func (h *handler) contextPrefix(contextID string) string { return digest(h.agent.ID, contextID) + "-" }

// key returns a ticket's key. It needs no user in it, since only an agent's owner can reach the agent.
func (h *handler) key(id a2a.TaskID) string { return h.agent.ID + "/" + string(id) }

// prefix returns the key prefix of one context's tickets, or of all the agent's tickets if contextID is empty.
func (h *handler) prefix(contextID string) string {
	if contextID == "" {
		return h.key("")
	}
	return h.key("") + h.contextPrefix(contextID)
}

func (h *handler) expiry(t *ticket) time.Time { return t.CreatedAt.Add(h.Retention).Add(h.Pause) }

// claim stores t if its message is new. Otherwise it returns the message's first ticket, and its run
// if that ever started. The caller must hold the ticket's lock, so that no other request is starting the run.
func (h *handler) claim(ctx context.Context, t *ticket) (*ticket, *agent.Run, error) {
	first, _, err := h.tickets.Get(ctx, h.key(t.ID))
	switch {
	case err != nil:
		return nil, nil, err
	case first == nil:
		return t, nil, h.tickets.Put(kv.ForUser(ctx, h.caller.User), h.key(t.ID), t, kv.Any, h.expiry(t))
	case first.Digest != t.Digest:
		return nil, nil, invalid("this messageId was used for another message. Give each message an id of its own.")
	}
	run, err := h.Agents.Run(ctx, h.caller, first.RunID)
	if protocol.CodeOf(err) == protocol.CodeNotFound && time.Since(first.CreatedAt) < h.Retention { // so it never started
		return first, nil, nil
	}
	return first, run, err
}

// find returns a task's ticket, and its run as it stands.
func (h *handler) find(ctx context.Context, id a2a.TaskID) (*ticket, *agent.Run, error) {
	unknown := a2a.NewError(a2a.ErrTaskNotFound, fmt.Sprintf("this agent has no task %.100q", id))
	if strings.Trim(string(id), "0123456789abcdef-") != "" { // other characters may be invalid in a store key
		return nil, nil, unknown
	}
	t, _, err := h.tickets.Get(ctx, h.key(id))
	if err != nil {
		return nil, nil, err
	} else if t == nil {
		return nil, nil, unknown
	}
	run, err := h.Agents.Run(ctx, h.caller, t.RunID)
	if err == nil {
		h.Agents.AddPlan(ctx, h.caller, run)
	}
	return t, run, err
}

// history returns an input with what was asked and answered in the latest tasks of a context.
func (h *handler) history(ctx context.Context, contextID string) (input agent.Input, _ error) {
	if contextID == "" {
		return input, nil
	}
	tickets, err := h.tickets.List(ctx, h.prefix(contextID))
	if err != nil {
		return input, err
	}
	slices.SortFunc(tickets, func(a, b *ticket) int { return b.CreatedAt.Compare(a.CreatedAt) })
	size := 0
	for _, t := range tickets[:min(len(tickets), maxHistoryTasks)] {
		switch run, err := h.Agents.Run(ctx, h.caller, t.RunID); {
		case protocol.CodeOf(err) == protocol.CodeNotFound: // the run never began, or has been pruned
		case err != nil:
			return input, err
		case run.Status == protocol.StatusSuccess:
			if size += len(run.Input.Text) + len(run.Answer); size > maxHistoryBytes {
				return input, nil
			}
			input.Quoted = append(input.Quoted, run.ExecutionID)
			input.History = slices.Insert(input.History, 0, agent.Message{Role: "user", Content: run.Input.Text}, agent.Message{Role: "assistant", Content: run.Answer})
		}
	}
	return input, nil
}
