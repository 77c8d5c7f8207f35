// Package settings decodes a YAML or JSON file that a person wrote, strictly.
//
// The caller describes the file with the tags of a struct (see [Reader]), or as a tree of [Field]s.
// Every mistake is reported, each with its line.
// ${NAME} is replaced in values after parsing, so a variable cannot
// change the file's structure, and no message holds a variable's value.
// The same tree gives the file's [Schema], so the two cannot disagree.
package settings

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/fermata/fermata/internal/schema/spelling"
)

// A Field decodes one value of the file into the variable that it was made with, and describes that value's schema.
type Field struct {
	decode   func(place) error
	describe func() schema
}

// Keys are the fields of an object, by name.
type Keys map[string]Field

// A place is a value in the file, with its position for error messages.
type place struct {
	file, path string
	line       int
	node       *yaml.Node
}

// Decode parses text, the contents of the named file, and gives it to root.
func Decode(file string, text []byte, root Field) error {
	var documents []yaml.Node
	if err := yaml.Load(asYAML(file, text), &documents, yaml.WithAllDocuments()); err != nil {
		return syntaxError(file, text, err)
	}
	var errs []error
	decoded := false
	for _, document := range documents {
		v := place{file: file}.at(&document, document.Content[0])
		switch {
		case v.isNull():
		case decoded:
			errs = append(errs, v.errorf(`holds a second document; remove the "---" line`))
		default:
			errs, decoded = append(errs, root.decode(v)), true
		}
	}
	return errors.Join(errs...)
}

func syntaxError(file string, text []byte, err error) error {
	problem, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return fmt.Errorf("%s: %w", file, err)
	}
	line := max(problem.Mark.Line, 1)
	// The parser may report an error one line late, so look at two. Never quote the text, as it may hold a secret.
	lines := strings.Split(string(text), "\n")
	near := strings.Join(lines[min(max(line-2, 0), len(lines)):min(line, len(lines))], "\n")
	return fmt.Errorf("%s:%d: not valid YAML or JSON: %s%s", file, line, problem.Message, syntaxHint("\n"+near))
}

func syntaxHint(near string) string {
	for _, mistake := range []struct{ sign, hint string }{
		{"\n```", "remove the Markdown fence"},
		{"\u00a0", "replace the no-break space with a plain one"},
		{"\n//", "a comment begins with #"},
		{" ${", `inside { }, a variable needs quotes: "${NAME}"`},
		{": *", `a value that begins with * needs quotes: "*"`},
		{"\n\t", "YAML is indented with spaces, not tabs"},
	} {
		if strings.Contains(near, mistake.sign) {
			return "; " + mistake.hint
		}
	}
	return ""
}

// at returns the place of node, a child of v. key gives its line and, if it is a scalar, the next step of its path.
func (v place) at(key, node *yaml.Node) place {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	if key.Kind == yaml.ScalarNode {
		v.path = strings.TrimPrefix(v.path+"."+key.Value, ".")
	}
	v.line, v.node = key.Line, node
	return v
}

func (v place) isNull() bool { return v.node.ShortTag() == "!!null" }

func (v place) String() string {
	return fmt.Sprintf("%s:%d: %s", v.file, v.line, cmp.Or(v.path, "the file"))
}

func (v place) errorf(format string, args ...any) error {
	return fmt.Errorf("%s %s", v, fmt.Sprintf(format, args...))
}

// each visits the members of a mapping. One with nothing in it may be left blank.
func (v place) each(visit func(key string, member place) error) error {
	if v.isNull() {
		return nil
	}
	if v.node.Kind != yaml.MappingNode {
		return v.errorf(`must hold "key: value" pairs`)
	}
	var errs []error
	lines := map[string]int{}
	for pair := range slices.Chunk(v.node.Content, 2) {
		key, member := pair[0].Value, v.at(pair[0], pair[1])
		if first, repeated := lines[key]; repeated {
			errs = append(errs, member.errorf("is set twice; the first is on line %d", first))
			continue
		}
		lines[key] = member.line
		if pair[0].ShortTag() == "!!merge" {
			errs = append(errs, member.errorf("is a YAML merge, which is not supported; use an alias for a whole value"))
			continue
		}
		errs = append(errs, visit(key, member))
	}
	return errors.Join(errs...)
}

// Object decodes a mapping that has only the given keys, and all the required ones.
func Object(keys Keys, required ...string) Field { return object(keys, required, false) }

// OpenObject decodes a mapping that another program reads too. It passes over an unknown
// key, unless that is almost surely a typo of a known one.
func OpenObject(keys Keys) Field { return object(keys, nil, true) }

// IfHas decodes a mapping that has any of the keys with then, and any other value with otherwise.
func IfHas(keys []string, then, otherwise Field) Field {
	var anyKey []schema
	for _, key := range keys {
		anyKey = append(anyKey, schema{"required": []string{key}})
	}
	return conditional(then, otherwise, schema{"type": "object", "anyOf": anyKey}, func(node *yaml.Node) bool {
		for pair := range slices.Chunk(node.Content, 2) {
			if node.Kind == yaml.MappingNode && slices.Contains(keys, pair[0].Value) {
				return true
			}
		}
		return false
	})
}

// IfMapping decodes a mapping with then, and any other value with otherwise.
func IfMapping(then, otherwise Field) Field {
	return conditional(then, otherwise, schema{"type": "object"}, func(node *yaml.Node) bool { return node.Kind == yaml.MappingNode })
}

// conditional takes its condition twice: for the schema, and for decoding.
func conditional(then, otherwise Field, condition schema, holds func(*yaml.Node) bool) Field {
	return Field{func(v place) error {
		if holds(v.node) {
			return then.decode(v)
		}
		return otherwise.decode(v)
	}, func() schema { return schema{"if": condition, "then": then.describe(), "else": otherwise.describe()} }}
}

// Anything accepts and ignores any value.
func Anything() Field {
	return Field{func(place) error { return nil }, func() schema { return schema{} }}
}

func object(keys Keys, required []string, open bool) Field {
	names := slices.Sorted(maps.Keys(keys))
	return Field{func(v place) error {
		missing := slices.Clone(required)
		err := v.each(func(key string, member place) error {
			field, known := keys[key]
			if !known && open && !slices.ContainsFunc(names, func(name string) bool { return spelling.IsTypo(key, name) }) {
				return nil
			} else if !known {
				return member.errorf("is not a known key; %s", suggestKey(key, names))
			}
			missing = slices.DeleteFunc(missing, func(name string) bool { return name == key })
			return field.decode(member)
		})
		if err == nil && len(missing) > 0 {
			return v.errorf("needs %s", strings.Join(missing, " and "))
		}
		return err
	}, func() schema {
		properties := schema{}
		for name, field := range keys {
			properties[name] = field.describe()
		}
		described := schema{"type": mappingTypes, "properties": properties, "additionalProperties": open}
		if len(required) > 0 {
			described["type"], described["required"] = "object", required
		}
		return described
	}}
}

func suggestKey(key string, known []string) string {
	if near := spelling.Nearest(key, known, 1); len(near) > 0 {
		return fmt.Sprintf("did you mean %q?", near[0])
	}
	return "the keys here are " + strings.Join(known, ", ")
}

// Map decodes a mapping whose keys the user chooses. It adds to what is there.
func Map[T any](into *map[string]T, element func(*T) Field) Field {
	return Field{func(v place) error {
		if *into == nil {
			*into = map[string]T{}
		}
		return v.each(func(key string, member place) error {
			var value T
			err := element(&value).decode(member)
			(*into)[key] = value
			return err
		})
	}, func() schema { return schema{"type": mappingTypes, "additionalProperties": element(new(T)).describe()} }}
}

// List decodes a sequence, or a single value as a list of one. Messages count its items from 1.
func List[T any](into *[]T, element func(*T) Field) Field {
	return Field{func(v place) error {
		if v.isNull() {
			return nil
		}
		if v.node.Kind != yaml.SequenceNode {
			*into = make([]T, 1)
			return element(&(*into)[0]).decode(v)
		}
		*into = make([]T, len(v.node.Content))
		var errs []error
		for i, node := range v.node.Content {
			item := v.at(node, node)
			item.path = fmt.Sprintf("%s[%d]", v.path, i+1)
			errs = append(errs, element(&(*into)[i]).decode(item))
		}
		return errors.Join(errs...)
	}, func() schema {
		item := element(new(T)).describe()
		return schema{"if": schema{"type": []string{"array", "null"}}, "then": schema{"items": item}, "else": item}
	}}
}

// At stores the value's position, as "file:line: key", for later error messages.
func (f Field) At(into *string) Field {
	return Field{func(v place) error {
		*into = v.String()
		return f.decode(v)
	}, f.describe}
}

// Then runs check once f has succeeded. The error of check is worded to follow the key's name.
func (f Field) Then(check func() error) Field {
	return Field{func(v place) error {
		if err := f.decode(v); err != nil {
			return err
		}
		if err := check(); err != nil {
			return v.errorf("%v", err)
		}
		return nil
	}, f.describe}
}
