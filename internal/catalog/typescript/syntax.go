package typescript

import (
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"
)

// An expression is the text of a type.
type expression struct {
	text     string
	compound bool         // whether it needs brackets to be an operand
	choices  []expression // of a union
}

const indexSignature = "[key: string]: "

var (
	unknown   = expression{text: "unknown"}
	never     = expression{text: "never"}
	null      = expression{text: "null"}
	anyObject = expression{text: "{ " + indexSignature + "unknown }"}
)

func atom(text string) expression { return expression{text: text} }

func (e expression) operand() string {
	if e.compound {
		return "(" + e.text + ")"
	}
	return e.text
}

func (e expression) array() expression { return atom(e.operand() + "[]") }

func union(members ...expression) expression {
	var choices []expression
	var texts []string
	seen := map[string]bool{never.text: true}
	for _, member := range members {
		flat := member.choices
		if flat == nil {
			flat = []expression{member}
		}
		for _, choice := range flat {
			if choice.text == unknown.text {
				return unknown
			}
			if !seen[choice.text] {
				seen[choice.text] = true
				choices, texts = append(choices, choice), append(texts, choice.text)
			}
		}
	}
	switch len(choices) {
	case 0:
		return never
	case 1:
		return choices[0]
	default:
		return expression{text: strings.Join(texts, " | "), compound: true, choices: choices}
	}
}

func intersection(parts []expression) expression {
	parts = slices.DeleteFunc(parts, func(part expression) bool { return part.text == unknown.text })
	isAnyObject := func(part expression) bool { return part.text == anyObject.text || part.text == anyRecord }
	switch specific := slices.DeleteFunc(slices.Clone(parts), isAnyObject); {
	case len(parts) == 0:
		return unknown
	case len(specific) == 0:
		return parts[0]
	case len(specific) == 1:
		return specific[0]
	default:
		texts := make([]string, len(specific))
		for i, part := range specific {
			texts[i] = part.operand()
		}
		return expression{text: strings.Join(texts, " & "), compound: true}
	}
}

// objectType writes members on one line, unless one has a comment.
func objectType(members []string) expression {
	line := strings.Join(members, "; ")
	if line != "" && !strings.Contains(line, "\n") {
		return atom("{ " + line + " }")
	}
	for i := range members {
		members[i] += ";"
	}
	return atom(block(members))
}

func block(lines []string) string {
	if len(lines) == 0 {
		return "{}"
	}
	return "{" + strings.ReplaceAll("\n"+strings.Join(lines, "\n"), "\n", "\n  ") + "\n}"
}

// literal returns the type of one JSON value, or of its kind if that is an array or an object.
func literal(value gjson.Result) expression {
	switch {
	case value.Type == gjson.String:
		return atom(quote(value.Str))
	case value.IsArray():
		return unknown.array()
	case value.IsObject():
		return anyObject
	case jsontext.Value(value.Raw).IsValid():
		return atom(value.Raw)
	default:
		return unknown
	}
}

func quote(text string) string {
	quoted, _ := jsontext.AppendQuote(nil, text) // fails only to say that it replaced invalid UTF-8
	return lineBreaks.Replace(string(quoted))
}

var lineBreaks = strings.NewReplacer("\u2028", `\u2028`, "\u2029", `\u2029`, "\u0085", `\u0085`)

// key returns a member's name, quoted if needed. Unquoted, a method called new would be a constructor.
func key(name string) string {
	odd := func(r rune) bool { return !isAlphanumeric(r) && r != '_' && r != '$' }
	if name == "" || name == "new" || unicode.IsDigit(rune(name[0])) || strings.ContainsFunc(name, odd) {
		return quote(name)
	}
	return name
}

func isAlphanumeric(r rune) bool {
	return r <= unicode.MaxASCII && (unicode.IsLetter(r) || unicode.IsDigit(r))
}

// pascalCase returns a part of an identifier that starts with a capital.
func pascalCase(name, fallback string) string {
	const maxBytes = 60
	var id strings.Builder
	for word := range strings.FieldsFuncSeq(name[:min(len(name), maxBytes)], func(r rune) bool { return !isAlphanumeric(r) }) {
		id.WriteString(strings.ToUpper(word[:1]) + word[1:])
	}
	if id.Len() == 0 || unicode.IsDigit(rune(id.String()[0])) {
		return fallback + id.String()
	}
	return id.String()
}

// These would end a comment, or be read as compiler directives.
var commentBreaks = strings.NewReplacer("*/", `*\/`, "@ts-", "@ ts-")

// comment returns one line of doc comment, or "" if the notes are empty.
func comment(notes ...string) string {
	words := strings.FieldsFunc(strings.ToValidUTF8(strings.Join(notes, " "), " "), func(r rune) bool {
		return unicode.IsSpace(r) || unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)
	})
	if len(words) == 0 {
		return ""
	}
	return "/** " + commentBreaks.Replace(strings.Join(words, " ")) + " */\n"
}

var (
	// markup matches link URLs and simple HTML tags, which cost tokens and tell a model little.
	markup = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`\[([^\[\]]+)\]\((?:https?://|[/#])[^()\s]*\)|</?(?:p|code|a)>|<a href="[^"]*">`)
	})
	headingEnd = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`([\pL\d])\r?\n\r?\n`) })
)

// prose strips markup from a description and shortens it, for a one-line comment.
func prose(text string, limit int) string {
	if strings.ContainsAny(text, "[<") {
		text = markup().ReplaceAllString(text, "$1")
	}
	if text = strings.TrimSpace(text); strings.Contains(text, "\n") {
		text = headingEnd().ReplaceAllString(text, "$1. ")
	}
	return Abridge(text, limit)
}

// Abridge shortens text to about limit bytes, at the end of a sentence or a word if one is near.
func Abridge(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	text = strings.ToValidUTF8(text[:limit], "")
	if end := max(strings.LastIndex(text, ". "), strings.LastIndex(text, ".\n")); end > limit/3 {
		return text[:end+1]
	}
	if end := strings.LastIndexAny(text, " \n"); end > limit/2 {
		text = text[:end]
	}
	return text + "…"
}
