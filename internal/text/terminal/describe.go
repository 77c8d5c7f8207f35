package terminal

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/fermata/fermata/callbacks"
	"github.com/fermata/fermata/internal/text/shorten"
	"github.com/fermata/fermata/protocol"
)

// Describe lays out all that an approval would allow, however long it is.
func Describe(request protocol.ApprovalRequest) string { return layout{}.approval(request) }

// Summarize is [Describe] with long values cut short. If it cuts any, it says so, and adds
// whole, which tells the reader how to see the rest.
func Summarize(request protocol.ApprovalRequest, whole string) string {
	return layout{limit: callbacks.SummaryBytes, whole: whole}.approval(request)
}

// A layout says how much of each value is shown. The zero value shows all.
type layout struct {
	limit int // bytes
	whole string
}

func (l layout) approval(request protocol.ApprovalRequest) string {
	gate, call := request.Gate, callbacks.CallOf(request)
	if gate == nil {
		return l.text("Script asks", request.Message) + l.value("Context", call.Params)
	}
	text := row("Tool", Line(gate.Tool)) + row("Destination", Line(callbacks.Destination(gate.Tool, gate.Destination))) + row("Reason", gate.Reason)
	if gate.Line > 0 {
		text += row("Script line", fmt.Sprint(gate.Line))
	}
	text += l.text("Impact", call.Metadata.ImpactDescription) + l.value("Arguments", call.Params)
	if gate.Earlier != nil {
		text += l.value("Earlier call", gate.Earlier) + l.text("Differs in", Line(callbacks.Differences(call.Params, gate.Earlier)))
	}
	return text
}

func (l layout) text(label, text string) string {
	if l.limit == 0 || len(text) <= l.limit {
		return row(label, text)
	}
	return row(label, shorten.Bytes(text, l.limit)) + l.shownOnly([]string{fmt.Sprintf("the first %d of %d bytes", l.limit, len(text))})
}

func (l layout) value(label string, value json.RawMessage) string {
	value, leftOut := l.cut(value)
	shown := JSON(value)
	if l.limit > 0 && len(shown) > 4*l.limit { // it is nested so deeply that it is mostly indentation
		shown = inline(value)
	}
	return row(label, shown) + l.shownOnly(leftOut)
}

func (l layout) cut(value json.RawMessage) (json.RawMessage, []string) {
	if l.limit == 0 {
		return value, nil
	}
	return callbacks.Summarize(value, l.limit)
}

func (l layout) shownOnly(notes []string) string {
	if notes == nil {
		return ""
	}
	return row("Cut short", Line(strings.Join(notes, "; ")+". "+l.whole))
}

func row(label, text string) string {
	if text == "" {
		return ""
	}
	return fmt.Sprintf("  %-12s %s\n", label, Indent(text, strings.Repeat(" ", 15)))
}

// DescribeLink returns lines that tell a person how to link an account.
func DescribeLink(link protocol.Link) string {
	scopes := ""
	if len(link.Scopes) > 0 {
		scopes = " (" + Line(strings.Join(link.Scopes, ", ")) + ")"
	}
	text := fmt.Sprintf("To link your account at %s%s, open:\n  %s\n", Line(link.Source), scopes, Line(link.URL))
	if link.UserCode != "" {
		text += "and enter the code " + Line(link.UserCode) + "\n"
	}
	return text
}
