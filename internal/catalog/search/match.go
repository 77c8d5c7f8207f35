package search

import (
	"math"
	"slices"
	"unicode/utf8"
)

// What a match is worth, where the word itself is worth 1.
const (
	synonymWorth  = 0.6
	relativeWorth = 0.6 // finance for financial
	inNameWorth   = 0.4
	slipWorth     = 0.4
	weakWordWorth = 0.3
)

const (
	maxQueryWords = 128
	minRootBytes  = 4 // the least that relatives have in common
)

// A matcher scores documents by the words of one query. Its slices run through all the parts.
type matcher struct {
	parts   []Part
	visible int
	scores  []float32

	// For the word at hand: each document's best match, and the documents that have one.
	matches []match
	matched []int32
}

type match struct{ worth, score float32 }

func scoreWords(query string, parts []Part, documents int) []float32 {
	m := matcher{parts: parts, scores: make([]float32, documents), matches: make([]match, documents)}
	for _, part := range parts {
		for _, visible := range part.Visible {
			if visible {
				m.visible++
			}
		}
	}
	var seen []string
	for _, word := range words(query) {
		if term := stem(word); len(seen) < maxQueryWords && !slices.Contains(seen, term) {
			seen = append(seen, term)
			m.scoreWord(word, term)
		}
	}
	return m.scores
}

func (m *matcher) scoreWord(word, term string) {
	weight, spelled := float32(1), len(word) == utf8.RuneCountInString(word)
	if weakWords()[word] {
		weight, spelled = weakWordWorth, false
	}
	m.matchTerm(term, 1)
	known := len(m.matched) > 0
	for _, synonym := range synonyms()[term] {
		m.matchTerm(synonym, synonymWorth)
	}
	if spelled && len(term) >= minRootBytes {
		m.matchPrefix(term[:minRootBytes], func(other string) float32 { return relativeWorth * kinship(term, other) })
		m.matchPrefix(nameTailMark+term, func(string) float32 { return inNameWorth })
	}
	if !known && !weakWords()[word] && utf8.RuneCountInString(word) >= minRootBytes {
		m.matchPrefix(term[:1], func(other string) float32 {
			if oneSlipApart(term, other) || oneSlipApart(word, other) {
				return slipWorth
			}
			return 0
		})
	}
	m.settle(weight)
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
	for _, p := range postings {
		if !part.Visible[p.document] {
			continue
		}
		id := part.first + p.document
		best := &m.matches[id]
		if best.worth == 0 {
			m.matched = append(m.matched, id)
		}
		if worth > best.worth {
			best.worth = worth
		}
		if score := worth * p.weight; score > best.score {
			best.score = score
		}
	}
}

// settle adds the matches of a word to the scores. The rarer the word, the more they count.
func (m *matcher) settle(weight float32) {
	frequency := 0.0
	for _, id := range m.matched {
		frequency += float64(m.matches[id].worth)
	}
	weight *= float32(math.Log(1 + (float64(m.visible)-frequency+0.5)/(frequency+0.5)))
	for _, id := range m.matched {
		m.scores[id] += weight * m.matches[id].score
		m.matches[id] = match{}
	}
	m.matched = m.matched[:0]
}

// kinship is the share that two different stems have in common, if one all but starts the other.
func kinship(a, b string) float32 {
	shared, shorter := sharedPrefix(a, b), min(len(a), len(b))
	if a == b || shared < shorter && (shared <= minRootBytes || shared < shorter-2) {
		return 0
	}
	return 2 * float32(shared) / float32(len(a)+len(b))
}

// oneSlipApart reports whether a letter that is missing, extra, wrong or swapped makes a into b.
func oneSlipApart(a, b string) bool {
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
