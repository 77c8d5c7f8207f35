package toolset

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"sync"

	"github.com/tidwall/gjson"

	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/schema"
	"github.com/fermata/fermata/internal/schema/spelling"
	"github.com/fermata/fermata/protocol"
)

// A Call is what a model asks for. One of its fields is set.
type Call struct {
	Search  *SearchArgs
	Execute *protocol.ExecutionConfig
	Wait    *WaitArgs
}

// SearchArgs are the arguments of search.
type SearchArgs struct {
	Query  string   `json:"query"`
	Source string   `json:"source"`
	Names  []string `json:"names"`
	Full   bool     `json:"full"`
}

// WaitArgs are the arguments of wait.
type WaitArgs struct {
	ExecutionID string   `json:"executionId"`
	Seconds     *float64 `json:"seconds"`
	Cancel      bool     `json:"cancel"`
}

// Within returns how many milliseconds to wait, given the program's own limit. Nil is no limit.
func (w *WaitArgs) Within(limit *int64) *int64 {
	if w.Seconds == nil || limit != nil && *w.Seconds*1000 > float64(*limit) {
		return limit
	}
	return new(int64(min(*w.Seconds, 3600) * 1000))
}

var searchInput, executeInput, waitInput = newInput(searchSchema), newInput(executeSchema), newInput(waitSchema)

// Parse reads a call of one of [Names]. Hosts add null for what is unset, and keys of their own, so both are ignored.
func Parse(name string, arguments json.RawMessage) (call Call, err error) {
	switch name {
	case Search:
		err = searchInput().read(arguments, &call.Search)
	case Execute:
		err = executeInput().read(arguments, &call.Execute)
	case Wait:
		err = waitInput().read(arguments, &call.Wait)
	default:
		return call, protocol.Errorf(protocol.CodeNotFound, "there is no tool %.100q", name).WithHint("Call %s.", strings.Join(Names(), ", "))
	}
	if err != nil {
		return Call{}, protocol.Errorf(protocol.CodeInvalidParams, "the arguments of %s do not fit: %v", name, err)
	}
	return call, nil
}

// An input is the schema of a tool's arguments.
type input struct {
	*schema.Schema
	properties map[string]gjson.Result
}

func newInput(text string) func() input {
	return sync.OnceValue(func() input {
		compiled, err := schema.Compile(json.RawMessage(text), nil)
		if err != nil {
			panic(err)
		}
		return input{compiled, gjson.Get(text, "properties").Map()}
	})
}

// read decodes only the keys that the schema has, so a model can set no other field of into.
func (in input) read(arguments json.RawMessage, into any) error {
	given := gjson.ParseBytes(arguments)
	if given.Type != gjson.Null && !given.IsObject() {
		return in.Check(arguments)
	}
	var misspelt error
	known := keepMembers(given, func(key string, value gjson.Result) bool {
		if isUnset(value) || in.properties[key].Exists() {
			return !isUnset(value)
		}
		for meant := range in.properties {
			// Refuse a near miss: ignoring resume_from_state, for example, would repeat writes.
			if spelling.IsTypo(key, meant) && isUnset(given.Get(meant)) {
				misspelt = fmt.Errorf("there is no %q; did you mean %q?", key, meant)
			}
		}
		return false
	})
	return cmp.Or(misspelt, in.Check(known), codec.Unmarshal(known, into))
}

// isUnset reports whether value is null, or an object of nothing but nulls.
func isUnset(value gjson.Result) bool {
	if !value.IsObject() {
		return value.Type == gjson.Null
	}
	for _, member := range value.ForEach {
		if member.Type != gjson.Null {
			return false
		}
	}
	return true
}

// keepMembers returns an object with some members of another, as they were written.
func keepMembers(object gjson.Result, keep func(key string, value gjson.Result) bool) json.RawMessage {
	var kept []string
	for key, value := range object.ForEach {
		if key.Exists() && keep(key.Str, value) {
			kept = append(kept, key.Raw+":"+value.Raw)
		}
	}
	return json.RawMessage("{" + strings.Join(kept, ",") + "}")
}
