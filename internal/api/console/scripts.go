package console

import (
	"crypto/rand"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/fermata/fermata/protocol"
)

type scriptsPage struct {
	*protocol.ScriptList
	Now int64
	// Once is an idempotency key, so that a double click on Run starts only one execution.
	Once string
}

func (v *view) scripts() error {
	list, err := v.Scripts.List(v.ctx(), v.caller, &protocol.ListScriptsParams{})
	if err != nil {
		return err
	}
	return v.show("scripts", v.frame("scripts", "Scripts"), scriptsPage{list, time.Now().UnixMilli(), rand.Text()})
}

func (v *view) runScript() (err error) {
	config := protocol.ExecutionConfig{
		Code: protocol.CallOf(v.field("name")), IdempotencyKey: v.field("once"), Wait: new(int64(0)), Services: &protocol.ClientServices{HasApproval: true},
	}
	if config.Context, err = v.givenContext(); err != nil {
		return err
	}
	x, err := v.Engine.Execute(v.ctx(), v.client(), &config)
	if err != nil {
		return err
	}
	return v.goTo(v.at("executions/" + x.ID))
}

// changeScript suspends, resumes or removes a saved script.
func (v *view) changeScript() (err error) {
	name, change := v.field("name"), v.field("change")
	switch change {
	case "suspended", "resumed":
		_, err = v.Scripts.Suspend(v.ctx(), v.caller, &protocol.SuspendScriptParams{Name: name, Suspended: change == "suspended"})
	case "removed":
		_, err = v.Scripts.Remove(v.ctx(), v.caller, &protocol.RemoveScriptParams{Name: name})
	default:
		err = invalid("the form names no change")
	}
	if err != nil {
		return err
	}
	return v.goBack(change)
}

type savePage struct {
	ID    string
	Code  []Line
	Allow []protocol.Right
}

// saveScript shows the proposed script and rights on a GET. On a POST it saves the script with the rights that were ticked.
func (v *view) saveScript() error {
	params := protocol.SaveScriptParams{
		ExecutionID: v.r.PathValue("id"), DryRun: v.r.Method != http.MethodPost,
		Name: strings.TrimSpace(v.field("name")), Description: strings.TrimSpace(v.field("description")),
		User: strings.TrimSpace(v.field("user")), Replace: v.field("replace") != "",
	}
	for i := 0; v.r.PostForm.Has("when" + strconv.Itoa(i)); i++ {
		if tool := v.field("allow" + strconv.Itoa(i)); tool != "" {
			params.Allow = append(params.Allow, protocol.Right{Tool: tool, When: strings.TrimSpace(v.field("when" + strconv.Itoa(i)))})
		}
	}
	script, err := v.Scripts.Save(v.ctx(), v.caller, &params)
	if err != nil {
		return err
	}
	if params.DryRun {
		return v.show("save", v.frame("scripts", "Save as a script"), savePage{params.ExecutionID, linesOf(script.Code, 0), script.Allow})
	}
	return v.goTo(v.at("scripts?notice=saved"))
}
