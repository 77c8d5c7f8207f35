package model

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// A vendor refuses a whole request for one tool's schema, though that may be valid. A schema
// here only guides the model: whoever runs the tool checks the arguments against the original.

// refusesToolSchema matches such a refusal by OpenAI and DeepSeek, by Anthropic, and by Google.
var refusesToolSchema = regexp.MustCompile(`(?i)schema for function|input_schema|function_declarations`)

func (t Tool) schema() json.RawMessage {
	if t.Schema == nil {
		return json.RawMessage(`{"type":"object","properties":{}}`)
	}
	return json.RawMessage(portable(gjson.ParseBytes(t.Schema), false))
}

// outlined returns the tools with each schema cut down to types and properties, and the full schema in the description.
func outlined(tools []Tool) []Tool {
	tools = slices.Clone(tools)
	for i, tool := range tools {
		if tool.Schema != nil {
			tools[i].Description += "\n\nIts arguments must match this JSON Schema: " + string(tool.Schema)
			tools[i].Schema = json.RawMessage(portable(gjson.ParseBytes(tool.Schema), true))
		}
	}
	return tools
}

var jsonTypes = []string{"object", "array", "string", "number", "integer", "boolean"}

// portable rewrites a schema so that every array has a single items schema, as vendors require. With outline, it keeps
// only types and properties. The order of keys is kept.
func portable(schema gjson.Result, outline bool) string {
	if !schema.IsObject() {
		if schema.Type == gjson.False && !outline {
			return schema.Raw
		}
		return "{}"
	}
	each := func(schemas gjson.Result) string {
		var members []string
		for key, value := range schemas.ForEach {
			if schemas.IsObject() {
				members = append(members, key.Raw+":"+portable(value, outline))
			} else {
				members = append(members, portable(value, outline))
			}
		}
		return strings.Join(members, ",")
	}
	var members []string
	isList, hasItems := false, false
	for key, value := range schema.ForEach {
		text := value.Raw
		switch keyword := key.Str; {
		case keyword == "type" && (!outline || slices.Contains(jsonTypes, value.Str)):
			isList = strings.Contains(text, `"array"`)
		case keyword == "items" && value.IsObject():
			text, hasItems = portable(value, outline), true
		case keyword == "properties" && value.IsObject():
			text = "{" + each(value) + "}"
		case outline, keyword == "items": // such as a tuple of the older drafts
			continue
		case value.IsObject() && slices.Contains([]string{"$defs", "definitions", "patternProperties"}, keyword):
			text = "{" + each(value) + "}"
		case value.IsArray() && slices.Contains([]string{"anyOf", "oneOf", "allOf", "prefixItems"}, keyword):
			text = "[" + each(value) + "]"
		case value.IsObject() && slices.Contains([]string{"additionalProperties", "not", "if", "then", "else"}, keyword):
			text = portable(value, outline)
		}
		members = append(members, key.Raw+":"+text)
	}
	if tuple := schema.Get("items"); tuple.IsArray() && len(tuple.Array()) > 0 && !outline {
		members = append(members, `"items":{"anyOf":[`+each(tuple)+`]}`)
	} else if isList && !hasItems {
		members = append(members, `"items":{}`)
	}
	return "{" + strings.Join(members, ",") + "}"
}
