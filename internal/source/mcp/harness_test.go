package mcp_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/fermata/fermata/client"
	"github.com/fermata/fermata/internal/catalog"
	"github.com/fermata/fermata/internal/outbound"
	mcpsource "github.com/fermata/fermata/internal/source/mcp"
	"github.com/fermata/fermata/internal/testkit/servertest"
	"github.com/fermata/fermata/protocol"
	"github.com/fermata/fermata/server"
)

// TestMain lets the test binary stand in for a server on stdio.
func TestMain(m *testing.M) {
	if len(os.Args) > 2 && os.Args[1] == "play" {
		roles[os.Args[2]]()
		os.Exit(0)
	}
	os.Exit(m.Run())
}

func playing(role string) mcpsource.Options {
	// The race detector would otherwise sleep for a second at each exit.
	return mcpsource.Options{Command: os.Args[0], Args: []string{"play", role}, Env: map[string]string{"GORACE": "atexit_sleep_ms=0"}}
}

func serving(t testing.TB, handler http.Handler) mcpsource.Options {
	t.Helper()
	upstream, sender := httptest.NewServer(handler), outbound.New(outbound.Options{})
	t.Cleanup(upstream.Close)
	t.Cleanup(sender.Close)
	return mcpsource.Options{URL: upstream.URL + "/mcp", Client: sender}
}

// A source is a connection, with what it has logged.
type source struct {
	*mcpsource.Connection

	mu     sync.Mutex
	logged bytes.Buffer
}

func (s *source) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.logged.Write(p)
}

func (s *source) log() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.logged.String()
}

func connect(t testing.TB, options mcpsource.Options) *source {
	t.Helper()
	s := new(source)
	options.Name, options.Logger = "up", slog.New(slog.NewTextHandler(s, nil))
	var err error
	if s.Connection, err = mcpsource.Connect(t.Context(), options); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s
}

func namesOf(from catalog.Source) string {
	var names []string
	for _, tool := range from.Tools {
		names = append(names, tool.Name)
	}
	return strings.Join(names, " ")
}

// awaitTools waits until the source lists just these tools.
func (s *source) awaitTools(t testing.TB, names string) {
	t.Helper()
	for deadline := time.Now().Add(patience); namesOf(s.Source()) != names; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("the tools are %q, want %q", namesOf(s.Source()), names)
		}
	}
}

func (s *source) tool(name string) protocol.Tool {
	for _, tool := range s.Source().Tools {
		if tool.Name == name {
			return tool
		}
	}
	panic("no tool " + name + " among " + namesOf(s.Source()))
}

// A host stands in for an execution.
type host struct {
	protocol.Host
	user   string
	events chan protocol.Event
	answer func(ctx context.Context, payload string) (string, error)
}

func newHost(user string) *host {
	return &host{user: user, events: make(chan protocol.Event, 1000), answer: func(_ context.Context, payload string) (string, error) {
		panic(user + " was asked " + payload)
	}}
}

func (h *host) Emit(event protocol.Event) { h.events <- event }

func (h *host) Ask(ctx context.Context, _ protocol.CallbackType, _ string, payload json.RawMessage) (json.RawMessage, error) {
	answer, err := h.answer(ctx, string(payload))
	return []byte(answer), err
}

// An outcome is a result, or an error as "CODE message | data".
type outcome string

func (h *host) call(ctx context.Context, tool protocol.Tool, arguments string) outcome {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	value, err := tool.Handler(ctx, &protocol.Invocation{
		Arguments: []byte(arguments), Caller: protocol.Caller{User: h.user}, ExecutionID: fmt.Sprintf("%p", h), Host: h,
	})
	if failure := protocol.AsError(err, "UNCODED"); failure != nil {
		return outcome(fmt.Sprintf("%s %s | %s", failure.Code, failure.Error(), failure.Data))
	}
	return outcome(value)
}

func (s *source) call(t testing.TB, name, arguments string) outcome {
	return newHost("ann").call(t.Context(), s.tool(name), arguments)
}

func (o outcome) is(t testing.TB, want string) {
	t.Helper()
	if string(o) != want {
		t.Errorf("got  %.2000s\nwant %s", o, want)
	}
}

func (o outcome) has(t testing.TB, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(string(o), part) {
			t.Errorf("got %.2000s\nwant it to hold %s", o, part)
		}
	}
}

func (o outcome) lacks(t testing.TB, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(string(o), part) {
			t.Errorf("got %.2000s\nwant no %s in it", o, part)
		}
	}
}

const patience = 30 * time.Second

func receive[T any](t testing.TB, from <-chan T) T {
	t.Helper()
	select {
	case value := <-from:
		return value
	case <-time.After(patience):
		t.Fatal("nothing arrived")
		panic("unreachable")
	}
}

// engine returns a client of a real server that has the source's tools as api.up.
func (s *source) engine(t *testing.T, options client.Options) *client.Client {
	t.Helper()
	c, _ := s.engineIn(t, t.TempDir(), options)
	return c
}

func (s *source) engineIn(t *testing.T, folder string, options client.Options) (c *client.Client, stop func()) {
	t.Helper()
	allowAll := server.Policy{Rules: []server.Rule{{Action: "allow"}}} // so that every pause is the MCP server's
	fermata := servertest.New(t, server.Config{DataDir: folder, Tools: s.Source().Tools, Policy: allowAll})
	c = fermata.Connect(options)
	stop = func() {
		c.Close()
		fermata.Interrupt(200 * time.Millisecond) // Stop would wait for a write that is still asking
	}
	t.Cleanup(stop)
	return c, stop
}

func run(t *testing.T, c *client.Client, code string) outcome {
	t.Helper()
	x, err := c.Execute(t.Context(), code, nil)
	return outcomeOf(t, x, err)
}

func outcomeOf(t *testing.T, x *protocol.Execution, err error) outcome {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	if x.Status != protocol.StatusSuccess {
		return outcome(fmt.Sprint(x.Status, " ", x.Error))
	}
	return outcome(x.Result)
}

// A message is a request as a mock sees it.
type message struct {
	ID     json.RawMessage
	Method string
	Params struct {
		Name, Cursor              string
		ProtocolVersion           string
		Arguments, InputResponses json.RawMessage
	}
}

func (m message) reply(result string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"result":%s}`, m.ID, result)
}

const readAndWrite = `{"tools":[{"name":"read","annotations":{"readOnlyHint":true}},{"name":"write"}]}`

// routine is how a server of revision 2025-06-18 answers anything but a call.
func (m message) routine() string {
	switch m.Method {
	case "initialize":
		return m.reply(`{"protocolVersion":"2025-06-18","capabilities":{"tools":{"listChanged":true}}}`)
	case "tools/list":
		return m.reply(readAndWrite)
	case "ping":
		return m.reply(`{}`)
	default:
		return fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"error":{"code":-32601,"message":"unknown method"}}`, m.ID)
	}
}

// A mock is a hand-written server over HTTP. serve returns "" to leave a request to the routine.
type mock struct {
	serve   func(w http.ResponseWriter, r *http.Request, m message) string
	notices chan string // for the GET stream; nil refuses it

	mu       sync.Mutex
	session  int
	received []string
}

func (k *mock) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var m message
	body, _ := io.ReadAll(r.Body)
	_ = json.Unmarshal(body, &m) // a GET has none
	known := k.record(w, r, m)
	switch {
	case m.Method == "server/discover":
		http.Error(w, "no session", http.StatusBadRequest)
	case !known:
		http.NotFound(w, r)
	case r.Method == http.MethodGet && k.notices != nil:
		k.stream(w, r)
	case r.Method == http.MethodGet:
		w.WriteHeader(http.StatusMethodNotAllowed)
	case m.ID == nil || m.Method == "":
		w.WriteHeader(http.StatusAccepted)
	default:
		w.Header().Set("Content-Type", "application/json")
		reply := k.serve(w, r, m)
		if reply == "" {
			reply = m.routine()
		}
		fmt.Fprint(w, reply)
	}
}

func (k *mock) record(w http.ResponseWriter, r *http.Request, m message) (known bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.received = append(k.received, strings.TrimSpace(r.Method+" "+m.Method+" "+m.Params.Name))
	if m.Method == "initialize" {
		k.session++
		w.Header().Set("Mcp-Session-Id", fmt.Sprint(k.session))
		return true
	}
	return r.Header.Get("Mcp-Session-Id") == fmt.Sprint(k.session)
}

func (k *mock) stream(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "text/event-stream")
	for {
		w.(http.Flusher).Flush()
		select {
		case notice := <-k.notices:
			fmt.Fprintf(w, "data: %s\n\n", notice)
		case <-r.Context().Done():
			return
		}
	}
}

func (k *mock) forgetSession() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.session++
}

func (k *mock) expect(t *testing.T, request string, want int) {
	t.Helper()
	k.mu.Lock()
	defer k.mu.Unlock()
	if got := strings.Count(strings.Join(k.received, "\n")+"\n", request+"\n"); got != want {
		t.Errorf("the server got %q %d times, want %d: %q", request, got, want, k.received)
	}
}

// onCall returns a mock that leaves all but tool calls to the routine.
func onCall(serve func(w http.ResponseWriter, r *http.Request, m message) string) *mock {
	return &mock{serve: func(w http.ResponseWriter, r *http.Request, m message) string {
		if m.Method != "tools/call" {
			return ""
		}
		return serve(w, r, m)
	}}
}

// parrot answers each call with its own arguments as the result.
func parrot(_ http.ResponseWriter, _ *http.Request, m message) string {
	return m.reply(string(m.Params.Arguments))
}
