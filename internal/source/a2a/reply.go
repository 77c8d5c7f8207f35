package a2a

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/source/a2a/a2adata"
	"github.com/fermata/fermata/protocol"
)

// A handle is a task's state and the ids needed to continue the task.
type handle struct {
	State     string     `json:"state"`
	TaskID    a2a.TaskID `json:"taskId,omitempty"`
	ContextID string     `json:"contextId,omitempty"`
}

// A reply is a task as a script sees it; see outputSchema.
type reply struct {
	handle
	content
	Artifacts []artifact `json:"artifacts,omitempty"`
}

type artifact struct {
	Name string `json:"name,omitempty"`
	content
}

type content struct {
	Text  string `json:"text"`
	Data  any    `json:"data,omitzero"` // a list, if there are several parts of data
	Files []File `json:"files,omitempty"`
}

// A File has a URL or Data.
type File struct {
	Name     string `json:"name,omitempty"`
	MimeType string `json:"mimeType,omitempty"`
	URL      string `json:"url,omitempty"`
	Data     []byte `json:"base64,omitempty"`
}

func (f File) part() *a2a.Part {
	part := &a2a.Part{Content: a2a.Raw(f.Data), Filename: f.Name, MediaType: f.MimeType}
	if f.URL != "" {
		part.Content = a2a.URL(f.URL)
	}
	return part
}

// stateName turns TASK_STATE_INPUT_REQUIRED into input-required.
func stateName(state a2a.TaskState) string {
	if !state.Terminal() && !interrupted(state) {
		return "working"
	}
	return strings.ReplaceAll(strings.ToLower(strings.TrimPrefix(string(state), "TASK_STATE_")), "_", "-")
}

func (f *follower) handle() handle {
	return handle{stateName(f.task.Status.State), f.task.ID, f.task.ContextID}
}

// reply takes its content from a completed task's artifacts, or else from the agent's last message.
func (f *follower) reply() reply {
	r := reply{handle: f.handle()}
	var parts []*a2a.Part
	var texts []string
	for _, a := range f.task.Artifacts {
		r.Artifacts = append(r.Artifacts, artifact{a.Name, contentOf(a.Parts)})
		parts, texts = append(parts, a.Parts...), append(texts, textOf(a.Parts))
	}
	said := cmp.Or(f.task.Status.Message, &a2a.Message{})
	if f.task.Status.State != a2a.TaskStateCompleted || len(parts) == 0 {
		r.content = contentOf(said.Parts)
		return r
	}
	r.content = contentOf(parts)
	r.Text = cmp.Or(strings.Join(slices.DeleteFunc(texts, func(text string) bool { return text == "" }), "\n\n"), messageText(said))
	if len(r.Artifacts) == 1 {
		r.Artifacts = nil // a single artifact would repeat the reply's content
	}
	return r
}

// encode returns the reply with no secret in it.
func (f *follower) encode() (json.RawMessage, error) {
	encoded, err := codec.Marshal(f.reply())
	return f.redactor.Result(encoded), err
}

// failure is nil unless the task has ended without an answer.
func (f *follower) failure() error {
	if state := f.task.Status.State; !state.Terminal() || state == a2a.TaskStateCompleted {
		return nil
	}
	reason := f.redactor.Text(cmp.Or(messageText(f.task.Status.Message), "it gave no reason"))
	failure := protocol.Errorf(protocol.CodeToolFailed, "the agent's task ended as %s: %.500s", f.handle().State, reason)
	failure.Data, _ = f.encode() // the message says enough without it
	return failure
}

func contentOf(parts []*a2a.Part) content {
	c := content{Text: textOf(parts)}
	var data []any
	for _, part := range parts {
		switch {
		case part == nil:
		case part.Data() != nil:
			data = append(data, a2adata.Unwrap(part.Data()))
		case part.URL() != "" || part.Raw() != nil:
			c.Files = append(c.Files, File{part.Filename, part.MediaType, string(part.URL()), part.Raw()})
		}
	}
	if len(data) == 1 {
		c.Data = data[0]
	} else if len(data) > 1 {
		c.Data = data
	}
	return c
}

// textOf joins the parts with no separator, since a stream may split text in the middle of a word.
func textOf(parts []*a2a.Part) string {
	var text strings.Builder
	for _, part := range parts {
		if part != nil {
			text.WriteString(part.Text())
		}
	}
	return text.String()
}

func messageText(message *a2a.Message) string {
	if message == nil {
		return ""
	}
	return textOf(message.Parts)
}
