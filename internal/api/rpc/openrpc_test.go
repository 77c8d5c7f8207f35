package rpc_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fermata/fermata/internal/schema"
	"github.com/fermata/fermata/server"
)

func (s *testServer) result(t *testing.T, method, params string) json.RawMessage {
	t.Helper()
	_, body := s.post(withKey, request(method, params))
	var reply struct{ Result json.RawMessage }
	if err := json.Unmarshal([]byte(body), &reply); err != nil || reply.Result == nil {
		t.Fatalf("%s: %s", method, body)
	}
	return reply.Result
}

func (s *testServer) registerService(t *testing.T, name string) {
	door := testServer{url: strings.Replace(s.url, "/rpc", "/swarm", 1)}
	service, _ := door.dial(t, withKey)
	service.say(`{"type":"service.register","content":{"name":"` + name + `"}}`)
	if heard := service.hear() + service.hear(); !strings.Contains(heard, "service.registered") {
		t.Fatalf("heard %s", heard)
	}
}

func TestEveryMethodFitsItsDescription(t *testing.T) {
	s := startServer(t, t.TempDir(), withLinkableSource, func(c *server.Config) {
		file := filepath.Join(t.TempDir(), "nightly.js")
		must(0, os.WriteFile(file, []byte("return 1"), 0o600))
		c.Sources = map[string]server.Source{"desk": {Scripts: map[string]server.Script{"nightly": {File: file, Schedule: &server.Schedule{Cron: "0 0 29 2 *"}}}}}
	})
	var document struct {
		Methods []struct {
			Name   string
			Params []struct {
				Name     string
				Required bool
				Schema   json.RawMessage
			}
			Result struct{ Schema json.RawMessage }
		}
		Components struct{ Schemas json.RawMessage }
	}
	var paused struct{ ExecutionID string }
	execute := `{"code":"console.log(1); await api.client.t()","context":{},"tools":[{"name":"t","metadata":{"operationType":"destructive"}}]}`
	must(0, json.Unmarshal(s.result(t, "rpc.discover", "{}"), &document))
	must(0, json.Unmarshal(s.result(t, "execute", execute), &paused))
	var lost struct{ ExecutionID string } // its write was handed out, and never answered
	must(0, json.Unmarshal(s.result(t, "execute", `{"code":"await api.client.t()","tools":[{"name":"t","metadata":{"operationType":"write","requiresApproval":false}}]}`), &lost))
	s.result(t, "execution.cancel", `{"executionId":"`+lost.ExecutionID+`"}`)
	var worked struct{ ExecutionID string }
	must(0, json.Unmarshal(s.result(t, "execute", `{"code":"return 1"}`), &worked))
	s.result(t, "scripts.save", `{"executionId":"`+worked.ExecutionID+`","name":"old"}`)
	var key struct{ ID string }
	must(0, json.Unmarshal(s.result(t, "keys.create", `{"user":"ann"}`), &key))
	s.registerService(t, "clock")
	id := `{"executionId":"` + paused.ExecutionID + `"`
	examples := map[string]string{
		"initialize": `{"services":{"hasLLM":true}}`, "execute": execute, "resume": id + `,"answers":[]}`,
		"execution.get": id + `,"timeline":true}`, "execution.cancel": id + `}`, "execution.list": `{"status":"paused"}`,
		"tools.search": `{"query":"t"}`, "tools.list": `{"limit":5}`, "tools.describe": `{"names":["mail"]}`,
		"providers.list": `{"limit":5}`, "providers.remove": `{"id":"agent:none"}`,
		"events.select": `{"types":["log"]}`, "console.link": `{}`, "policy.explain": `{"tool":"mail.t","arguments":{},"user":"ann"}`,
		"keys.create": `{"user":"ann","sources":["shop"]}`, "keys.list": `{"user":"ann"}`, "keys.revoke": `{"id":"` + key.ID + `"}`,
		"oauth.link": `{"source":"crm","scopes":["read"]}`, "oauth.confirm": `{"linkId":"` + s.linkAccount(t) + `"}`,
		"oauth.list": `{}`, "oauth.unlink": `{"source":"crm"}`,
		"execution.plan": id + `}`, "execution.check": `{"executionId":"` + lost.ExecutionID + `","note":"It ran."}`,
		"toolset.list": `{}`, "toolset.call": `{"name":"execute","arguments":{"code":"return 1"}}`,
		"scripts.list": `{}`, "scripts.remove": `{"name":"old"}`, "scripts.suspend": `{"name":"desk.nightly","suspended":true}`,
		"scripts.save":  `{"executionId":"` + worked.ExecutionID + `","name":"new","allow":[{"tool":"desk.nightly"}]}`,
		"services.list": `{}`, "services.remove": `{"name":"clock"}`,
	}
	if len(document.Methods) != len(examples) {
		t.Fatalf("%d methods are described, want %d", len(document.Methods), len(examples))
	}
	check := func(described, value json.RawMessage) error {
		whole := `{"allOf":[` + string(described) + `],"$defs":` + string(document.Components.Schemas) + `}`
		return must(schema.Compile([]byte(strings.ReplaceAll(whole, "#/components/schemas/", "#/$defs/")), nil)).Check(value)
	}
	for _, method := range document.Methods {
		var given map[string]json.RawMessage
		must(0, json.Unmarshal([]byte(examples[method.Name]), &given))
		for _, param := range method.Params {
			if value, ok := given[param.Name]; ok || param.Required {
				if err := check(param.Schema, value); err != nil {
					t.Errorf("%s, %s: %v", method.Name, param.Name, err)
				}
			}
			delete(given, param.Name)
		}
		if len(given) > 0 {
			t.Errorf("%s does not describe %s", method.Name, given)
		}
		var replies []struct{ Result json.RawMessage }
		_, body := s.post(withKey, "["+request("initialize", `{"tools":[{"namespace":"mail","name":"t"}]}`)+","+request(method.Name, examples[method.Name])+"]")
		must(0, json.Unmarshal([]byte(body), &replies))
		if err := check(method.Result.Schema, replies[1].Result); err != nil {
			t.Errorf("%s gave %s: %v", method.Name, body, err)
		}
	}
}

func TestAuditRedactsAnApprovalsMessage(t *testing.T) {
	s := startServer(t, t.TempDir())
	var x struct {
		ExecutionID string
		Timeline    json.RawMessage
	}
	must(0, json.Unmarshal(s.result(t, "execute", `{"code":"await Promise.all(['Ship it?', 'Use postgres://ann:hunter2@db ?', 'Set password=hunter2', 'Send Bearer hunter2hunter2 now'].map(m => atp.approval.request(m)))"}`), &x))
	must(0, json.Unmarshal(s.result(t, "execution.get", `{"executionId":"`+x.ExecutionID+`","timeline":true}`), &x))
	if trail := string(x.Timeline); strings.Contains(trail, "hunter2") || !strings.Contains(trail, "Ship it?") || !strings.Contains(trail, "[redacted]") {
		t.Errorf("timeline = %s", trail)
	}
}
