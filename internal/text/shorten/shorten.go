// Package shorten fits a JSON value or a text into a given size by leaving parts of it out.
//
// What remains of JSON is valid and of the same shape, with its keys in order and its numbers
// as they were written. Nothing is added to it but "…" at the end of a string that was
// cut; the rest is said in notes. The package knows nothing of MCP or executions.
package shorten

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/fermata/fermata/internal/codec"
)

const (
	// MinBudget has room for a value of any kind, with nothing in it.
	MinBudget = 16
	// MaxNoteBytes bounds the notes about one value, taken together.
	MaxNoteBytes = 600

	minItems     = 8  // the fewest items of an array to keep, even if each must be cut
	previewItems = 4  // minItems for a preview; after commas, three fit
	minValue     = 64 // the fewest bytes worth keeping of a member or an item
	maxDepth     = 32 // bounds how often the same bytes are scanned
	maxPathBytes = 80
	ellipsis     = "…"
	moreCuts     = "and more"
)

// JSON returns value, which must be valid, in at most budget bytes or [MinBudget], with a
// note for each place where it was cut. Siblings share the room evenly, so a small member
// survives beside a large one.
func JSON(value []byte, budget int) (short []byte, notes []string) {
	return writer{items: minItems}.shorten(value, budget, "")
}

// Readable is [JSON] for a person. Of base64 that has to be cut, it keeps only the start.
func Readable(value []byte, budget int) (short []byte, notes []string) {
	return writer{items: minItems, cutsBase64: true}.shorten(value, budget, "")
}

// Preview is [JSON] for a small budget, which it spends on fewer items. The paths in its notes start with name.
func Preview(value []byte, budget int, name string) (short []byte, notes []string) {
	return writer{items: previewItems}.shorten(value, budget, name)
}

func (w writer) shorten(value []byte, budget int, name string) (short []byte, notes []string) {
	if len(value) <= budget {
		return value, nil
	}
	w.value(gjson.ParseBytes(value), max(budget, MinBudget), place{path: name})
	return w.out, w.notes
}

// A place is a path such as rows[].title, which is the same for all the items of an array.
type place struct {
	path  string
	depth int
}

func (p place) inside(key gjson.Result) place {
	if key.Type != gjson.String {
		return place{p.path + "[]", p.depth + 1}
	}
	return place{strings.TrimPrefix(p.path+"."+prefix(key.Str, maxPathBytes), "."), p.depth + 1}
}

type writer struct {
	items      int // the fewest items of an array to keep
	cutsBase64 bool
	out        []byte
	notes      []string
	noted      []string // the paths that already have a note
}

func (w *writer) value(value gjson.Result, room int, at place) {
	switch {
	case len(value.Raw) <= room:
		w.out = append(w.out, value.Raw...)
	case value.Type == gjson.JSON:
		w.container(value, room, at)
	case value.Type == gjson.String:
		w.text(value.Str, room, at)
	default:
		w.out = append(w.out, "null"...)
		w.note(at, "a number of %d digits, shown as null", len(value.Raw))
	}
}

var base64Start = regexp.MustCompile(`^(data:[^,]{0,100},)?[A-Za-z0-9+/_-]{256}`)

func (w *writer) text(whole string, room int, at place) {
	if w.cutsBase64 && base64Start.MatchString(whole) {
		room = min(room, minValue)
	}
	kept := prefix(whole, room-len(`""`+ellipsis))
	quoted := codec.MustMarshal(kept + ellipsis)
	for len(quoted) > room { // escaping made it longer
		kept = prefix(kept, len(kept)*room/len(quoted))
		quoted = codec.MustMarshal(kept + ellipsis)
	}
	w.out = append(w.out, quoted...)
	w.note(at, "the first %d of %d characters", utf8.RuneCountInString(kept), utf8.RuneCountInString(whole))
}

// container keeps every key of an object if it can. Otherwise, and for an array, it keeps the first few children in some
// detail rather than many with none.
func (w *writer) container(whole gjson.Result, room int, at place) {
	if room -= len("[]"); at.depth == maxDepth {
		room = 0
	}
	var kept children
	unit := "items"
	if whole.IsObject() {
		kept, unit = firstChildren(whole, room, MinBudget), "keys"
	}
	if whole.IsArray() || len(kept.values) < kept.total {
		kept = firstChildren(whole, room, max(room/w.items, minValue))
	}
	if len(kept.values) < kept.total {
		w.note(at, "the first %d of %d %s", len(kept.values), kept.total, unit)
	}

	share := evenShare(kept.values, kept.room)
	w.out = append(w.out, whole.Raw[0])
	for i, value := range kept.values {
		if i > 0 {
			w.out = append(w.out, ',')
		}
		if whole.IsObject() {
			w.out = append(append(w.out, kept.keys[i].Raw...), ':')
		}
		w.value(value, share, at.inside(kept.keys[i]))
	}
	w.out = append(w.out, whole.Raw[0]+2) // in ASCII each closing bracket is two after its opening one
}

// children are the first members of an object, or items of an array.
type children struct {
	keys, values []gjson.Result
	total        int // including the children that were left out
	room         int // for the values, after keys and punctuation
}

// firstChildren takes the leading children for as long as each can have least bytes, or its full size if that is smaller.
func firstChildren(whole gjson.Result, room, least int) children {
	kept, needed := children{room: room}, 0
	for key, value := range whole.ForEach {
		if kept.total++; kept.total > len(kept.values)+1 {
			continue
		}
		punctuation, wanted := len(","), min(len(value.Raw), least)
		if whole.IsObject() {
			punctuation += len(key.Raw) + len(":")
		}
		if kept.total == 1 {
			wanted = min(wanted, max(kept.room-punctuation, MinBudget)) // keep at least part of the first child
		}
		if needed+punctuation+wanted <= kept.room {
			kept.keys, kept.values = append(kept.keys, key), append(kept.values, value)
			kept.room, needed = kept.room-punctuation, needed+wanted
		}
	}
	return kept
}

// evenShare returns the most that each value may take, after sharing out the room that the smaller ones do not need.
func evenShare(values []gjson.Result, room int) int {
	sizes := make([]int, len(values))
	for i, value := range values {
		sizes[i] = len(value.Raw)
	}
	slices.Sort(sizes)
	for i, size := range sizes {
		if share := room / (len(sizes) - i); size > share {
			return share
		}
		room -= size
	}
	return math.MaxInt
}

func (w *writer) note(at place, format string, args ...any) {
	if slices.Contains(w.noted, at.path) || slices.Contains(w.notes, moreCuts) {
		return
	}
	note := fmt.Sprintf(format, args...)
	if at.path != "" {
		note = prefix(at.path, maxPathBytes) + ": " + note
	}
	if len(codec.MustMarshal(append(w.notes, note, moreCuts))) > MaxNoteBytes {
		note = moreCuts
	}
	w.noted, w.notes = append(w.noted, at.path), append(w.notes, note)
}

// prefix returns at most limit bytes of text, ending between characters.
func prefix(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	for limit > 0 && !utf8.RuneStart(text[limit]) {
		limit--
	}
	return text[:limit]
}

// Bytes cuts a text that is longer than limit bytes between two characters, and marks the cut with "…".
func Bytes(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + ellipsis
}

// Runes is [Bytes] with a limit in characters.
func Runes(text string, limit int) string {
	for i := range text {
		if limit--; limit < 0 {
			return text[:i] + ellipsis
		}
	}
	return text
}
