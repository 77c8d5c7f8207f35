package server_test

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/fermata/fermata/client"
	"github.com/fermata/fermata/protocol"
	"github.com/fermata/fermata/server"
)

func TestEveryKeyOfAPolicyIsRead(t *testing.T) {
	got, err := loadConfig(t, t.TempDir(), `
policy:
  rules: {action: Ask, source: [a, "b*"], tool: c, operation: [write], sensitivity: internal, caller: ann, when: args.n > 1, reason: why}
  sensitive: [a.x, a.y]
  trust: {from: a, to: b}`)
	want := server.Policy{
		Rules: []server.Rule{{
			Action: server.Ask, Source: []string{"a", "b*"}, Tool: []string{"c"}, Operation: []protocol.OperationType{protocol.Write},
			Sensitivity: []protocol.SensitivityLevel{protocol.Internal}, Caller: []string{"ann"}, When: "args.n > 1", Reason: "why",
		}},
		Sensitive: []string{"a.x", "a.y"},
		Trust:     []server.Trust{{From: "a", To: "b"}},
	}
	if diff := cmp.Diff(want, got.Policy); err != nil || diff != "" {
		t.Errorf("%v\n%s", err, diff)
	}
}

func TestPolicyMistakesNameTheirLine(t *testing.T) {
	for rule, want := range map[string]string{
		`{action: deny}`:                      `:4: policy.rules[2].action is "deny", but must be one of`,
		`{tool: a}`:                           `:4: policy.rules[2] needs action`,
		`{action: allow, tools: a}`:           `:4: policy.rules[2].tools is not a known key; did you mean "tool"?`,
		`{action: allow, tool: []}`:           `:4: policy.rules[2].tool is empty`,
		`{action: allow, tool: }`:             `:4: policy.rules[2].tool is empty`,
		`{action: allow, when: }`:             `:4: policy.rules[2].when is empty`,
		`{action: ask, operation: [read, x]}`: `:4: policy.rules[2].operation[2] is "x"`,
		"action: ask\n    when: amount > 1":   `:5: policy.rules[2].when is not valid: unknown name amount`,
		"action: ask\n    tool: *":            `needs quotes`,
	} {
		_, err := loadConfig(t, t.TempDir(), "policy:\n  rules:\n  - action: ask\n  - "+rule)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s\ngave %v\nwant %s", rule, err, want)
		}
	}
}

func TestNamesThatMatchNothingAreWarnedOf(t *testing.T) {
	for policy, want := range map[string]string{
		`rules: {action: ask, source: shpo, tool: refund}`:         `"shpo" matches no configured source; did you mean "shop"?`,
		`rules: {action: ask, tool: [refund, shop.refunds]}`:       `"shop.refunds" matches no configured tool; did you mean "shop.refund"?`,
		`rules: {action: ask, source: me, tool: refund}`:           `"refund" matches no configured tool`,
		`rules: {action: ask, when: "args['amout'] > 1"}`:          `"amout" is not an argument`,
		`sensitive: "crm.*"`:                                       `policy sensitive: "crm.*" matches no`,
		`trust: {from: Shop, to: client}`:                          `policy trust 1: "Shop" is not a configured source; did you mean "shop"?`,
		`rules: {action: ask, tool: "*fund", when: args.amount>1}`: "",
		`rules: {action: ask, source: client, tool: anything}`:     "",
	} {
		config, err := loadConfig(t, t.TempDir(), "policy:\n  "+policy)
		if err != nil {
			t.Fatal(err)
		}
		var log strings.Builder
		config.DataDir, config.Logger = t.TempDir(), slog.New(slog.NewTextHandler(&log, nil))
		config.Tools = []protocol.Tool{refund, whoami("me.id", protocol.ToolMetadata{})}
		shutDown(t, newServer(t, config))
		if got := strings.ReplaceAll(log.String(), `\"`, `"`); !strings.Contains(got, want) || strings.Count(got, "WARN") != min(len(want), 1) {
			t.Errorf("%s\nlogged %s\nwant   %s", policy, got, want)
		}
	}
}

func TestAuditGoesToBothTheFileAndTheSink(t *testing.T) {
	sink, path := &countingSink{}, filepath.Join(t.TempDir(), "audit.jsonl")
	srv := newServer(t, server.Config{DataDir: t.TempDir(), AuditFile: path, Audit: sink})
	c := srv.Connect(client.Options{})
	defer c.Close()
	if _, err := c.Execute(t.Context(), `return 1`, nil); err != nil {
		t.Fatal(err)
	}
	shutDown(t, srv)
	if trail, err := os.ReadFile(path); err != nil || strings.Count(string(trail), "\n") != 2 || *sink != (countingSink{2, 1}) {
		t.Errorf("the sink counted %+v, and the file has %s%v", *sink, trail, err)
	}
}

type countingSink struct{ writes, flushes int }

func (s *countingSink) Write(context.Context, protocol.AuditEvent) error { s.writes++; return nil }
func (s *countingSink) Flush(context.Context) error                      { s.flushes++; return nil }
