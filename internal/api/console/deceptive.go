package console

import (
	"iter"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

// deceptive yields each invisible character in text, with its offset, unless it is normal in that position (see
// [belongs]). Such characters can hide data, or reorder what is shown.
func deceptive(text string) iter.Seq2[int, rune] {
	return func(yield func(int, rune) bool) {
		before, flagEnd := rune(0), 0
		for at, r := range text {
			if r == blackFlag {
				flagEnd = at + len(regionFlag.FindString(text[at:]))
			}
			if at >= flagEnd && unseen(r) {
				after, _ := utf8.DecodeRuneInString(text[at+utf8.RuneLen(r):])
				if !belongs(before, r, after) && !yield(at, r) {
					return
				}
			}
			before = r
		}
	}
}

const (
	blackFlag    = '\U0001f3f4'
	brailleBlank = '\u2800'
	keycap       = '\u20e3'
	emojiStyle   = '\ufe0f'
)

// regionFlag matches the flags of England, Scotland and Wales. Any other run of tags is hidden text.
var regionFlag = regexp.MustCompile("^\U0001f3f4\U000e0067\U000e0062" +
	"(\U000e0065\U000e006e\U000e0067|\U000e0073\U000e0063\U000e0074|\U000e0077\U000e006c\U000e0073)\U000e007f")

// unseen reports whether r would leave no mark, pass for a space, or reorder what is around it.
func unseen(r rune) bool {
	if r < unicode.MaxASCII {
		return r < ' ' && r != '\n' && r != '\t'
	}
	return !unicode.IsPrint(r) && !pictograph(r) || r == brailleBlank || unicode.In(r, unicode.Other_Default_Ignorable_Code_Point, unicode.Variation_Selector)
}

// belongs reports whether the invisible character r is normal between before and after.
func belongs(before, r, after rune) bool {
	switch r {
	case '\r':
		return after == '\n'
	case '\u00a0', '\u2002', '\u2003', '\u2007', '\u2009', '\u202f', '\u3000': // spaces that show, as in 12 345 €
		return !asciiLetter(before) || !asciiLetter(after)
	case '\u200c', '\u200d': // joiners
		return joins(before) && (joins(after) || after == ' ') || r == '\u200d' && (emoji(before) || before == emojiStyle) && emoji(after)
	case '\u200e', '\u200f', '\u061c': // marks of direction
		return rightToLeft(before) || rightToLeft(after)
	case '\ufe0e', emojiStyle:
		return emoji(before) || after == keycap && strings.ContainsRune("0123456789#*", before)
	}
	return unicode.Is(unicode.Variation_Selector, r) && unicode.Is(unicode.Han, before)
}

func asciiLetter(r rune) bool { return r < unicode.MaxASCII && unicode.IsLetter(r) }

// pictograph tests by Unicode block, so it covers emoji that are newer than Go's tables.
func pictograph(r rune) bool { return r >= 0x1f300 && r <= 0x1faff }

func emoji(r rune) bool {
	return pictograph(r) || r > unicode.MaxASCII && r != brailleBlank && unicode.IsSymbol(r) || strings.ContainsRune("‼⁉ℹ〰〽", r)
}

// joins reports whether r is of a script that is spelt with joiners.
func joins(r rune) bool {
	return r >= 0x0600 && r <= 0x0dff && unicode.In(r, unicode.L, unicode.M, unicode.Nd) // Arabic to Sinhala
}

func rightToLeft(r rune) bool {
	return unicode.IsLetter(r) && unicode.In(r, unicode.Arabic, unicode.Hebrew, unicode.Syriac, unicode.Thaana)
}
