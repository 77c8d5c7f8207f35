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
	// To ignore these would send the model what the client meant to keep from it.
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
	// A client may hang up at a pause and then decide, and the decision may get here first.
	if r.Context().Err() != nil && !detach && !s.paused {
		_, _ = a.service.Cancel(context.WithoutCancel(r.Context()), r.caller, runID) // nobody is left to tell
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

// runForm reads a form as the JSON that it stands for. It adds the text of each file to the input.
// Like [request.fields], it gives back the body's memory.
func (r request) runForm() (fields, error) {
	defer r.Body.Close()
	defer func() { r.MultipartForm, r.PostForm, r.Form = nil, nil, nil }() // it has no temporary file, as all of it fits in memory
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
