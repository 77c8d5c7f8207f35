package mcp

import (
	"cmp"
	"encoding/json"
	"errors"

	"github.com/fermata/fermata/internal/schema"
	"github.com/fermata/fermata/protocol"
)

const fullResponseSchema = `{"type":"boolean","description":"Returns {content, structuredContent}."}`

// A tool is one entry of a server's list.
type tool struct {
	protocol.ToolDefinition
	owner        *Connection
	method       string // the JSON-RPC method that calls the tool
	headerParams []headerParam
	ownsFull     bool // it has an argument of its own named $full
}

func (c *Connection) newTool(declared object) (*tool, error) {
	name, hints := declared.text("name"), parseObject(declared.get("annotations"))
	if name == "" {
		return nil, errors.New("it has no name")
	}
	if parseObject(declared.get("execution")).text("taskSupport") == "required" {
		return nil, errors.New("it runs only as an MCP task, which Fermata does not support")
	}
	input := parseObject(c.usableSchema(declared, "inputSchema"))
	if input == nil {
		input = object{{"type", []byte(`"object"`)}}
	}
	headerParams, err := findHeaderParams(input, nil)
	if err != nil {
		return nil, err
	}
	properties := parseObject(input.get("properties"))
	t := &tool{owner: c, headerParams: headerParams, ownsFull: properties.get(protocol.FullResponse) != nil}
	if !t.ownsFull {
		input = input.with("properties", properties.with(protocol.FullResponse, []byte(fullResponseSchema)).encode())
	}
	title := cmp.Or(declared.text("title"), hints.text("title"))
	t.ToolDefinition = protocol.ToolDefinition{
		Namespace:    c.options.Name,
		Name:         name,
		Description:  cmp.Or(declared.text("description"), title),
		InputSchema:  input.encode(),
		OutputSchema: c.usableSchema(declared, "outputSchema"),
		Metadata:     protocol.ToolMetadata{OperationType: operationOf(hints)},
	}
	if title != "" {
		t.Keywords = []string{title}
	}
	return t, nil
}

// usableSchema returns the schema under key, or nil if it is missing or broken. The server still checks its own arguments.
func (c *Connection) usableSchema(declared object, key string) json.RawMessage {
	text := declared.get(key)
	if text == nil {
		return nil
	}
	err := errors.New("it is not an object")
	if isKind(text, '{') {
		if _, err = schema.Compile(text, nil); err == nil {
			return text
		}
	}
	c.log.Warn("ignored a tool's "+key, "tool", c.excerpt(declared.text("name")), "error", c.excerpt(err.Error()))
	return nil
}

// operationOf classifies a tool by its annotations. In MCP, a tool that is not read-only is destructive unless
// destructiveHint is false. But a tool with neither hint is a plain write, as elsewhere in Fermata.
func operationOf(hints object) protocol.OperationType {
	readOnly, destructive := string(hints.get("readOnlyHint")), string(hints.get("destructiveHint"))
	switch {
	case readOnly == "true":
		return protocol.Read
	case destructive == "false", readOnly == "" && destructive == "":
		return protocol.Write
	default:
		return protocol.Destructive
	}
}

func (t *tool) isRead() bool { return t.Metadata.OperationType == protocol.Read }
