package catalog

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/fermata/fermata/protocol"
)

var errDown = errors.New("connection refused")

func TestLifeOfASource(t *testing.T) {
	c := New()
	add := func() { _ = c.Add(sourceOf("my-shop", "list")) }
	expect := func() { c.Expect("my-shop", "test:my-shop") }
	fail := func() { c.Fail("my-shop", errDown) }
	for i, step := range []struct {
		do    func()
		state protocol.SourceState
		tools int
	}{
		{fail, "", 0},
		{expect, protocol.SourceLoading, 0},
		{fail, protocol.SourceDown, 0},
		{add, protocol.SourceReady, 1},
		{expect, protocol.SourceReady, 1},
		{fail, protocol.SourceDown, 1},
		{func() { c.Expect("my-shop", "elsewhere") }, protocol.SourceLoading, 0},
		{func() { c.Remove("my-shop") }, "", 0},
	} {
		step.do()
		status, known := c.Status("myShop")
		_, declared := c.Sources()["my-shop"]
		_, visible := c.View(protocol.Caller{}, nil).Source("myShop")
		if status.State != step.state || status.Tools != step.tools || (status.Error != "") != (step.state == protocol.SourceDown) ||
			slices.Contains([]bool{known, declared, visible}, step.state == "") {
			t.Errorf("step %d: %+v, known %v, declared %v, visible %v", i, status, known, declared, visible)
		}
	}
}

func TestRequestsWaitForTheSourcesTheyNeed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := catalogOf(t, sourceOf("mail", "refundNotice"))
		c.Expect("my-shop", "")
		view := c.View(protocol.Caller{}, nil)
		answers := make(chan string, 3)
		for _, source := range []string{"", "mail"} {
			go func() { answers <- namesIn(found(t, view, protocol.SearchOptions{Query: "refund", Source: source}))[0] }()
		}
		go func() { answers <- string(c.Await(t.Context(), "myShop").State) }()
		synctest.Wait()
		if len(answers) != 1 || <-answers != "mail.refundNotice" {
			t.Fatal("only the search of mail should have been answered")
		}
		if err := c.Add(shop()); err != nil {
			t.Fatal(err)
		}
		if got := slices.Sorted(slices.Values([]string{<-answers, <-answers})); !slices.Equal(got, []string{"myShop.refund", "ready"}) {
			t.Errorf("got %q", got)
		}
	})
}

func TestWaitingForASourceEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := catalogOf(t, shop())
		c.Expect("slow", "")
		view := c.View(protocol.Caller{}, nil)
		page := found(t, view, protocol.SearchOptions{Query: "refund"})
		if len(page.Tools) == 0 || !slices.Equal(page.Sources, []protocol.SourceStatus{{Name: "slow", State: protocol.SourceLoading}}) {
			t.Errorf("got %+v", page)
		}
		if _, err := view.Describe(t.Context(), protocol.DescribeParams{Names: []string{"slow.x"}}, nil); protocol.CodeOf(err) != protocol.CodeToolUnreachable {
			t.Errorf("describing gave %v", err)
		}
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		if _, err := view.Page(ended, protocol.ToolListParams{}); !errors.Is(err, context.Canceled) || c.Await(ended, "slow").State != protocol.SourceLoading {
			t.Errorf("a cancelled listing gave %v", err)
		}
	})
}

func TestASourceKeepsItsFetchToolThroughAnOutage(t *testing.T) {
	from := sourceOf("shop", "list")
	from.Fetch = &Fetch{Tool: protocol.Tool{ToolDefinition: protocol.ToolDefinition{Name: protocol.FetchTool}}}
	c := catalogOf(t, from)
	for _, state := range []protocol.SourceState{protocol.SourceDown, protocol.SourceReady} {
		c.SetState("shop", state, "")
		if _, found := c.View(protocol.Caller{}, nil).Resolve("shop", protocol.FetchTool); !found {
			t.Errorf("the source has no fetch tool once it is %s", state)
		}
	}
}
