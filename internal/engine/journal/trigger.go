package journal

import "strings"

// A Trigger is what starts a saved script with nobody there.
type Trigger string

// The triggers.
const (
	BySchedule Trigger = "schedule"
	ByHook     Trigger = "hook"
)

// Actor is the caller's Actor in the runs of a script that t starts. No key or user that acts for another has such a name.
func (t Trigger) Actor(script string) string { return string(t) + ":" + script }

// Trigger returns what started the execution, and for which script. Both are empty if a caller did.
func (s *Start) Trigger() (by Trigger, script string) {
	kind, script, _ := strings.Cut(s.Caller.Actor, ":")
	if by = Trigger(kind); by == BySchedule || by == ByHook {
		return by, script
	}
	return "", ""
}
