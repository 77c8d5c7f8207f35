package main

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/fermata/fermata/client"
	"github.com/fermata/fermata/protocol"
)

// An instance is a `fermata serve` that can be killed, and started again on its data folder.
type instance struct {
	lab     *lab
	flags   []string
	env     []string // besides the key
	url     string
	process *os.Process
	exited  <-chan struct{}
	startUp time.Duration // from the last start to the first script's result
}

// newInstance starts a server that has the shop, and the other sources that are named.
func (l *lab) newInstance(sources ...string) *instance {
	return l.startInstance(l.documents(sources...), nil)
}

func (l *lab) startInstance(documents map[string]string, settings object, env ...string) *instance {
	s := &instance{lab: l, flags: l.prepareFermata(documents, settings), env: env}
	s.start()
	return s
}

func (s *instance) start() {
	began := time.Now()
	cmd := s.lab.fermata(s.lab.ctx, s.flags, "serve", "--listen", "127.0.0.1:0")
	cmd.Env = append(cmd.Env, s.env...)
	s.url, s.exited = s.lab.serve(cmd, fermataReady)
	s.process = cmd.Process
	x := must(s.admin().call(s.lab.ctx, executeRequest("return 1")))
	s.startUp = time.Since(began)
	expect(x, "1")
}

func (s *instance) kill() {
	_ = s.process.Kill() // fails only if it has ended
	<-s.exited
}

func (s *instance) footprint() footprint { return footprintOf(s.process.Pid) }

// metric reads a series that has no labels from /metrics.
func (s *instance) metric(name string) (value float64) {
	text := must(fetch(s.lab.ctx, http.MethodGet, s.url+"/metrics", map[string]string{"X-API-Key": secret}, nil))
	_, rest, _ := strings.Cut(string(text), "\n"+name+" ")
	if _, err := fmt.Sscan(rest, &value); err != nil {
		failf("reading the metric %s: %w", name, err)
	}
	return value
}

func (s *instance) admin() rpcClient { return rpcClient{s.url, secret} }

// connect returns the admin's Go client, which the caller must close.
func (s *instance) connect() *client.Client {
	return must(client.New(s.url, client.Options{APIKey: secret}))
}

func (s *instance) newUser(name string) rpcClient {
	c := s.connect()
	defer c.Close()
	return rpcClient{s.url, must(c.CreateKey(s.lab.ctx, protocol.CreateKeyParams{User: name})).Key}
}

// pause runs a script to its first pause.
func (s *instance) pause(ctx context.Context, code string) (*protocol.Execution, error) {
	x, err := s.admin().call(ctx, executeRequest(code))
	if err == nil && x.Status != protocol.StatusPaused {
		err = fmt.Errorf("status %s instead of a pause: %s", x.Status, x.Error)
	}
	return x, err
}

// expectPaused checks how many paused executions the server lists.
func (s *instance) expectPaused(want int) {
	c := s.connect()
	defer c.Close()
	got, params := 0, protocol.ListParams{Status: protocol.StatusPaused, Limit: protocol.MaxPageSize}
	for more := true; more; more = params.Cursor != "" {
		page := must(c.List(s.lab.ctx, params))
		got, params.Cursor = got+len(page.Executions), page.NextCursor
	}
	if got != want {
		failf("the server has %d paused executions, want %d", got, want)
	}
}

// expect checks that an execution has succeeded, and with which result.
func expect(x *protocol.Execution, want string) {
	if result := must(resultOf(x, nil)); string(result) != want {
		failf("the result is %#.200q, want %#q", result, want)
	}
}
