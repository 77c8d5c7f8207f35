package webhook

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/fermata/fermata/callbacks"
	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/observe/audit"
	"github.com/fermata/fermata/internal/text/terminal"
	"github.com/fermata/fermata/protocol"
)

const (
	maxListed = 20  // callbacks in one message
	maxQuoted = 300 // characters of each quoted text
)

var mattermostPath = regexp.MustCompile(`/hooks/[a-z0-9]{26}$`)

// WantsTextOnly reports whether address is a chat service that must be sent only the text member. Google Chat refuses
// unknown members, and Mattermost reads "type" as the type of its post.
func WantsTextOnly(address *url.URL) bool {
	return strings.EqualFold(address.Hostname(), "chat.googleapis.com") || mattermostPath.MatchString(address.Path)
}

type message struct {
	Type      string `json:"type"`
	Timestamp string `json:"timestamp"`
	Text      string `json:"text"` // all that a chat shows
	Data      any    `json:"data"`
}

// subject is what the data of every message has.
type subject struct {
	ExecutionID string `json:"executionId"`
	User        string `json:"user"`
	URL         string `json:"url,omitempty"`
}

type failure struct {
	subject
	Script  string          `json:"script"`
	Trigger journal.Trigger `json:"trigger"`
	Code    protocol.Code   `json:"code"`
	Error   string          `json:"error"`
}

type data struct {
	subject
	Count     int       `json:"count"`
	Callbacks []waiting `json:"callbacks"`
	Plan      *planned  `json:"plan,omitzero"`
}

// planned describes a plan. It omits the plan's id, since the message may not show every call that the id would approve.
type planned struct {
	Count    int            `json:"count"` // of the calls that need approval
	Tools    map[string]int `json:"tools"` // the same, by tool
	Complete bool           `json:"complete"`
	Calls    []plannedCall  `json:"calls"` // the first of them
}

type plannedCall struct {
	N         int             `json:"n"`
	Tool      string          `json:"tool"`
	Arguments json.RawMessage `json:"arguments,omitzero"`
}

// waiting describes an open callback. It omits an account link's URL, which only its user may see.
type waiting struct {
	ID        string                `json:"id"`
	Type      protocol.CallbackType `json:"type"`
	Title     string                `json:"title"`
	Tool      string                `json:"tool,omitempty"`
	Reason    string                `json:"reason,omitempty"`
	Arguments json.RawMessage       `json:"arguments,omitzero"`
	ExpiresAt int64                 `json:"expiresAt"`
}

func (s *Sender) compose(n *notice, user string, open []protocol.Callback, plan *protocol.Plan) []byte {
	open = onePerAccount(open)
	kind, d := "approval.requested", data{subject: s.subjectOf(n, user), Count: len(open)}
	if open[0].Type == protocol.CallbackOAuth {
		kind = "link.requested"
	}
	for _, callback := range open[:min(len(open), maxListed)] {
		d.Callbacks = append(d.Callbacks, describe(callback, s.options.Arguments))
	}
	if plan == nil {
		return s.encode(kind, n, d.callbacksText()+d.link(), d)
	}
	d.Plan = describePlan(plan, s.options.Arguments)
	return s.encode(kind, n, d.planText()+d.link(), d)
}

func (s *Sender) composeFailure(n *notice, run *protocol.Execution) []byte {
	f := failure{s.subjectOf(n, run.User), n.Script, n.Trigger, run.ErrorInfo.Code, terminal.Shorten(audit.RedactText(run.ErrorInfo.Message), maxQuoted)}
	return s.encode("run.failed", n, fmt.Sprintf("%s, started by its %s, has failed: %s", quote(f.Script), f.Trigger, quote(f.Error))+f.link(), f)
}

func (s *Sender) subjectOf(n *notice, user string) subject {
	return subject{n.ExecutionID, user, s.options.PageURL(n.ExecutionID)}
}

func (s *Sender) encode(kind string, n *notice, text string, data any) []byte {
	if s.options.TextOnly {
		return codec.MustMarshal(map[string]string{"text": text})
	}
	return codec.MustMarshal(message{kind, time.UnixMilli(n.AskedAt).UTC().Format(time.RFC3339), text, data})
}

// onePerAccount keeps the first of the callbacks that wait for the same account.
func onePerAccount(open []protocol.Callback) []protocol.Callback {
	seen := map[string]bool{}
	return slices.DeleteFunc(slices.Clone(open), func(callback protocol.Callback) bool {
		if callback.Type != protocol.CallbackOAuth {
			return false
		}
		source := callbacks.Payload[protocol.Link](callback.Payload).Source
		repeated := seen[source]
		seen[source] = true
		return repeated
	})
}

func describe(callback protocol.Callback, withArguments bool) waiting {
	title := callbacks.Question{Type: callback.Type, Operation: callback.Operation, Payload: callback.Payload}.Title()
	w := waiting{ID: callback.ID, Type: callback.Type, Title: terminal.Shorten(audit.RedactText(title), maxQuoted), ExpiresAt: callback.ExpiresAt}
	var request protocol.ApprovalRequest
	if callback.Type != protocol.CallbackApproval || codec.UnmarshalStored(callback.Payload, &request) != nil {
		return w
	}
	if gate := request.Gate; gate != nil {
		w.Tool, w.Reason = gate.Tool, gate.Reason
	}
	if arguments := callbacks.CallOf(request).Params; withArguments && arguments != nil {
		w.Arguments = audit.Redact(arguments)
	}
	return w
}

func describePlan(plan *protocol.Plan, withArguments bool) *planned {
	p := &planned{Tools: map[string]int{}, Complete: plan.Complete}
	for _, call := range plan.Calls {
		if call.Decision != protocol.DecisionAsk {
			continue
		}
		p.Tools[call.Tool]++
		if p.Count++; p.Count > maxListed {
			continue
		}
		listed := plannedCall{N: call.N, Tool: call.Tool}
		if withArguments {
			listed.Arguments = audit.Redact(call.Arguments)
		}
		p.Calls = append(p.Calls, listed)
	}
	return p
}

// link is the last line of a text.
func (s subject) link() string {
	return "\n" + cmp.Or(s.URL, "fermata executions show "+s.ExecutionID)
}

func (d data) planText() string {
	var counts []string
	for _, tool := range slices.Sorted(maps.Keys(d.Plan.Tools)) {
		counts = append(counts, fmt.Sprintf("%d × %s", d.Plan.Tools[tool], tool))
	}
	text := fmt.Sprintf("A script of %s is waiting for approval of %d calls: %s", quote(d.User), d.Plan.Count, quote(strings.Join(counts, ", ")))
	if first := d.Plan.Calls[0]; first.Arguments != nil {
		text += ", starting with " + quote(first.Tool) + quoteArguments(first.Arguments)
	}
	if !d.Plan.Complete {
		text += ". More may follow."
	}
	return text
}

func (d data) callbacksText() string {
	first := d.Callbacks[0]
	text := fmt.Sprintf("A script of %s is waiting: %s", quote(d.User), quote(first.Title))
	if first.Tool == "" && first.Type == protocol.CallbackApproval { // so that it cannot pass for policy's own question
		text = fmt.Sprintf("A script of %s asks, in its own words: %s", quote(d.User), quote(first.Title))
	}
	if first.Arguments != nil {
		text += quoteArguments(first.Arguments)
	}
	if d.Count > 1 {
		text += fmt.Sprintf(", and %d more", d.Count-1)
	}
	return text
}

func quoteArguments(arguments json.RawMessage) string {
	summary, leftOut := callbacks.Summarize(arguments, maxQuoted)
	if leftOut != nil {
		return " " + quote(string(summary)) + " (cut short)"
	}
	return " " + quote(string(summary))
}

// quote makes text a code span, so that chats do not read it as Markdown. Chats escape in different ways, and some find
// mentions and links even in code, so the characters for those are replaced with look-alikes.
func quote(text string) string {
	inert := strings.NewReplacer("`", "'", "<", "‹", ">", "›", "&", "＆", "@", "＠", "://", ":∕∕", `\`, "＼")
	return "`" + inert.Replace(terminal.Shorten(text, maxQuoted)) + "`"
}
