package search

import (
	"math"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"
)

// The weight of each kind of match. An exact match weighs 1.
const (
	initialsWeight = 0.8 // pull request for PR
	synonymWeight  = 0.6
	relatedWeight  = 0.6 // finance for financial
	inNameWeight   = 0.4
	typoWeight     = 0.4
	weakWordWeight = 0.3
)

const (
	maxQueryWords = 128
	minRootBytes  = 4 // the shortest prefix that related words share
)

// A matcher scores documents by the words of one query.
type matcher struct {
	parts    []Part
	visible  int
	capitals []string
	tallies  []tally // of the documents of all parts

	// The documents that match the current word, and their weighted count.
	matched   []int32
	frequency float32
}

// A tally is one document's running score.
type tally struct {
	score, covered float32
	weight, share  float32 // from the document's best match for the current word
}

var matchers = sync.Pool{New: func() any { return new(matcher) }}

func scoreWords(query string, parts []Part, documents int) []float32 {
	m := matchers.Get().(*matcher)
	defer matchers.Put(m)
	*m = matcher{parts: parts, tallies: append(m.tallies[:0], make([]tally, documents)...), matched: m.matched}
	for _, part := range parts {
		for _, visible := range part.Visible {
			if visible {
				m.visible++
			}
		}
	}
	var seen []string
	m.capitals = capitalsIn(query)
	for _, word := range words(query) {
		if term := stem(word); len(seen) < maxQueryWords && !slices.Contains(seen, term) {
			seen = append(seen, term)
			m.scoreWord(word, term)
		}
	}
	scores := make([]float32, documents)
	for i, t := range m.tallies {
		scores[i] = t.score * (1 + t.covered)
	}
	return scores
}

func (m *matcher) scoreWord(word, term string) {
	weight, spelled := float32(1), len(word) == utf8.RuneCountInString(word)
	if weakWords()[word] {
		weight, spelled = weakWordWeight, false
	}
	m.matchTerm(term, 1)
	if initials := strings.TrimSuffix(word, "s"); slices.Contains(m.capitals, initials) {
		m.matchTerm(initialsMark+initials, initialsWeight)
	}
	known := len(m.matched) > 0
	for _, synonym := range synonyms()[term] {
		m.matchTerm(synonym, synonymWeight)
	}
	if spelled && len(term) >= minRootBytes {
		m.matchPrefix(term[:minRootBytes], func(other string) float32 { return relatedWeight * prefixOverlap(term, other) })
		m.matchPrefix(nameTailMark+term, func(string) float32 { return inNameWeight })
	}
	if !known && !weakWords()[word] && utf8.RuneCountInString(word) >= minRootBytes {
		m.matchPrefix(term[:1], func(other string) float32 {
			if oneTypoApart(term, other) || oneTypoApart(word, other) {
				return typoWeight
			}
			return 0
		})
	}
	m.addScores(weight)
}

func (m *matcher) matchTerm(term string, worth float32) {
	for i := range m.parts {
		m.record(&m.parts[i], m.parts[i].Index.find(term), worth)
	}
}

func (m *matcher) matchPrefix(prefix string, worthOf func(term string) float32) {
	for i := range m.parts {
		part := &m.parts[i]
		for at, end := part.Index.withPrefix(prefix); at < end; at++ {
			if worth := worthOf(part.Index.term(at)); worth > 0 {
				m.record(part, part.Index.postingsAt(at), worth)
			}
		}
	}
}

func (m *matcher) record(part *Part, postings []posting, worth float32) {
	visible, tallies, matched := part.Visible, m.tallies[part.first:], m.matched
	for _, p := range postings {
		t := &tallies[p.document]
		if !visible[p.document] || worth*p.weight <= t.weight {
			continue
		}
		if t.weight == 0 {
			matched = append(matched, part.first+p.document)
		}
		t.weight, t.share = worth*p.weight, worth*p.share
	}
	m.frequency += worth * float32(len(matched)-len(m.matched))
	m.matched = matched
}

// addScores adds the matches of a word to the scores. The rarer the word, the more they count.
func (m *matcher) addScores(weight float32) {
	weight *= float32(math.Log(float64(m.visible+1) / (float64(m.frequency) + 0.5)))
	for _, id := range m.matched {
		t := &m.tallies[id]
		*t = tally{score: t.score + weight*t.weight, covered: t.covered + t.share}
	}
	m.matched, m.frequency = m.matched[:0], 0
}

// prefixOverlap returns the fraction of two different stems that is a common prefix, or 0 unless
// that prefix is nearly all of the shorter one.
func prefixOverlap(a, b string) float32 {
	shared, shorter := sharedPrefix(a, b), min(len(a), len(b))
	if a == b || shared < shorter && (shared <= minRootBytes || shared < shorter-2) {
		return 0
	}
	return 2 * float32(shared) / float32(len(a)+len(b))
}

// oneTypoApart reports whether a letter that is missing, extra, wrong or swapped makes a into b.
func oneTypoApart(a, b string) bool {
	if len(a) > len(b) {
		a, b = b, a
	}
	if len(b)-len(a) > 1 || len(b) < minRootBytes {
		return false
	}
	shared := sharedPrefix(a, b)
	a, b = a[shared:], b[shared:]
	if len(a) < len(b) {
		return a == b[1:]
	}
	return a == "" || a[1:] == b[1:] || a[0] == b[1] && a[1] == b[0] && a[2:] == b[2:]
}

func sharedPrefix(a, b string) int {
	n := 0
	for n < len(a) && n < len(b) && a[n] == b[n] {
		n++
	}
	return n
}

// capitalsIn returns the query's two-letter abbreviations, such as PR or PRs, in lower case.
func capitalsIn(query string) (found []string) {
	for _, run := range runs(query) {
		if run = strings.TrimSuffix(run, "s"); len(run) == 2 && run == strings.ToUpper(run) {
			found = append(found, strings.ToLower(run))
		}
	}
	return found
}
