package journal

import (
	"errors"

	"github.com/fermata/fermata/protocol"
)

// What a store reports, besides its own failures.
var (
	ErrNotFound = errors.New("no such execution")
	// ErrFenced says that another process has taken the execution.
	ErrFenced = errors.New("the execution has another owner")
	// ErrTaken says that another execution has this Key, or Continues the same one.
	ErrTaken = errors.New("the key is taken")
	// ErrUnconfirmed says that a write may have been made. After any other error, it was not.
	ErrUnconfirmed = errors.New("the write was not confirmed")
)

// TopicDue is the notification topic for an execution with new signals. The detail is its id, or "" to check them all.
const TopicDue = "due"

// A Record is what a store can tell about an execution without reading its entries.
type Record struct {
	protocol.ExecutionSummary
	Key       string // the idempotency key, unique to the user
	Continues string
	Config    ConfigFingerprint
	// WakeAt is when the execution needs an owner: 0 while it runs, or else its next timer or expiry.
	WakeAt int64
	// Fence grows with each new owner, and Length with each entry. A commit must match both.
	Fence  int64
	Length int
	// NeedsPerson says that an approval or a link is open. It is stored for listings, and not read back.
	NeedsPerson bool
	// Owner is the node that owns the execution, or that owned it when it died.
	Owner string
	// Owned says that the owner is another process, and is alive.
	Owned bool
	// HasSignals says that stored signals are waiting for the owner.
	HasSignals bool
}

// A ConfigFingerprint describes the tools and the policy of the process that started an execution.
type ConfigFingerprint struct {
	Name    string            `json:"name"`
	Sources map[string]string `json:"sources"` // name to destination
	// Policy is a digest of the policy's rules. If it is empty, [ConfigFingerprint.Admits] compares neither rules nor modes.
	Policy string `json:"policy,omitempty"`
	// Modes say, for each source, which of its calls ask when no rule decides.
	Modes map[string]string `json:"modes,omitempty"`
}

// Admits reports whether a process with the configuration h may run an execution started under other.
// Equal names are the same configuration, even if its operator has edited it since.
func (h ConfigFingerprint) Admits(other ConfigFingerprint) bool {
	if h.Name == other.Name {
		return true
	}
	known := other.Policy != ""
	for name, destination := range other.Sources {
		if here, ok := h.Sources[name]; !ok || here != destination || known && h.Modes[name] != other.Modes[name] {
			return false
		}
	}
	return !known || h.Policy == other.Policy
}

// A Commit adds entries to a journal of Record.Length entries, creating it if that is 0.
type Commit struct {
	Record  Record
	Entries []Entry
	// Read are the ids of the signals that the entries consume.
	Read []string
	// Routine promises that the stored record differs only in Detail and UpdatedAt, and keeps its owner.
	Routine bool
	// Release gives up ownership.
	Release bool
	// Unhurried lets the commit wait a moment for others to share its fsync.
	Unhurried bool
	// Again repeats a commit that failed with [ErrUnconfirmed]. It succeeds if that one was made.
	Again bool
}

// A Signal is left for an execution's owner by another process.
type Signal struct {
	// ID names the callback or plan that is answered. It is "" to cancel, and random if Source is set. For each ID, only the
	// first signal is kept.
	ID     string          `json:"id"`
	By     string          `json:"by"`
	Actor  string          `json:"actor,omitempty"` // who acted for By
	Answer protocol.Answer `json:"answer,omitzero"`
	// Source, if set, makes Answer apply to every call that waits for By's account at that source.
	Source string      `json:"source,omitempty"`
	Plan   *PlanAnswer `json:"plan,omitzero"` // in place of Answer
}
