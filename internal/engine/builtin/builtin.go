// Package builtin serves the functions of atp that the server answers itself, such as atp.cache.get.
//
// The engine journals their results like a tool's, so a replay sees what the script saw. To add one,
// give it a row in [Funcs], and its name to the sandbox's atp object.
package builtin

import (
	"cmp"
	"context"
	"encoding/json"

	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/engine/discovery"
	"github.com/fermata/fermata/internal/engine/history"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/protocol"
	"github.com/fermata/fermata/sandbox"
)

// A Func is one function of atp.
type Func struct {
	// Usage is the hint for wrong arguments.
	Usage string
	// Changes says that the function has an effect, so the journal must be committed before it runs.
	Changes bool
	// SharesResults says that the function can expose other tools' results, so an agent's script may not call it.
	SharesResults bool

	serve func(ctx context.Context, call Call) (journal.Result, error)
}

// A Call is a script's call of a [Func], and what that may use.
type Call struct {
	Op     sandbox.Op
	Args   json.RawMessage // the array of the script's arguments
	Taint  []string        // the sources whose sensitive data the script has seen
	Viewer discovery.Viewer
	Scope  *journal.Scope
	*Services
}

// Services are the parts of the server behind the functions. Cache and Providers may be nil.
type Services struct {
	Cache     protocol.CacheProvider
	Providers Providers
	// Load returns an execution, if the caller may see all of it.
	Load func(ctx context.Context, caller protocol.Caller, id string) (history.Stored, error)
}

const (
	cacheUsage = `Call it as atp.cache.get("key") or atp.cache.set("key", value, seconds).`
	toolsUsage = `Call atp.tools.search("words", {limit, source}), atp.tools.describe(["shop.refund"]) or atp.tools.list("shop").`
)

// Funcs has each function by its name after "atp.".
var Funcs = map[sandbox.Op]Func{
	"cache.get":      {serve: cacheGet, Usage: cacheUsage, SharesResults: true},
	"cache.has":      {serve: cacheHas, Usage: cacheUsage, SharesResults: true},
	"cache.set":      {serve: cacheSet, Usage: cacheUsage, SharesResults: true, Changes: true},
	"cache.delete":   {serve: cacheDelete, Usage: cacheUsage, SharesResults: true, Changes: true},
	"cache.clear":    {serve: cacheClear, Usage: cacheUsage, SharesResults: true, Changes: true},
	"results.get":    {serve: earlierResult, Usage: `Call it as atp.results.get("ex_...").`, SharesResults: true},
	"tools.search":   {serve: searchTools, Usage: toolsUsage},
	"tools.list":     {serve: listTools, Usage: toolsUsage},
	"tools.describe": {serve: describeTools, Usage: toolsUsage},
	"agents.find":    {serve: findAgents, Usage: "Call atp.agents.find({intent, categories, tags, location, language, description, limit}). Each is optional."},
}

// Serve runs the function. It may block, and may be repeated after a crash.
func (f Func) Serve(ctx context.Context, call Call) (journal.Result, error) {
	result, err := f.serve(ctx, call)
	if protocol.CodeOf(err) == protocol.CodeInvalidParams {
		err = protocol.Errorf(protocol.CodeInvalidArguments, "atp.%s: %v", call.Op, err).WithHint("%s", f.Usage)
	}
	return result, err
}

func invalid(format string, args ...any) error {
	return protocol.Errorf(protocol.CodeInvalidParams, format, args...)
}

// encode makes a result of what a function returned.
func encode[T any](value T, err error) (journal.Result, error) {
	if err != nil {
		return journal.Result{}, err
	}
	data, err := codec.Marshal(value)
	return journal.Result{Value: data}, cmp.Or(err, protocol.CheckValue("the result", data))
}

// params decodes a script's arguments, given as (options) or (value, options). A leading value sets the field named main.
func params[Params any](args json.RawMessage, main string) (params Params, err error) {
	var list []json.RawMessage
	if err = codec.Unmarshal(args, &list); len(list) > 0 && list[0][0] != '{' {
		list[0] = codec.MustMarshal(map[string]json.RawMessage{main: list[0]})
	}
	for _, part := range list {
		if err == nil && string(part) != "null" {
			err = codec.UnmarshalStrict(part, &params)
		}
	}
	if err != nil {
		return params, invalid("an argument is unknown, or has the wrong type")
	}
	return params, nil
}
