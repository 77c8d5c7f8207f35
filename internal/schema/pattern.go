package schema

import (
	"regexp"
	"regexp/syntax"
	"strings"
)

// A pattern is a regular expression whose matching can be stopped.
type pattern struct {
	text     string
	compiled *regexp.Regexp // nil if Go cannot compile it, as with a lookahead
	size     int            // roughly its instruction count, the worst cost of matching one character
}

func (p *pattern) String() string { return p.text }

// MatchString serves only the metaschemas, whose patterns are small.
func (p *pattern) MatchString(text string) bool {
	return p.compiled == nil || p.compiled.MatchString(text)
}

// foldsWideRanges matches case-insensitive patterns with wide Unicode characters, whose ranges may take milliseconds to parse.
var foldsWideRanges = regexp.MustCompile(`(?s)\(\?[msU]*i.*(\\x\{|[^\x00-\xff])`)

// pattern compiles a regular expression. It charges for each stage before running it, since ten bytes may compile to a megabyte.
func (c *compilation) pattern(text string) *pattern {
	if known := c.patterns[text]; known != nil {
		return known
	}
	p := &pattern{text: text}
	c.patterns[text] = p
	c.hold(patternBytes + 100*len(text) + unicodeClassBytes*(strings.Count(text, `\p`)+strings.Count(text, `\P`)))
	if foldsWideRanges.MatchString(text) {
		c.hold(strings.Count(text, "-") * wideRangeBytes)
	}
	if tree, err := syntax.Parse(text, syntax.Perl); err == nil {
		instructions, runes := measurePattern(tree)
		if runes > maxCopiedRunes {
			text = "()" + text // hide any leading ^, with which Go copies a class for each repeat
		}
		c.hold(instructions*instructionBytes + min(runes, maxCopiedRunes)*16)
		p.compiled, _ = regexp.Compile(text) // cannot fail: it has been parsed
		p.size = instructions
	}
	return p
}

const (
	patternBytes      = 1 << 10
	instructionBytes  = 150
	unicodeClassBytes = 12 << 10
	wideRangeBytes    = 256 << 10 // charges for parsing time, not for memory
	maxCopiedRunes    = 4096
)

func measurePattern(tree *syntax.Regexp) (instructions, runes int) {
	instructions, runes = 1, len(tree.Rune)
	if tree.Op == syntax.OpLiteral {
		instructions = runes
	}
	for _, sub := range tree.Sub {
		i, r := measurePattern(sub)
		instructions, runes = instructions+i, runes+r
	}
	times := max(1, tree.Min, tree.Max)
	return instructions * times, runes * times
}

// matches reports whether p matches text. If p did not compile, it guesses that it does.
func (c *check) matches(p *pattern, text string) bool {
	if p.compiled == nil {
		c.guesses++
		return true
	}
	if len(text) < pollEvery/p.size {
		c.spendMatching(p, len(text)+1)
		return p.compiled.MatchString(text)
	}
	return p.compiled.MatchReader(&meteredText{strings.NewReader(text), c.meter, p})
}

func (m *meter) spendMatching(p *pattern, characters int) {
	if steps := characters * p.size; m.timed {
		m.nextPoll -= int64(steps)
		m.spend(characters)
	} else {
		m.spend(steps)
	}
}

type meteredText struct {
	text    *strings.Reader
	meter   *meter
	pattern *pattern
}

func (t *meteredText) ReadRune() (rune, int, error) {
	t.meter.spendMatching(t.pattern, 1)
	return t.text.ReadRune()
}
