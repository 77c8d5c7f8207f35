package search

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/blevesearch/snowballstem"
	"github.com/blevesearch/snowballstem/english"
	"golang.org/x/text/unicode/norm"
)

const maxTextBytes = 8 << 10

// maxWordBytes excludes longer words, which are keys or addresses that nobody searches for.
const maxWordBytes = 64

// words returns the words of text in lower case and without accents, less the stop words.
// A compound such as GitHub yields its parts and then itself. Text without spaces yields
// each character and each pair of them.
func words(text string) []string {
	var all []string
	for _, run := range runs(plain(text[:min(len(text), maxTextBytes)])) {
		first, _ := utf8.DecodeRuneInString(run)
		if unspaced(first) {
			all = appendGrams(all, run)
			continue
		}
		parts := splitCompound(run)
		if len(parts) > 1 {
			parts = append(parts, run)
		}
		for _, part := range parts {
			if word := strings.ToLower(part); len(word) <= maxWordBytes && !stopWords()[word] {
				all = append(all, word)
			}
		}
	}
	return all
}

// plain drops accents, and turns ligatures and full-width letters into ordinary ones.
func plain(text string) string {
	if !strings.ContainsFunc(text, func(r rune) bool { return r > unicode.MaxASCII }) {
		return text
	}
	return norm.NFC.String(strings.Map(func(r rune) rune {
		if r >= '\u0300' && r <= '\u036f' { // only these accents: other marks act as letters in their scripts
			return -1
		}
		return r
	}, strings.ReplaceAll(norm.NFKD.String(text), "ß", "ss")))
}

// runs splits text at non-word characters, and where a script without spaces starts or ends.
func runs(text string) []string {
	var all []string
	for field := range strings.FieldsFuncSeq(text, func(r rune) bool { return !inWord(r) }) {
		start, wasUnspaced := 0, false
		for i, r := range field {
			if unspaced(r) != wasUnspaced && i > 0 {
				all, start = append(all, field[start:i]), i
			}
			wasUnspaced = unspaced(r)
		}
		all = append(all, field[start:])
	}
	return all
}

func inWord(r rune) bool {
	return unicode.IsLetter(r) || unicode.IsDigit(r) || r > unicode.MaxASCII && unicode.IsMark(r)
}

// unspaced reports whether r's script has no spaces between words. Korean counts, since it joins particles to words.
func unspaced(r rune) bool {
	return r > unicode.MaxLatin1 && (r == 'ー' ||
		unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul, unicode.Thai, unicode.Lao, unicode.Khmer, unicode.Myanmar))
}

func appendGrams(grams []string, run string) []string {
	previous := -1
	for i, r := range run {
		end := i + utf8.RuneLen(r)
		grams = append(grams, run[i:end])
		if previous >= 0 {
			grams = append(grams, run[previous:end])
		}
		previous = i
	}
	return grams
}

// splitCompound turns parseHTMLPage2 into parse, HTML, Page and 2. A plural such as "URLs" stays one word.
func splitCompound(run string) []string {
	var parts []string
	start, previous := 0, rune(0)
	for i, r := range run {
		rest := run[i+utf8.RuneLen(r):]
		next, _ := utf8.DecodeRuneInString(rest)
		startsWord := unicode.IsUpper(r) && (unicode.IsLower(previous) || unicode.IsLower(next) && rest != "s")
		if i > 0 && (startsWord || unicode.IsDigit(r) != unicode.IsDigit(previous)) {
			parts, start = append(parts, run[start:i]), i
		}
		previous = r
	}
	return append(parts, run[start:])
}

// Spaced returns a name as the words that it is made of.
func Spaced(name string) string {
	var parts []string
	for _, run := range runs(name) {
		parts = append(parts, splitCompound(run)...)
	}
	return strings.Join(parts, " ")
}

// stem returns a word's stem. It keeps the ending -er, since "customer" must not match "custom".
func stem(word string) string {
	if singular := strings.TrimSuffix(word, "s"); strings.HasSuffix(singular, "er") {
		return singular
	}
	env := snowballstem.NewEnv(word)
	english.Stem(env)
	return env.Current()
}

// squeeze normalises a name, so that its spellings compare equal.
func squeeze(name string) string { return strings.ToLower(strings.Join(runs(plain(name)), "")) }
