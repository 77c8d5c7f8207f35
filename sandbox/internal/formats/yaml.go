package formats

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"go.yaml.in/yaml/v4"

	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/text/yamltext"
)

// A few lines of aliases can stand for billions of values.
const maxAliasedValues = 1_000_000

type yamlOptions struct {
	All bool `json:"all"`
}

func parseYAML(out *output, text string, options yamlOptions) error {
	documents, err := yamltext.Parse([]byte(text))
	if err != nil {
		return err
	}
	documents = slices.DeleteFunc(documents, func(root *yaml.Node) bool { return root.ShortTag() == "!!null" && root.Value == "" }) // left by an extra ---
	r := yamlReader{out: out}
	switch {
	case options.All:
		return r.value(&yaml.Node{Kind: yaml.SequenceNode, Content: documents}, 0, false)
	case len(documents) > 1:
		return fmt.Errorf("a second document starts on line %d: pass {all: true} for an array of them", documents[1].Line)
	case len(documents) == 0:
		out.raw("null")
		return nil
	}
	return r.value(documents[0], 0, false)
}

type yamlReader struct {
	out     *output
	aliased int // values that were reached through an alias
}

// follow resolves an alias, and counts the node against the limits. An alias of its own ancestor ends as too deep.
func (r *yamlReader) follow(node *yaml.Node, depth int, aliased bool) (*yaml.Node, bool, error) {
	if node.Kind == yaml.AliasNode {
		node, aliased = node.Alias, true
	}
	if aliased {
		r.aliased++
	}
	switch {
	case r.aliased > maxAliasedValues:
		return nil, false, fmt.Errorf("aliases expand to more than %d values", maxAliasedValues)
	case depth > maxDepth:
		return nil, false, fmt.Errorf("line %d: %w, or an alias holds itself", node.Line, errTooDeep)
	}
	return node, aliased, r.out.check()
}

func (r *yamlReader) value(node *yaml.Node, depth int, aliased bool) error {
	node, aliased, err := r.follow(node, depth, aliased)
	if err != nil {
		return err
	}
	if strings.HasPrefix(node.Tag, "!") && node.Tag != "!" && !strings.HasPrefix(node.Tag, "!!") { // as in !Ref
		r.out.raw("{")
		r.out.key(node.Tag)
		defer r.out.close('}')
	}
	switch node.Kind {
	case yaml.MappingNode:
		r.out.raw("{")
		defer r.out.close('}')
		return r.members(node, depth, aliased, map[string]bool{})
	case yaml.SequenceNode:
		r.out.raw("[")
		defer r.out.close(']')
		for i := 0; i < len(node.Content) && err == nil; i++ {
			err = r.value(node.Content[i], depth+1, aliased)
		}
	default:
		r.scalar(node)
	}
	return err
}

// members writes the members of a mapping and of the mappings that it merges, skipping the keys in taken. Its own keys
// win over merged ones, and an earlier merge wins over a later.
func (r *yamlReader) members(mapping *yaml.Node, depth int, aliased bool, taken map[string]bool) error {
	names, claimed := make([]string, len(mapping.Content)), make([]bool, len(mapping.Content))
	given := map[string]bool{}
	for i := 0; i < len(mapping.Content); i += 2 {
		key, _, err := r.follow(mapping.Content[i], depth, aliased)
		switch {
		case err != nil:
			return err
		case key.Kind != yaml.ScalarNode:
			return fmt.Errorf("line %d: a key is a list or a mapping; if it is text such as {{ name }}, put it in quotes", key.Line)
		case key.ShortTag() == "!!merge":
		case given[key.Value]:
			return fmt.Errorf("line %d: the key %.40q is given twice", key.Line, key.Value)
		default:
			names[i], claimed[i] = key.Value, !taken[key.Value]
			given[key.Value], taken[key.Value] = true, true
		}
	}
	var err error
	for i := 0; i < len(mapping.Content) && err == nil; i += 2 {
		if value := mapping.Content[i+1]; claimed[i] {
			r.out.key(names[i])
			err = r.value(value, depth+1, aliased)
		} else if mapping.Content[i].ShortTag() == "!!merge" {
			err = r.merge(value, depth+1, aliased, taken)
		}
	}
	return err
}

func (r *yamlReader) merge(from *yaml.Node, depth int, aliased bool, taken map[string]bool) error {
	from, aliased, err := r.follow(from, depth, aliased)
	switch {
	case err != nil:
		return err
	case from.Kind == yaml.MappingNode:
		return r.members(from, depth, aliased, taken)
	case from.Kind != yaml.SequenceNode:
		return fmt.Errorf("line %d: << takes a mapping, or a list of them", from.Line)
	}
	for i := 0; i < len(from.Content) && err == nil; i++ {
		err = r.merge(from.Content[i], depth+1, aliased, taken)
	}
	return err
}

// scalar writes a scalar. What JSON has no type for, such as a date, stays text. So does 0123, which may be octal or a postcode.
func (r *yamlReader) scalar(node *yaml.Node) {
	tag, digits := node.ShortTag(), strings.TrimLeft(node.Value, "+-")
	isNumber := (tag == "!!int" || tag == "!!float") && (len(digits) < 2 || digits[0] != '0' || digits[1] < '0' || digits[1] > '9')
	var value any
	switch {
	case tag == "!!null":
		r.out.raw("null")
		return
	case isNumber && gjson.Valid(node.Value) && gjson.Parse(node.Value).Type == gjson.Number:
		r.out.raw(node.Value)
		return
	case (isNumber || tag == "!!bool") && node.Decode(&value) == nil: // True, 0x1F, .5
		if json, err := codec.Marshal(value); err == nil { // not .inf
			r.out.raw(string(json))
			return
		}
	}
	r.out.text(node.Value)
}

func stringifyYAML(out *output, json string, _ struct{}) error {
	text, err := yaml.Dump(yamlOf(gjson.Parse(json)), yaml.WithIndent(2), yaml.WithLineWidth(-1), yaml.WithCompactSeqIndent(false))
	out.text(string(text))
	return err
}

func yamlOf(value gjson.Result) *yaml.Node {
	node := &yaml.Node{Kind: yaml.ScalarNode}
	switch {
	case value.Type == gjson.String:
		node.Tag, node.Value = "!!str", value.Str
		if needsQuotes(value.Str) {
			node.Style = yaml.DoubleQuotedStyle
		}
	case value.Type != gjson.JSON:
		node.Value = value.Raw
		if value.Type == gjson.Number && !strings.Contains(value.Raw, ".") { // 1e-7 is text in YAML 1.1
			node.Value = strings.Replace(value.Raw, "e", ".0e", 1)
		}
	case value.IsArray():
		node.Kind = yaml.SequenceNode
		for _, item := range value.ForEach {
			node.Content = append(node.Content, yamlOf(item))
		}
	default:
		node.Kind = yaml.MappingNode
		for key, member := range value.ForEach {
			node.Content = append(node.Content, yamlOf(key), yamlOf(member))
		}
	}
	return node
}

// needsQuotes covers what YAML 1.1 would not read as text, such as no and 12:30, which the
// library leaves bare in a node. Its block style can also lose space at the start of a text.
func needsQuotes(text string) bool {
	switch strings.ToLower(text) {
	case "y", "n", "yes", "no", "on", "off", "<<", "=":
		return true
	}
	return strings.Contains(text, ":") && strings.Trim(text, "+-0123456789_:. TtZ") == "" || strings.TrimLeft(text, " \t\n\r\u0085\u2028\u2029") != text
}
