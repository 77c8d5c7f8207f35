package agents

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"mime"
	"mime/multipart"

	"github.com/fermata/fermata/internal/agent"
	"github.com/fermata/fermata/internal/agent/resource"
	"github.com/fermata/fermata/internal/textfile"
)

// A runBody asks for a run.
type runBody struct {
	Input   string          `json:"input"`
	History []agent.Message `json:"chat_history"`
	// Detach lets the run outlive its stream.
	Detach bool `json:"detach"`
	// To ignore these would send the model what the client meant to keep from it.
	PIIMapping    object `json:"pii_mapping"`
	RuntimeConfig object `json:"runtime_config"`
}

func (a agentRoutes) run(r request) error {
	id, err := r.id("id")
	if err != nil {
		return err
	}
	body, err := r.readRun()
	if err != nil {
		return err
	}
	runID := resource.NewID()
	s := newStream(r.w, id, runID)
	run, err := a.service.Start(r.Context(), r.caller, id, runID, agent.Input{Text: body.Input, History: body.History}, s.relay)
	// A client may hang up at a pause and then decide, and the decision may get here first.
	if r.Context().Err() != nil && !body.Detach && !s.paused {
		_, _ = a.service.Cancel(context.WithoutCancel(r.Context()), r.caller, runID) // nobody is left to tell
	}
	return s.end(run, err)
}

func (a agentRoutes) followRun(r request) error {
	run, err := a.findRun(r)
	if err != nil {
		return err
	}
	s := newStream(r.w, run.AgentID, run.ID)
	return s.end(a.service.Follow(r.Context(), r.caller, run.ID, s.relay))
}

func (r request) readRun() (body runBody, err error) {
	if kind, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); kind == "multipart/form-data" {
		err = r.readRunForm(&body)
	} else {
		err = r.decode(&body)
	}
	switch {
	case err != nil:
	case len(body.PIIMapping) > 0:
		err = resource.Invalid("pii_mapping", "is not supported").WithHint("Mask the input before you send it.")
	case len(body.RuntimeConfig) > 0:
		err = resource.Invalid("runtime_config", "is not supported").WithHint("Put the settings in the agent.")
	}
	return body, err
}

// readRunForm adds the text of each file to the input.
func (r request) readRunForm(body *runBody) error {
	if err := r.ParseMultipartForm(maxBodyBytes); err != nil {
		return unreadable(err)
	}
	body.Input = cmp.Or(r.PostFormValue("input"), r.PostFormValue("message"))
	for name, into := range (object{"chat_history": &body.History, "detach": &body.Detach, "pii_mapping": &body.PIIMapping, "runtime_config": &body.RuntimeConfig}) {
		if err := decodeAt(name, []byte(cmp.Or(r.PostFormValue(name), "null")), into); err != nil {
			return err
		}
	}
	for _, file := range r.MultipartForm.File["files"] {
		text, err := runAttachment(file)
		if err != nil {
			return resource.Invalid("files", "%.80q: %v", file.Filename, err).WithHint("An agent reads only text files.")
		}
		body.Input += fmt.Sprintf("\n\nThe attached file %q:\n%s", file.Filename, text)
	}
	return nil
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
