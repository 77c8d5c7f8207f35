package compile

import (
	"strings"
	"unicode/utf16"

	"github.com/dop251/goja"
	"github.com/go-sourcemap/sourcemap"

	"github.com/fermata/fermata/protocol"
)

const excerptWidth = 160

// A Position is a place in the text as submitted. It counts from 1, and the zero value is nowhere.
type Position struct{ Line, Column int }

// Locate returns the innermost place on a stack that the script's author wrote.
func (p *Program) Locate(stack []goja.StackFrame) Position {
	for i := range stack {
		if stack[i].SrcName() != fileName {
			continue
		}
		at := stack[i].Position()
		if place := p.original(at.Line, at.Column); place.Line > 0 {
			return place
		}
	}
	return Position{}
}

// CallsSuper reports whether a place is a constructor's call of super.
func (p *Program) CallsSuper(at Position) bool {
	if at.Line == 0 {
		return false
	}
	line := utf16.Encode([]rune(p.sourceLines()[at.Line-1]))
	column := min(at.Column-1, len(line))
	before, after := string(utf16.Decode(line[:column])), string(utf16.Decode(line[column:]))
	return strings.HasSuffix(before, "super") || strings.HasPrefix(after, "super(")
}

// original maps a line and a byte column of the compiled code back to the source.
func (p *Program) original(line, column int) Position {
	mapped := p.plan.Map != ""
	if mapped {
		if p.sourceMap == nil {
			var err error
			if p.sourceMap, err = sourcemap.Parse("", []byte(p.plan.Map)); err != nil {
				return Position{}
			}
		}
		_, _, line, column, _ = p.sourceMap.Source(line, column-1)
		column++
	}
	if line == 1 {
		column -= len(prefix) + p.plan.Shift
	}
	if line < 1 || line > len(p.sourceLines()) || column < 1 {
		return Position{} // in the wrapper, or in one of esbuild's helpers
	}
	if text := p.lines[line-1]; !mapped {
		column = width(text[:min(column-1, len(text))]) + 1
	}
	return Position{line, column}
}

// Point sets the line, column and excerpt of e.
func (p *Program) Point(e *protocol.Error, at Position) {
	if at.Line == 0 {
		return
	}
	e.Line, e.Column = at.Line, at.Column
	line := []rune(p.sourceLines()[at.Line-1])
	from := max(0, min(at.Column-excerptWidth/2, len(line)-excerptWidth))
	e.Excerpt = strings.TrimSpace(string(line[from:min(from+excerptWidth, len(line))]))
}

func (p *Program) sourceLines() []string {
	if p.lines == nil {
		p.lines = splitLines(p.source)
	}
	return p.lines
}

// splitLines cuts text after each of JavaScript's line terminators.
func splitLines(text string) []string {
	var lines []string
	start := 0
	for i, r := range text {
		if r == '\n' || r == '\u2028' || r == '\u2029' || r == '\r' && !strings.HasPrefix(text[i+1:], "\n") {
			end := i + len(string(r))
			lines, start = append(lines, text[start:end]), end
		}
	}
	return append(lines, text[start:])
}

// width counts UTF-16 units, as editors and source maps do.
func width(text string) int {
	n := 0
	for _, r := range text {
		n += utf16.RuneLen(r)
	}
	return n
}
