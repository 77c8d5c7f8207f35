package agents

import (
	"encoding/json"
	"reflect"

	"github.com/fermata/fermata/internal/agent/resource"
	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/schema/members"
)

// fields are the members of a JSON object.
type fields = map[string]json.RawMessage

// unread is the type of a field that a body may have, but that is neither used nor reported as ignored.
// Clients send such fields back from replies, or the platform's SDK adds them.
type unread = json.RawMessage

// metaFields are those of every resource that a client may send back, and cannot change.
type metaFields struct {
	ID        unread `json:"id"`
	AccountID unread `json:"account_id"`
	CreatedAt unread `json:"created_at"`
	UpdatedAt unread `json:"updated_at"`
	DeletedAt unread `json:"deleted_at"`
}

// decodeOver merges the given fields over kept, and decodes the result into the struct that into points to. Fields that
// the struct lacks are refused, or noted for the reply as ignored. It returns the merged JSON.
func (r request) decodeOver(kept object, given fields, into any) (data []byte, err error) {
	data = codec.MustMarshal(given)
	ignored, refusal := members.Check(data, reflect.TypeOf(into))
	if refusal != nil {
		return nil, resource.Invalid(refusal.Path, "%s", refusal.Issue).WithHint("%s", refusal.Hint)
	}
	*r.ignored = ignored
	if kept != nil {
		data = merge(codec.MustMarshal(kept), data, maxMergeDepth)
	}
	return data, decode(data, into)
}

func nilIfNull(value json.RawMessage) json.RawMessage {
	if string(value) == "null" {
		return nil
	}
	return value
}

// maxMergeDepth reaches tool_configs.<id>.hitl.timeout_seconds, the deepest field.
const maxMergeDepth = 4

// replacedWhole names the objects that an update replaces rather than merges.
var replacedWhole = map[string]bool{"metadata": true, "mcp_metadata": true, "authentication": true, "input_schema": true, "output_schema": true, "response_format": true}

// merge applies a change as RFC 7396 does: a member that it omits is kept, and a null one is removed.
func merge(kept, change json.RawMessage, depth int) json.RawMessage {
	var changes fields
	if depth == 0 || change[0] != '{' || codec.UnmarshalStored(change, &changes) != nil {
		return change
	}
	merged := fields{}
	if len(kept) > 0 && kept[0] == '{' {
		_ = codec.UnmarshalStored(kept, &merged) // cannot fail: this package encoded kept
	}
	for name, value := range changes {
		switch {
		case string(value) == "null":
			delete(merged, name)
		case replacedWhole[name]:
			merged[name] = value
		default:
			merged[name] = merge(merged[name], value, depth-1)
		}
	}
	return codec.MustMarshal(merged)
}
