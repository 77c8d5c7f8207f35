package console

import (
	"cmp"
	"encoding/json"
	"net/http"
	"net/url"
	"strings"
	"unicode"

	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/engine/history"
	"github.com/fermata/fermata/protocol"
)

const sampleScript = `const { tools } = await atp.tools.list()
console.log("Found", tools.length, "tools")

const answer = await atp.approval.request("List them?")
return answer.approved ? tools.map(t => t.name) : []
`

type playgroundPage struct {
	Code, Context, ClientTools string
	HasModel, ByHand           bool
	Run                        *Run
	// Last is the last real run: Run, or the one that was shown before a dry run.
	Last *history.Trace
	// MayContinue offers to continue Last, and ShouldContinue makes that the main button.
	MayContinue, ShouldContinue bool
	HasWritten                  bool
	// Warning is set if the page asks before it runs the script.
	Warning *Warning
}

func (v *view) playground() error {
	if err := v.caller.Require(protocol.PermissionExecute); err != nil {
		return err
	}
	frame := v.frame("playground", "Playground")
	page, err := v.playgroundAt(&frame, v.query("execution"))
	if err != nil {
		return err
	}
	if name := v.query("tool"); isToolName(name) && page.Run == nil {
		page.Code = "return await api." + name + "({})\n"
	}
	return v.show("playground", frame, page)
}

// playgroundAt builds the playground page, with the execution id if that is not empty.
func (v *view) playgroundAt(frame *Frame, id string) (playgroundPage, error) {
	page := playgroundPage{Code: sampleScript, HasModel: v.Engine.Answers(protocol.CallbackLLM) || v.Engine.Answers(protocol.CallbackEmbedding)}
	if id == "" {
		return page, nil
	}
	run, err := v.runOf(frame, id)
	if err != nil {
		return page, err
	}
	var names []string
	for _, tool := range run.ClientTools {
		names = append(names, tool.FullName())
	}
	for _, card := range run.Cards {
		card.ByHand = true
	}
	page.Run, page.Code, page.Context, page.ClientTools = run, run.Program.Code, string(run.Program.Context), strings.Join(names, ", ")
	last := run.Trace
	if run.DryRun {
		if last, err = v.Engine.Trace(v.ctx(), v.caller, v.query("after")); err != nil {
			return page, nil //nolint:nilerr // there was no earlier run
		}
	}
	page.Last, page.HasWritten = last, len(sentWrites(last)) > 0
	unfinished := last.Status != protocol.StatusSuccess || last.Continues != "" || last.OutcomeUnknown
	page.MayContinue = last.Status.Ended() && last.ContinuedBy == "" && last.User == v.caller.User && (page.HasWritten || last.Continues != "" || unfinished && last.Stats.ToolCalls > 0)
	page.ShouldContinue = page.MayContinue && page.HasWritten && unfinished
	return page, nil
}

// isToolName reports whether name is a plain source.tool, so that a crafted URL cannot put other code in the editor.
func isToolName(name string) bool {
	source, tool, _ := strings.Cut(name, ".")
	return source != "" && tool != "" && !strings.ContainsFunc(source+tool, func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '_' && r != '$'
	})
}

// run starts the script without waiting. That makes the engine store the execution, so any process can serve its page.
func (v *view) run() error {
	if err := v.caller.Require(protocol.PermissionExecute); err != nil {
		return err
	}
	byHand := v.field("byHand") != ""
	config := protocol.ExecutionConfig{Code: v.field("code"), Wait: new(int64(0)), Services: &protocol.ClientServices{
		HasApproval:  true,
		HasLLM:       byHand || !v.Engine.Answers(protocol.CallbackLLM),
		HasEmbedding: byHand || !v.Engine.Answers(protocol.CallbackEmbedding),
	}}
	var err error
	if config.Context, err = v.givenContext(); err != nil {
		return err
	}
	for name := range strings.FieldsSeq(strings.ReplaceAll(v.field("tools"), ",", " ")) {
		tool := protocol.ToolDefinition{Name: name, Metadata: protocol.ToolMetadata{SkipApproval: true}} // a person sees each call anyway
		if source, rest, dotted := strings.Cut(name, "."); dotted {
			tool.Namespace, tool.Name = source, rest
		}
		config.Tools = append(config.Tools, tool)
	}
	config.DryRun = v.r.PostForm.Has("dry") // the field's value names the execution that the run would continue
	accepted, continues, _ := strings.Cut(v.field("repeats"), " ")
	if id := cmp.Or(v.field("continues"), v.field("dry"), continues); id != "" {
		config.ResumeFromState = &protocol.ResumeState{ExecutionID: id}
	}
	if !config.DryRun {
		warning, err := v.findRepeats(&config)
		if err != nil {
			return err
		} else if warning != nil && warning.Token != accepted {
			return v.askToRepeat(warning)
		}
	}
	x, err := v.Engine.Execute(v.ctx(), v.client(), &config)
	if err != nil {
		return err
	}
	next := url.Values{"execution": {x.ID}}
	if shown := v.field("shown"); config.DryRun && shown != "" {
		next.Set("after", shown)
	}
	return v.goTo(v.at("playground?" + next.Encode()))
}

// givenContext returns the form's context as JSON, or nil if the field is empty.
func (v *view) givenContext() (json.RawMessage, error) {
	given := json.RawMessage(strings.TrimSpace(v.field("context")))
	if len(given) == 0 {
		return nil, nil
	} else if !codec.Valid(given) {
		return nil, invalid("the context is not JSON").WithHint(`Write an object, such as {"orderId": 7}.`)
	}
	return given, nil
}

// askToRepeat shows the submitted form again, with a warning about the writes that the run may repeat.
func (v *view) askToRepeat(warning *Warning) error {
	frame := v.frame("playground", "Playground")
	page, err := v.playgroundAt(&frame, v.field("shown"))
	if err != nil {
		return err
	}
	page.Code, page.Context, page.ClientTools = v.field("code"), v.field("context"), v.field("tools")
	page.ByHand, page.Warning = v.field("byHand") != "", warning
	return v.showAs(http.StatusConflict, "playground", frame, page)
}
