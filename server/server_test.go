package server_test

import (
	"cmp"
	"context"
	"encoding/json"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/fermata/fermata/client"
	"github.com/fermata/fermata/protocol"
	"github.com/fermata/fermata/server"
)

func newServer(t *testing.T, config server.Config) *server.Server {
	t.Helper()
	srv, err := server.New(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { shutDown(t, srv) })
	return srv
}

func shutDown(t *testing.T, srv *server.Server) {
	t.Helper()
	if err := srv.Shutdown(context.WithoutCancel(t.Context())); err != nil {
		t.Error(err)
	}
}

func whoami(name string, metadata protocol.ToolMetadata) protocol.Tool {
	return server.Func(name, "", metadata, func(ctx context.Context, _ struct{}) (string, error) {
		return server.Invocation(ctx).ExecutionID, nil
	})
}

func TestNextServerFinishesAPause(t *testing.T) {
	config := server.Config{DataDir: t.TempDir(), Tools: []protocol.Tool{whoami("me.id", protocol.ToolMetadata{RequiresApproval: true})}}
	first := newServer(t, config)
	c := first.Connect(client.Options{})
	defer c.Close()
	paused, err := c.Execute(t.Context(), `return await api.me.id()`, nil)
	if err != nil || paused.Status != protocol.StatusPaused {
		t.Fatalf("got %+v, %v; want a pause", paused, err)
	}
	shutDown(t, first)

	next := newServer(t, config).Connect(client.Options{})
	defer next.Close()
	x, err := next.Resume(t.Context(), paused.ID, protocol.Answer{ID: paused.Callbacks[0].ID, Result: json.RawMessage(`{"approved":true}`)})
	if err != nil || string(x.Result) != `"`+paused.ID+`"` {
		t.Errorf("got %+v, %v; want the execution's id", x, err)
	}
}

func TestCacheOutlivesTheServer(t *testing.T) {
	config := server.Config{DataDir: t.TempDir()}
	for _, want := range []string{"1", "2"} {
		srv := newServer(t, config)
		c := srv.Connect(client.Options{})
		x, err := c.Execute(t.Context(), `const n = 1 + await atp.cache.get("n"); await atp.cache.set("n", n); return n`, nil)
		if err != nil || string(x.Result) != want {
			t.Errorf("got %+v, %v; want %s", x, err, want)
		}
		c.Close()
		shutDown(t, srv)
	}
}

func TestServeNeedsTheKeyAndEndsWithItsContext(t *testing.T) {
	srv := newServer(t, server.Config{DataDir: t.TempDir()})
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(t.Context())
	served := make(chan error)
	go func() { served <- srv.Serve(ctx, listener) }()

	for key, want := range map[string]protocol.Code{srv.APIKey(): "", "wrong": protocol.CodeUnauthenticated} {
		c, err := client.New("http://"+listener.Addr().String(), client.Options{APIKey: key})
		if err != nil {
			t.Fatal(err)
		}
		if _, err := c.Execute(ctx, "return 1", nil); protocol.CodeOf(err) != want || (err == nil) != (want == "") {
			t.Errorf("got %v, want the code %q", err, want)
		}
		c.Close()
	}
	expectHealth(t, srv, http.StatusOK)
	stop()
	if err := <-served; err != nil {
		t.Error(err)
	}
	expectHealth(t, srv, http.StatusServiceUnavailable)
}

func expectHealth(t *testing.T, srv *server.Server, want int) {
	t.Helper()
	response := httptest.NewRecorder()
	srv.Handler().ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/healthz", nil))
	if response.Code != want {
		t.Errorf("/healthz = %d, want %d", response.Code, want)
	}
}

func TestDefaultDataFolderIsPrivate(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new", "data")
	t.Setenv("FERMATA_DATA", dir)
	t.Setenv("FERMATA_API_KEY", "")
	srv := newServer(t, server.Config{})
	if key, err := os.ReadFile(server.KeyFile(dir)); err != nil || strings.TrimSpace(string(key)) != srv.APIKey() {
		t.Errorf("the key is not in its file: %v", err)
	}
	if info, err := os.Stat(dir); err != nil || info.Mode().Perm() != 0o700 && runtime.GOOS != "windows" {
		t.Errorf("the folder is %v, %v", info, err)
	}
}

func TestCheckKeyKnowsOnlyTheFoldersKeys(t *testing.T) {
	t.Setenv("FERMATA_API_KEY", "")
	dir := t.TempDir()
	for _, step := range []struct {
		config    server.Config
		good, bad string
	}{
		{server.Config{APIKey: "first", Passive: true}, "first", ""},
		{server.Config{APIKey: "guess", Passive: true}, "first", "guess"},
		{server.Config{APIKey: "rotated"}, "rotated", "first"},
		{server.Config{}, "", "rotated"},
	} {
		step.config.DataDir = dir
		srv := newServer(t, step.config)
		shutDown(t, srv)
		if err := server.CheckKey(dir, cmp.Or(step.good, srv.APIKey())); err != nil {
			t.Errorf("after %+v: %v", step.config, err)
		}
		if protocol.CodeOf(server.CheckKey(dir, step.bad)) != protocol.CodeUnauthenticated {
			t.Errorf("after %+v, %q is accepted", step.config, step.bad)
		}
	}
}

func TestNewRefusesAFaultyConfig(t *testing.T) {
	tool := whoami("shop.id", protocol.ToolMetadata{})
	for want, config := range map[string]server.Config{
		"has no source":      {Tools: []protocol.Tool{whoami("id", protocol.ToolMetadata{})}},
		"has no Handler":     {Tools: []protocol.Tool{{ToolDefinition: tool.ToolDefinition}}},
		"also defines":       {Tools: []protocol.Tool{tool}, Sources: map[string]server.Source{"shop": {}}},
		"absent.yaml":        {Sources: map[string]server.Source{"shop": {OpenAPI: "absent.yaml"}}},
		"cannot be negative": {Limits: server.Limits{Calls: -1}},
		"64 hex digits":      {Secret: "short"},
	} {
		config.DataDir = t.TempDir()
		if _, err := server.New(config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
