package mcp

import (
	"encoding/json"
	"slices"
	"strconv"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/protocol"
)

const (
	methodCallTool     = "tools/call"
	methodReadResource = "resources/read"

	readsOnly   = `"annotations":{"readOnlyHint":true}`
	takesCursor = `"inputSchema":{"type":"object","properties":{"cursor":{"type":"string"}},"additionalProperties":false}`
)

// resourceTools make a server's resources into tools, so that policy and the journal treat them like any other.
var resourceTools = []struct{ method, declared string }{
	{methodReadResource, `{"name":"readResource",` + readsOnly + `,
		"description":"Reads a resource, or fetches a resource_link, by its URI. Gives text, parsed JSON, or {mimeType, base64}.",
		"inputSchema":{"type":"object","properties":{"uri":{"type":"string"}},"required":["uri"],"additionalProperties":false}}`},
	{"resources/list", `{"name":"listResources",` + readsOnly + `,` + takesCursor + `,
		"description":"Lists resources, such as files and documents, as {resources: [{uri, name, mimeType}], nextCursor}."}`},
	{"resources/templates/list", `{"name":"listResourceTemplates",` + readsOnly + `,` + takesCursor + `,
		"description":"Lists the URI patterns of further resources, as {resourceTemplates: [{uriTemplate, name}], nextCursor}."}`},
}

// withResources adds resourceTools if the server has resources, except those whose names the server already uses.
func withResources(listed []json.RawMessage, capabilities serverCapabilities) []json.RawMessage {
	if capabilities.Resources == nil {
		return listed
	}
	for _, t := range resourceTools {
		name := parseObject([]byte(t.declared)).text("name")
		if !slices.ContainsFunc(listed, func(raw json.RawMessage) bool { return parseObject(raw).text("name") == name }) {
			listed = append(listed, []byte(t.declared))
		}
	}
	return listed
}

// hasOnlyResources reports whether listing tools failed because the server has none.
func (s *session) hasOnlyResources(err error) bool {
	return err != nil && s.capabilities.Resources != nil &&
		string(parseObject(protocol.AsError(err, "").Data).get("code")) == strconv.Itoa(jsonrpc.CodeMethodNotFound)
}

// methodOf returns the method that calls a listed tool.
func methodOf(declared json.RawMessage) string {
	for _, t := range resourceTools {
		if string(declared) == t.declared {
			return t.method
		}
	}
	return methodCallTool
}

// params returns the JSON-RPC params of a call's first request.
func (t *tool) params(arguments json.RawMessage) object {
	if t.method != methodCallTool {
		return parseObject(arguments)
	}
	return object{{"name", codec.MustMarshal(t.Name)}, {"arguments", arguments}}
}
