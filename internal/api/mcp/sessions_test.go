package mcp_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/fermata/fermata/server"
)

func TestAUsersSessionsAreLimited(t *testing.T) {
	t.Parallel()
	s := newShopWith(t, server.Config{Limits: server.Limits{TotalMemory: 1 << 30}})
	send := func(method, user, session, body string) *httptest.ResponseRecorder {
		request := httptest.NewRequest(method, "http://localhost/mcp", strings.NewReader(body))
		request.Header = http.Header{
			"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"},
			"X-Api-Key": {s.APIKey()}, "X-User-Id": {user}, "Mcp-Session-Id": {session},
		}
		response := httptest.NewRecorder()
		s.Handler().ServeHTTP(response, request)
		return response
	}
	open := func(user, hostName string) (session string, refused bool) {
		response := send(http.MethodPost, user, "", `{"jsonrpc":"2.0","id":1,"method":"initialize",`+
			`"params":{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"`+hostName+`"}}}`)
		return response.Header().Get("Mcp-Session-Id"), strings.Contains(response.Body.String(), "MCP sessions fill their share")
	}

	var last string
	for opened := 0; ; opened++ {
		session, refused := open("ada", "host")
		if refused && opened > 4000 {
			break
		} else if refused || session == "" || opened > 4096 {
			t.Fatalf("session %d is %q, and refused is %t", opened, session, refused)
		}
		last = session
	}
	bobs, refused := open("bob", "host")
	if refused {
		t.Error("another user was refused")
	}
	send(http.MethodDelete, "bob", bobs, "")
	if _, refused := open("eve", strings.Repeat("x", 1<<20)); !refused {
		t.Error("a request was counted as no larger than its JSON")
	}
	send(http.MethodDelete, "ada", last, "")
	if _, refused := open("ada", strings.Repeat("x", 64<<10)); !refused {
		t.Error("a large session took the room of one small one")
	}
	for deadline := time.Now().Add(10 * time.Second); ; time.Sleep(time.Millisecond) {
		if _, refused := open("ada", "host"); !refused {
			break
		} else if time.Now().After(deadline) {
			t.Fatal("ending a session made no room")
		}
	}
}

func TestARequestCountsAsWhatItIsDecodedInto(t *testing.T) {
	t.Parallel()
	s := newShopWith(t, server.Config{Limits: server.Limits{TotalMemory: 1 << 30}})
	body := `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"execute","arguments":{"code":"await new Promise(r => setTimeout(r, 3000))"},` +
		`"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{},"x":[` + strings.Repeat(`0,`, 49_000) + `0]}}}`
	statuses := make(chan int, 12) // more than fit
	for range cap(statuses) {
		go func() {
			request := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "http://localhost/mcp", strings.NewReader(body))
			request.Header = http.Header{
				"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}, "X-Api-Key": {s.APIKey()},
				"Mcp-Protocol-Version": {"2026-07-28"}, "Mcp-Method": {"tools/call"}, "Mcp-Name": {"execute"},
			}
			response := httptest.NewRecorder()
			s.Handler().ServeHTTP(response, request)
			statuses <- response.Code
		}()
	}
	if status := <-statuses; status != http.StatusServiceUnavailable {
		t.Errorf("the first reply has the status %d", status)
	}
}
