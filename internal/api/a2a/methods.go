package a2a

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"
	"sync"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/fermata/fermata/internal/agent"
	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/source/a2a/a2adata"
	"github.com/fermata/fermata/protocol"
)

const maxIDBytes = 256

func (h *handler) SendMessage(ctx context.Context, request *a2a.SendMessageRequest) (a2a.SendMessageResult, error) {
	blocks := request.Config == nil || !request.Config.ReturnImmediately
	s := &subscription{handler: h, yield: func(a2a.Event) bool { return blocks }}
	if err := s.startOrJoin(ctx, request); err != nil {
		return nil, translate(err)
	}
	return h.task(s.ticket, s.run, s.historyLength), nil
}

func (h *handler) SendStreamingMessage(ctx context.Context, request *a2a.SendMessageRequest) iter.Seq2[a2a.Event, error] {
	return h.stream(func(s *subscription) error { return s.startOrJoin(ctx, request) })
}

func (h *handler) SubscribeToTask(ctx context.Context, request *a2a.SubscribeToTaskRequest) iter.Seq2[a2a.Event, error] {
	return h.stream(func(s *subscription) (err error) {
		if s.ticket, s.run, err = h.lookUp(ctx, request.ID, nil); err != nil {
			return err
		} else if s.run.Status.Ended() {
			return a2a.NewError(a2a.ErrUnsupportedOperation, "the task has ended. GetTask has its result.")
		}
		s.throughPauses = true
		return s.join(ctx)
	})
}

func (h *handler) stream(follow func(*subscription) error) iter.Seq2[a2a.Event, error] {
	return func(yield func(a2a.Event, error) bool) {
		if err := follow(&subscription{handler: h, yield: func(event a2a.Event) bool { return yield(event, nil) }}); err != nil {
			yield(nil, translate(err))
		}
	}
}

func (h *handler) GetTask(ctx context.Context, request *a2a.GetTaskRequest) (*a2a.Task, error) {
	t, run, err := h.lookUp(ctx, request.ID, request.HistoryLength)
	if err != nil {
		return nil, translate(err)
	}
	return h.task(t, run, request.HistoryLength), nil
}

func (h *handler) CancelTask(ctx context.Context, request *a2a.CancelTaskRequest) (*a2a.Task, error) {
	t, run, err := h.lookUp(ctx, request.ID, nil)
	if err == nil {
		run, err = h.Agents.Cancel(ctx, h.caller, t.RunID)
	}
	if err != nil {
		return nil, translate(err)
	}
	if run.Status.Ended() && run.Status != protocol.StatusCancelled {
		return nil, a2a.NewError(a2a.ErrTaskNotCancelable, "the task has ended already")
	}
	return h.task(t, run, nil), nil
}

func (h *handler) lookUp(ctx context.Context, id a2a.TaskID, historyLength *int) (*ticket, *agent.Run, error) {
	if err := h.checkRequest(historyLength); err != nil {
		return nil, nil, err
	}
	return h.find(ctx, id)
}

// checkRequest checks the version and historyLength. With no version header, the method's name decides the version.
func (h *handler) checkRequest(historyLength *int) error {
	if h.version != "" && h.version != "1" && (h.version != "0" || !h.old) {
		return a2a.NewError(a2a.ErrVersionNotSupported, "this agent speaks A2A 1.0 and 0.3, each with its own methods")
	}
	if historyLength != nil && *historyLength < 0 {
		return invalid("historyLength is negative")
	}
	return nil
}

// startOrJoin starts the run of a message, or joins it if the message is a repeat.
func (s *subscription) startOrJoin(ctx context.Context, request *a2a.SendMessageRequest) error {
	config, message := cmp.Or(request.Config, &a2a.SendMessageConfig{}), request.Message
	s.historyLength = config.HistoryLength
	switch err := s.checkRequest(config.HistoryLength); {
	case err != nil:
		return err
	case config.PushConfig != nil:
		return a2a.ErrPushNotificationNotSupported
	case message != nil && message.TaskID != "":
		return s.refuseFollowUp(ctx, message.TaskID)
	}
	asked, content, err := inputOf(message)
	if err != nil {
		return err
	}
	if s.agent.Type != agent.TypeA2A { // a remote agent takes the files as they are
		if asked, err = asked.ForModel(); err != nil {
			return a2a.NewError(a2a.ErrUnsupportedContentType, err.Error())
		}
	}
	fresh := s.newTicket(message, content)
	unlock, err := s.Tickets.Lock(ctx, s.key(fresh.ID))
	if err != nil {
		return err
	}
	unlock = sync.OnceFunc(unlock)
	defer unlock()
	if s.ticket, s.run, err = s.claim(ctx, fresh); err != nil {
		return err
	} else if s.run != nil {
		unlock()
		return s.join(ctx)
	}
	input, err := s.history(ctx, message.ContextID)
	if err != nil {
		return err
	}
	input.Text, input.Files = asked.Text, asked.Files
	return s.start(ctx, input, unlock)
}

// refuseFollowUp rejects a message to an existing task, with advice. A run waits only for people, never for a message.
func (h *handler) refuseFollowUp(ctx context.Context, id a2a.TaskID) error {
	t, run, err := h.find(ctx, id)
	if err != nil {
		return err
	}
	advice := "To go on with the conversation, send its contextId and no taskId."
	if waits(run) {
		advice = h.pause(t, run).Message.Parts[0].Text()
	}
	return a2a.NewError(a2a.ErrUnsupportedOperation, "a task takes no second message. "+advice)
}

// inputOf returns a message's files and its text, with data parts as JSON. content is a canonical form of the message, for
// recognising a repeat even if its keys are in another order.
func inputOf(message *a2a.Message) (input agent.Input, content string, _ error) {
	switch {
	case message == nil:
		return input, "", invalid("message is missing")
	case message.ID == "" || len(message.ID) > maxIDBytes || len(message.ContextID) > maxIDBytes:
		return input, "", invalid("a message needs a messageId, and that and its contextId may be %d bytes each", maxIDBytes)
	case message.Role != a2a.MessageRoleUser:
		return input, "", invalid("message.role must be %s, or user in A2A 0.3", a2a.MessageRoleUser)
	}
	var texts, contents []string
	for _, part := range message.Parts {
		switch given := cmp.Or(part, &a2a.Part{}).Content.(type) {
		case a2a.Text:
			texts, contents = append(texts, string(given)), append(contents, string(given))
		case a2a.Data:
			data := a2adata.Unwrap(given.Value)
			texts, contents = append(texts, string(data)), append(contents, codec.Sorted(data))
		case a2a.Raw, a2a.URL:
			file := agent.File{Name: part.Filename, MimeType: part.MediaType, URL: string(part.URL()), Data: part.Raw()}
			input.Files, contents = append(input.Files, file), append(contents, string(codec.MustMarshal(file)))
		default:
			return input, "", a2a.NewError(a2a.ErrUnsupportedContentType, "a part must have text, data or a file")
		}
	}
	input.Text = strings.Join(texts, "\n")
	if strings.TrimSpace(input.Text) == "" && input.Files == nil {
		return input, "", invalid("message.parts has no text, data or file")
	}
	return input, strings.Join(contents, "\n"), nil
}

func invalid(format string, args ...any) error {
	return a2a.NewError(a2a.ErrInvalidParams, fmt.Sprintf(format, args...))
}

var kinds = map[protocol.Code]error{
	protocol.CodeNotFound:        a2a.ErrTaskNotFound,
	protocol.CodeInvalidParams:   a2a.ErrInvalidParams,
	protocol.CodeTooLarge:        a2a.ErrInvalidParams,
	protocol.CodeUnauthenticated: a2a.ErrUnauthenticated,
	protocol.CodeForbidden:       a2a.ErrUnauthorized,
}

// translate converts a protocol error to the nearest A2A error, and keeps the original code in the details.
func translate(err error) error {
	failure, ours := errors.AsType[*protocol.Error](err)
	if !ours {
		return err
	}
	return a2a.NewError(cmp.Or(kinds[failure.Code], a2a.ErrServerError), failure.Error()).WithErrorInfoMeta(map[string]string{"code": string(failure.Code)})
}

// unsupported has the methods that the card says an agent lacks.
type unsupported struct{}

func (unsupported) GetTaskPushConfig(context.Context, *a2a.GetTaskPushConfigRequest) (*a2a.PushConfig, error) {
	return nil, a2a.ErrPushNotificationNotSupported
}

func (unsupported) ListTaskPushConfigs(context.Context, *a2a.ListTaskPushConfigRequest) (*a2a.ListTaskPushConfigResponse, error) {
	return nil, a2a.ErrPushNotificationNotSupported
}

func (unsupported) CreateTaskPushConfig(context.Context, *a2a.PushConfig) (*a2a.PushConfig, error) {
	return nil, a2a.ErrPushNotificationNotSupported
}

func (unsupported) DeleteTaskPushConfig(context.Context, *a2a.DeleteTaskPushConfigRequest) error {
	return a2a.ErrPushNotificationNotSupported
}

func (unsupported) GetExtendedAgentCard(context.Context, *a2a.GetExtendedAgentCardRequest) (*a2a.AgentCard, error) {
	return nil, a2a.ErrUnsupportedOperation
}
