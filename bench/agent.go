package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"

	"github.com/tidwall/gjson"

	"github.com/fermata/fermata/internal/codec"
)

// A run of this agent has two turns of a model. The first executes the run's input as a script,
// and the second repeats the script's result.
var fermataAgent = &contender{name: "agent", title: "Hosted agent", start: func(l *lab, _ map[string]string) runner {
	return agentRunner(l, l.newAgentHost().url)
}}

// newAgentHost starts a server that can host the agent, with the shop as its model.
func (l *lab) newAgentHost(sources ...string) *instance {
	chat := object{"baseUrl": l.shop.URL, "apiKey": "bench", "model": "bench"}
	return l.startInstance(l.documents(append(sources, agentSources()...)...), object{"model": object{"chat": chat}})
}

// agentSources are copies of the shop, since an agent writes scripts only if it has over 20 tools.
func agentSources() (names []string) {
	for i := range 10 {
		names = append(names, fmt.Sprint("shop", i))
	}
	return names
}

func agentRunner(l *lab, url string) runner {
	tools := []string{"shop.*"}
	for _, name := range agentSources() {
		tools = append(tools, name+".*")
	}
	header := map[string]string{"X-API-Key": secret}
	definition := object{"name": "clerk", "type": "config", "framework": "langchain", "instruction": "Run it.", "tools": tools}
	id := gjson.GetBytes(must(fetch(l.ctx, http.MethodPost, url+"/agents/", header, codec.MustMarshal(definition))), "data.id").Str
	return func(ctx context.Context, code string) (answer json.RawMessage, err error) {
		var last gjson.Result
		err = postForEvents(ctx, url+"/agents/"+id+"/run", header, object{"input": code}, func(event gjson.Result) {
			if last = event; event.Get("type").Str == "final_response" {
				answer = json.RawMessage(event.Get("content").Str)
			}
		})
		if err == nil && last.Get("status").Str != "completed" {
			err = fmt.Errorf("the run ended with %.500s", last.Raw)
		}
		return answer, err
	}
}

// serveModel is the agent's model, which streams its turn at once in the format of OpenAI's Chat Completions.
func serveModel(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body) // one cut short gives a wrong result
	last := gjson.GetBytes(body, "messages.@reverse.0")
	delta, finish := object{"role": "assistant", "content": last.Get("content").Str}, "stop"
	if last.Get("role").Str == "user" {
		function := object{"name": "execute", "arguments": string(codec.MustMarshal(object{"code": last.Get("content").Str}))}
		call := object{"index": 0, "id": "call_1", "type": "function", "function": function}
		delta, finish = object{"role": "assistant", "tool_calls": []object{call}}, "tool_calls"
	}
	chunk := object{"id": "turn", "object": "chat.completion.chunk", "choices": []object{{"index": 0, "delta": delta, "finish_reason": finish}}}
	w.Header().Set("Content-Type", "text/event-stream")
	fmt.Fprintf(w, "data: %s\n\ndata: [DONE]\n\n", codec.MustMarshal(chunk))
}
