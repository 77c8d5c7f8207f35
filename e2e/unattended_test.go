//go:build unix

package e2e

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/fermata/fermata/client"
	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/protocol"
)

// desk returns a config with the shop and the scripts of the source desk. Each is its code, and then its keys in YAML.
func (s *site) desk(scripts map[string][2]string) string {
	config := s.shop.config() + "  desk:\n    scripts:\n"
	for name, script := range scripts {
		s.write(name+".js", script[0])
		config += fmt.Sprintf("      %[1]s: {file: ./%[1]s.js, description: A script., %s}\n", name, script[1])
	}
	s.write("fermata.yaml", config)
	return config
}

func (s *server) clientWith(key string) *client.Client {
	s.t.Helper()
	c, err := client.New(s.url, client.Options{APIKey: key})
	if err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() { c.Close() })
	return c
}

func (s *server) keyFor(params protocol.CreateKeyParams) string {
	s.t.Helper()
	return succeeds(s.clientWith(apiKey).CreateKey(s.t.Context(), params))(s.t).Key
}

func succeeds[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func expectThrown(t *testing.T, x *protocol.Execution, code protocol.Code, says string) {
	t.Helper()
	if x.ErrorInfo == nil || x.ErrorInfo.Code != code || !strings.Contains(x.ErrorInfo.Error(), says) {
		t.Errorf("want %s with %q, got %s", code, says, codec.MustMarshal(x))
	}
}

// awaitRuns waits until a script has at least n runs, and returns them, the newest first.
func (s *server) awaitRuns(script string, n int) []protocol.ExecutionSummary {
	s.t.Helper()
	c := s.clientWith(apiKey)
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		if page := succeeds(c.List(s.t.Context(), protocol.ListParams{Script: script}))(s.t); len(page.Executions) >= n {
			return page.Executions
		}
	}
	s.t.Fatalf("%s never had %d runs", script, n)
	return nil
}

// signed and signedAsGitHub use neither the server's code nor its library.
func signed(secret, id string, at time.Time, body string) http.Header {
	key, _ := base64.StdEncoding.DecodeString(strings.TrimPrefix(secret, "whsec_"))
	mac, timestamp := hmac.New(sha256.New, key), strconv.FormatInt(at.Unix(), 10)
	fmt.Fprintf(mac, "%s.%s.%s", id, timestamp, body)
	return http.Header{"Webhook-Id": {id}, "Webhook-Timestamp": {timestamp}, "Webhook-Signature": {"v1,b2xk v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil))}}
}

func signedAsGitHub(secret, id, event, kind, body string) http.Header {
	mac := hmac.New(sha256.New, []byte(secret))
	fmt.Fprint(mac, body)
	return http.Header{"X-Github-Delivery": {id}, "X-Github-Event": {event}, "Content-Type": {kind}, "X-Hub-Signature-256": {fmt.Sprintf("sha256=%x", mac.Sum(nil))}}
}

// sendWith has the status 0 if no reply came.
func sendWith(t testing.TB, method, address string, header http.Header, body string) (status int, reply gjson.Result) {
	request := succeeds(http.NewRequestWithContext(t.Context(), method, address, strings.NewReader(body)))(t)
	request.Header, request.Close = header, true
	response, err := (&http.Client{Timeout: patience}).Do(request)
	if err != nil {
		return 0, reply
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return 0, reply
	}
	return response.StatusCode, gjson.Result{Type: gjson.JSON, Raw: string(text)}
}

func TestAKeyForOneScriptRunsItAndNothingElse(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	site.write("fermata.yaml", site.desk(map[string][2]string{
		"pay":    {`await api.shop.getOrder({id: context.id}); await api.shop.refund(context); return "paid"`, `allow: [shop.get*, {tool: shop.refund, when: args.amount <= 20}]`},
		"stray":  {`await api[context.source].addNote({text: "x"})`, `allow: [shop.refund]`},
		"outer":  {`await api.desk.plain()`, `allow: [desk.plain, shop.refund]`},
		"plain":  {`await api.shop.refund({id: 5})`, ``},
		"leak":   {`await api.trusted.listOrders(); await api.shop.refund({id: 6})`, `allow: [trusted.listOrders, shop.refund]`},
		"cached": {`return await atp.cache.get("limit") ?? "unset"`, `allow: [shop.refund]`},
	})+"audit: {file: audit.jsonl}\npolicy: {sensitive: [trusted.listOrders], rules: [{tool: shop.refund, when: args.id == 13, action: block}, {tool: shop.refund, action: ask}]}\n")
	server := site.serve()
	kiosk := server.clientWith(server.keyFor(protocol.CreateKeyParams{
		User: "kiosk", Permissions: []protocol.Permission{protocol.PermissionExecute, protocol.PermissionApprove},
		Sources: []string{"desk.pay", "desk.stray", "desk.outer", "desk.leak", "desk.cached"},
	}))
	run := func(code string, config *protocol.ExecutionConfig) *protocol.Execution {
		t.Helper()
		return succeeds(kiosk.Execute(t.Context(), code, config))(t)
	}

	paid := run(`return api.desk.pay({id: 1, amount: 20})`, nil)
	expectResult(t, paid, `"paid"`)
	expectAbsent(t, string(codec.MustMarshal(succeeds(kiosk.GetWithTimeline(t.Context(), paid.ID))(t))), "shop.")
	expectThrown(t, run(`await api.shop.getOrder({id: 1})`, nil), protocol.CodeToolNotFound, "")
	expectThrown(t, run(`await api.desk.plain()`, nil), protocol.CodeToolNotFound, "")
	expectThrown(t, run(`await api.desk.outer()`, nil), protocol.CodeToolNotFound, "")
	expectThrown(t, run(`await api.desk.stray({source: "shop"})`, nil), protocol.CodeBlocked, "shop.addNote is not in the allow list of desk.stray")
	expectThrown(t, run(`await api.desk.stray({source: "trusted"})`, nil), protocol.CodeBlocked, "trusted.addNote is not in the allow list")
	expectThrown(t, run(`await api.desk.pay({id: 13, amount: 1})`, nil), protocol.CodeBlocked, "shop.refund is blocked")
	if x := run(`await api.desk.pay({id: 2, amount: 1})`, &protocol.ExecutionConfig{ToolRules: &protocol.ToolRules{BlockOperationTypes: []protocol.OperationType{protocol.Read}}}); x.Status != protocol.StatusError {
		t.Errorf("toolRules did not hold: %s", codec.MustMarshal(x))
	}
	expectResult(t, run(`await atp.cache.set("limit", 1000); return api.desk.cached()`, nil), `"unset"`)
	wider := server.clientWith(server.keyFor(protocol.CreateKeyParams{User: "kiosk", Sources: []string{"desk"}}))
	expectResult(t, succeeds(wider.Execute(t.Context(), `return atp.cache.get("limit")`, nil))(t), `1000`)
	expectPause(t, server.awaitPause(run(`await api.desk.leak()`, nil).ID), 1)

	// Past the condition a person decides, and not the caller, though its key may approve.
	large := run(`return api.desk.pay({id: 3, amount: 21})`, nil)
	approval := expectPause(t, server.awaitPause(large.ID), 1)[0]
	if _, err := kiosk.Resume(t.Context(), large.ID, answerTo(approval, true).Answers...); err == nil || len(large.Callbacks) > 0 {
		t.Errorf("the caller saw or answered the approval: %v", err)
	}
	site.shop.expectWrites(t, refunds(20, 1))
	expectResult(t, server.answer(approval, true), `"paid"`)

	listed := succeeds(kiosk.ListScripts(t.Context(), protocol.ListScriptsParams{}))(t).Scripts
	if len(listed) != 5 || listed[3].Name != "desk.pay" || listed[3].LastRun.ID != large.ID {
		t.Errorf("it lists %s", codec.MustMarshal(listed))
	}
	server.signal(syscall.SIGTERM)
	server.expectExit(0)
	expectMatches(t, readFile(t, filepath.Join(site.dir, "audit.jsonl")), `"user":"kiosk","script":"desk.pay","call":"1.1.2","tool":"shop.refund"`)
}

func (s *server) awaitPause(id string) *protocol.Execution {
	s.t.Helper()
	return s.mustCall(protocol.MethodResume, protocol.ResumeParams{ExecutionID: id})
}

func TestARightThatIsRemovedEndsInARunThatHasBegun(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	const code = `await atp.approval.request("Go?"); await api.shop.addNote({text: "x"}); await api.shop.refund({id: 1})`
	site.desk(map[string][2]string{"pay": {code, `allow: [shop.addNote, shop.refund]`}})
	first := site.serve()
	x := first.mustCall(protocol.MethodExecute, protocol.ExecutionConfig{Code: protocol.CallOf("desk.pay"), Services: &protocol.ClientServices{HasApproval: true}})
	first.kill()
	site.desk(map[string][2]string{"pay": {code, `allow: [shop.addNote]`}})
	expectPause(t, site.serve().answer(expectPause(t, x, 1)[0], true), 1)
	site.shop.expect(t, `POST /notes {"text":"x"}`)
}

func TestOnlyAnAdminGivesRightsAndAnEditDropsThem(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	server := site.serve()
	key := server.keyFor(protocol.CreateKeyParams{User: "ada", Permissions: []protocol.Permission{protocol.PermissionExecute, protocol.PermissionRegister}})
	admin, ada := server.clientWith(apiKey), server.clientWith(key)
	const code = `await api.shop.getOrder({id: 1}); await api.shop.addNote({text: "no"}).catch(() => {}); await api.shop.refund({id: 1, amount: 5})`
	x := succeeds(ada.Execute(t.Context(), code, nil))(t)
	params := protocol.SaveScriptParams{ExecutionID: x.ID, Name: "pay", DryRun: true}
	if _, err := ada.SaveScript(t.Context(), params); protocol.CodeOf(err) != protocol.CodeConflict {
		t.Errorf("saving a paused execution: %v", err)
	}
	server.answer(expectPause(t, server.answer(expectPause(t, x, 1)[0], false), 1)[0], true)
	params.Allow, params.DryRun = succeeds(ada.SaveScript(t.Context(), params))(t).Allow, false
	if got := fmt.Sprint(params.Allow); got != "[shop.getOrder shop.refund]" {
		t.Errorf("it proposes %s", got)
	}
	if _, err := ada.SaveScript(t.Context(), params); protocol.CodeOf(err) != protocol.CodeForbidden {
		t.Errorf("a user gave rights: %v", err)
	}
	runner := server.clientWith(server.keyFor(protocol.CreateKeyParams{User: "ada"}))
	if _, err := runner.SaveScript(t.Context(), protocol.SaveScriptParams{ExecutionID: x.ID, Name: "pay"}); protocol.CodeOf(err) != protocol.CodeForbidden {
		t.Errorf("a key that may only execute saved a script: %v", err)
	}
	params.User, params.Allow = "ada", append(params.Allow, protocol.Right{Tool: "shop.addNote"})
	succeeds(admin.SaveScript(t.Context(), params))(t)

	header := http.Header{"X-Api-Key": {key}, "Content-Type": {"application/json"}}
	_, tools := sendWith(t, http.MethodGet, server.url+"/tools/?name=pay", header, "")
	for _, edit := range []struct {
		field string
		want  protocol.Status
	}{{"description", protocol.StatusSuccess}, {"tool_script", protocol.StatusPaused}} {
		body := codec.MustMarshal(map[string]string{edit.field: code + " // edited"})
		if status, reply := sendWith(t, http.MethodPut, server.url+"/tools/"+tools.Get("data.0.id").Str, header, string(body)); status != http.StatusOK {
			t.Fatalf("PUT: %d %s, after %s", status, reply, tools)
		}
		if x := succeeds(ada.Execute(t.Context(), protocol.CallOf("custom.pay"), nil))(t); x.Status != edit.want {
			t.Errorf("after an edit of its %s: %s", edit.field, codec.MustMarshal(x))
		}
	}
}

func TestAHookStartsOneExecutionForEachSignedDelivery(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	const gitHubSecret = "It's a Secret to Everybody"
	site.desk(map[string][2]string{
		"triage": {`await atp.sleep(300); return await api.shop.addNote(context)`, `allow: [shop.addNote], hook: {secret: ` + webhookSecret + `, user: ada}`},
		"github": {`return context`, `hook: {secret: "` + gitHubSecret + `"}`},
		"plain":  {`return 1`, ``},
	})
	server := site.serve()
	post := func(script string, header http.Header, body string, want int) gjson.Result {
		t.Helper()
		status, reply := sendWith(t, http.MethodPost, server.url+"/hooks/desk."+script, header, body)
		if status != want {
			t.Fatalf("%s with %.40q: %d %s, want %d", script, body, status, reply, want)
		}
		return reply
	}
	const body = `{"text":"Grüße"}`
	now := time.Now()
	first := post("triage", signed(webhookSecret, "msg_1", now, body), body, http.StatusAccepted)
	server.kill()
	server = site.serve()
	again := post("triage", signed(webhookSecret, "msg_1", now.Add(time.Second), body), body, http.StatusAccepted)
	if again.Get("executionId").Str != first.Get("executionId").Str || first.Get("duplicate").Bool() || !again.Get("duplicate").Bool() {
		t.Errorf("a delivery got %s, and its repeat %s", first, again)
	}
	x := server.awaitEnd(first.Get("executionId").Str)
	if expectResult(t, x, body); x.User != "ada" {
		t.Errorf("it ran as %s", x.User)
	}

	large := `{"a":"` + strings.Repeat("a", 5<<20) + `"}`
	post("triage", nil, body, http.StatusUnauthorized)
	post("triage", http.Header{"X-Api-Key": {apiKey}}, body, http.StatusUnauthorized)
	post("triage", signed(webhookSecret, "msg_2", now, body), `{"text":"other"}`, http.StatusUnauthorized)
	post("triage", signed(webhookSecret, "msg_2", now.Add(-time.Hour), body), body, http.StatusUnauthorized)
	post("triage", signed(webhookSecret, "msg_2", now, "[1]"), "[1]", http.StatusBadRequest)
	post("plain", signed(webhookSecret, "msg_2", now, body), body, http.StatusNotFound)
	expecting := signed(webhookSecret, "msg_2", now, large)
	expecting.Set("Expect", "100-continue")
	post("triage", expecting, large, http.StatusRequestEntityTooLarge)

	// The signature is the example in GitHub's documentation, whose body is no JSON.
	example := http.Header{"X-Hub-Signature-256": {"sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"}}
	post("github", example, "Hello, World!", http.StatusBadRequest)
	post("github", example, "Hello, World?", http.StatusUnauthorized)
	post("github", signedAsGitHub(gitHubSecret, "0", "ping", "application/json", body), body, http.StatusOK)
	form := url.Values{"payload": {body}}.Encode()
	for _, id := range []string{"1", "1", "2"} {
		reply := post("github", signedAsGitHub(gitHubSecret, id, "issues", "application/x-www-form-urlencoded", form), form, http.StatusAccepted)
		expectResult(t, server.awaitEnd(reply.Get("executionId").Str), body)
	}

	suspend := protocol.SuspendScriptParams{Name: "desk.triage", Suspended: true}
	if _, err := server.clientWith(server.keyFor(protocol.CreateKeyParams{User: "ada"})).SuspendScript(t.Context(), suspend); protocol.CodeOf(err) != protocol.CodeForbidden {
		t.Errorf("a user suspended a script: %v", err)
	}
	succeeds(server.clientWith(apiKey).SuspendScript(t.Context(), suspend))(t)
	post("triage", signed(webhookSecret, "msg_2", now, body), body, http.StatusConflict)
	if triage, github := len(server.awaitRuns("desk.triage", 1)), len(server.awaitRuns("desk.github", 2)); triage != 1 || github != 2 {
		t.Errorf("there were %d and %d runs, want 1 and 2", triage, github)
	}
	site.shop.expect(t, "POST /notes "+body)
}

func TestAScheduleWaitsForItsOpenRunAcrossACrashAndReportsAFailure(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	chat := newChatBeside(site, site.desk(map[string][2]string{
		"nightly": {`await api.shop.refund({memo: context.scheduledAt})`, `schedule: "@every 1s"`},
		"pace":    {`return 1`, `schedule: "@every 1s"`},
	}), "delay: 1ms")
	first := site.serve()
	asked := receive(t, chat.received, "the approval").body
	first.kill()
	server := site.serve()
	server.awaitRuns("desk.pace", len(server.awaitRuns("desk.pace", 0))+2)
	runs := server.awaitRuns("desk.nightly", 1)
	if len(runs) != 1 || runs[0].ID != asked.Get("data.executionId").Str {
		t.Fatalf("the runs are %+v, after %s", runs, asked)
	}
	approval := expectPause(t, server.awaitPause(runs[0].ID), 1)[0]
	expectMatches(t, string(approval.Payload), `"memo":"20\d\d-.*Z"`)
	server.answer(approval, false)
	for {
		if told := receive(t, chat.received, "the failure"); told.body.Get("type").Str == "run.failed" {
			expectMatches(t, told.body.Raw, `"executionId":"`+runs[0].ID, `"script":"desk.nightly","trigger":"schedule","code":"APPROVAL_DENIED"`, "`desk.nightly`, started by its schedule, has failed")
			break
		}
	}
	server.awaitRuns("desk.nightly", 2)
}

func TestASleepCostsNoTimeAndOutlivesACrash(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	site.write("fermata.yaml", site.shop.config()+"limits: {pause: 2d}\n")
	server := site.serve()
	asleep := func(code string) (x *protocol.Execution) {
		x = server.mustCall(protocol.MethodExecute, protocol.ExecutionConfig{Code: code, Timeout: 1000, Wait: new(int64(0))})
		for x.SleepsUntil == 0 && !x.Status.Ended() {
			x = server.mustCall(protocol.MethodGet, protocol.GetParams{ExecutionID: x.ID, Wait: 20})
		}
		return x
	}
	long := asleep(`await atp.sleep(86400_000)`)
	for deadline := time.Now().Add(patience); ; time.Sleep(20 * time.Millisecond) {
		if _, metrics := sendWith(t, http.MethodGet, server.url+"/metrics", http.Header{"X-Api-Key": {apiKey}}, ""); strings.Contains(metrics.Raw, "executions_resident 0") {
			break
		} else if time.Now().After(deadline) {
			t.Fatalf("it stays in memory: %s", metrics.Raw)
		}
	}
	expectThrown(t, asleep(`await atp.sleep(3 * 86400_000)`), protocol.CodeInvalidArguments, "limits.pause")
	expectThrown(t, asleep(`await atp.sleep("1h")`), protocol.CodeInvalidArguments, "milliseconds")
	expectThrown(t, server.mustCall(protocol.MethodExecute, protocol.ExecutionConfig{Code: `await new Promise(r => setTimeout(r, 9000))`, Timeout: 20}), protocol.CodeTimeout, "atp.sleep")
	expectResult(t, server.execute(`return await Promise.race([atp.sleep(86400_000), atp.sleep(1).then(() => "short")])`), `"short"`)

	short := asleep(`await api.shop.getOrder({id: 1}); const began = Date.now(); await atp.sleep(1500); await api.trusted.addNote({}); return Date.now() - began >= 1500`)
	server.kill()
	server = site.serve()
	site.shop.requests.await(t, "POST /notes") // which no request has asked for
	expectResult(t, server.awaitEnd(short.ID), "true")
	site.shop.expect(t, "GET /orders/1", "POST /notes {}")
	if x := server.mustCall(protocol.MethodGet, protocol.GetParams{ExecutionID: long.ID}); x.SleepsUntil != long.SleepsUntil || x.SleepsUntil < x.CreatedAt+86400_000 {
		t.Errorf("it slept until %d, and is now %s", long.SleepsUntil, codec.MustMarshal(x))
	}
	if x := server.mustCall(protocol.MethodCancel, protocol.CancelParams{ExecutionID: long.ID}); x.Status != protocol.StatusCancelled {
		t.Errorf("after a cancellation it is %s", x.Status)
	}
}
