// Package portable adapts a tool's name and schema to what model vendors accept for function calling.
package portable

import (
	"encoding/json"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/fermata/fermata/internal/catalog"
	"github.com/fermata/fermata/internal/codec"
	schemas "github.com/fermata/fermata/internal/schema"
	"github.com/fermata/fermata/protocol"
)

// Model vendors enforce these limits on a function.
const (
	MaxNameBytes        = 64
	MaxDescriptionBytes = 1024
)

// Schema returns a tool's schema with the shared definitions that it uses, or nil if a vendor would refuse it.
func Schema(tool *catalog.Entry) json.RawMessage {
	schema := map[string]json.RawMessage{}
	if gjson.ParseBytes(tool.InputSchema).IsObject() && codec.UnmarshalStored(tool.InputSchema, &schema) != nil {
		return nil
	}
	for _, keyword := range []string{"$ref", "allOf", "anyOf", "oneOf", "not", "enum"} {
		if schema[keyword] != nil {
			return nil
		}
	}
	var properties []string // in their order
	for name, property := range gjson.GetBytes(tool.InputSchema, "properties").ForEach {
		if name.Str == Name(name.Str, "._-") {
			properties = append(properties, name.Raw+":"+property.Raw)
		} else if name.Str != protocol.FullResponse { // $full is dropped, as a model can do without it
			return nil
		}
	}
	schema["type"], schema["properties"] = json.RawMessage(`"object"`), json.RawMessage("{"+strings.Join(properties, ",")+"}")
	definitions := map[string]json.RawMessage{}
	_ = codec.UnmarshalStored(schema["$defs"], &definitions) // the schema may have no $defs
	if gatherDefinitions(gjson.ParseBytes(tool.InputSchema), tool.Definitions, definitions); len(definitions) > 0 {
		schema["$defs"] = codec.MustMarshal(definitions)
	}
	return codec.MustMarshal(schema)
}

func gatherDefinitions(schema gjson.Result, shared, into map[string]json.RawMessage) {
	if schema.Type != gjson.JSON {
		return
	}
	for key, value := range schema.ForEach {
		if key.Str == "$ref" && strings.HasPrefix(value.Str, schemas.DefinitionPrefix) {
			if name := schemas.PointerTokens(value.Str)[1]; into[name] == nil && shared[name] != nil {
				into[name], value = shared[name], gjson.ParseBytes(shared[name])
			}
		}
		gatherDefinitions(value, shared, into)
	}
}

// Name makes name valid for model vendors: up to 64 ASCII letters, digits and the characters in marks. Others become _.
func Name(name, marks string) string {
	name = strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || strings.ContainsRune(marks, r) {
			return r
		}
		return '_'
	}, name)
	return name[:min(len(name), MaxNameBytes)]
}
