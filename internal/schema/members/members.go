// Package members finds the members of a JSON request that its Go type has no field for.
//
// It is for other people's wire formats, whose clients send more than Fermata reads. Such a
// member is ignored, unless its sender would be misled by that.
package members

import (
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/fermata/fermata/internal/schema/spelling"
	"github.com/fermata/fermata/internal/text/shorten"
)

const (
	maxIgnored   = 50
	maxNameBytes = 100
)

// A Refusal is a member that must not be ignored.
type Refusal struct{ Path, Issue, Hint string }

// Check returns the paths of the first members, at any depth, that t lacks. It refuses one that is
// a near miss of a field, belongs one level down, or is named like a restriction. It also refuses a
// value for a field with the tag unsupported, whose text is the hint. A null member is passed over.
func Check(data []byte, t reflect.Type) (ignored []string, _ *Refusal) {
	var c checker
	c.walk(gjson.ParseBytes(data), t, "")
	return c.ignored, c.refusal
}

type checker struct {
	ignored []string
	refusal *Refusal
}

func (c *checker) walk(value gjson.Result, t reflect.Type, path string) {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	isStruct := t.Kind() == reflect.Struct && value.IsObject()
	if !isStruct && (t.Kind() != reflect.Map || !value.IsObject()) && (t.Kind() != reflect.Slice || !value.IsArray()) {
		return
	}
	fields := fieldsOf(t)
	value.ForEach(func(key, member gjson.Result) bool {
		name := key.String()
		at := path + shorten.Bytes(name, maxNameBytes)
		switch i := slices.IndexFunc(fields, func(f field) bool { return f.name == name }); {
		case member.Type == gjson.Null:
		case !isStruct:
			c.walk(member, t.Elem(), at+".")
		case i < 0:
			c.unknown(name, member, fields, at)
		case fields[i].unsupported != "" && !isEmpty(member):
			c.refusal = &Refusal{at, "is not supported", fields[i].unsupported}
		default:
			c.walk(member, fields[i].Type, at+".")
		}
		return c.refusal == nil
	})
}

// restriction matches the names that other products use for tool filters and approval switches.
var restriction = regexp.MustCompile(`(?i)^(allow|block|den[yi]|disallow|disable|enable|include|exclude).*(tool|api|group|source|type|level)s?$` +
	`|^(requires?|needs?)_?approval|^tools?_?filter|^read_?only$`)

func (c *checker) unknown(name string, value gjson.Result, fields []field, path string) {
	switch meant := meantBy(name, fields); {
	case meant != "":
		c.refusal = &Refusal{path, "is not a known field", fmt.Sprintf("Did you mean %q?", meant)}
	case value.Type != gjson.False && restriction.MatchString(name):
		c.refusal = &Refusal{path, "looks like a restriction, and would not be enforced", "Leave it out, and use a rule of the server's policy."}
	case len(c.ignored) < maxIgnored:
		c.ignored = append(c.ignored, strings.Clone(path)) // or else it keeps all the data in memory
	}
}

// meantBy returns the field that name was probably meant to be, or "".
func meantBy(name string, fields []field) string {
	for _, f := range fields {
		if spelling.IsTypo(name, f.name) {
			return f.name
		}
	}
	for _, f := range fields {
		for _, inner := range fieldsOf(f.Type) {
			if spelling.IsTypo(name, inner.name) {
				return f.name + "." + inner.name
			}
		}
	}
	for _, f := range fields {
		if isNear(name, f.name) {
			return f.name
		}
	}
	return ""
}

// isNear also accepts likenesses that [spelling.IsTypo] rejects: mcp for mcps, base_url for lm_base_url, and htil for hitl.
func isNear(a, b string) bool {
	if len(a) > len(b) {
		a, b = b, a
	}
	return len(a) >= 3 && len(b)-len(a) <= 3 &&
		(strings.Contains(b, a) || slices.Equal(slices.Sorted(slices.Values([]byte(a))), slices.Sorted(slices.Values([]byte(b)))))
}

func isEmpty(value gjson.Result) bool {
	empty := value.Type == gjson.False || value.Type == gjson.JSON
	if value.Type == gjson.JSON {
		value.ForEach(func(_, _ gjson.Result) bool { empty = false; return false })
	}
	return empty
}

type field struct {
	reflect.Type
	name, unsupported string
}

// fieldsOf returns none for anything but a struct, or a pointer to one.
func fieldsOf(t reflect.Type) (fields []field) {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if t.Kind() != reflect.Struct {
		return nil
	}
	for _, f := range reflect.VisibleFields(t) {
		if name, _, _ := strings.Cut(f.Tag.Get("json"), ","); name != "" {
			fields = append(fields, field{f.Type, name, f.Tag.Get("unsupported")})
		}
	}
	return fields
}
