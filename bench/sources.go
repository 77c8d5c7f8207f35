package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/fermata/fermata/internal/budget/wait"
	"github.com/fermata/fermata/internal/codec"
)

// The shop also offers two of its tools by GraphQL and MCP, under the same names.

const shopSchema = `type Query { listOrders(limit: Int!): [Order!]!, getCustomer(id: Int!, delay: Int): Customer! }
type Order { id: Int!, customerId: Int!, status: String!, total: Int!, currency: String!, createdAt: String!, items: [Item!]! }
type Item { sku: String!, quantity: Int!, price: Int! }
type Customer { id: Int!, name: String!, email: String!, points: Int! }`

var (
	viaGraphQL = &contender{name: "graphql-source", title: "GraphQL source", start: func(l *lab, _ map[string]string) runner {
		path := filepath.Join(l.scratch, "shop.graphql")
		check(os.WriteFile(path, []byte(shopSchema), 0o600))
		return l.startWithShop(object{"graphql": object{"url": l.shop.URL + "/graphql", "schema": path}})
	}}
	viaMCP = &contender{name: "mcp-source", title: "MCP source", start: func(l *lab, _ map[string]string) runner {
		return l.startWithShop(object{"mcp": object{"url": l.shop.URL + "/mcp"}, "reads": []string{"*"}})
	}}
)

func (l *lab) startWithShop(source object) runner {
	return l.startInstance(nil, object{"sources": object{"shop": source}}).admin().run
}

func sourceWorkloads() []workload {
	return choose("workloads", workloads(), "report,distant,sequential,parallel,1mb,10mb")
}

type toolArguments struct{ Limit, ID, Delay int }

func (s *shop) callTool(r *http.Request, args toolArguments) []byte {
	if s.requests.Add(1); args.Limit > 0 {
		return s.orders(args.Limit)
	}
	wait.Sleep(r.Context(), time.Duration(args.Delay)*time.Millisecond)
	return codec.MustMarshal(customerByID(args.ID))
}

func (s *shop) serveGraphQL(w http.ResponseWriter, r *http.Request) {
	var request struct {
		Query     string
		Variables toolArguments
	}
	_ = json.NewDecoder(r.Body).Decode(&request) // a wrong result fails the script
	field := "getCustomer"
	if strings.Contains(request.Query, "listOrders") {
		field = "listOrders"
	}
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprintf(w, `{"data":{%q:%s}}`, field, s.callTool(r, request.Variables))
}

func (s *shop) serveMCP(w http.ResponseWriter, r *http.Request) {
	var request struct {
		ID     json.RawMessage
		Method string
		Params struct{ Arguments toolArguments }
	}
	_ = json.NewDecoder(r.Body).Decode(&request) // a wrong result fails the script
	reply := `"error":{"code":-32601,"message":"no such method"}`
	switch {
	case request.ID == nil:
		w.WriteHeader(http.StatusAccepted)
		return
	case request.Method == "initialize":
		reply = `"result":{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"name":"shop","version":"1"}}`
	case request.Method == "tools/list":
		reply = `"result":{"tools":[{"name":"listOrders","inputSchema":{"type":"object"}},{"name":"getCustomer","inputSchema":{"type":"object"}}]}`
	case request.Method == "tools/call": // the shop's JSON holds nothing else to escape
		reply = `"result":{"content":[{"type":"text","text":"` + strings.ReplaceAll(string(s.callTool(r, request.Params.Arguments)), `"`, `\"`) + `"}]}`
	}
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,%s}`, request.ID, reply)
}
