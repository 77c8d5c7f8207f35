package console

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/fermata/fermata/internal/catalog"
	"github.com/fermata/fermata/internal/engine/history"
	"github.com/fermata/fermata/protocol"
)

const (
	// literalToken is a key, a string with no escapes, a number, or other text of a literal.
	literalToken = `(?:[\w$]+|"[^"\\\n]*"|'[^'\\\n]*')\s*:|"([^"\\\n]+)"|'([^'\\\n]+)'|(-?\d[\d.]*)\b|true|false|null|[\s{}\[\],]`
	maxQuery     = 200 // bytes
	maxSearches  = 50
)

var (
	mentionPattern = regexp.MustCompile(`(\bapi\.[\w$]+\.)?([\pL\pN_$]+)(?:\(((?:` + literalToken + `)*)\))?`)
	valuePattern   = regexp.MustCompile(literalToken)
	aliasSuffix    = regexp.MustCompile(`(_[0-9a-f]{4})?_*$`)
	wordStart      = regexp.MustCompile(`(\P{Lu})(\p{Lu})`)
	computedName   = regexp.MustCompile(`\bapi(\.[\w$]+)?(\?\.)?\[`)
)

// A scriptText guesses from a script's text which calls it may make. When in doubt, it assumes that a call is possible.
type scriptText struct {
	code     string
	anyTool  bool // the script computes a tool's name, as in api[x]
	mentions map[string][]mention
	calls    []mention // those of the form api.source.tool, in order
}

// A mention is a word that may name a tool.
type mention struct {
	word   string
	values []string // the argument values, if they are all literals
}

func readScript(code string) scriptText {
	s := scriptText{code: code, anyTool: computedName.MatchString(code), mentions: map[string][]mention{}}
	for _, match := range mentionPattern.FindAllStringSubmatch(code, -1) {
		m := mention{word: wordFor(match[2])}
		for _, token := range valuePattern.FindAllStringSubmatch(match[3], -1) {
			if value := token[1] + token[2] + token[3]; value != "" {
				m.values = append(m.values, value)
			}
		}
		if s.mentions[m.word] = append(s.mentions[m.word], m); match[1] != "" {
			s.calls = append(s.calls, m)
		}
	}
	return s
}

// wordFor normalizes a name, so that a tool's name, such as create-issue, and its alias give the same word.
func wordFor(name string) string { return aliasSuffix.ReplaceAllString(catalog.Alias(name), "") }

// mayMake reports whether the script may make call. It cannot if it never names the tool, or always passes other literals.
func (s scriptText) mayMake(call protocol.CallSummary) bool {
	_, name, _ := strings.Cut(call.Tool, ".")
	arguments := gjson.ParseBytes(call.Arguments)
	return s.anyTool || slices.ContainsFunc(s.mentions[wordFor(name)], func(m mention) bool {
		return !slices.ContainsFunc(m.values, func(value string) bool { return !holds(arguments, value) })
	})
}

// holds reports whether a JSON value contains value at any depth. 5, 5.0 and "5" are equal, as a schema may convert them.
func holds(within gjson.Result, value string) bool {
	if within.Type != gjson.JSON {
		number, err := strconv.ParseFloat(value, 64)
		return within.String() == value || err == nil && within.Float() == number
	}
	for _, member := range within.ForEach {
		if holds(member, value) {
			return true
		}
	}
	return false
}

// mayRerunChild reports whether the script may repeat a call of trace whose child wrote, such as a call of a saved script.
func (s scriptText) mayRerunChild(trace *history.Trace) bool {
	var outer *history.Span
	for _, span := range trace.Spans {
		if span.Depth == 0 {
			outer = span
		} else if outer != nil && span.Write && span.Sent && s.mayMake(outer.CallSummary) {
			return true
		}
	}
	return false
}

// searches find the executions that made the script's calls: anyone's if the values are known, or else the user's own.
func (s scriptText) searches(user string) (searches []protocol.ListParams) {
	for _, call := range s.calls {
		search := protocol.ListParams{Query: wordStart.ReplaceAllString(call.word, "$1 $2"), User: user}
		if exact := search.Query + " " + strings.Join(call.values, " "); len(call.values) > 0 && len(exact) <= maxQuery {
			search = protocol.ListParams{Query: exact}
		}
		if !slices.Contains(searches, search) && len(searches) < maxSearches {
			searches = append(searches, search)
		}
	}
	return searches
}
