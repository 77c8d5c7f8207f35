package saved

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/fermata/fermata/internal/agent/resource"
	"github.com/fermata/fermata/internal/agent/toolbox"
	"github.com/fermata/fermata/internal/auth"
	"github.com/fermata/fermata/internal/engine/history"
	"github.com/fermata/fermata/internal/policy"
	"github.com/fermata/fermata/internal/source/scripts"
	"github.com/fermata/fermata/protocol"
)

const (
	maxRights         = 200
	maxConditionBytes = 4 << 10
)

// Save stores the script of a successful execution as a tool in the source "custom".
func (s *Scripts) Save(ctx context.Context, caller protocol.Caller, params *protocol.SaveScriptParams) (*protocol.SavedScript, error) {
	owner, err := ownerOf(caller, params.User)
	if err != nil {
		return nil, err
	}
	trace, err := s.worked(ctx, caller, params.ExecutionID)
	if err != nil {
		return nil, err
	}
	if err := s.checkRights(ctx, caller, params.Allow); err != nil {
		return nil, err
	}
	script := &toolbox.Script{Code: trace.Program.Code, Allow: params.Allow, Description: cmp.Or(params.Description, "Saved from "+trace.ID+".")}
	if script.Name = shortName(params.Name); !params.DryRun {
		script, err = s.store(ctx, owner, script, params)
	} else if len(params.Allow) == 0 {
		script.Allow = s.propose(trace)
	}
	if err != nil {
		return nil, err
	}
	saved := describe(script)
	saved.Code = script.Code
	return &saved, nil
}

func shortName(name string) string { return strings.TrimPrefix(name, protocol.CustomSource+".") }

// ownerOf returns whose scripts a request is about: the caller's, or those of the user that an admin names.
func ownerOf(caller protocol.Caller, user string) (protocol.Caller, error) {
	switch {
	case user == "" || user == caller.User:
		return caller, caller.Require(protocol.PermissionRegister)
	case !auth.IsName(user):
		return caller, resource.Invalid("user", "is not the name of a user")
	}
	return protocol.Caller{User: user, Permissions: []protocol.Permission{protocol.PermissionExecute}}, caller.Require(protocol.PermissionAdmin)
}

// worked returns an execution whose script has succeeded.
func (s *Scripts) worked(ctx context.Context, caller protocol.Caller, id string) (*history.Trace, error) {
	if id == "" {
		return nil, resource.Invalid("executionId", "is required: that of an execution which succeeded")
	}
	trace, err := s.Engine.Trace(ctx, caller, id)
	switch {
	case err != nil:
		return nil, err
	case trace.DryRun:
		return nil, protocol.Errorf(protocol.CodeConflict, "execution %s was a dry run", id).WithHint("Run the script, and save that execution.")
	case trace.Status != protocol.StatusSuccess:
		return nil, protocol.Errorf(protocol.CodeConflict, "execution %s has the status %s, and only a success can be saved", id, trace.Status)
	case trace.Program.Code == "":
		return nil, protocol.Errorf(protocol.CodeConflict, "execution %s has no script that this key may see", id).
			WithHint("An agent's run has none. Save an execution of a script, with a key that has all its sources.")
	}
	return trace, nil
}

// propose suggests rights: the configured tools that the script called directly, except in calls that never ran.
func (s *Scripts) propose(trace *history.Trace) (rights []protocol.Right) {
	for _, span := range trace.Spans {
		source, _, _ := strings.Cut(span.Tool, ".")
		_, configured := s.Sources.Catalog.Sources()[source]
		right, ran := protocol.Right{Tool: span.Tool}, span.Sent || span.Status == protocol.CallSucceeded
		if span.IsTool && span.Depth == 0 && configured && ran && !slices.Contains(rights, right) {
			rights = append(rights, right)
		}
	}
	return rights
}

func (s *Scripts) checkRights(ctx context.Context, caller protocol.Caller, rights []protocol.Right) error {
	if len(rights) > 0 && !caller.Can(protocol.PermissionAdmin) {
		return protocol.Errorf(protocol.CodeForbidden, "only an admin gives a script rights").WithHint("Save it without allow, or have an admin save it for you.")
	}
	if len(rights) > maxRights || slices.ContainsFunc(rights, func(right protocol.Right) bool { return len(right.Tool)+len(right.When) > maxConditionBytes }) {
		return resource.About("allow", protocol.CodeTooLarge, "may have %d rights, of %d bytes each", maxRights, maxConditionBytes)
	}
	for i, right := range rights {
		err := policy.CheckRight(right)
		if err == nil {
			source, _, _ := strings.Cut(right.Tool, ".")
			s.Sources.Load(ctx, source)
			err = scripts.CheckName(right, s.Sources.Catalog)
		}
		if err != nil {
			return resource.Invalid("allow", "right %d %v", i+1, err)
		}
	}
	return nil
}

func (s *Scripts) store(ctx context.Context, owner protocol.Caller, script *toolbox.Script, params *protocol.SaveScriptParams) (*toolbox.Script, error) {
	if strings.Contains(script.Name, ".") {
		return nil, resource.Invalid("name", "has a dot, but a script that is saved at run time goes in the source %s", protocol.CustomSource).
			WithHint("Give a name such as nightly. To put it in the config, use: fermata scripts save EXECUTION SOURCE.NAME")
	}
	old, err := s.own(ctx, owner, script.Name)
	switch {
	case err != nil:
		return nil, err
	case old == nil:
		return s.Toolbox.AddScript(ctx, owner, *script)
	case !params.Replace:
		return nil, protocol.Errorf(protocol.CodeConflict, "%s exists already", old.Tool().FullName()).WithHint("Choose another name, or replace it.")
	}
	script.Meta, script.Description = old.Meta, cmp.Or(params.Description, old.Description)
	return s.Toolbox.ReplaceScript(ctx, owner, *script, true) // checkRights has made sure that any rights come from an admin
}

// own returns nil if the owner has no such script.
func (s *Scripts) own(ctx context.Context, owner protocol.Caller, name string) (*toolbox.Script, error) {
	all, err := s.Toolbox.Scripts(ctx, owner)
	if i := slices.IndexFunc(all, func(script *toolbox.Script) bool { return script.Name == name }); i >= 0 {
		return all[i], nil
	}
	return nil, err
}

// Remove deletes a script that was saved at run time.
func (s *Scripts) Remove(ctx context.Context, caller protocol.Caller, params *protocol.RemoveScriptParams) (*protocol.SavedScript, error) {
	owner, err := ownerOf(caller, params.User)
	if err != nil {
		return nil, err
	}
	if _, configured := s.Triggers.Script(params.Name); configured && caller.CanCall(params.Name) {
		return nil, protocol.Errorf(protocol.CodeConflict, "%s is in the config", params.Name).WithHint("Remove it there, or suspend it.")
	}
	script, err := s.own(ctx, owner, shortName(params.Name))
	if script == nil {
		return nil, cmp.Or(err, notFound(params.Name, nil))
	}
	_, err = s.Toolbox.DeleteScript(ctx, owner, script.ID)
	return new(describe(script)), err
}
