package openapi

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/fermata/fermata/internal/catalog"
	"github.com/fermata/fermata/internal/schema"
)

// A linkable is a read operation that a fetched link can be turned into.
type linkable struct {
	*operation
	name        string
	input       json.RawMessage
	definitions map[string]json.RawMessage // that input may refer to
}

var errOtherSpelling = errors.New("it may lead to an operation, but is not spelt as the source's description has it: call the operation by its name")

// arguments converts a path and query back into a call's arguments. others are the pairs that the operation does not declare.
func (op *linkable) arguments(escapedPath string, query []pair) (args *node, others []pair, err error) {
	if args, err = op.pathArguments(escapedPath); err != nil {
		return nil, nil, err
	}
	for _, given := range query {
		if op.sendsItself(given) {
			continue
		}
		if p, member, declared := op.parameterFor(given.name); declared {
			if err := op.addValue(args, p, member, given.value); err != nil {
				return nil, nil, err
			}
			continue
		}
		if slices.ContainsFunc(op.parameters, func(p parameter) bool { return foldName(p.name) == foldName(given.name) || p.kind == styleWholeQuery }) {
			return nil, nil, errOtherSpelling
		}
		others = append(others, given)
	}
	return args, others, nil
}

func (op *linkable) inPath(name string) parameter {
	return op.parameters[slices.IndexFunc(op.parameters, func(p parameter) bool { return p.in == inPath && p.name == name })]
}

func (op *linkable) pathArguments(escapedPath string) (*node, error) {
	parts := slices.Clone(op.path)
	for i, part := range parts {
		switch {
		case i%2 == 0:
			parts[i] = regexp.QuoteMeta(part)
		case strings.Contains(op.inPath(part).keep, "/"):
			parts[i] = "(.+?)"
		default:
			parts[i] = "([^/]+)"
		}
	}
	values := regexp.MustCompile("^" + strings.TrimSuffix(strings.Join(parts, ""), "/") + "/?$").FindStringSubmatch(escapedPath)
	if values == nil {
		return nil, errOtherSpelling
	}
	args := newObject()
	for i, escaped := range values[1:] {
		value, err := url.PathUnescape(escaped)
		if err != nil {
			return nil, errOtherSpelling
		}
		args.set(op.inPath(op.path[2*i+1]).key, newString(value))
	}
	return args, nil
}

// parameterFor finds the parameter for a query name. For a name such as page[size], member is "size".
func (op *linkable) parameterFor(name string) (_ parameter, member string, declared bool) {
	inQuery := slices.DeleteFunc(slices.Clone(op.parameters), func(p parameter) bool { return p.in != inQuery })
	if i := slices.IndexFunc(inQuery, func(p parameter) bool { return p.name == name }); i >= 0 {
		return inQuery[i], "", true
	}
	for _, p := range inQuery {
		inner, nested := strings.CutPrefix(name, p.name+"[")
		if inner, closed := strings.CutSuffix(inner, "]"); p.kind == "deepObject" && nested && closed && !strings.ContainsAny(inner, "[]") {
			if _, err := strconv.Atoi(inner); err == nil && op.mayBe(p, "array") { // as in expand[0]
				inner = ""
			}
			return p, inner, true
		}
		if p.kind == "form" && p.explode && !p.json && op.mayBe(p, "object") {
			return p, name, true
		}
	}
	return parameter{}, "", false
}

func (op *linkable) addValue(args *node, p parameter, member, text string) error {
	switch known := args.get(p.key); {
	case member != "" && (known == nil || known.is(kindObject) && known.get(member) == nil):
		args.set(p.key, cmp.Or(known, newObject()).set(member, newString(text)))
	case member == "" && !p.json && op.mayBe(p, "array"):
		items := []string{text}
		if !p.explode {
			items = strings.Split(text, cmp.Or(delimiters[p.kind], ","))
		}
		args.set(p.key, newArray(append(known.list(), newStrings(items...).items...)...))
	case known != nil:
		return fmt.Errorf("its query has %q twice", p.name)
	case p.json:
		value, err := parseJSON([]byte(text), nil)
		if err != nil {
			return fmt.Errorf("%q in its query must be JSON", p.name)
		}
		args.set(p.key, value)
	default:
		args.set(p.key, newString(text))
	}
	return nil
}

// mayBe reports whether a parameter's schema allows a type: directly, by $ref, or in an anyOf, oneOf or allOf.
func (op *linkable) mayBe(p parameter, kind string) bool {
	const maxParts = 16
	parts := []gjson.Result{gjson.GetBytes(op.input, "properties."+gjson.Escape(p.key))}
	for left := maxParts; left > 0 && len(parts) > 0; left, parts = left-1, parts[1:] {
		part := parts[0]
		if strings.Contains(part.Get("type").Raw, `"`+kind+`"`) || kind == "object" && part.Get("properties").Exists() {
			return true
		}
		if name, refers := strings.CutPrefix(part.Get(`\$ref`).Str, schema.DefinitionPrefix); refers {
			parts = append(parts, gjson.ParseBytes(op.definitions[name]))
		}
		parts = slices.Concat(parts, part.Get("anyOf").Array(), part.Get("oneOf").Array(), part.Get("allOf").Array())
	}
	return false
}

// callsAbove returns the calls that a server may take an address for, when its path goes on past the operation's by rest:
// the operation without rest and, if its path ends in a string variable, with rest appended to that variable.
func (op *linkable) callsAbove(address *url.URL, rest string, query []pair) ([]catalog.Call, error) {
	args, _, err := op.arguments(strings.TrimSuffix(strings.TrimSuffix(address.EscapedPath(), "/"), rest), query)
	if err != nil {
		return nil, err
	}
	calls := []catalog.Call{{Tool: op.name, Args: args.encode()}}
	if last := len(op.path) - 1; last > 0 && op.path[last] == "" {
		if p := op.inPath(op.path[last-1]); op.mayBe(p, "string") {
			decoded, _ := url.PathUnescape(rest) // cannot fail: the path came from a parsed URL
			calls = append(calls, catalog.Call{Tool: op.name, Args: args.set(p.key, newString(args.str(p.key)+decoded)).encode()})
		}
	}
	return calls, nil
}
