package edit

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/tailscale/hujson"
	"go.yaml.in/yaml/v4"
)

func linesOf(text []byte) []string {
	if len(text) > 0 && !bytes.HasSuffix(text, []byte("\n")) {
		text = append(slices.Clip(text), '\n')
	}
	return slices.Collect(strings.Lines(string(text)))
}

func joined(lines []string) []byte { return []byte(strings.Join(lines, "")) }

func isComment(line string) bool {
	line = strings.TrimSpace(line)
	return line == "" || line[0] == '#'
}

type yamlFormat struct{}

func (yamlFormat) decode(text []byte, into *Entry) error {
	if !slices.ContainsFunc(linesOf(text), func(line string) bool { return !isComment(line) }) {
		return nil
	}
	return yaml.Load(text, into)
}

// find returns the key and the value at the end of a path, or nils.
func (yamlFormat) find(text []byte, path ...string) (key, value *yaml.Node) {
	var document yaml.Node
	if yaml.Load(text, &document) != nil || len(document.Content) == 0 {
		return nil, nil
	}
	value = document.Content[0]
next:
	for _, name := range path {
		for pair := range slices.Chunk(value.Content, 2) {
			if pair[0].Value == name {
				key, value = pair[0], pair[1]
				continue next
			}
		}
		return nil, nil
	}
	return key, value
}

// end returns the index of the line after a key's value, less the comments that follow it.
func (yamlFormat) end(lines []string, key *yaml.Node) (end int) {
	for i, line := range lines[key.Line-1:] {
		if i == 0 || strings.HasPrefix(line, strings.Repeat(" ", key.Column)) {
			end = key.Line + i
		} else if !isComment(line) {
			break
		}
	}
	return end
}

func (y yamlFormat) add(text []byte, key, name string, entry Entry) ([]byte, error) {
	block, err := yaml.Dump(Entry{name: entry})
	lines, indent := linesOf(text), "  "
	at := len(lines) + 1
	switch k, v := y.find(text, strings.Split(key, "/")...); {
	case k == nil:
		lines = append(lines, key+":\n")
	case len(v.Content) > 0:
		at, indent = y.end(lines, k), strings.Repeat(" ", v.Content[0].Column-1)
	default:
		indent = strings.Repeat(" ", k.Column+1)
		at, lines[k.Line-1] = k.Line, strings.Replace(lines[k.Line-1], " {}", "", 1)
	}
	return joined(slices.Insert(lines, at, indent+strings.Join(linesOf(block), indent))), err
}

func (y yamlFormat) remove(text []byte, key, name string) ([]byte, error) {
	k, _ := y.find(text, key, name)
	if k == nil {
		return nil, errors.New("it is merged in from elsewhere")
	}
	lines := linesOf(text)
	return joined(slices.Delete(lines, k.Line-1, y.end(lines, k))), nil
}

// jsonFormat is JSON with comments and trailing commas, as editors allow.
type jsonFormat struct{}

func (jsonFormat) decode(text []byte, into *Entry) error {
	plain, err := hujson.Standardize(slices.Clone(text))
	if err != nil {
		return err
	}
	return json.Unmarshal(plain, into)
}

func (jsonFormat) add(text []byte, key, name string, entry Entry) ([]byte, error) {
	root, err := hujson.Parse(text)
	if err != nil {
		return nil, err
	}
	into, indent, value := &root, "\n  ", any(Entry{name: entry})
	if list := root.Find("/" + key); list != nil {
		into, indent, key, value = list, "\n    "+strings.Repeat("  ", strings.Count(key, "/")), name, entry
	}
	object, ok := into.Value.(*hujson.Object)
	written, err := json.MarshalIndent(value, indent[1:], "  ")
	if !ok || err != nil {
		return nil, errors.New("it is no object")
	}
	member := hujson.ObjectMember{
		Name:  hujson.Value{BeforeExtra: hujson.Extra(indent), Value: hujson.String(key)},
		Value: hujson.Value{BeforeExtra: hujson.Extra(" "), Value: hujson.Literal(written)},
	}
	if len(object.Members) == 0 && len(bytes.TrimSpace(object.AfterExtra)) == 0 {
		object.AfterExtra = hujson.Extra(indent[:len(indent)-2])
	}
	object.Members = slices.Insert(object.Members, 0, member) // first, so that no comment moves
	return root.Pack(), nil
}

func (jsonFormat) remove(text []byte, key, name string) ([]byte, error) {
	root, err := hujson.Parse(text)
	if err != nil {
		return nil, err
	}
	object := root.Find("/" + key).Value.(*hujson.Object) // cannot fail: the entry exists
	i := slices.IndexFunc(object.Members, func(m hujson.ObjectMember) bool { return m.Name.Value.(hujson.Literal).String() == name })
	gone, next := object.Members[i], &object.AfterExtra
	if object.Members = slices.Delete(object.Members, i, i+1); i < len(object.Members) {
		next = &object.Members[i].Name.BeforeExtra
	} else if last := i - 1; last >= 0 && gone.Value.AfterExtra == nil { // hujson adds a trailing comma if the last value has AfterExtra
		*next, object.Members[last].Value.AfterExtra = slices.Concat(object.Members[last].Value.AfterExtra, *next), nil
	} else if last >= 0 && object.Members[last].Value.AfterExtra == nil {
		object.Members[last].Value.AfterExtra = hujson.Extra{}
	}
	if comments := bytes.TrimRight(gone.Name.BeforeExtra, " \t\n"); len(comments) > 0 { // keep comments, which may be about other entries
		if !bytes.HasPrefix(*next, []byte("\n")) {
			comments = gone.Name.BeforeExtra
		}
		*next = slices.Concat(comments, *next)
	}
	return root.Pack(), nil
}

type tomlFormat struct{}

func (tomlFormat) decode(text []byte, into *Entry) error { return toml.Unmarshal(text, into) }

func (tomlFormat) add(text []byte, key, name string, entry Entry) ([]byte, error) {
	tables, err := toml.Marshal(Entry{key: Entry{name: entry}})
	lines := linesOf(text)
	if len(lines) > 0 && lines[len(lines)-1] != "\n" {
		lines = append(lines, "\n")
	}
	return joined(append(lines, strings.TrimPrefix(string(tables), "["+key+"]\n"))), err
}

// remove drops the entry's tables, each from its header to its last value.
func (tomlFormat) remove(text []byte, key, name string) ([]byte, error) {
	var kept, comments []string
	inside := false
	for _, line := range linesOf(text) {
		if isComment(line) {
			comments = append(comments, line)
			continue
		}
		var header Entry
		isHeader := strings.HasPrefix(strings.TrimSpace(line), "[") && toml.Unmarshal([]byte(line), &header) == nil
		if isHeader {
			entries, _ := header[key].(Entry)
			inside = entries[name] != nil
		}
		if !inside {
			kept = append(append(kept, comments...), line)
		} else if isHeader && strings.TrimSpace(strings.Join(comments, "")) != "" {
			kept = append(kept, comments...)
		}
		comments = nil
	}
	return joined(append(kept, comments...)), nil
}
