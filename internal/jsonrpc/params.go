package jsonrpc

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/schema/spelling"
	"github.com/fermata/fermata/internal/text/shorten"
	"github.com/fermata/fermata/protocol"
)

// maxQuotedName bounds how much of a peer's text is repeated in an error.
const maxQuotedName = 64

// Decode stores the params in the struct that v points to. It refuses a member that the
// struct lacks, since ignoring a misspelt rule would loosen policy.
func (r Request) Decode(v any) error {
	if isAbsent(r.Params) {
		return nil
	}
	t := reflect.TypeOf(v).Elem()
	if kind(r.Params) == '[' {
		if len(bytes.TrimSpace(r.Params[1:len(r.Params)-1])) == 0 { // some libraries send [] for no params
			return nil
		}
		return invalidParams("params must be an object, not an array").WithHint("Pass them by name: %s.", strings.Join(memberNames(t), ", "))
	}
	if err := CheckItems(r.Params, t); err != nil {
		return err
	}
	err := codec.UnmarshalStrict(r.Params, v)
	if errors.Is(err, jsonv2.ErrUnknownName) {
		if err = codec.Unmarshal(r.Params, v); err == nil {
			return checkMembers(r.Params, t, "")
		}
	}
	if err == nil {
		return nil
	}
	if r.Params = withWholeNumber(r.Params, err); r.Params != nil {
		return r.Decode(v)
	}
	return explain(err)
}

// withWholeNumber rewrites the number that err refused as an integer, if it is whole, such as 3e4 or 30000.0. For an
// int64 field, which is a duration, it also rounds a fraction up. It returns nil if that cannot fix params.
func withWholeNumber(params json.RawMessage, err error) json.RawMessage {
	mismatch, ok := errors.AsType[*jsonv2.SemanticError](err)
	if !ok || mismatch.JSONKind != '0' || !errors.Is(err, strconv.ErrSyntax) {
		return nil
	}
	number, _ := strconv.ParseFloat(string(mismatch.JSONValue), 64) // overflow gives an infinity
	whole := math.Ceil(number)
	if number < 0 || whole >= 1<<53 || whole != number && mismatch.GoType.Kind() != reflect.Int64 {
		return nil
	}
	start := int(mismatch.ByteOffset)
	return slices.Concat(params[:start], strconv.AppendInt(nil, int64(whole), 10), params[start+len(mismatch.JSONValue):])
}

// UnknownMethod is the error for a request whose method is not among the known ones.
func (r Request) UnknownMethod(known []string) error {
	return protocol.Errorf(protocol.CodeMethodNotFound, "there is no method %q", clip(r.Method)).WithHint("%s", suggest(r.Method, known))
}

func invalidParams(format string, args ...any) *protocol.Error {
	return protocol.Errorf(protocol.CodeInvalidParams, format, args...)
}

// explain puts a decoding error in the terms of JSON, not of Go.
func explain(err error) *protocol.Error {
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok && errors.Is(err, jsontext.ErrDuplicateName) {
		return invalidParams("%s appears twice", pathOf(syntax.JSONPointer))
	}
	mismatch, ok := errors.AsType[*jsonv2.SemanticError](err)
	if !ok || mismatch.GoType == nil {
		return invalidParams("params are malformed")
	}
	path, want := pathOf(mismatch.JSONPointer), describeType(mismatch.GoType)
	switch got := cmp.Or(clip(string(mismatch.JSONValue)), describeKind(mismatch.JSONKind)); {
	case errors.Is(err, strconv.ErrRange):
		return invalidParams("%s is out of range", path)
	case got == want:
		return invalidParams("%s has a member of the wrong type", path)
	default:
		return invalidParams("%s must be %s, not %s", path, want, got)
	}
}

// pathOf turns /tools/0/name into tools[0].name.
func pathOf(pointer jsontext.Pointer) string {
	var path strings.Builder
	for token := range pointer.Tokens() {
		if _, err := strconv.Atoi(token); err == nil {
			path.WriteString("[" + token + "]")
		} else {
			path.WriteString("." + clip(token))
		}
	}
	return strings.TrimPrefix(path.String(), ".")
}

func describeType(t reflect.Type) string {
	switch t.Kind() {
	case reflect.String:
		return "a string"
	case reflect.Bool:
		return "true or false"
	case reflect.Int, reflect.Int64:
		return "a whole number"
	case reflect.Float64:
		return "a number"
	case reflect.Slice:
		return "an array"
	default:
		return "an object"
	}
}

func describeKind(k jsontext.Kind) string {
	switch k {
	case '"':
		return "a string"
	case '0':
		return "a number"
	case '[':
		return "an array"
	case '{':
		return "an object"
	default:
		return k.String()
	}
}

// checkMembers finds a member of value that type t lacks. The value is known to decode as a t.
func checkMembers(value json.RawMessage, t reflect.Type, path string) error {
	switch {
	case t == reflect.TypeFor[json.RawMessage](), t == reflect.TypeFor[protocol.AnswerError](): // these take anything
	case t.Kind() == reflect.Pointer:
		return checkMembers(value, t.Elem(), path)
	case t.Kind() == reflect.Slice:
		var items []json.RawMessage
		_ = codec.Unmarshal(value, &items)
		for i, item := range items {
			if err := checkMembers(item, t.Elem(), fmt.Sprintf("%s[%d]", path, i)); err != nil {
				return err
			}
		}
	case t.Kind() == reflect.Struct:
		var members map[string]json.RawMessage
		_ = codec.Unmarshal(value, &members)
		names := memberNames(t)
		for _, name := range slices.Sorted(maps.Keys(members)) {
			at := strings.TrimPrefix(path+"."+clip(name), ".")
			if i := slices.Index(names, name); i >= 0 {
				if err := checkMembers(members[name], t.Field(i).Type, at); err != nil {
					return err
				}
			} else if hint := whyUnknown(name, t, names); hint != "" {
				return invalidParams("%s is not a known parameter", at).WithHint("%s", hint)
			}
		}
	}
	return nil
}

// whyUnknown returns the hint for a member that t lacks, or "" if it may be ignored. Other SDKs add their
// own members to a tool, so in a tool only a misspelling of one of ours is refused.
func whyUnknown(name string, t reflect.Type, known []string) string {
	definition, metadata := reflect.TypeFor[protocol.ToolDefinition](), reflect.TypeFor[protocol.ToolMetadata]()
	switch {
	case t == definition && slices.Contains(memberNames(metadata), name):
		return "Move it into the tool's metadata."
	case (t == definition || t == metadata) && !isTypo(name, known):
		return ""
	}
	return suggest(name, known)
}

// memberNames returns the JSON name of each of a struct's fields, in their order.
func memberNames(t reflect.Type) (names []string) {
	for field := range t.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		names = append(names, name)
	}
	return names
}

// isTypo reports whether name resembles a known one of about its own length.
func isTypo(name string, known []string) bool {
	return slices.ContainsFunc(spelling.Nearest(name, known, len(known)), func(near string) bool {
		return max(len(near)-len(name), len(name)-len(near)) <= 2
	})
}

func suggest(name string, known []string) string {
	if near := spelling.Nearest(name, known, 1); len(near) > 0 {
		return fmt.Sprintf("Did you mean %q?", near[0])
	}
	return "Use one of: " + strings.Join(known, ", ") + "."
}

func clip(s string) string { return shorten.Bytes(s, maxQuotedName) }
