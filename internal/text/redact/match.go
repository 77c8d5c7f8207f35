package redact

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"slices"
	"strings"
	"unicode/utf8"
)

// A pattern is a secret in one encoding.
type pattern struct {
	text   string
	encode func(string) string
}

// patternsOf returns a secret in each encoding: plain, with + for spaces as in a form, in UTF-16, and inside base64.
func patternsOf(secret string) []pattern {
	patterns := []pattern{{secret, plain}, {strings.ReplaceAll(secret, " ", "+"), plain}}
	if len(secret) < MinResultBytes {
		return patterns
	}
	patterns = append(patterns, pattern{wide(secret), wide})
	for _, p := range []pattern{patterns[0], patterns[2]} {
		for _, alphabet := range []*base64.Encoding{base64.StdEncoding, base64.URLEncoding} {
			encode := func(text string) string {
				text = p.encode(text)
				return alphabet.EncodeToString([]byte(text + "\x00\x00"[:(3-len(text)%3)%3]))
			}
			// Base64 writes 3 bytes at a time, and the secret may begin at any of them.
			for skip := range 3 {
				whole := p.text[skip : len(p.text)-(len(p.text)-skip)%3]
				patterns = append(patterns, pattern{alphabet.EncodeToString([]byte(whole)), encode})
			}
		}
	}
	return patterns
}

func plain(text string) string { return text }

// wide puts a zero between characters, which is how ASCII looks in UTF-16 of either byte order.
func wide(text string) string { return strings.Join(strings.Split(text, ""), "\x00") }

// The matcher indexes short substrings (grams) of each pattern. Any match of MinResultBytes includes a
// gram that starts at a multiple of stride, so only those positions are looked up.
const (
	gramBytes = 4
	stride    = MinResultBytes - gramBytes + 1
)

// A matcher finds patterns, also where some of their characters are escaped.
type matcher struct {
	short  []*pattern                    // patterns too short for grams
	filter [1 << 16 / 64]uint64          // a Bloom filter of the keys of grams
	grams  map[uint32][]position         // each pattern's grams at its first stride offsets
	runes  [utf8.RuneSelf + 1][]position // the characters in each pattern's first MinResultBytes; the last slot is all non-ASCII
}

type position struct {
	*pattern
	offset int
}

type match struct {
	*pattern
	start, end int
}

// newMatcher returns nil, which finds nothing, if no secret has minBytes.
func newMatcher(secrets []string, minBytes int) *matcher {
	var patterns []pattern
	for _, secret := range secrets {
		if len(secret) >= minBytes {
			patterns = append(patterns, patternsOf(secret)...)
		}
	}
	if len(patterns) == 0 {
		return nil
	}
	slices.SortStableFunc(patterns, func(a, b pattern) int { return strings.Compare(a.text, b.text) })
	m := &matcher{grams: map[uint32][]position{}}
	for _, p := range slices.CompactFunc(patterns, func(a, b pattern) bool { return a.text == b.text }) {
		m.add(&p)
	}
	return m
}

func (m *matcher) add(p *pattern) {
	for offset, r := range p.text {
		if offset < MinResultBytes {
			i := min(r, utf8.RuneSelf)
			m.runes[i] = append(m.runes[i], position{p, offset})
		}
	}
	if len(p.text) < MinResultBytes {
		m.short = append(m.short, p)
		return
	}
	for offset := range stride {
		gram := binary.LittleEndian.Uint32([]byte(p.text[offset : offset+gramBytes]))
		m.grams[gram] = append(m.grams[gram], position{p, offset})
		m.filter[hash(gram)/64] |= 1 << (hash(gram) % 64)
	}
}

func hash(gram uint32) uint32 { return gram * 2654435761 >> 16 }

// find returns the matches in no order. They may overlap.
func (m *matcher) find(text []byte) []match {
	if m == nil {
		return nil
	}
	s := search{text: text, steps: stepsPerByte*len(text) + 1<<16}
	m.tryGrams(&s)
	m.tryEscapes(&s)
	for _, p := range m.short {
		for at := index(text, 0, p.text); at >= 0; at = index(text, at+1, p.text) {
			s.try(p, at)
		}
	}
	if s.steps < 0 {
		return []match{{&pattern{encode: plain}, 0, len(text)}}
	}
	return s.found
}

// tryGrams finds the patterns whose first MinResultBytes have no escape.
func (m *matcher) tryGrams(s *search) {
	for text, at := s.text, 0; at+gramBytes <= len(text); at += stride {
		gram := binary.LittleEndian.Uint32(text[at:])
		if h := hash(gram); m.filter[h/64]&(1<<(h%64)) != 0 {
			s.tryAround(at, m.grams[gram])
		}
	}
}

// tryEscapes finds the patterns with an early escape, by trying each escape in the text as a pattern's first.
func (m *matcher) tryEscapes(s *search) {
	for _, lead := range []byte(`\%&`) {
		for at := 0; ; at++ {
			skipped := bytes.IndexByte(s.text[at:], lead)
			if skipped < 0 {
				break
			}
			at += skipped
			for r := range readings(s.text[at:]) {
				s.tryAround(at, m.runes[min(r, utf8.RuneSelf)])
			}
		}
	}
}

// The search is bounded, because a user could supply both a secret and a server that endlessly almost
// repeats it. A text that takes more steps than this per byte is redacted whole.
const stepsPerByte = 16

// A search is the state of one [matcher.find].
type search struct {
	text  []byte
	found []match
	steps int // the steps that are left
}

// tryAround tries each position's pattern, aligned so that the position is at at, if the text before matches literally.
func (s *search) tryAround(at int, positions []position) {
	for _, p := range positions {
		if start := at - p.offset; start >= 0 && hasPrefix(s.text[start:], p.text[:p.offset]) {
			s.try(p.pattern, start)
		}
	}
}

// try adds the longest match of p at start, if there is one.
func (s *search) try(p *pattern, start int) {
	ends, next := append(make([]int, 0, 8), start), make([]int, 0, 8) // where each way of reading p so far ends
	for rest := p.text; rest != ""; {
		want, width := utf8.DecodeRuneInString(rest)
		for _, end := range ends {
			if hasPrefix(s.text[end:], rest[:width]) {
				next = append(next, end+width)
			}
			for r, size := range readings(s.text[end:]) {
				if r == want {
					next = append(next, end+size)
				}
			}
		}
		if s.steps -= len(next); len(next) == 0 || s.steps < 0 {
			return
		}
		slices.Sort(next)
		ends, next, rest = slices.Compact(next), ends[:0], rest[width:]
	}
	s.found = append(s.found, match{p, start, ends[len(ends)-1]})
}

func hasPrefix(text []byte, prefix string) bool {
	return len(text) >= len(prefix) && string(text[:len(prefix)]) == prefix
}

// index is where part next occurs in text, at or after from, or -1.
func index(text []byte, from int, part string) int {
	if at := bytes.Index(text[from:], []byte(part)); at >= 0 {
		return from + at
	}
	return -1
}
