package mcp

import (
	"bytes"
	"cmp"
	"encoding/json"
	"strings"

	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/outbound"
	"github.com/fermata/fermata/protocol"
)

// value is what a script gets for a call's result.
func (t *tool) value(result object, full bool) (json.RawMessage, error) {
	if kind := result.text("resultType"); kind != "" && kind != "complete" {
		failure := protocol.Errorf(protocol.CodeToolFailed, "the server answered with a result of type %.40q, which Fermata did not ask for", kind)
		if t.method == methodCallTool {
			failure.Code, failure.Hint = protocol.CodeOutcomeUnknown, hintMayHaveRun
		}
		return nil, failure
	}
	switch {
	case t.method == methodReadResource && !full:
		return oneOrMany(blocksOf(result.get("contents")), resourceValue)
	case t.method != methodCallTool:
		return result.without("resultType").without("_meta").encode(), nil
	case string(result.get("isError")) == "true":
		message := cmp.Or(textOf(result.get("content")), "the tool failed, and gave no reason in words")
		data, _ := payloadOf(result) // the message says enough without it
		return nil, &protocol.Error{Code: protocol.CodeToolFailed, Message: message, Data: data}
	case full:
		content := codec.MustMarshal(blocksOf(result.get("content")))
		return object{{"content", content}, {"structuredContent", result.get("structuredContent")}}.encode(), nil
	default:
		return payloadOf(result)
	}
}

// payloadOf is the structured content if there is any, or else the values of the blocks.
func payloadOf(result object) (json.RawMessage, error) {
	if structured := result.get("structuredContent"); structured != nil {
		return structured, nil
	}
	if blocks := blocksOf(result.get("content")); len(blocks) > 0 {
		return oneOrMany(blocks, blockValue)
	}
	return []byte("null"), nil
}

// oneOrMany returns the value of a single block, or else an array of the values of all.
func oneOrMany(blocks []json.RawMessage, valueOf func(json.RawMessage) json.RawMessage) (json.RawMessage, error) {
	for i, block := range blocks {
		blocks[i] = valueOf(block)
	}
	if len(blocks) == 1 {
		return blocks[0], nil
	}
	return codec.Marshal(blocks) // fails if the array would exceed the nesting limit
}

// resourceValue converts a resource as an HTTP body is converted: to parsed JSON, text, or {mimeType, base64}.
func resourceValue(block json.RawMessage) json.RawMessage {
	content := parseObject(block)
	text := content.get("text")
	if text == nil {
		return object{{"mimeType", content.get("mimeType")}, {"base64", content.get("blob")}}.encode()
	}
	if outbound.IsJSON(outbound.MediaType(content.text("mimeType"))) {
		if inner := bytes.TrimSpace([]byte(unquote(text))); codec.Valid(inner) {
			return inner
		}
	}
	return text
}

// blockValue parses a text block that holds a JSON object or array. "42" and "true" stay text, as a file may say just that.
func blockValue(block json.RawMessage) json.RawMessage {
	members := parseObject(block)
	text := members.get("text")
	if members.text("type") != "text" || text == nil {
		return block
	}
	if inner := bytes.TrimSpace([]byte(unquote(text))); (isKind(inner, '{') || isKind(inner, '[')) && codec.Valid(inner) {
		return inner
	}
	return text
}

// blocksOf reads content, which in a sampling message may be one bare block.
func blocksOf(content json.RawMessage) (blocks []json.RawMessage) {
	if content != nil && codec.UnmarshalStored(content, &blocks) != nil {
		return []json.RawMessage{content}
	}
	return blocks
}

// textOf joins the text blocks of content.
func textOf(content json.RawMessage) string {
	var texts []string
	for _, block := range blocksOf(content) {
		if text := parseObject(block).text("text"); text != "" {
			texts = append(texts, text)
		}
	}
	return strings.Join(texts, "\n")
}
