package intl

import (
	"strings"

	"github.com/dop251/goja"
)

// A part is an element of what formatToParts returns.
type part struct {
	kind, value string
	unit        string // only in a relative time
}

type parts []part

const literal = "literal"

// add joins neighbouring literals, and drops what is empty.
func (p *parts) add(kind, value string) {
	switch last := len(*p) - 1; {
	case value == "":
	case kind == literal && last >= 0 && (*p)[last].kind == literal:
		(*p)[last].value += value
	default:
		*p = append(*p, part{kind: kind, value: value})
	}
}

// expand adds the text of a pattern, and leaves each {kind} or {kind:argument} in it to field.
func (p *parts) expand(pattern string, field func(kind, argument string)) {
	for pattern != "" {
		text, rest, found := strings.Cut(pattern, "{")
		p.add(literal, text)
		if !found {
			return
		}
		text, pattern, _ = strings.Cut(rest, "}")
		kind, argument, _ := strings.Cut(text, ":")
		field(kind, argument)
	}
}

// around expands a pattern in which {number} stands for inner, and other fields carry their text.
func around(pattern string, inner parts, currency string) parts {
	all := make(parts, 0, len(inner)+3)
	all.expand(pattern, func(kind, text string) {
		switch {
		case kind == "number":
			all = append(all, inner...)
		case kind == "currency" && text == "":
			all.add(kind, currency)
		default:
			all.add(kind, text)
		}
	})
	return all
}

func (p parts) String() string {
	var text strings.Builder
	for _, part := range p {
		text.WriteString(part.value)
	}
	return text.String()
}

func (p parts) array(vm *goja.Runtime) *goja.Object {
	items := make([]any, len(p))
	for i, part := range p {
		fields := []setting{{"type", part.kind}, {"value", part.value}}
		if part.unit != "" {
			fields = append(fields, setting{"unit", part.unit})
		}
		items[i] = record(vm, fields...)
	}
	return vm.NewArray(items...)
}
