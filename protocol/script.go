package protocol

import (
	"encoding/json"
	"strings"
)

// The methods that manage saved scripts. To run one, execute [CallOf] it.
const (
	MethodScriptsList    = "scripts.list"
	MethodScriptsSave    = "scripts.save"
	MethodScriptsRemove  = "scripts.remove"
	MethodScriptsSuspend = "scripts.suspend"
)

// HooksPath is followed by a script's full name in the address of its hook.
const HooksPath = "/hooks/"

// A Right lets a saved script call a tool unasked, even one that its caller may not reach.
type Right struct {
	// Tool is a full name, such as "shop.refund". After the source, * stands for any text.
	Tool string `json:"tool"`
	// When is a condition, as in a policy rule.
	When string `json:"when,omitempty"`
}

func (r Right) String() string {
	if r.When == "" {
		return r.Tool
	}
	return r.Tool + " when " + r.When
}

// CallOf returns a script that calls the tool with that full name, with its context as the arguments.
func CallOf(tool string) string {
	source, name, _ := strings.Cut(tool, ".")
	quote := func(text string) string {
		quoted, _ := json.Marshal(text) // a string always encodes
		return string(quoted)
	}
	return "return await api[" + quote(source) + "][" + quote(name) + "](context)"
}

// A SavedScript is a script that is offered as a tool.
type SavedScript struct {
	Name        string  `json:"name"` // such as desk.nightly
	Description string  `json:"description,omitempty"`
	Allow       []Right `json:"allow,omitempty"`
	// Code is set only by scripts.save. Removable says that it was saved at run time.
	Code      string `json:"code,omitempty"`
	Removable bool   `json:"removable,omitzero"`

	Cron     string `json:"cron,omitempty"`
	Timezone string `json:"timezone,omitempty"`
	// NextRun is in the past while a tick waits for the run before it to end.
	NextRun int64 `json:"nextRun,omitzero"`
	// Hook is the path to which its deliveries are posted.
	Hook string `json:"hook,omitempty"`
	// Suspended says that its schedule and its hook start nothing.
	Suspended bool `json:"suspended,omitzero"`
	// LastRun is the newest execution that called it, of those that the caller may see.
	LastRun *ExecutionSummary `json:"lastRun,omitzero"`
	// Problems are the mistakes in its rights that showed only once a remote source had loaded. They are for admins.
	Problems []string `json:"problems,omitempty"`
}

// ListScriptsParams may narrow scripts.list to the script with that full name.
type ListScriptsParams struct {
	Name string `json:"name,omitempty"`
}

// A ScriptList holds the saved scripts that the caller may run, by name.
type ScriptList struct {
	Scripts []SavedScript `json:"scripts"`
}

// SaveScriptParams turn the script of a successful execution into a tool of the source custom.
type SaveScriptParams struct {
	ExecutionID string `json:"executionId"`
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
	// Allow is for admins.
	Allow []Right `json:"allow,omitempty"`
	// User is whose script it becomes. It is for admins; the default is the caller.
	User string `json:"user,omitempty"`
	// Replace takes the place of a script of that name.
	Replace bool `json:"replace,omitzero"`
	// DryRun saves nothing. Unless Allow is given, the result proposes one: the tools that the execution called.
	DryRun bool `json:"dryRun,omitzero"`
}

// RemoveScriptParams delete a script that was saved at run time.
type RemoveScriptParams struct {
	Name string `json:"name"`
	User string `json:"user,omitempty"` // as in [SaveScriptParams]
}

// SuspendScriptParams stop a script's schedule and hook, or start them again.
type SuspendScriptParams struct {
	Name      string `json:"name"`
	Suspended bool   `json:"suspended"`
}
