package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"

	"github.com/tidwall/gjson"

	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/protocol"
)

// Between them these cover both eras of MCP. Over HTTP, a question comes back as a result and the
// host repeats its request, at most nine times. Over stdio, the server asks on the connection.
var (
	fermataMCP      = &contender{name: "mcp", title: "MCP, HTTP", pauses: 9, start: served(mcpRunner)}
	fermataMCPStdio = &contender{name: "mcp-stdio", title: "MCP, stdio", pauses: anyNumber, start: piped(mcpStreamRunner, "mcp")}
)

const statelessMCP, sessionMCP = "2026-07-28", "2025-11-25"

type object = map[string]any

var hostCapabilities = object{"elicitation": object{}, "sampling": object{}}

func mcpRunner(_ *lab, url string) runner {
	header := map[string]string{
		"X-API-Key": secret, "Accept": "application/json, text/event-stream",
		"Mcp-Protocol-Version": statelessMCP, "Mcp-Method": "tools/call", "Mcp-Name": "execute",
	}
	meta := object{"io.modelcontextprotocol/protocolVersion": statelessMCP, "io.modelcontextprotocol/clientCapabilities": hostCapabilities}
	return func(ctx context.Context, code string) (json.RawMessage, error) {
		params := object{"name": "execute", "arguments": object{"code": code}, "_meta": meta}
		for {
			var reply gjson.Result
			err := postForEvents(ctx, url+"/mcp", header, request("tools/call", params), func(event gjson.Result) { reply = event })
			if err != nil {
				return nil, err
			}
			questions := reply.Get("result.inputRequests").Map()
			if len(questions) == 0 {
				return mcpResult(reply)
			}
			answers := object{}
			for key, question := range questions {
				answers[key] = answerAsHost(question)
			}
			params["inputResponses"], params["requestState"] = answers, reply.Get("result.requestState").Str
		}
	}
}

func mcpStreamRunner(in io.ReadCloser, out io.Writer) runner {
	decoder, encoder := json.NewDecoder(in), json.NewEncoder(out)
	call := func(method string, params any) (gjson.Result, error) {
		for err := encoder.Encode(request(method, params)); ; {
			var raw json.RawMessage
			if err == nil {
				err = decoder.Decode(&raw)
			}
			message := gjson.ParseBytes(raw)
			if err != nil || !message.Get("method").Exists() {
				return message, err
			}
			if id := message.Get("id"); id.Exists() {
				err = encoder.Encode(object{"jsonrpc": "2.0", "id": json.RawMessage(id.Raw), "result": answerAsHost(message)})
			}
		}
	}
	must(call("initialize", object{"protocolVersion": sessionMCP, "capabilities": hostCapabilities, "clientInfo": object{"name": "bench", "version": "1"}}))
	check(encoder.Encode(object{"jsonrpc": "2.0", "method": "notifications/initialized"}))
	return func(ctx context.Context, code string) (json.RawMessage, error) {
		defer context.AfterFunc(ctx, func() { in.Close() })()
		reply, err := call("tools/call", object{"name": "execute", "arguments": object{"code": code}})
		if err != nil {
			return nil, err
		}
		return mcpResult(reply)
	}
}

// answerAsHost completes a prompt, or else fills in the form of an approval.
func answerAsHost(question gjson.Result) object {
	if question.Get("method").Str == "sampling/createMessage" {
		prompt := question.Get("params.messages.0.content.text").Str
		return object{"role": "assistant", "model": "bench", "content": object{"type": "text", "text": complete(prompt)}}
	}
	return object{"action": "accept", "content": object{"approved": true}}
}

func mcpResult(reply gjson.Result) (json.RawMessage, error) {
	var report struct {
		Status protocol.Status `json:"status"`
		Result json.RawMessage `json:"result"`
	}
	if codec.Unmarshal([]byte(reply.Get("result.content.0.text").Str), &report) != nil || report.Status != protocol.StatusSuccess {
		return nil, fmt.Errorf("the reply is %.500s", reply.Raw)
	}
	return report.Result, nil
}
