package ranking

import (
	"hash/maphash"
	"math/bits"
	"slices"
	"strings"
	"unicode"
)

// minWordBytes leaves out words such as "of", which say nothing.
const minWordBytes = 3

// lower trims texts and makes them lower case, and leaves out the blank.
func lower(texts []string) []string {
	lowered := make([]string, 0, len(texts))
	for _, text := range texts {
		if text = strings.ToLower(strings.TrimSpace(text)); text != "" {
			lowered = append(lowered, text)
		}
	}
	return lowered
}

// A key is the hash of a text. A search is bound by memory access, and comparing keys follows no pointer.
type key uint64

var seed = maphash.MakeSeed()

func keyOf(text string) key { return key(maphash.String(seed, text)) }

// keysOf returns the keys of texts, in ascending order.
func keysOf(texts []string) []key {
	keys := make([]key, len(texts))
	for i, text := range texts {
		keys[i] = keyOf(text)
	}
	slices.Sort(keys)
	return keys
}

// pack moves lists next to each other in memory, so that a search has fewer cache misses.
func pack[T any](lists ...*[]T) {
	size := 0
	for _, list := range lists {
		size += len(*list)
	}
	all := make([]T, 0, size)
	for _, list := range lists {
		all = append(all, *list...)
		*list = all[len(all)-len(*list):]
	}
}

func separatesWords(r rune) bool {
	return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !unicode.IsMark(r)
}

// split returns the distinct words of texts.
func split(texts ...string) []string {
	words := make([]string, 0, 4*len(texts))
	for _, text := range texts {
		for word := range strings.FieldsFuncSeq(strings.ToLower(text), separatesWords) {
			if len(word) >= minWordBytes {
				words = append(words, word)
			}
		}
	}
	slices.Sort(words)
	return slices.Compact(words)
}

// A word holds its trigrams as a 128-bit hash set, so that comparing two words takes a few instructions.
type word struct {
	text     string
	initial  byte
	trigrams [2]uint64
}

func newWords(texts ...string) []word {
	distinct := split(texts...)
	words := make([]word, len(distinct))
	for i, text := range distinct {
		words[i].text, words[i].initial = text, text[0]
		for at := range len(text) - 2 {
			const golden = 0x9E3779B1
			bit := (uint32(text[at]) | uint32(text[at+1])<<8 | uint32(text[at+2])<<16) * golden >> 25
			words[i].trigrams[bit/64] |= 1 << (bit % 64)
		}
	}
	return words
}

func (w *word) contains(part *word) bool {
	return part.trigrams[0]&^w.trigrams[0]|part.trigrams[1]&^w.trigrams[1] == 0 && strings.Contains(w.text, part.text)
}

// likeness is the share of their trigrams that two words have in common.
func (w *word) likeness(other *word) float64 {
	a, b := w.trigrams, other.trigrams
	return float64(bits.OnesCount64(a[0]&b[0])+bits.OnesCount64(a[1]&b[1])) / float64(bits.OnesCount64(a[0]|b[0])+bits.OnesCount64(a[1]|b[1]))
}

// coverage is the share of the asked words that contain an offered one, or are contained in one.
func coverage(asked, offered []word) float64 {
	if len(asked) == 0 {
		return 1
	}
	covered := 0
	for i := range asked {
		for j := range offered {
			if asked[i].contains(&offered[j]) || offered[j].contains(&asked[i]) {
				covered++
				break
			}
		}
	}
	return float64(covered) / float64(len(asked))
}

// overlap is the share of the asked words that are offered. Ten matching words give the full score.
func overlap(asked, offered []key) float64 {
	const enough = 10
	if len(asked) == 0 {
		return neutral
	}
	shared, next := 0, 0
	for _, word := range asked {
		for next < len(offered) && offered[next] < word {
			next++
		}
		if next < len(offered) && offered[next] == word {
			shared++
		}
	}
	return min(float64(shared)/float64(min(len(asked), enough)), 1)
}

// An intent is a name such as food.restaurant.search.
type intent struct {
	whole, domain, field key // hashes of food.restaurant.search, food, and food.restaurant
	words                []word
}

func newIntents(texts []string) []intent {
	intents := make([]intent, 0, len(texts))
	for _, text := range lower(texts) {
		domain, rest, _ := strings.Cut(text, ".")
		second, _, _ := strings.Cut(rest, ".")
		intents = append(intents, intent{keyOf(text), keyOf(domain), keyOf(domain + "." + second), newWords(text)})
	}
	return intents
}

// kinship scores the most similar pair of intents, and reports whether any pair is about the same thing.
func kinship(asked, offered []intent) (value float64, akin bool) {
	// Intents that share only a verb such as "search" score below akinValue. A typo scores above akinLikeness.
	const akinValue, akinLikeness = 0.25, 0.45
	if len(asked) == 0 {
		return neutral, false
	}
	for i := range asked {
		for j := range offered {
			a, b := &asked[i], &offered[j]
			switch {
			case a.whole == b.whole:
				return 1, true
			case a.field == b.field:
				value = max(value, 0.6)
			case a.domain == b.domain:
				value = max(value, 0.3)
			}
			shared, likeness := compareWords(a.words, b.words)
			value, akin = max(value, 0.85*min(shared+0.3*likeness, 1)), akin || likeness >= akinLikeness
		}
	}
	return value, akin || value >= akinValue
}

// compareWords returns the share of words in common, and the likeness of the closest two that differ.
func compareWords(a, b []word) (shared, likeness float64) {
	common := 0
	for i := range a {
		for j := range b {
			x, y := &a[i], &b[j]
			switch {
			case x.initial != y.initial: // skip: short words have so few trigrams that hashes collide by chance
			case x.trigrams == y.trigrams && x.text == y.text:
				common++
			default:
				likeness = max(likeness, x.likeness(y))
			}
		}
	}
	return float64(common) / float64(max(len(a)+len(b)-common, 1)), likeness
}
