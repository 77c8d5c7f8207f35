package state

import (
	"maps"
	"slices"

	"github.com/fermata/fermata/internal/engine/journal"
)

// A Fork is a copy of the state that affects future calls: inherited results, unknown outcomes and answered plans.
// Looking ahead consumes the copy, so the real state is unchanged.
type Fork struct {
	past  State
	plans []map[string][]bool // for each answered plan, whether its free rows are denied, by key
}

// An Outlook is what a [Fork] already knows about a future call.
type Outlook struct {
	Reused           *journal.Result // from the execution that this one continues
	Approved, Denied bool            // by an earlier plan
	// Repeats and Earlier are from [State.MayRepeat].
	Repeats string
	Earlier []byte
}

// Fork returns a copy that another goroutine may use.
func (s *State) Fork() *Fork {
	r := s.Reusable
	r.claimed, r.byKey, r.writes = slices.Clone(r.claimed), maps.Clone(r.byKey), maps.Clone(r.writes)
	f := &Fork{past: State{Start: s.Start, Restores: s.Restores, Reusable: r, unknown: maps.Clone(s.unknown)}}
	for _, p := range s.plans {
		free := map[string][]bool{}
		for key, rows := range p.free {
			for _, row := range rows {
				if row.denied || row.approved() && row.covers() && p.restores == s.Restores {
					free[key] = append(free[key], row.denied)
				}
			}
		}
		f.plans = append(f.plans, free)
	}
	return f
}

// Make returns the outlook for a call, as if the script had made it.
func (f *Fork) Make(scope *journal.Scope, request journal.Request) (outlook Outlook) {
	request.Matches = f.past.Reusable.Match(scope, request)
	f.past.Reusable.claim(request.Matches)
	c := &Call{Request: request}
	outlook.Reused = f.past.Reusable.Result(c)
	outlook.Repeats, outlook.Earlier = f.past.MayRepeat(c)
	for _, free := range f.plans {
		if key := c.key(); len(free[key]) > 0 {
			outlook.Denied = outlook.Denied || free[key][0]
			outlook.Approved, free[key] = !outlook.Denied, free[key][1:]
		}
	}
	return outlook
}
