package services

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/fermata/fermata/protocol"
)

// unwrap returns what a script gets for a task's result. A handler may return anything, so
// only {success, data} and the SDKs' own {error} are taken for envelopes.
func unwrap(tool string, result json.RawMessage) (json.RawMessage, error) {
	reply := gjson.ParseBytes(result)
	if !reply.IsObject() {
		return result, nil
	}
	members := reply.Map()
	success, failure := members["success"].Type, members["error"]
	switch data := members["data"]; {
	case success == gjson.False, len(members) == 1 && failure.Type == gjson.String:
		reason := cmp.Or(failure.Str, failure.Get("message").Str, members["message"].Str, "it gave no reason")
		return nil, &protocol.Error{Code: protocol.CodeToolFailed, Message: tool + " failed: " + clip(reason), Data: result}
	case success == gjson.True && data.Exists():
		return json.RawMessage(data.Raw), nil
	}
	return result, nil
}

// outputOf is [unwrap] for a schema. If the data's schema has a $ref it is dropped, since the $ref would no longer resolve.
func outputOf(schema gjson.Result) gjson.Result {
	switch data := schema.Get("properties.data"); {
	case !data.Exists() || !schema.Get("properties.success").Exists():
		return schema
	case strings.Contains(data.Raw, `"$ref"`):
		return gjson.Result{}
	default:
		return data
	}
}
