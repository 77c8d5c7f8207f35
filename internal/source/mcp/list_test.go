package mcp_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/fermata/fermata/internal/catalog"
	"github.com/fermata/fermata/protocol"
)

func listing(page func(cursor string) string) *mock {
	return &mock{serve: func(w http.ResponseWriter, r *http.Request, m message) string {
		switch m.Method {
		case "tools/list":
			return m.reply(page(m.Params.Cursor))
		case "tools/call":
			return m.reply(fmt.Sprintf(`{"structuredContent":[%q,%s]}`, m.Params.Name, m.Params.Arguments))
		}
		return ""
	}}
}

func TestRepeatedCursorEndsTheList(t *testing.T) {
	pages := map[string]string{
		"":  `{"tools":[{"name":"a"},{"name":"b"}],"nextCursor":"2"}`,
		"2": `{"tools":[{"name":"c"},{"name":"d"}],"nextCursor":"3"}`,
		"3": `{"tools":[{"name":"e"}],"nextCursor":"2"}`,
	}
	s := connect(t, serving(t, listing(func(cursor string) string { return pages[cursor] })))
	outcome(namesOf(s.Source())).is(t, "a b c d e")
	outcome(s.log()).has(t, "repeated a cursor")
}

func TestFailedRefreshKeepsTheLastList(t *testing.T) {
	var renamed, failed atomic.Bool
	retrying, release := make(chan struct{}, 10), make(chan struct{})
	k := listing(func(cursor string) string {
		switch {
		case cursor == "":
			return `{"tools":[{"name":"a"}],"nextCursor":"2"}`
		case !renamed.Load():
			return `{"tools":[{"name":"old"}]}`
		case !failed.Swap(true):
			return `{"tools":"broken"}`
		}
		retrying <- struct{}{}
		<-release
		return `{"tools":[{"name":"new"}]}`
	})
	k.notices = make(chan string)
	s := connect(t, serving(t, k))
	renamed.Store(true)
	k.notices <- `{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}`
	receive(t, retrying)
	outcome(namesOf(s.Source())).is(t, "a old")
	close(release)
	s.awaitTools(t, "a new")
	outcome(s.log()).has(t, "keeping the last list")
}

func TestBadToolCostsOnlyItself(t *testing.T) {
	s := connect(t, serving(t, listing(func(string) string {
		return `{"tools":[null, 7, {"description":"nameless"},
			{"name":"gone","inputSchema":{"type":"object","properties":{"a":{"$ref":"#/$defs/Gone"}}},"outputSchema":[]},
			{"name":"part","inputSchema":{"type":"object","properties":{"z":{"$ref":"#/$defs/Part"},"a":{"maximum":7300000000000000123}},"additionalProperties":false,
				"$defs":{"Part":{"type":"array","items":{"$ref":"#/$defs/Part"}}}}},
			{"name":"task","execution":{"taskSupport":"required"}},
			{"name":"header","inputSchema":{"properties":{"a":{"x-mcp-header":"a\nb"}}}},
			{"name":"twice","annotations":{"readOnlyHint":true}}, {"name":"twice"},
			{"name":"own","inputSchema":{"properties":{"$full":{"type":"boolean"}}}},
			{"name":"list-parts","description":5,"annotations":"none"}]}`
	})))
	outcome(namesOf(s.Source())).is(t, "gone part twice own list-parts")
	outcome(s.log()).has(t, "it has no name", `inputSchema" source=up tool=gone`, `outputSchema" source=up tool=gone`, "tool=task", "tool=header", "listed twice")
	outcome(s.tool("twice").Metadata.OperationType).is(t, "write")
	outcome(s.tool("part").InputSchema).has(t, `"properties":{"z":{"$ref":"#/$defs/Part"},"a":{"maximum":7300000000000000123},"$full":{"type":"boolean"`)
	s.call(t, "own", `{"$full":true}`).is(t, `["own",{"$full":true}]`)
	s.call(t, "list-parts", ``).is(t, `["list-parts",{}]`)

	tools := catalog.New()
	if err := tools.Add(s.Source()); err != nil {
		t.Fatal(err)
	}
	for name, arguments := range map[string]string{"up.gone": `{"a":1}`, "up.part": `{"z":[[]],"$full":true}`} {
		entry, _ := tools.View(protocol.Caller{}, nil).Tool(name)
		if err := entry.CheckArguments(t.Context(), json.RawMessage(arguments)); err != nil || entry.Approval != protocol.ApproveWrites {
			t.Errorf("%s: %v, approval %q", name, err, entry.Approval)
		}
	}
}

func TestAnnotationsBecomeMetadata(t *testing.T) {
	for annotations, want := range map[string]protocol.OperationType{
		`null`:                    protocol.Write,
		`{"idempotentHint":true}`: protocol.Write,
		`{"readOnlyHint":true}`:   protocol.Read,
		`{"readOnlyHint":true,"destructiveHint":true}`:   protocol.Read,
		`{"readOnlyHint":false}`:                         protocol.Destructive,
		`{"readOnlyHint":"true"}`:                        protocol.Destructive,
		`{"destructiveHint":true}`:                       protocol.Destructive,
		`{"readOnlyHint":false,"destructiveHint":false}`: protocol.Write,
	} {
		s := connect(t, serving(t, listing(func(string) string { return `{"tools":[{"name":"t","annotations":` + annotations + `}]}` })))
		if tool := s.tool("t"); tool.Metadata.OperationType != want || tool.Idempotent {
			t.Errorf("%s gives %q, idempotent %v; want %q", annotations, tool.Metadata.OperationType, tool.Idempotent, want)
		}
	}
}

func TestReadThatBecameAWriteIsNotSent(t *testing.T) {
	var restarted atomic.Bool
	k := listing(func(string) string {
		return fmt.Sprintf(`{"tools":[{"name":"t","annotations":{"readOnlyHint":%v}}]}`, !restarted.Load())
	})
	s := connect(t, serving(t, k))
	restarted.Store(true)
	k.forgetSession()
	s.call(t, "t", `{}`).has(t, "TOOL_UNREACHABLE", "changed what it does")
	outcome(s.tool("t").Metadata.OperationType).is(t, "destructive")
}
