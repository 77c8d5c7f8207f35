//go:build interop

package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/tidwall/gjson"

	"github.com/fermata/fermata/internal/model"
	"github.com/fermata/fermata/internal/testkit/modeltest"
	"github.com/fermata/fermata/protocol"
)

const asHeavyUser = "X-Api-Key: " + apiKey + "\r\nX-User-Id: heavy\r\n"

// atOnce runs n at once, and counts their outcomes.
func atOnce(n int, one func(i int) string) map[string]int {
	var mu sync.Mutex
	var all sync.WaitGroup
	outcomes := map[string]int{}
	for i := range n {
		all.Go(func() {
			outcome := one(i)
			mu.Lock()
			defer mu.Unlock()
			outcomes[outcome]++
		})
	}
	all.Wait()
	return outcomes
}

// stall sends text, or as much as the server takes, and then neither sends nor reads.
func (s *server) stall(text ...string) string {
	conn, err := net.Dial("tcp", strings.TrimPrefix(s.url, "http://"))
	if err != nil {
		s.t.Error(err)
		return "no connection"
	}
	s.t.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(patience))
	for _, part := range text {
		for ; part != ""; part = part[min(len(part), 64<<10):] { // each write copies its text
			if _, err := io.WriteString(conn, part[:min(len(part), 64<<10)]); err != nil {
				return "cut off"
			}
		}
	}
	return "sent"
}

func postHead(path, header string, length int) string {
	return fmt.Sprintf("POST %s HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n%sContent-Length: %d\r\n\r\n", path, header, length)
}

const (
	upgradeHead = "GET /rpc HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n" +
		"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n"
	frameHead = "\x81\xff\x00\x00\x00\x00\x01\xf0\x00\x00" + "\x00\x00\x00\x00" // a text frame of 31 MiB, and a mask that changes nothing
)

func TestStalledSendersWithNoKey(t *testing.T) {
	srv, body := newSite(t).serveWatched(), strings.Repeat(" ", 4_100_000)
	t.Log("bodies:", atOnce(700, func(int) string { return srv.stall(postHead("/rpc", "", 4<<20), body) }))
	paths := []string{"/mcp", "/api/execute", "/agents", "/a2a/x", "/registry/x/search", "/console/sign-in", "/swarm", "/oauth/callback"}
	t.Log("other routes:", atOnce(160, func(i int) string { return srv.stall(postHead(paths[i%len(paths)], "", 4<<20), body) }))
	t.Log("WebSockets:", atOnce(80, func(int) string { return srv.stall(upgradeHead+"\r\n", frameHead, body) }))
	expectRuns(t, srv, "heavy", largeContext)
}

// unfinishedHead has 30 KiB of the shortest headers, which take the most memory.
func unfinishedHead() string {
	var fields strings.Builder
	for i := 0; fields.Len() < 30<<10; i++ {
		fmt.Fprintf(&fields, "%x:\n", i)
	}
	return "POST /rpc HTTP/1.1\r\n" + fields.String()
}

func TestStalledHeaders(t *testing.T) {
	srv, head := newSite(t).serveWatched(), unfinishedHead()
	t.Log("headers:", atOnce(700, func(int) string { return srv.stall(head) }))
	expectRuns(t, srv, "heavy", largeContext)
}

var largeContext = string(rpcRequest(1, protocol.MethodExecute, map[string]any{
	"code": "return context.text.length", "context": map[string]string{"text": strings.Repeat("x", 15_000_000)},
}))

// outcomeOf is the status of the execution in a reply, or the code of its error.
func outcomeOf(reply string) string {
	for _, path := range []string{"result.errorInfo.code", "result.status", "error.data.code"} {
		if found := gjson.Get(reply, path); found.Exists() {
			return found.Str
		}
	}
	return fmt.Sprintf("%.200s", reply)
}

func expectRuns(t *testing.T, srv *server, user, request string) {
	t.Helper()
	if _, reply := srv.postAs(user, "/rpc", request); outcomeOf(reply) != "success" {
		t.Errorf("the script of %s got %.300s", user, reply)
	}
}

func TestStalledSendersWithAKey(t *testing.T) {
	srv, body := newSite(t).serveWatched(), strings.Repeat(" ", 30<<20)
	paths := []string{"/rpc", "/mcp", "/api/execute"}
	atOnce(45, func(i int) string { return srv.stall(postHead(paths[i%len(paths)], asHeavyUser, 31<<20), body) })
	atOnce(20, func(int) string { return srv.stall(upgradeHead+asHeavyUser+"\r\n", frameHead, body) })
	atOnce(300, func(int) string { return srv.stall(postHead("/agents", asHeavyUser, 4<<20), body[:3<<20]) })
	for _, path := range paths {
		if status, reply := srv.postAs("heavy", path, largeContext); status != http.StatusServiceUnavailable || !strings.Contains(reply, "share") {
			t.Errorf("%s: a large request got %d %.300s, want 503", path, status, reply)
		}
	}
	if _, reply := srv.postAs("heavy", "/rpc", string(rpcRequest(1, protocol.MethodCancel, protocol.CancelParams{ExecutionID: "ex_none"}))); outcomeOf(reply) != "NOT_FOUND" {
		t.Errorf("a cancellation got %.300s, want it to reach the engine", reply)
	}
}

func TestManyIdleConnectionsWithAKey(t *testing.T) {
	get := string(rpcRequest(1, protocol.MethodGet, protocol.GetParams{ExecutionID: "ex_none"}))
	for name, request := range map[string]string{
		"HTTP":            postHead("/rpc", asHeavyUser, len(get)) + get,
		"stalled headers": postHead("/rpc", asHeavyUser, len(get)) + get + unfinishedHead(),
		"WebSocket":       upgradeHead + asHeavyUser + "\r\n",
	} {
		t.Run(name, func(t *testing.T) {
			srv := newSite(t).serveWatched()
			for opened := 0; ; opened += 100 {
				if status, reply := srv.postAs("heavy", "/rpc", get); status == http.StatusServiceUnavailable && strings.Contains(reply, "connections") {
					t.Log("refused after", opened)
					break
				} else if opened > 2500 {
					t.Fatalf("with %d connections open, one more got %d %.300s", opened, status, reply)
				}
				atOnce(100, func(int) string { return srv.stall(request) })
			}
			if _, reply := srv.postAs("heavy", "/rpc", string(rpcRequest(1, protocol.MethodCancel, protocol.CancelParams{ExecutionID: "ex_none"}))); outcomeOf(reply) != "NOT_FOUND" {
				t.Errorf("a cancellation got %.300s, want it to reach the engine", reply)
			}
		})
	}
}

func TestManyLargeContextsAtOnce(t *testing.T) {
	for name, send := range map[string]func(*server) string{
		"HTTP": func(srv *server) string {
			_, reply := srv.postAs("heavy", "/rpc", largeContext)
			return reply
		},
		"WebSocket": func(srv *server) string {
			socket, _, err := websocket.Dial(t.Context(), srv.url+"/rpc", &websocket.DialOptions{HTTPHeader: http.Header{"X-Api-Key": {apiKey}}}) //nolint:bodyclose // Dial closes it
			if err != nil {
				return err.Error()
			}
			defer func() { _ = socket.CloseNow() }()
			if message, err := socket.Writer(t.Context(), websocket.MessageText); err == nil {
				_, _ = io.Copy(message, io.LimitReader(strings.NewReader(largeContext), 1<<30)) // in pieces; a failure shows in the reply
				_ = message.Close()
			}
			for {
				if _, reply, err := socket.Read(t.Context()); err != nil || gjson.GetBytes(reply, "id").Int() == 1 {
					return string(reply)
				}
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			srv := newSite(t).serveWatched()
			outcomes := atOnce(80, func(int) string { return outcomeOf(send(srv)) })
			if t.Log(outcomes); outcomes["success"] < 2 || outcomes["BUSY"] == 0 || outcomes["success"]+outcomes["BUSY"] != 80 {
				t.Error("want several to run, and BUSY for the rest")
			}
		})
	}
}

func TestSmallItemsThatDecodeLarge(t *testing.T) {
	srv, items := newSite(t).serveWatched(), "["+strings.Repeat("{},", 9<<20)+"{}]"
	for path, body := range map[string]string{
		"/rpc":      `{"jsonrpc":"2.0","id":1,"method":"execute","params":{"code":"1","tools":` + items + `}}`,
		"/api/init": `{"tools":` + items + `}`,
		"/mcp":      `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"_meta":{"a":` + items + `}}}`,
	} {
		if status, reply := srv.postAs("heavy", path, body); !strings.Contains(reply, "more than 50000 items") {
			t.Errorf("%s: got %d %.300s", path, status, reply)
		}
	}
}

func TestReadersThatNeverRead(t *testing.T) {
	srv := newSite(t).serveWatched()
	_, reply := srv.postAs("heavy", "/rpc", string(rpcRequest(1, protocol.MethodExecute, protocol.ExecutionConfig{Code: `return "x".repeat(1e7)`})))
	if got := len(gjson.Get(reply, "result.result").Str); got != 1e7 {
		t.Fatalf("the result has %d bytes: %.300s", got, reply)
	}
	get := string(rpcRequest(1, protocol.MethodGet, protocol.GetParams{ExecutionID: gjson.Get(reply, "result.executionId").Str}))
	if _, reply := srv.postAs("heavy", "/rpc", get); len(reply) < 1e7 {
		t.Fatalf("execution.get gave %.300s", reply)
	}
	atOnce(100, func(int) string { return srv.stall(postHead("/rpc", asHeavyUser, len(get)), get) })
	if _, reply := srv.postAs("heavy", "/rpc", "["+strings.Repeat(get+",", 39)+get+"]"); !strings.Contains(reply, "TOO_LARGE") {
		t.Errorf("a batch with 400 MB of replies got %d bytes: %.300s", len(reply), reply)
	}
}

func TestWaitingRequestsWithLargeUnusedParts(t *testing.T) {
	const sleep = `"code":"await new Promise(r => setTimeout(r, 25000))"`
	for path, body := range map[string]string{
		"/rpc":              `{"jsonrpc":"2.0","id":"PAD","method":"execute","params":{` + sleep + `}}`,
		"/api/execute":      `{"config":{"x":"PAD"},` + sleep + `}`,
		"/agents/AGENT/run": `{"input":"hi","x":"PAD"}`,
		"/a2a/AGENT":        `{"jsonrpc":"2.0","id":1,"method":"SendMessage","params":` + a2aMessage("NUMBER", "hi", `,"metadata":{"x":"PAD"}`) + `}`,
	} {
		t.Run(path, func(t *testing.T) {
			t.Parallel()
			vendor := modeltest.New(t, model.OpenAI, func(modeltest.Received) modeltest.Turn {
				return modeltest.Turn{Text: "Not yet", Hold: t.Context().Done()}
			})
			srv := newSite(t).serveWatched(fmt.Sprintf("model: {chat: {baseUrl: %q, apiKey: %s, model: m}}\n", vendor.URL, modeltest.Key))
			_, agent := srv.postAs("heavy", "/agents/", `{"type":"config","name":"a","framework":"langchain","instruction":"Wait."}`)
			path, padded := strings.Replace(path, "AGENT", gjson.Get(agent, "data.id").Str, 1), strings.Replace(body, "PAD", strings.Repeat("x", 4_000_000), 1)
			for i := range 450 {
				body := strings.Replace(padded, "NUMBER", fmt.Sprint(i), 1)
				srv.stall(postHead(path, asHeavyUser, len(body)), body)
				time.Sleep(25 * time.Millisecond) // so that each is read before the next
			}
		})
	}
}
