package typescript

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/fermata/fermata/protocol"
)

const (
	ellipsis  = "…"
	anyRecord = "object"

	maxSketchDepth = 6
	envelopeFields = 5 // an object this small, such as a page of items, is only a wrapper
	maxSketchTypes = 3 // a union of more types is written as unknown
)

// A sketchDetail says how much of a type is written in place.
type sketchDetail struct {
	fields                [3]int // the most fields shown of an object, by nesting level
	choices, commentBytes int
}

// These go from the barest to the fullest.
var (
	inputSketches = []sketchDetail{
		{[3]int{4}, 4, 0}, {[3]int{8}, 6, 0}, {[3]int{14}, 6, 0}, {[3]int{24}, 8, 0}, {[3]int{60}, 8, 0}, {[3]int{60, 4}, 12, 0},
		{[3]int{60, 12}, 12, 0}, {[3]int{60, 12, 4}, 12, 50}, {[3]int{60, 20, 8}, 20, 100}, {[3]int{100, 40, 20}, 40, 240},
	}
	outputSketches = []sketchDetail{
		{[3]int{}, 2, 0}, {[3]int{4}, 3, 0}, {[3]int{8}, 3, 0}, {[3]int{12}, 4, 0}, {[3]int{16}, 4, 0}, {[3]int{22}, 4, 0}, {[3]int{30}, 4, 0},
		{[3]int{30, 2}, 4, 0}, {[3]int{45, 2}, 6, 0}, {[3]int{100, 2}, 6, 0}, {[3]int{100, 4}, 8, 0}, {[3]int{100, 10}, 8, 0}, {[3]int{100, 30, 10}, 20, 0},
	}
)

// A sketch is a type on one line, with every definition that it reaches written in place.
type sketch struct {
	sketchDetail
	text string
	said []string // the comments already written, which are not repeated

	ofInput    bool
	level      int // the nesting level, not counting wrappers
	fieldsLeft int // bounds the work, since inlined types can grow exponentially
	open       []*definition
}

// Sketch writes the type of a result in about budget bytes, in the short form of a [Brief].
func Sketch(schema json.RawMessage, budget int) string {
	return fit(newLibrary(Source{}).root("", schema), outputSketches, budget, nil).text
}

// fit returns the fullest sketch within budget, or else the barest. It omits the comments that are already in said.
func fit(root *definition, details []sketchDetail, budget int, said []string) (best *sketch) {
	for _, detail := range details {
		s := &sketch{sketchDetail: detail, said: slices.Clone(said), ofInput: root.isInput, fieldsLeft: max(budget/2, 100)}
		if s.text = s.inPlace(root, position{}, 0).text; best != nil && (len(s.text) > budget || s.fieldsLeft < 0) {
			break
		}
		best = s
	}
	return best
}

func (s *sketch) inPlace(d *definition, at position, nesting int) expression {
	if slices.Contains(s.open, d) {
		return atom(ellipsis)
	}
	s.open = append(s.open, d)
	defer func() { s.open = s.open[:len(s.open)-1] }()
	w := writer{definition: d, detail: detail{choices: s.choices}, refer: s.inPlace, nesting: nesting, sketch: s}
	return w.typeOf(d.schema, at)
}

func (w *writer) sketchObject(k keywords, fields []field, at position) expression {
	s, inside := w.sketch, position{depth: at.depth + 1}
	if s.ofInput && at.depth == 0 {
		// The legend explains these once for all tools.
		fields = slices.DeleteFunc(fields, func(f field) bool { return f.key == protocol.Selection || f.key == "$variables" })
	}
	if len(fields) == 0 {
		return w.sketchRecord(k, inside)
	}
	room := 0
	if s.level < len(s.fields) && at.depth < maxSketchDepth && s.fieldsLeft >= 0 {
		room = s.fields[s.level]
	}
	if room == 0 {
		return atom("{" + ellipsis + "}")
	}
	if len(fields) > envelopeFields || s.level > 0 {
		s.level++
		defer func() { s.level-- }()
	}
	kept := s.choose(fields, room)
	s.fieldsLeft -= len(kept)
	var members []string
	for _, f := range kept {
		members = append(members, w.sketchField(f, inside))
	}
	if len(kept) < len(fields) {
		members = append(members, ellipsis)
	}
	return atom("{" + strings.Join(members, ", ") + "}")
}

// sketchRecord writes an object that names no fields.
func (w *writer) sketchRecord(k keywords, inside position) expression {
	switch values := w.typeOf(k["additionalProperties"], inside); values.text {
	case never.text:
		return atom("{}")
	case unknown.text:
		return atom(anyRecord)
	default:
		return atom("Record<string, " + values.text + ">")
	}
}

// choose keeps the fields that matter most, and every required argument.
func (s *sketch) choose(fields []field, room int) []field {
	if len(fields) <= room {
		return fields
	}
	slices.SortStableFunc(fields, func(a, b field) int { return s.rank(a) - s.rank(b) })
	for s.ofInput && room < len(fields) && fields[room].required {
		room++
	}
	return fields[:room]
}

// identifying lists the fields that most often identify a thing, so a sketch keeps them first.
var identifying = []string{"id", "login", "name", "title", "number", "key", "state", "status", "email"}

// rank is lowest for the fields to keep. The many links of some results are the first to go.
func (s *sketch) rank(f field) int {
	name := strings.ToLower(f.key)
	switch at := slices.Index(identifying, name); {
	case s.ofInput && f.required:
		return -1
	case at >= 0:
		return at
	case !s.ofInput && strings.HasSuffix(name, "url") && name != "url" && name != "html_url":
		return len(identifying) + 1
	}
	return len(identifying)
}

func (w *writer) sketchField(f field, at position) string {
	name, value := f.key, w.typeOf(f.schema, at)
	present := slices.DeleteFunc(slices.Clone(value.choices), func(e expression) bool { return e.text == null.text })
	optional := len(present) < len(value.choices)
	if w.sketch.ofInput {
		optional = !f.required
	}
	if optional {
		if name += "?"; len(present) > 0 {
			value = union(present...)
		}
	}
	switch {
	case w.sketch.ofInput:
		return name + ": " + value.text + w.sketchComment(f)
	case value.text == "string":
		return name
	}
	return name + ": " + value.text
}

// sketchComment is empty for a description that was said before, or that only repeats the field's name.
func (w *writer) sketchComment(f field) string {
	const fewWords = 4
	s, k := w.sketch, keywordsOf(f.schema)
	if s.commentBytes == 0 || s.level > 1 {
		return ""
	}
	note := strings.TrimSuffix(prose(k["description"].Str, s.commentBytes), ".")
	if slices.Contains(s.said, note) || len(strings.Fields(note)) <= fewWords && strings.Contains(strings.ToLower(note), strings.ToLower(f.key)) {
		note = ""
	}
	s.said = append(s.said, note)
	if value := cmp.Or(k["default"].Raw, "null"); value != "null" && value != "false" && len(value) < s.commentBytes {
		note += " @default " + value
	}
	if text := comment(note); text != "" {
		return " /*" + strings.TrimSuffix(strings.TrimPrefix(text, "/**"), "\n")
	}
	return ""
}
