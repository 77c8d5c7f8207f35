package mcp_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/fermata/fermata/client"
	mcpsource "github.com/fermata/fermata/internal/source/mcp"
	"github.com/fermata/fermata/protocol"
)

// sdkServer is the MCP SDK's own server. For an old client, it turns input requests into live ones.
func sdkServer() *mcp.Server {
	s := mcp.NewServer(&mcp.Implementation{Name: "mock", Version: "1"}, &mcp.ServerOptions{PageSize: 2})
	add := func(name, schema string, handler mcp.ToolHandler) {
		s.AddTool(&mcp.Tool{Name: name, InputSchema: json.RawMessage(schema)}, handler)
	}
	say := func(text string) (*mcp.CallToolResult, error) {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}, nil
	}
	const anything = `{"type":"object"}`
	add("echo", `{"type":"object","properties":{"region":{"type":"string","x-mcp-header":"Region"}}}`,
		func(_ context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return &mcp.CallToolResult{StructuredContent: r.Params.Arguments}, nil
		})
	add("revision", anything, func(_ context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return say(r.ProtocolVersion())
	})
	asking := func(question func(arguments string) mcp.InputRequest) mcp.ToolHandler {
		return func(_ context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			if r.Params.RequestState != "asked" {
				return &mcp.CallToolResult{RequestState: "asked", InputRequests: mcp.InputRequestMap{"q": question(string(r.Params.Arguments))}}, nil
			}
			return &mcp.CallToolResult{StructuredContent: r.Params.InputResponses["q"]}, nil
		}
	}
	add("form", anything, asking(func(arguments string) mcp.InputRequest {
		return &mcp.ElicitParams{Message: "Who? " + arguments, RequestedSchema: json.RawMessage(
			`{"type":"object","properties":{"name":{"type":"string"},"age":{"type":"integer","default":7}},"required":["name"]}`)}
	}))
	add("link", anything, asking(func(string) mcp.InputRequest {
		return &mcp.ElicitParams{Mode: "url", Message: "Sign in", URL: "https://login.example/a", ElicitationID: "1"}
	}))
	add("model", anything, asking(func(string) mcp.InputRequest {
		return &mcp.CreateMessageParams{MaxTokens: 9, SystemPrompt: "Be brief", Messages: []*mcp.SamplingMessage{{Role: "user", Content: &mcp.TextContent{Text: "Hello?"}}}} //nolint:staticcheck // Servers still sample.
	}))
	cancelled := make(chan struct{}, 10)
	add("slow", anything, func(ctx context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		err := r.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{ProgressToken: r.Params.GetProgressToken(), Progress: 1, Total: 4, Message: "begun"})
		<-ctx.Done()
		cancelled <- struct{}{}
		return nil, err
	})
	add("awaitCancellation", anything, func(ctx context.Context, _ *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		select {
		case <-cancelled:
		case <-ctx.Done():
		}
		return say("seen")
	})
	add("rename", anything, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		s.RemoveTools("rename")
		add("renamed", anything, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) { return say("here") })
		return say("done")
	})
	return s
}

var revisions = []struct {
	name, revision string
	options        func(t testing.TB) mcpsource.Options
}{
	{"stdio", "2026-07-28", func(testing.TB) mcpsource.Options { return playing("sdk") }},
	{"old stdio", "2025-11-25", func(testing.TB) mcpsource.Options { return playing("old sdk") }},
	{"HTTP", "2026-07-28", func(t testing.TB) mcpsource.Options {
		return serving(t, mcp.NewStreamableHTTPHandler(always(sdkServer()), &mcp.StreamableHTTPOptions{Stateless: true, PropagateRequestCancellation: true}))
	}},
	{"old HTTP", "2025-11-25", func(t testing.TB) mcpsource.Options {
		return serving(t, mcp.NewStreamableHTTPHandler(always(sdkServer()), nil))
	}},
	{"SSE", "2025-11-25", func(t testing.TB) mcpsource.Options { return serving(t, mcp.NewSSEHandler(always(sdkServer()), nil)) }},
}

func always(s *mcp.Server) func(*http.Request) *mcp.Server {
	return func(*http.Request) *mcp.Server { return s }
}

func inEachRevision(t *testing.T, test func(t *testing.T, s *source)) {
	for _, r := range revisions {
		t.Run(r.name, func(t *testing.T) {
			s := connect(t, r.options(t))
			s.call(t, "revision", `{}`).is(t, `"`+r.revision+`"`)
			test(t, s)
		})
	}
}

func TestValuesKeepTheirOrderAndDigits(t *testing.T) {
	inEachRevision(t, func(t *testing.T, s *source) {
		const value = `{"z":7300000000000000123,"region":" Zürich","a":{"y":1.50,"b":null}}`
		s.call(t, "echo", value).is(t, value)
		s.call(t, "echo", `{"z":1,"$full":false,"region":"eu"}`).is(t, `{"z":1,"region":"eu"}`)
	})
}

func TestChangedListIsAnnounced(t *testing.T) {
	inEachRevision(t, func(t *testing.T, s *source) {
		outcome(namesOf(s.Source())).is(t, "awaitCancellation echo form link model rename revision slow")
		old := s.tool("rename")
		s.call(t, "rename", `{}`).is(t, `"done"`)
		s.awaitTools(t, "awaitCancellation echo form link model renamed revision slow")
		s.call(t, "renamed", `{}`).is(t, `"here"`)
		newHost("ann").call(t.Context(), old, `{}`).has(t, "TOOL_UNREACHABLE", "removed")
	})
}

func TestProgressArrivesAndCancellationLeaves(t *testing.T) {
	inEachRevision(t, func(t *testing.T, s *source) {
		ctx, cancel := context.WithCancel(t.Context())
		h, ended := newHost("ann"), make(chan outcome)
		go func() { ended <- h.call(ctx, s.tool("slow"), `{}`) }()
		if got := receive(t, h.events).Progress; got.Message != "begun" || *got.Fraction != 0.25 {
			t.Errorf("progress = %+v", got)
		}
		cancel()
		receive(t, ended).has(t, "OUTCOME_UNKNOWN")
		s.call(t, "awaitCancellation", `{}`).is(t, `"seen"`)
	})
}

func TestQuestionsBecomeCallbacks(t *testing.T) {
	expired := protocol.Errorf(protocol.CodePauseExpired, "nobody answered in time")
	cases := []struct {
		tool, answer string
		err          error
		asked, want  string
	}{
		{tool: "form", answer: `{"approved":true,"response":{"name":"Ada"}}`, want: `{"action":"accept","content":{"age":7,"name":"Ada"}}`,
			asked: `{"message":"Who? {}","context":{"source":"up","mode":"form","requestedSchema":{"type":"object","properties":{"name":`},
		{tool: "form", answer: `{"approved":false,"response":{"name":"Ada"}}`, want: `{"action":"decline"}`},
		{tool: "form", answer: `{"approved":true}`, want: `INVALID_ANSWER up.form: the response does not fit`},
		{tool: "form", err: expired, want: `PAUSE_EXPIRED up.form: nobody answered in time`},
		{tool: "link", answer: `{"approved":true,"response":1}`, want: `{"action":"accept"}`,
			asked: `{"message":"Sign in","context":{"source":"up","mode":"url","url":"https://login.example/a"}}`},
		{tool: "model", answer: `"Hi"`, want: `{"type":"text","text":"Hi"}`,
			asked: `{"prompt":"Hello?","options":{"prompt":"Hello?","source":"up","systemPrompt":"Be brief","maxTokens":9,"messages":[`},
		{tool: "model", answer: `{"a":1}`, want: `"text":"{\"a\":1}"`},
	}
	inEachRevision(t, func(t *testing.T, s *source) {
		for _, c := range cases {
			h := newHost("ann")
			h.answer = func(_ context.Context, payload string) (string, error) {
				outcome(payload).has(t, c.asked)
				return c.answer, c.err
			}
			h.call(t.Context(), s.tool(c.tool), `{}`).has(t, c.want)
		}
	})
}

// Where calls share a stream and questions are live, the second user's question cannot be placed.
func TestQuestionReachesOnlyItsOwnExecution(t *testing.T) {
	for _, r := range revisions {
		t.Run(r.name, func(t *testing.T) {
			s := connect(t, r.options(t))
			asked, release, ended := make(chan string, 2), make(chan struct{}), make(chan outcome)
			ann, bob := newHost("ann"), newHost("bob")
			ann.answer = func(_ context.Context, payload string) (string, error) {
				asked <- payload
				<-release
				return `{"approved":true,"response":{"name":"Ann"}}`, nil
			}
			bob.answer = func(_ context.Context, payload string) (string, error) {
				outcome(payload).has(t, "bob")
				return `{"approved":true,"response":{"name":"Bob"}}`, nil
			}
			go func() { ended <- ann.call(t.Context(), s.tool("form"), `{"for":"ann"}`) }()
			outcome(receive(t, asked)).has(t, "ann")
			if got := bob.call(t.Context(), s.tool("form"), `{"for":"bob"}`); r.name == "old stdio" || r.name == "SSE" {
				got.has(t, "TOOL_FAILED", "nobody was asked")
			} else {
				got.has(t, `"Bob"`)
			}
			close(release)
			receive(t, ended).has(t, `"Ann"`)
			if len(asked) > 0 {
				t.Errorf("ann was also asked %s", <-asked)
			}
		})
	}
}

func TestScriptPausesForParallelQuestions(t *testing.T) {
	inEachRevision(t, func(t *testing.T, s *source) {
		c := s.engine(t, client.Options{})
		x, err := c.Execute(t.Context(), `return (await Promise.all([1, 2].map(n => api.up.form({n})))).map(r => r.content.name)`, nil)
		if err != nil || x.Status != protocol.StatusPaused || len(x.Callbacks) != 2 {
			t.Fatalf("execution = %+v, %v; want a pause with two callbacks", x, err)
		}
		for err == nil && x.Status == protocol.StatusPaused {
			var answers []protocol.Answer
			for _, callback := range x.Callbacks {
				var question protocol.ApprovalRequest
				if err := json.Unmarshal(callback.Payload, &question); err != nil || question.Gate != nil {
					t.Fatalf("payload = %s", callback.Payload)
				}
				answers = append(answers, protocol.Answer{ID: callback.ID, Result: fmt.Appendf(nil, `{"approved":true,"response":{"name":%q}}`, question.Message)})
			}
			x, err = c.Resume(t.Context(), x.ID, answers...)
		}
		outcomeOf(t, x, err).is(t, `["Who? {\"n\":1}","Who? {\"n\":2}"]`)
		run(t, c, `try { await api.up.model() } catch (e) { return e.code }`).is(t, `"SERVICE_NOT_PROVIDED"`)
	})
}

func TestRestartRejoinsAReadsQuestionAndRepeatsNoWrite(t *testing.T) {
	for tool, want := range map[string]string{"read": `"answered"`, "write": `"OUTCOME_UNKNOWN"`} {
		k := onCall(func(_ http.ResponseWriter, _ *http.Request, m message) string {
			if m.Params.InputResponses != nil {
				return m.reply(`{"structuredContent":"answered"}`)
			}
			return m.reply(`{"resultType":"input_required","inputRequests":{"q":{"method":"elicitation/create","params":{"message":"Go?"}}}}`)
		})
		s, folder := connect(t, serving(t, k)), t.TempDir()
		c, stop := s.engineIn(t, folder, client.Options{})
		x, err := c.Execute(t.Context(), `return await api.up.`+tool+`().catch(e => e.code)`, nil)
		if err != nil || len(x.Callbacks) != 1 {
			t.Fatalf("execution = %+v, %v", x, err)
		}
		stop()
		c, _ = s.engineIn(t, folder, client.Options{})
		x, err = c.Resume(t.Context(), x.ID, protocol.Answer{ID: x.Callbacks[0].ID, Result: []byte(`{"approved":true}`)})
		outcomeOf(t, x, err).is(t, want)
		k.expect(t, "tools/call write", strings.Count(tool, "write"))
	}
}

func TestCallsShareTheirHTTPConnection(t *testing.T) {
	var seen sync.Map
	var connections atomic.Int32
	handler := mcp.NewStreamableHTTPHandler(always(sdkServer()), &mcp.StreamableHTTPOptions{Stateless: true})
	s := connect(t, serving(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, old := seen.LoadOrStore(r.RemoteAddr, true); !old {
			connections.Add(1)
		}
		handler.ServeHTTP(w, r)
	})))
	const calls = 100
	for range calls {
		s.call(t, "echo", `{}`).is(t, `{}`)
	}
	if got := connections.Load(); got > calls/2 {
		t.Errorf("%d calls took %d connections", calls, got)
	}
}

func BenchmarkCall(b *testing.B) {
	s, h := connect(b, playing("by hand")), newHost("ann")
	for tool := s.tool("read"); b.Loop(); {
		h.call(b.Context(), tool, `{"id":1}`)
	}
}
