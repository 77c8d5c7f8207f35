package agent

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/fermata/fermata/internal/catalog"
	"github.com/fermata/fermata/internal/catalog/portable"
	"github.com/fermata/fermata/internal/catalog/typescript"
	"github.com/fermata/fermata/internal/model"
)

const (
	// Past either of these, a model gets search and execute in place of its tools.
	maxDirect      = 20
	maxDirectBytes = 64 << 10

	maxSourcesNamed = 20
)

// A function is what a model may call. It is stored in journals.
type function struct {
	model.Tool
	// Calls is a tool's full name, callsSearch or callsExecute.
	Calls string `json:"calls"`
}

const callsSearch, callsExecute = "search", "execute"

const searchDescription = `Find your tools, as TypeScript declarations ready for execute. Sources: %s.
Give query in plain words, or names to declare ("source.tool"). With neither, it lists some.`

const executeDescription = `Run JavaScript or TypeScript that calls your tools, with top-level await and return. Use search first.
Do the whole task in one script, and return only what you need, as you see nothing else:
  const orders = await api.shop.listOrders({status: "open"}) // api.<source>.<tool>({...})
  return await Promise.all(orders.map(o => api.shop.getOrder({id: o.id})))
There is no fetch, import or file system. A failed call throws an Error with code, status and data.
Calls that need a person's approval pause and ask by themselves. You cannot approve.`

// functions returns the tools themselves if they are few and their schemas simple, and otherwise search and execute.
func (k *toolCollector) functions() (offered []function) {
	size, plain := 0, !k.open && len(k.tools) <= maxDirect
	for i := 0; plain && i < len(k.tools); i++ {
		schema := portable.Schema(k.tools[i])
		size += len(schema)
		plain = schema != nil && size <= maxDirectBytes
		offered = append(offered, direct(k.tools[i], schema))
	}
	if plain {
		return offered
	}
	sources := strings.Join(k.sources[:min(len(k.sources), maxSourcesNamed)], ", ")
	return []function{
		{Calls: callsSearch, Tool: model.Tool{
			Name: "search", Description: fmt.Sprintf(searchDescription, sources),
			Schema: json.RawMessage(`{"type":"object","properties":{"query":{"type":"string"},"names":{"type":"array","items":{"type":"string"}}}}`),
		}},
		{Calls: callsExecute, Tool: model.Tool{
			Name: "execute", Description: executeDescription,
			Schema: json.RawMessage(`{"type":"object","properties":{"code":{"type":"string"}},"required":["code"]}`),
		}},
	}
}

func direct(tool *catalog.Entry, schema json.RawMessage) function {
	return function{Calls: tool.FullName(), Tool: model.Tool{
		Name: tool.Namespace + "_" + tool.Name, Description: typescript.Abridge(tool.Description, portable.MaxDescriptionBytes), Schema: schema,
	}}
}

// nameUniquely gives each function a unique name that every vendor accepts.
func nameUniquely(functions []function) {
	taken := map[string]bool{}
	for i := range functions {
		wanted := functions[i].Name
		if strings.ContainsAny(wanted[:1], "-0123456789") {
			wanted = "_" + wanted
		}
		name := portable.Name(wanted, "_-")
		for n, stem := 2, name; taken[name]; n++ {
			suffix := "_" + strconv.Itoa(n)
			name = stem[:min(len(stem), portable.MaxNameBytes-len(suffix))] + suffix
		}
		functions[i].Name, taken[name] = name, true
	}
}
