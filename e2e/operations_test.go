//go:build unix

package e2e

import (
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/fermata/fermata/internal/testkit/manual"
	"github.com/fermata/fermata/protocol"
)

const readThenRefund = `const order = await api.shop.getOrder({id: 7})
await api.shop.refund({id: 7, amount: order.total})
return order.total`

func startServer(t testing.TB, cmd *exec.Cmd) *server {
	t.Helper()
	p := start(t, cmd)
	return &server{process: p, url: p.output.await(t, `fermata listening on ([^\s"]+)["\n]`)[1]}
}

// fetch makes a request with the headers, given as names and values in turn.
func (s *server) fetch(route string, body []byte, headers ...string) (int, string) {
	s.t.Helper()
	method, path, _ := strings.Cut(route, " ")
	request, err := http.NewRequestWithContext(s.t.Context(), method, s.url+path, strings.NewReader(string(body)))
	if err != nil {
		s.t.Fatal(err)
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	request.Host = request.Header.Get("Host")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		s.t.Fatal(err)
	}
	defer response.Body.Close()
	reply, _ := io.ReadAll(response.Body) // one cut short will not match
	return response.StatusCode, string(reply)
}

func (s *site) output(args ...string) string {
	s.t.Helper()
	out, err := s.command(args...).Output()
	if err != nil {
		s.t.Fatalf("fermata %s: %v", args, err)
	}
	return string(out)
}

func expectMatches(t testing.TB, text string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)" + pattern).MatchString(text) {
			t.Errorf("nothing matches %s in:\n%s", pattern, text)
		}
	}
}

func expectAbsent(t testing.TB, text string, secrets ...string) {
	t.Helper()
	for _, secret := range secrets {
		if strings.Contains(text, secret) {
			t.Errorf("%q is in:\n%s", secret, text)
		}
	}
}

func TestMetricsCountWhatHappened(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	site.write("fermata.yaml", site.shop.config()+`  'odd"name\': {openapi: "`+site.shop.URL+`/openapi.yaml", baseUrl: "`+site.shop.URL+`"}`+"\nlimits: {workers: 1}\n")
	srv := site.serve()
	approval := expectPause(t, srv.execute(readThenRefund), 1)[0]
	// It has no token. As another user's, it takes the only worker for itself.
	srv.fetch("POST /rpc", rpcRequest(1, protocol.MethodExecute, protocol.ExecutionConfig{Code: `await api['odd"name\\'].getOrder({id: 1})`}),
		"X-API-Key", apiKey, "X-User-ID", "bob", "Content-Type", "application/json")
	expectResult(t, srv.answer(approval, true), "25")
	own := srv.mustCall(protocol.MethodExecute, protocol.ExecutionConfig{
		Code: `await api.private.diary({})`, Tools: []protocol.ToolDefinition{{Namespace: "private", Name: "diary", Metadata: protocol.ToolMetadata{SkipApproval: true}}},
	})
	srv.mustCall(protocol.MethodResume, protocol.ResumeParams{ExecutionID: own.ID, Answers: []protocol.Answer{{ID: own.Callbacks[0].ID}}})

	for permissions, want := range map[string]int{"": http.StatusUnauthorized, "execute": http.StatusForbidden, "monitor": http.StatusOK} {
		key := ""
		if permissions != "" {
			key = strings.TrimSpace(site.output("keys", "create", "--user", "scraper", "--permissions", permissions))
		}
		if got, _ := srv.fetch("GET /metrics", nil, "Authorization", "Bearer "+key); got != want {
			t.Errorf("with the permissions %q, /metrics = %d, want %d", permissions, got, want)
		}
	}
	_, page := srv.fetch("GET /metrics", nil, "X-API-Key", apiKey)
	for _, line := range []string{
		`executions_started_total 3`, `executions_total{status="success"} 2`, `executions_total{status="error"} 1`, `executions_total{status="timeout"} 0`,
		`execution_work_seconds_count 3`, `execution_duration_seconds_bucket{le="+Inf"} 3`, `callback_wait_seconds_count{type="approval"} 1`,
		`pauses_total{reason="approval"} 1`, `replays_total 1`, `pool_evictions_total 1`, `pool_max_workers 1`, `source_up{source="shop"} 1`,
		`tool_calls_total{source="shop",status="success"} 2`, `tool_calls_total{source="odd\"name\\",status="error"} 1`,
		`tool_calls_total{source="(other)",status="success"} 1`, `tool_call_duration_seconds_count{source="shop"} 2`,
	} {
		expectMatches(t, page, "^fermata_"+regexp.QuoteMeta(line)+"$")
	}
	expectAbsent(t, page, "private", "diary")
	documented := manual.Read(t, "operations.md")
	for _, family := range regexp.MustCompile(`# TYPE (\w+)`).FindAllStringSubmatch(page, -1) {
		if !strings.Contains(documented, "`"+family[1]+"`") {
			t.Errorf("the manual lacks %s", family[1])
		}
	}
}

func TestLogIsJSONWithExecutionIDsAndNoSecrets(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	site.write("fermata.yaml", site.shop.config()+"log: {level: error, format: json}\n")
	srv := startServer(t, site.command("serve", "--listen", "127.0.0.1:0", "--log-level", "debug"))
	x := srv.execute(`await api.shop.refund({id: 7, amount: 31337}); throw new Error("hunter2")`)
	srv.answer(expectPause(t, x, 1)[0], true)
	for _, route := range []string{"GET /swarm/", "POST /registry/"} {
		srv.fetch(route+apiKey+"/register", []byte("{"))
		srv.fetch(route+"wrong-key-in-a-path/register", []byte("{"))
		srv.fetch(route+apiKey, []byte("{"))
	}
	srv.stop()

	log := srv.output.String()
	for line := range strings.Lines(log) {
		if !json.Valid([]byte(line)) {
			t.Errorf("a line is not JSON: %s", line)
		}
	}
	about := `","execution":"` + x.ID + `".*`
	expectMatches(t, log, `DEBUG.*started`+about, `INFO.*paused`+about+`"reason":"approval"`, `INFO.*answered`+about+`"user":"admin".*"approved"`,
		`DEBUG.*a call ended`+about+`"tool":"shop.refund"`, `INFO.*ended`+about+`"code":"SCRIPT_ERROR"`)
	expectAbsent(t, log, apiKey, shopToken, "wrong-key-in-a-path", ":31337", "hunter2")
}

func TestASuccessIsNotLoggedByDefault(t *testing.T) {
	t.Parallel()
	srv := newSite(t).serve()
	success, failure := srv.execute(`return api.shop.getOrder({id: 7})`), srv.execute(`throw 1`)
	srv.output.await(t, `level=INFO msg="an execution ended" execution=`+failure.ID)
	expectAbsent(t, srv.output.String(), success.ID)
}

func TestProbesNeedNoKeyAndFailWhileDraining(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	srv, held := site.serve(), site.shop.hold("GET /orders/7")
	for _, probe := range []string{"GET /healthz", "GET /readyz"} {
		if status, body := srv.fetch(probe, nil, "Host", "balancer.example"); status != http.StatusOK || body != `{"status":"ok"}`+"\n" {
			t.Errorf("%s = %d %s", probe, status, body)
		}
	}
	srv.launch(`await api.shop.getOrder({id: 7})`)
	site.shop.requests.await(t, "GET /orders/7")
	srv.signal(syscall.SIGTERM)
	srv.output.await(t, "draining")
	status, body := srv.fetch("GET /readyz", nil)
	for tries := 0; status == http.StatusOK && tries < 10_000; tries++ {
		status, body = srv.fetch("GET /readyz", nil)
	}
	if status != http.StatusServiceUnavailable || !strings.Contains(body, "draining") {
		t.Errorf("/readyz = %d %s", status, body)
	}
	close(held.release)
	srv.expectExit(0)
}

func TestABackupOfABusyServerFinishesItsPause(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	original := site.serve()
	approval := expectPause(t, original.execute(readThenRefund), 1)[0]
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		for err := error(nil); err == nil; {
			_, err = original.call(protocol.MethodExecute, protocol.ExecutionConfig{Code: `await atp.approval.request("More?")`})
		}
	}()
	var told struct{ File, Secret string }
	if err := json.Unmarshal([]byte(site.output("backup", "copy.db", "--json")), &told); err != nil {
		t.Fatal(err)
	}
	original.kill()
	<-stopped

	backup, data := filepath.Join(site.dir, told.File), filepath.Join(site.dir, "data")
	if info, err := os.Stat(backup); err != nil || info.Mode().Perm() != 0o600 {
		t.Fatalf("the backup is %v, %v", info, err)
	}
	start(t, site.command("backup", "copy.db")).expectEnd(2, "exists already")
	secret := readFile(t, told.Secret)
	if err := os.RemoveAll(data); err != nil {
		t.Fatal(err)
	}
	start(t, site.command("backup", "other.db")).expectEnd(2, "is that the data folder")

	if err := os.Mkdir(data, 0o700); err != nil {
		t.Fatal(err)
	}
	site.write("data/fermata.db", readFile(t, backup))
	site.write("data/secret.key", secret)
	expectMatches(t, site.output("doctor"), `^ok +store`, `^ok +secret`)
	restored := site.serve()
	approval = expectPause(t, restored.mustCall(protocol.MethodResume, protocol.ResumeParams{ExecutionID: approval.ExecutionID}), 1)[0]
	expectResult(t, restored.answer(approval, true), "25")
	site.shop.expect(t, "GET /orders/7", refunds(25, 7)[0])
	if left, _ := filepath.Glob(filepath.Join(site.dir, "*.partial*")); left != nil {
		t.Errorf("drafts are left: %s", left)
	}
}

func TestCompletionKnowsExecutionsSourcesAndValues(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	expectMatches(t, site.output("__complete", "tools", "list", ""), `^shop$`, `^trusted$`)
	srv := site.serve()
	ended, paused := srv.execute(`return 1`), srv.execute("await atp.approval.request('Ship\\nit\\x1b[2J?')")
	srv.execute(`return api.shop.getOrder({id: 7})`) // so that the source has loaded
	for line, want := range map[string]string{
		"approve ":                               "^" + paused.ID + `\tpaused Ship it\[2J\?\n:`,
		"deny " + paused.ID + " ":                "^" + paused.Callbacks[0].ID + "\n:",
		"cancel ex":                              "^" + paused.ID,
		"executions show ":                       "^" + ended.ID,
		"run x.js --continue ":                   "^" + ended.ID,
		"executions --status p":                  "^paused\n:",
		"serve --log-format ":                    "^text\njson\n:",
		"link t":                                 "^trusted\n:",
		"tools describe trusted shop.ref":        `^shop\.refund`,
		"keys create --permissions execute,appr": "^execute,approve\n:",
		"run ":                                   `\A:0$`,
	} {
		expectMatches(t, site.output(append([]string{"__complete"}, strings.Split(line, " ")...)...), want)
	}
	expectAbsent(t, site.output("__complete", "approve", ""), ended.ID)
	expectMatches(t, site.output("completion", "bash"), `complete .*fermata`)
}

func TestOperationsPage(t *testing.T) {
	t.Parallel()
	follow(t, manual.Read(t, "operations.md"))
}
