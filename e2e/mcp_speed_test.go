//go:build unix

package e2e

import (
	"bytes"
	"io"
	"maps"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/fermata/fermata/protocol"
)

// BenchmarkMCP runs the same scripts over HTTP through MCP and through JSON-RPC.
func BenchmarkMCP(b *testing.B) {
	srv := newSite(b).serve()
	post := func(path string, body []byte, header http.Header) (http.Header, []byte) {
		request, err := http.NewRequestWithContext(b.Context(), http.MethodPost, srv.url+path, bytes.NewReader(body))
		if err != nil {
			b.Fatal(err)
		}
		request.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}, "X-Api-Key": {apiKey}}
		maps.Copy(request.Header, header)
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			b.Fatal(err)
		}
		defer response.Body.Close()
		reply, _ := io.ReadAll(response.Body) // one cut short has no success in it
		return response.Header, reply
	}
	greeting, _ := post("/mcp", rpcRequest(0, "initialize", jsonObject{"protocolVersion": "2025-11-25", "capabilities": jsonObject{}}), nil)

	for _, script := range []struct{ name, code string }{
		{"return", `return 1`},
		{"report", `const orders = await api.shop.listOrders({})
			return await Promise.all(orders.map(order => api.shop.getOrder({id: order.id})))`},
	} {
		arguments := jsonObject{"code": script.code}
		for _, door := range []struct {
			name, path string
			body       []byte
			header     http.Header
		}{
			{"rpc", "/rpc", rpcRequest(1, protocol.MethodExecute, arguments), nil},
			{"mcp2025", "/mcp", rpcRequest(1, "tools/call", jsonObject{"name": "execute", "arguments": arguments}),
				http.Header{"Mcp-Protocol-Version": {"2025-11-25"}, "Mcp-Session-Id": greeting["Mcp-Session-Id"]}},
			{"mcp2026", "/mcp", rpcRequest(1, "tools/call", jsonObject{"name": "execute", "arguments": arguments, "_meta": mcpMeta}),
				http.Header{"Mcp-Protocol-Version": {"2026-07-28"}, "Mcp-Method": {"tools/call"}, "Mcp-Name": {"execute"}}},
		} {
			b.Run(script.name+"/"+door.name, func(b *testing.B) {
				var times []time.Duration
				for b.Loop() {
					begun := time.Now()
					if _, reply := post(door.path, door.body, door.header); !bytes.Contains(reply, []byte("success")) {
						b.Fatalf("the reply is %s", reply)
					}
					times = append(times, time.Since(begun))
				}
				slices.Sort(times)
				b.ReportMetric(float64(times[len(times)/2].Microseconds()), "median-µs")
			})
		}
	}
}
