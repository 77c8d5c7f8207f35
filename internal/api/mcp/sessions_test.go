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
	if _, refused := open("bob", "host"); refused {
		t.Error("another user was refused")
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
