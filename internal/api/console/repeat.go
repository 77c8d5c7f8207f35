package console

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/fermata/fermata/internal/engine/history"
	"github.com/fermata/fermata/protocol"
)

const (
	// recentRuns is how many executions each search in relatedRuns returns, to compare with a script that is about to run.
	recentRuns      = 10
	maxListedRuns   = 5
	maxListedWrites = 20
)

// A Warning lists what a new run may send again.
type Warning struct {
	Repeats   []Repeat
	More      int
	HasWrites bool
	// Token is sent back to confirm the run. It is a hash of the list, so it confirms only what was shown.
	Token string
	// Continues is the execution that the run would continue, if any.
	Continues string
}

// A Repeat is an earlier execution whose writes a new run may send again.
type Repeat struct {
	*history.Trace
	Writes []*history.Span
	More   int
}

// A newRun is a script that is about to run.
type newRun struct {
	script scriptText
	// If the run continues an execution, these are that execution's script and start time.
	continued scriptText
	since     int64
}

// sentWrites returns the writes that may have taken effect, with those of the executions that trace continues.
func sentWrites(trace *history.Trace) (writes []*history.Span) {
	for _, write := range trace.Inherited {
		writes = append(writes, &history.Span{CallSummary: write})
	}
	for _, span := range trace.Spans {
		if span.IsTool && span.Write && span.Sent {
			writes = append(writes, span)
		}
	}
	return writes
}

// findRepeats lists the earlier writes that config may send again, or returns nil. It assumes that all
// the writes are repeated of any run of the same script, and of the execution that the page shows. For
// other executions it compares their writes with the calls in the script's text.
//
// It also gives config an idempotency key, so that a form which is sent twice at once runs once.
func (v *view) findRepeats(config *protocol.ExecutionConfig) (*Warning, error) {
	warning, run, shown := &Warning{}, newRun{script: readScript(config.Code)}, v.field("shown")
	if config.ResumeFromState != nil {
		continued, err := v.Engine.Trace(v.ctx(), v.caller, config.ResumeFromState.ExecutionID)
		if err != nil || continued.ContinuedBy != "" { // the engine refuses a second continuation
			return nil, err
		}
		warning.Continues, run.since, run.continued = continued.ID, continued.CreatedAt, readScript(continued.Program.Code)
	}
	ids, err := v.relatedRuns(run.script)
	if err != nil {
		return nil, err
	}
	if warning.Continues == "" {
		config.IdempotencyKey = fmt.Sprintf("playground-%x", sha256.Sum256(fmt.Append(nil, ids, v.r.PostForm.Encode())))
	}
	if shown != "" {
		ids = slices.Insert(ids, 0, shown)
	}
	token, seen := sha256.New(), map[string]bool{warning.Continues: true}
	for _, id := range ids {
		repeat, err := v.repeatOf(id, run, id == shown)
		if err != nil && protocol.CodeOf(err) != protocol.CodeNotFound { // NOT_FOUND means that it was just pruned
			return nil, err
		}
		if repeat == nil || seen[repeat.ID] {
			continue
		}
		seen[repeat.ID], warning.HasWrites = true, warning.HasWrites || len(repeat.Writes) > 0
		warning.Repeats = append(warning.Repeats, *repeat)
		fmt.Fprintln(token, repeat.ID, len(repeat.Writes)+repeat.More)
	}
	if len(warning.Repeats) == 0 {
		return nil, nil
	}
	warning.Repeats, warning.More = firstOf(warning.Repeats, maxListedRuns)
	warning.Token = fmt.Sprintf("%.12x", token.Sum(nil))
	return warning, nil
}

func firstOf[T any](all []T, n int) (first []T, more int) {
	return all[:min(len(all), n)], max(len(all)-n, 0)
}

// relatedRuns returns the user's latest executions, and then those that a search finds for the script's calls.
func (v *view) relatedRuns(script scriptText) (ids []string, err error) {
	for _, search := range slices.Insert(script.searches(v.caller.User), 0, protocol.ListParams{User: v.caller.User}) {
		search.Limit = recentRuns
		found, err := v.Engine.List(v.ctx(), v.client(), &search)
		if protocol.CodeOf(err) == protocol.CodeInvalidParams { // the name has no letters to search for
			continue
		} else if err != nil {
			return nil, err
		}
		for _, x := range found.Executions {
			onlyRead := search.Query != "" && x.Status == protocol.StatusSuccess && x.Writes == "" && !x.OutcomeUnknown
			if !onlyRead && !slices.Contains(ids, x.ID) {
				ids = append(ids, x.ID)
			}
		}
	}
	return ids, nil
}

// repeatOf returns what run may repeat of an execution and its continuations, or nil. With whole, every write counts.
func (v *view) repeatOf(id string, run newRun, whole bool) (*Repeat, error) {
	var trace *history.Trace
	same := false
	for ; id != ""; id = trace.ContinuedBy { // the last continuation has the writes of all
		var err error
		if trace, err = v.Engine.Trace(v.ctx(), v.caller, id); err != nil || trace.DryRun {
			return nil, err
		}
		same = same || trace.Program.Code == run.script.code && trace.User == v.caller.User
		whole = whole || same || run.script.mayRerunChild(trace)
	}
	writes := slices.DeleteFunc(sentWrites(trace), func(write *history.Span) bool {
		if trace.CreatedAt < run.since { // older than the continued run, so warn only of writes that the edit adds
			return !run.script.mayMake(write.CallSummary) || run.continued.mayMake(write.CallSummary)
		}
		return !whole && !run.script.mayMake(write.CallSummary)
	})
	if len(writes) == 0 && (!same || trace.Status.Ended()) {
		return nil, nil
	}
	writes, more := firstOf(writes, maxListedWrites)
	return &Repeat{trace, writes, more}, nil
}
