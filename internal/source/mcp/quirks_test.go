package mcp_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	mcpsource "github.com/fermata/fermata/internal/source/mcp"
)

const strayEvents = "\ufeffdata: {\"type\":\"heartbeat\"}\r\n\r\n" + ": hi\n\n" + "data: ping\n\n" + "event: message\ndata: [DONE]\n\n" + "event: ping\ndata: 1\n\n" +
	"data: {\"jsonrpc\":\"2.0\",\"id\":null,\"result\":{}}\n\n" + "data: {\"jsonrpc\":\"2.0\",\"id\":\"other\",\"result\":{}}\n\n"

func TestStrayEventsArePassedOver(t *testing.T) {
	k := onCall(func(w http.ResponseWriter, r *http.Request, m message) string {
		w.Header().Set("Content-Type", "text/event-stream")
		reply := strings.Replace(parrot(w, r, m), `"nan"`, "NaN", 1)
		return strayEvents + "data: " + strings.Replace(reply, ",", ",\ndata: ", 1) + "\n\n"
	})
	s := connect(t, serving(t, k))
	for _, size := range []int{0, 4030, 4096, 64 << 10, 1 << 20} {
		text := `"` + strings.Repeat("x", size) + `"`
		s.call(t, "write", `{"structuredContent":`+text+`}`).is(t, text)
	}
	k.expect(t, "initialize", 1)
	s.call(t, "write", `{"structuredContent":"nan"}`).has(t, "OUTCOME_UNKNOWN", "failed to decode")
}

// stickyServer speaks HTTP with SSE, to one client and only if that returns its cookie.
func stickyServer() http.Handler {
	replies := make(chan string, 10)
	k := sessionless(func(w http.ResponseWriter, r *http.Request, m message) string {
		if m.Method == "tools/call" {
			replies <- parrot(w, r, m)
		} else {
			replies <- m.routine()
		}
		return "Accepted"
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			if _, err := r.Cookie("route"); err == nil {
				k.ServeHTTP(w, r)
			} else {
				http.NotFound(w, r)
			}
			return
		}
		w.Header().Set("Content-Type", "text/event-stream")
		w.Header().Set("Set-Cookie", "route=a; Path=/")
		fmt.Fprint(w, "event: ping\ndata: 1\n\ndata: hello\n\nevent: endpoint\ndata: /messages\n\n")
		for {
			w.(http.Flusher).Flush()
			select {
			case reply := <-replies:
				fmt.Fprintf(w, "%sdata: %s\n\n", strayEvents, reply)
			case <-r.Context().Done():
				return
			}
		}
	})
}

func TestSSETakesStrayEventsAndCookies(t *testing.T) {
	options := serving(t, stickyServer())
	options.Transport = "sse"
	connect(t, options).call(t, "write", `{"structuredContent":1}`).is(t, `1`)
}

func TestCookiesStayInTheirSession(t *testing.T) {
	// Each handshake gets a route. A call returns the cookies that it came with, and sets its arguments as one.
	open := func(t *testing.T, sharing mcpsource.Sharing) (*mcpsource.Pool, *board) {
		var routes atomic.Int64
		options := serving(t, sessionless(func(w http.ResponseWriter, r *http.Request, m message) string {
			switch m.Method {
			case "initialize":
				w.Header().Add("Set-Cookie", fmt.Sprint("route=", routes.Add(1)))
				w.Header().Add("Set-Cookie", "team=theirs")
			case "tools/call":
				w.Header().Set("Set-Cookie", "user="+strings.Trim(string(m.Params.Arguments), `{":1}`))
				return m.reply(fmt.Sprintf(`{"structuredContent":%q}`, r.Header.Get("Cookie")))
			}
			return ""
		}))
		options.Headers = map[string]string{"Cookie": "team=ours"}
		return openPool(t, options, sharing)
	}
	route := func(got outcome) string { return strings.Split(strings.Trim(string(got), `"`), "; ")[1] }

	t.Run("each user's own", func(t *testing.T) {
		pool, b := open(t, mcpsource.Sharing{})
		b.call(t, "ann", `{"ann":1}`).is(t, `"team=ours; route=1"`)
		bob := b.call(t, "bob", `{"bob":1}`)
		bob.lacks(t, "ann", "route=1")
		b.call(t, "ann", `{"ann":1}`).is(t, `"team=ours; route=1; user=ann"`)
		b.call(t, "bob", `{"bob":1}`).is(t, `"team=ours; `+route(bob)+`; user=bob"`)
		pool.Forget("ann")
		b.call(t, "ann", `{"ann":1}`).lacks(t, "user=", "route=1", route(bob))
	})
	t.Run("shared", func(t *testing.T) {
		_, b := open(t, mcpsource.Sharing{OneSession: true})
		b.call(t, "ann", `{"ann":1}`).is(t, `"team=ours; route=1"`)
		b.call(t, "bob", `{"bob":1}`).is(t, `"team=ours; route=1"`)
	})
}

// sessionless is a mock that takes any session's id.
func sessionless(serve func(http.ResponseWriter, *http.Request, message) string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Header.Set("Mcp-Session-Id", "0")
		(&mock{serve: serve}).ServeHTTP(w, r)
	})
}

func TestCookiesAreBounded(t *testing.T) {
	s := connect(t, serving(t, &mock{serve: func(w http.ResponseWriter, r *http.Request, m message) string {
		w.Header().Add("Set-Cookie", "long="+strings.Repeat("x", 5000))
		for i := range 40 {
			w.Header().Add("Set-Cookie", fmt.Sprintf("c%s-%d=1", m.ID, i))
		}
		if m.Method != "tools/call" {
			return ""
		}
		return m.reply(fmt.Sprintf(`{"structuredContent":[%d,%d]}`, len(r.Cookies()), len(r.CookiesNamed("long"))))
	}}))
	s.call(t, "read", `{}`).is(t, `[50,0]`)
}

func TestRefusedRevisionIsFollowedByAnOlderOne(t *testing.T) {
	for name, refuse := range map[string]func(http.ResponseWriter, message) string{
		"400": func(w http.ResponseWriter, _ message) string {
			w.WriteHeader(http.StatusBadRequest)
			return "Unsupported protocol version"
		},
		"JSON-RPC": func(_ http.ResponseWriter, m message) string {
			return fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"error":{"code":-32602,"message":"Unsupported protocol version"}}`, m.ID)
		},
	} {
		t.Run(name, func(t *testing.T) {
			speaking := func(revision string) mcpsource.Options {
				return serving(t, &mock{serve: func(w http.ResponseWriter, r *http.Request, m message) string {
					switch {
					case m.Method == "tools/call":
						return m.reply(fmt.Sprintf(`{"structuredContent":%q}`, r.Header.Get("Mcp-Protocol-Version")))
					case m.Method != "initialize":
						return ""
					case m.Params.ProtocolVersion != revision || r.Header.Get("Mcp-Session-Id") != "":
						return refuse(w, m)
					}
					return m.reply(fmt.Sprintf(`{"protocolVersion":%q}`, revision))
				}})
			}
			for _, revision := range []string{"2025-06-18", "2024-11-05"} {
				connect(t, speaking(revision)).call(t, "write", `{}`).is(t, `"`+revision+`"`)
			}
			_, err := mcpsource.Connect(t.Context(), speaking("none"))
			outcome(fmt.Sprint(err)).has(t, "Unsupported protocol version")
		})
	}
}

func TestLooseHandshakesAreTaken(t *testing.T) {
	for _, agreed := range []string{
		`"2025-06-18","capabilities":{"tools":[],"resources":[]}`, `"2025-06-18","capabilities":[]`, `"2025-06-18","capabilities":{"tools":true}`,
		`"2025-06-18","capabilities":{"tools":{"listChanged":"yes"}}`, `"2024-10-07","capabilities":null`,
	} {
		s := connect(t, serving(t, &mock{serve: func(_ http.ResponseWriter, _ *http.Request, m message) string {
			return map[string]string{
				"initialize": m.reply(`{"protocolVersion":` + agreed + `}`),
				"tools/list": m.reply(`{"tools":[{"name":"now","inputSchema":{"type":"object","properties":[]},"annotations":[]}]}`),
				"tools/call": m.reply(`{"content":[{"type":"text","text":"noon"}]}`),
			}[m.Method]
		}}))
		s.call(t, "now", `{}`).is(t, `"noon"`)
	}
}

func TestTildeIsTheHomeFolder(t *testing.T) {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	home := filepath.Dir(self)
	t.Setenv("HOME", home)
	t.Setenv("USERPROFILE", home)
	options := playing("tell")
	options.Command, options.Env["FILE"] = "~/"+filepath.Base(self), "~/d"
	options.Args = append(options.Args, "~", "~/a", "--dir=~/b", "~1.2", "a/~/c", "x=~")
	written := slices.Clone(options.Args)
	_, err = mcpsource.Connect(t.Context(), options)
	outcome(fmt.Sprint(err)).has(t, strings.ReplaceAll("H H/a --dir=H/b ~1.2 a/~/c x=~ H/d", "H", home))
	if !slices.Equal(options.Args, written) {
		t.Errorf("the options' arguments became %q, which changes the destination", options.Args)
	}
}

func TestBatchFileArgumentsStayText(t *testing.T) {
	line, err := mcpsource.BatchCommandLine(`C:\Program Files\npx.cmd`, []string{"-y", "@a/b@^1", "", "http://h/?a=1&b", `{"a":"\"}`, `C:\My Files\`, `D:\`, "%PATH%"})
	outcome(fmt.Sprint(line, err)).is(t,
		`cmd.exe /e:ON /v:OFF /d /s /c ""C:\Program Files\npx.cmd" -y "@a/b@^1" "" "http://h/?a=1&b" "{""a"":""\\""}" "C:\My Files\\" D:\ "%%cd:~,%PATH%%cd:~,%""<nil>`)
	_, err = mcpsource.BatchCommandLine("npx.cmd", []string{"a\nb"})
	outcome(fmt.Sprint(err)).has(t, "line break")
}

func TestBlocksThatNestTooDeepFailTheCall(t *testing.T) {
	block := `{"type":"text","text":"` + strings.Repeat("[", 10_000) + strings.Repeat("]", 10_000) + `"}`
	s := connect(t, serving(t, onCall(parrot)))
	s.call(t, "read", `{"content":[`+block+`,`+block+`]}`).has(t, "TOOL_FAILED", "depth")
}
