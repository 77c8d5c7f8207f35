// Package saved manages saved scripts, those of the config and those that users add: it lists them with
// their runs, suspends them, and makes one of an execution that worked.
//
// Only an admin gives rights or suspends. The package serves no HTTP, and runs nothing.
package saved

import (
	"cmp"
	"context"
	"net/url"
	"slices"
	"strings"

	"github.com/fermata/fermata/internal/agent/toolbox"
	"github.com/fermata/fermata/internal/engine"
	"github.com/fermata/fermata/internal/schema/spelling"
	"github.com/fermata/fermata/internal/source/configured"
	"github.com/fermata/fermata/internal/source/scripts/trigger"
	"github.com/fermata/fermata/protocol"
)

// Scripts are safe for concurrent use. All fields are required.
type Scripts struct {
	Engine   *engine.Engine
	Sources  *configured.Sources
	Toolbox  *toolbox.Box
	Triggers *trigger.Triggers
}

// List returns the scripts that the caller's key reaches, by name.
func (s *Scripts) List(ctx context.Context, caller protocol.Caller, params *protocol.ListScriptsParams) (*protocol.ScriptList, error) {
	all, err := s.reached(ctx, caller)
	if err != nil {
		return nil, err
	}
	if params.Name != "" {
		i := slices.IndexFunc(all, func(script protocol.SavedScript) bool { return script.Name == params.Name })
		if i < 0 {
			return nil, notFound(params.Name, all)
		}
		all = all[i : i+1]
	}
	var mistakes map[string][]error
	if caller.Can(protocol.PermissionAdmin) {
		mistakes = s.Sources.RightsMistakes()
	}
	for i := range all {
		if err := s.addRuns(ctx, caller, &all[i]); err != nil {
			return nil, err
		}
		for _, mistake := range mistakes[all[i].Name] {
			all[i].Problems = append(all[i].Problems, mistake.Error())
		}
	}
	return &protocol.ScriptList{Scripts: all}, nil
}

func (s *Scripts) reached(ctx context.Context, caller protocol.Caller) (all []protocol.SavedScript, err error) {
	if err := caller.Require(protocol.PermissionExecute); err != nil {
		return nil, err
	}
	own, err := s.Toolbox.Scripts(ctx, caller)
	for _, script := range own {
		all = append(all, describe(script))
	}
	for name, script := range s.Sources.Plan().Scripts() {
		if caller.CanCall(name) {
			all = append(all, protocol.SavedScript{Name: name, Description: script.Description, Allow: script.Rights()})
		}
	}
	slices.SortFunc(all, func(a, b protocol.SavedScript) int { return strings.Compare(a.Name, b.Name) })
	return all, err
}

func describe(script *toolbox.Script) protocol.SavedScript {
	return protocol.SavedScript{Name: script.Tool().FullName(), Description: script.Description, Allow: script.Allow, Removable: true}
}

func notFound(name string, all []protocol.SavedScript) error {
	var names []string
	for _, script := range all {
		names = append(names, script.Name)
	}
	missing := protocol.Errorf(protocol.CodeNotFound, "there is no saved script %.100q", name)
	if near := spelling.Nearest(name, names, 3); len(near) > 0 {
		return missing.WithHint("Did you mean %s?", strings.Join(near, " or "))
	}
	return missing.WithHint("List them with: fermata scripts")
}

// addRuns fills in a listed script's schedule, hook, and next and last runs.
func (s *Scripts) addRuns(ctx context.Context, caller protocol.Caller, listed *protocol.SavedScript) error {
	filter := protocol.ListParams{Script: listed.Name, Limit: 1}
	if listed.Removable { // other users may have scripts of that name
		filter.User = caller.User
	}
	page, err := s.Engine.List(ctx, engine.Client{Caller: caller}, &filter)
	if err != nil {
		return err
	}
	if len(page.Executions) > 0 {
		listed.LastRun = &page.Executions[0]
	}
	script, _ := s.Triggers.Script(listed.Name)
	if script.Schedule == nil && script.Hook == nil {
		return nil
	}
	if script.Hook != nil {
		listed.Hook = protocol.HooksPath + url.PathEscape(listed.Name)
	}
	if listed.Suspended, err = s.Triggers.Suspended(ctx, listed.Name); script.Schedule == nil || err != nil {
		return err
	}
	if listed.Cron, listed.Timezone = script.Schedule.Cron, cmp.Or(script.Schedule.Timezone, "UTC"); !listed.Suspended {
		listed.NextRun, err = s.Triggers.NextRun(ctx, listed.Name, script)
	}
	return err
}

// Suspend stops a script's schedule and hook, or starts them again.
func (s *Scripts) Suspend(ctx context.Context, caller protocol.Caller, params *protocol.SuspendScriptParams) (*protocol.SavedScript, error) {
	if err := caller.Require(protocol.PermissionAdmin); err != nil {
		return nil, err
	}
	script, err := s.find(ctx, caller, params.Name)
	if err != nil {
		return nil, err
	}
	if script.Cron == "" && script.Hook == "" {
		return nil, protocol.Errorf(protocol.CodeConflict, "%s has no schedule and no hook, so only a caller starts it", script.Name).
			WithHint("To stop those too, block it with a policy rule.")
	}
	if err := s.Triggers.Suspend(ctx, caller, script.Name, params.Suspended); err != nil {
		return nil, err
	}
	return s.find(ctx, caller, params.Name)
}

func (s *Scripts) find(ctx context.Context, caller protocol.Caller, name string) (*protocol.SavedScript, error) {
	if name == "" {
		return nil, protocol.Errorf(protocol.CodeInvalidParams, "name is required: that of a saved script, such as desk.nightly")
	}
	list, err := s.List(ctx, caller, &protocol.ListScriptsParams{Name: name})
	if err != nil {
		return nil, err
	}
	return &list.Scripts[0], nil
}
