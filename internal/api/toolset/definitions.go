package toolset

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/fermata/fermata/protocol"
)

// The names of the tools that every model has.
const (
	Search  = "search"
	Execute = "execute"
	Wait    = "wait"
)

// Instructions say how the tools go together.
const Instructions = "Fermata runs scripts against the user's tools. Find tools with search, then do the whole task in one script with execute."

const maxSourcesBytes = 200

const searchDescription = `Find tools for execute. Sources: {sources}.
Give query, one action in plain words, or names to declare ("source.tool", or "atp" for the script API). With neither, it lists what there is.`

const searchSchema = `{"type":"object","properties":{
"query":{"type":"string"},
"source":{"type":"string"},
"names":{"type":"array","items":{"type":"string"}},
"full":{"type":"boolean","description":"Whole types for names; long"}
}}`

const executeDescription = `Run JavaScript or TypeScript that calls tools, with top-level await and return. Use search first.
Do the whole task in one script, and return only what you need:
  const orders = await api.shop.listOrders({status: "open"}) // api.<source>.<tool>({...})
  return await Promise.all(orders.map(o => api.shop.getOrder({id: o.id})))
It has {timeout} of work, calls included; pauses and await atp.sleep(ms), even for days, are free. There is no global fetch, import or file system. A failed call throws an Error with code, status and data. console.log is shown.
Calls that need the user's approval pause and ask by themselves. You cannot approve.
api.<source>.$fetch({url}) reads a link that an HTTP source returned. Parse with atp.csv.parse, atp.yaml.parse, atp.xml.parse, atp.html.text/select/tables; write with atp.csv.stringify.
Await atp.llm.call(prompt), atp.llm.extract({prompt, schema}), atp.llm.classify({text, categories}), atp.approval.request(message), atp.cache.get(key), atp.cache.set(key, value).
After a failure, fix the script and pass resumeFromState: completed calls are reused, not repeated.
An error from the host, with no executionId, may leave the script half done: find it with wait before running it again.`

const executeSchema = `{"type":"object","properties":{
"code":{"type":"string"},
"timeout":{"type":"integer","minimum":0,"description":"Milliseconds, up to {maxTimeout}"},
"dryRun":{"type":"boolean","description":"Only read; list other calls"},
"resumeFromState":{"type":"object","properties":{"executionId":{"type":"string"}},"required":["executionId"]}
},"required":["code"]}`

const waitDescription = `Wait for an execution that is paused or still running, and get its result. Never run its script again instead.
Without executionId, it lists recent executions.`

const waitSchema = `{"type":"object","properties":{
"executionId":{"type":"string"},
"seconds":{"type":"number","minimum":0,"description":"Wait no longer than this"},
"cancel":{"type":"boolean","description":"End the execution instead"}
}}`

// Names returns the names of the tools that [Parse] accepts.
func Names() []string { return []string{Search, Execute, Wait} }

// Definitions returns the caller's tools. It waits only for the sources of direct tools to load.
func (t *Toolset) Definitions(ctx context.Context, client Client) ([]protocol.ModelTool, error) {
	tools, err := t.toolsOf(client)
	if err != nil {
		return nil, err
	}
	limits := t.engine.Limits()
	fill := strings.NewReplacer(
		"{sources}", listSources(tools.List("")), "{timeout}", limits.Timeout.String(), "{maxTimeout}", fmt.Sprint(limits.MaxTimeout.Milliseconds()),
	).Replace
	definitions := []protocol.ModelTool{
		{Name: Search, Description: fill(searchDescription), InputSchema: json.RawMessage(searchSchema), Operation: protocol.Read},
		{Name: Execute, Description: fill(executeDescription), InputSchema: json.RawMessage(fill(executeSchema)), Operation: protocol.Destructive},
		{Name: Wait, Description: waitDescription, InputSchema: json.RawMessage(waitSchema), Operation: protocol.Destructive},
	}
	for _, tool := range t.directTools(ctx, tools) {
		definitions = append(definitions, tool.definition())
	}
	return definitions, nil
}

func listSources(names []string) string {
	if len(names) == 0 {
		return "none are configured yet"
	}
	size := 0
	for i, name := range names {
		if size += len(name) + len(", "); size > maxSourcesBytes {
			return strings.Join(append(names[:i:i], fmt.Sprintf("and %d more", len(names)-i)), ", ")
		}
	}
	return strings.Join(names, ", ")
}
