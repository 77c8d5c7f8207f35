package protocol

import (
	"slices"
	"strings"
)

// A Permission is something that a caller may do.
type Permission string

// The permissions.
const (
	PermissionExecute  Permission = "execute"
	PermissionApprove  Permission = "approve"  // answer the approvals that policy asks for
	PermissionRegister Permission = "register" // add providers, services, agents and tools
	PermissionActAs    Permission = "act-as"   // act for the user that X-User-ID names
	PermissionMonitor  Permission = "monitor"  // read /metrics
	PermissionAdmin    Permission = "admin"    // everything, on every user's executions
)

// Validate refuses a word that is no permission.
func (p Permission) Validate() error {
	if slices.Contains([]Permission{PermissionExecute, PermissionApprove, PermissionRegister, PermissionActAs, PermissionMonitor, PermissionAdmin}, p) {
		return nil
	}
	return Errorf(CodeInvalidParams, "%.40q is not a permission", p).WithHint("Use execute, approve, register, act-as, monitor or admin.")
}

// A Caller is who a request comes from. The zero value may do nothing.
type Caller struct {
	User        string       `json:"user"`
	Permissions []Permission `json:"permissions"`
	Sources     []string     `json:"sources,omitempty"` // empty allows all; "desk.nightly" is one tool
	Session     string       `json:"session,omitempty"`
	Key         string       `json:"key,omitempty"` // the id of the stored API key, if it came with one
	// Actor is set if someone acts for User: it is the id of their stored key, or else their user.
	// For a run that the server started, it is "schedule:" or "hook:" and the script's name.
	Actor string `json:"actor,omitempty"`
}

// Can reports whether the caller has permission p.
func (c Caller) Can(p Permission) bool {
	return slices.Contains(c.Permissions, p) || slices.Contains(c.Permissions, PermissionAdmin)
}

// Require refuses a caller that lacks permission p.
func (c Caller) Require(p Permission) error {
	if c.Can(p) {
		return nil
	}
	return Errorf(CodeForbidden, "user %q lacks the %s permission", c.User, p).WithHint("Use a key that has it.")
}

// CanUse reports whether the caller may see and call a source's tools.
func (c Caller) CanUse(source string) bool {
	return len(c.Sources) == 0 || slices.Contains(c.Sources, source)
}

// CanCall reports whether the caller may see and call the tool with that full name.
func (c Caller) CanCall(tool string) bool {
	source, _, _ := strings.Cut(tool, ".")
	return c.CanUse(source) || slices.Contains(c.Sources, tool)
}

// CanSee reports whether the caller may reach what belongs to user.
func (c Caller) CanSee(user string) bool { return c.User == user || c.Can(PermissionAdmin) }

// ApprovesForOthers reports whether the caller answers every user's approvals, within its sources.
func (c Caller) ApprovesForOthers() bool { return c.Can(PermissionApprove) && c.Can(PermissionActAs) }

// CanReview reports whether the caller may reach the approvals of user, if nothing else.
func (c Caller) CanReview(user string) bool { return c.CanSee(user) || c.ApprovesForOthers() }
