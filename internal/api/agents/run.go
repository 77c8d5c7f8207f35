package agents

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"mime/multipart"

	"github.com/fermata/fermata/internal/agent"
	"github.com/fermata/fermata/internal/agent/resource"
	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/text/textfile"
)

// A runBody asks for a run.
type runBody struct {
	Input   string          `json:"input"`
	History []agent.Message `json:"chat_history"`
	// Detach lets the run outlive its stream.
	Detach bool `json:"detach"`
	// These are rejected, since ignoring them could send the model data that the client meant to keep from it.
	PIIMapping    unread `json:"pii_mapping" unsupported:"Mask the input before you send it."`
	PII           unread `json:"enable_pii" unsupported:"Mask the input before you send it."`
	RuntimeConfig unread `json:"runtime_config" unsupported:"Put the settings in the agent."`

	Stream unread `json:"stream"`
}

func (a agentRoutes) run(r request) error {
	given, err := r.fieldsOr(r.runForm)
	if err != nil {
		return err
	}
	var body runBody
	if _, err := r.decodeOver(nil, given, &body); err != nil {
		return err
	}
	id, runID, detach := r.id(), resource.NewID(), body.Detach // so that the body need not stay in memory
	s := a.newStream(r, id, runID)
	s.ignored = *r.ignored
	run, err := a.service.Start(r.Context(), r.caller, id, runID, agent.Input{Text: body.Input, History: body.History}, s.onEvent)
	// Cancel the run if the client hung up, unless it has paused: a client may hang up at a pause and decide separately.
	if r.Context().Err() != nil && !detach && !s.paused {
		_, _ = a.service.Cancel(context.WithoutCancel(r.Context()), r.caller, runID) // no client is left to hear of an error
	}
	return s.end(run, err)
}

func (a agentRoutes) followRun(r request) error {
	run, err := a.findRun(r)
	if err != nil {
		return err
	}
	s := a.newStream(r, run.AgentID, run.ID)
	return s.end(a.service.Follow(r.Context(), r.caller, run.ID, s.onEvent))
}

// runForm converts a multipart form to the equivalent JSON fields, adding each file's text to the input. Like
// [request.fields], it releases the body's memory budget.
func (r request) runForm() (fields, error) {
	defer r.Body.Close()
	defer func() { r.MultipartForm, r.PostForm, r.Form = nil, nil, nil }() // no temporary files to remove: the form fits in memory
	if err := r.ParseMultipartForm(maxBodyBytes); err != nil {
		return nil, unreadable(err)
	}
	given := fields{}
	for name, values := range r.MultipartForm.Value {
		if given[name] = []byte(cmp.Or(values[0], "null")); !codec.Valid(given[name]) {
			given[name] = codec.MustMarshal(values[0])
		}
	}
	for name := range r.MultipartForm.File {
		given[name] = []byte("true")
	}
	input := cmp.Or(r.PostFormValue("input"), r.PostFormValue("message"))
	for _, file := range r.MultipartForm.File["files"] {
		text, err := runAttachment(file)
		if err != nil {
			return nil, resource.Invalid("files", "%.80q: %v", file.Filename, err).WithHint("An agent reads only text files.")
		}
		input += fmt.Sprintf("\n\nThe attached file %q:\n%s", file.Filename, text)
	}
	given["input"], given["message"], given["files"] = codec.MustMarshal(input), nil, nil
	return given, nil
}

func runAttachment(header *multipart.FileHeader) ([]byte, error) {
	file, err := header.Open()
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(file)
	if err != nil {
		return nil, err
	}
	return textfile.Decode(data)
}
