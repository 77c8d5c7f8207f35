package toolbox

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/fermata/fermata/internal/agent"
	"github.com/fermata/fermata/internal/agent/resource"
	"github.com/fermata/fermata/internal/auth/vault"
	"github.com/fermata/fermata/internal/catalog"
	"github.com/fermata/fermata/internal/engine"
	"github.com/fermata/fermata/internal/outbound"
	"github.com/fermata/fermata/internal/store"
	"github.com/fermata/fermata/protocol"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

var ann = protocol.Caller{User: "ann", Permissions: []protocol.Permission{protocol.PermissionRegister}}

// A world has a box whose every host name is a private address, and which can dial nothing.
type world struct {
	*Box
	catalog *catalog.Catalog
	dials   atomic.Int64
}

func newWorld(t testing.TB, tools int) *world {
	w, stored := &world{catalog: catalog.New()}, must(store.Open(t.Context(), t.TempDir()))
	logger := slog.New(slog.DiscardHandler)
	w.configure("agents", "helper")
	names := []string{"list-parts"}
	for i := range tools {
		names = append(names, fmt.Sprint("tool", i))
	}
	w.configure("shop", names...)
	running := engine.New(engine.Options{Store: stored, Catalog: w.catalog, Logger: logger, Passive: true})
	w.Box = New(Options{
		Bucket: stored.Bucket, Catalog: w.catalog, Reserved: []string{"agents"}, Logger: logger,
		Tools: func(caller protocol.Caller) (engine.Tools, error) { return running.Tools(caller, nil, nil) },
		ScriptTool: func(d protocol.ToolDefinition, _ string, _ []protocol.Right) protocol.Tool {
			return protocol.Tool{ToolDefinition: d}
		},
		CheckScript: func(context.Context, string) error { return nil },
		Credentials: must(vault.New(stored.Bucket("credentials"), make([]byte, 32))),
		Policy:      func(source catalog.Source) catalog.Source { return source },
		Guarded: outbound.New(outbound.Options{
			Dial: func(context.Context, string, string) (net.Conn, error) {
				w.dials.Add(1)
				return nil, errors.New("there is no network")
			},
			Guard: &outbound.Guard{Resolve: func(context.Context, string, string) ([]netip.Addr, error) {
				return []netip.Addr{netip.MustParseAddr("10.0.0.1")}, nil
			}},
		}),
	})
	t.Cleanup(func() {
		must(0, running.Shutdown(context.Background()))
		w.Close()
		stored.Close()
	})
	return w
}

func (w *world) configure(name string, tools ...string) {
	source := catalog.Source{Name: name}
	for _, tool := range tools {
		source.Tools = append(source.Tools, protocol.Tool{ToolDefinition: protocol.ToolDefinition{Name: tool}})
	}
	must(0, w.catalog.Add(source))
}

func named(name string) resource.Meta { return resource.Meta{Name: name} }

func accessTo(url string) Access {
	return Access{URL: url, Authentication: Authentication{Type: bearerToken, Token: "a-token"}}
}

func TestWhatAnIDStandsFor(t *testing.T) {
	w, ctx := newWorld(t, 3), t.Context()
	script := must(w.AddScript(ctx, ann, Script{Meta: named("mine")}))
	server := must(w.SaveServer(ctx, ann, Server{Meta: named("wiki.org"), Access: accessTo("https://wiki.example")}))
	for _, c := range []struct {
		resolve  func(context.Context, protocol.Caller, string) (agent.Ref, error)
		id, want string
	}{
		{w.Tool, "shop.list-parts", "shop.list-parts"},
		{w.Tool, "shop.listParts", "shop.list-parts"},
		{w.Tool, "shop.*", "shop.*"},
		{w.Tool, "custom.mine", "custom.mine"},
		{w.Tool, strings.ToUpper(script.ID), "custom.mine"},
		{w.MCP, "shop", "shop.*"},
		{w.MCP, server.ID, "wiki-org.*"},
		{w.Tool, "shop.gone", ""},
		{w.Tool, "agents.helper", ""},
		{w.Tool, "", ""},
		{w.Tool, catalog.ID("shop", "gone").String(), ""},
		{w.Tool, server.ID, ""},
		{w.MCP, script.ID, ""},
	} {
		ref, err := c.resolve(ctx, ann, c.id)
		if ref.Pattern != c.want || c.want == "" && protocol.CodeOf(err) != protocol.CodeNotFound {
			t.Errorf("%q stands for %q, %v; want %q", c.id, ref.Pattern, err, c.want)
		} else if again, err := c.resolve(ctx, ann, ref.ID); c.want != "" && again != ref {
			t.Errorf("the id of %q stands for %v, %v", c.id, again, err)
		}
		if ref, err := c.resolve(ctx, protocol.Caller{User: "bob", Sources: []string{"custom", "wiki-org"}}, c.id); err == nil {
			t.Errorf("to another user, who may not use shop, %q stands for %v", c.id, ref)
		}
	}

	w.configure("wikiOrg", "erase")
	w.configure("custom", "mine")
	if ref, err := w.MCP(ctx, ann, server.ID); err == nil {
		t.Errorf("a server's id has passed to the source that took its name: %v", ref)
	}
	if ref, err := w.Tool(ctx, ann, script.ID); err == nil {
		t.Errorf("a script's id has passed to the source that took its name: %v", ref)
	}
}

func TestIDsNeverChange(t *testing.T) {
	if got := catalog.ID("shop", "refund").String(); got != "8d9001d3-2c6a-89f8-b72a-39b6b1721d7e" {
		t.Errorf("stored agents would lose shop.refund, whose id is now %s", got)
	}
}

func TestPrivateAddressesAreNotDialled(t *testing.T) {
	w, ctx := newWorld(t, 0), t.Context()
	for _, url := range []string{"https://10.0.0.1/mcp", "http://wiki.example"} {
		if _, err := w.SaveServer(ctx, ann, Server{Meta: named("wiki"), Access: accessTo(url)}); protocol.CodeOf(err) != protocol.CodeInvalidParams {
			t.Errorf("storing %s: %v", url, err)
		}
	}
	access := accessTo("https://wiki.example")
	_, tried := w.Try(ctx, access)
	_, listed := w.ServerTools(ctx, ann, must(w.SaveServer(ctx, ann, Server{Meta: named("wiki"), Access: access})).ID)
	for _, err := range []error{tried, listed} {
		if !strings.Contains(fmt.Sprint(err), "private or loopback") || w.dials.Load() > 0 {
			t.Errorf("got %v, after %d dials", err, w.dials.Load())
		}
	}
}

func TestAReplacedSecretIsDeleted(t *testing.T) {
	w, ctx := newWorld(t, 0), t.Context()
	first := must(w.SaveServer(ctx, ann, Server{Meta: named("wiki"), Access: accessTo("https://wiki.example")}))
	again := must(w.SaveServer(ctx, ann, *first))
	if must(w.unseal(ctx, again)).Authentication.Token != "a-token" {
		t.Error("the redacted token was not kept")
	}
	must(w.SaveServer(ctx, ann, Server{Meta: again.Meta, Access: accessTo("https://other.example")}))
	if access, err := w.unseal(ctx, first); err == nil {
		t.Errorf("the first version still has %v", access)
	}
}

func BenchmarkToolByIDAmong10000(b *testing.B) {
	w, id := newWorld(b, 10_000), catalog.ID("shop", "tool9999").String()
	for b.Loop() {
		must(w.Tool(b.Context(), ann, id))
	}
}
