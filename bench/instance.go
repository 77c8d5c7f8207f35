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
func (l *lab) newInstance(sources ...string) (*instance, error) {
	return l.startInstance(l.documents(sources...), nil)
}

func (l *lab) startInstance(documents map[string]string, settings object, env ...string) (*instance, error) {
	flags, err := l.prepareFermata(documents, settings)
	if err != nil {
		return nil, err
	}
	s := &instance{lab: l, flags: flags, env: env}
	return s, s.start()
}

func (s *instance) start() (err error) {
	began := time.Now()
	cmd := s.lab.fermata(s.lab.ctx, s.flags, "serve", "--listen", "127.0.0.1:0")
	cmd.Env = append(cmd.Env, s.env...)
	if s.url, s.exited, err = s.lab.serve(cmd, fermataReady); err != nil {
		return err
	}
	s.process = cmd.Process
	x, err := s.admin().call(s.lab.ctx, executeRequest("return 1"))
	if err != nil {
		return err
	}
	s.startUp = time.Since(began)
	return expect(x, "1")
}

func (s *instance) kill() {
	_ = s.process.Kill() // fails only if it has ended
	<-s.exited
}

func (s *instance) footprint() (footprint, error) { return footprintOf(s.process.Pid) }

// metric reads a series that has no labels from /metrics.
func (s *instance) metric(name string) (value float64, err error) {
	text, err := fetch(s.lab.ctx, http.MethodGet, s.url+"/metrics", map[string]string{"X-API-Key": secret}, nil)
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(text), "\n"+name+" ")
	if _, err := fmt.Sscan(rest, &value); err != nil {
		return 0, fmt.Errorf("reading the metric %s: %w", name, err)
	}
	return value, nil
}

func (s *instance) admin() rpcClient { return rpcClient{s.url, secret} }

func (s *instance) newUser(name string) (rpcClient, error) {
	c, err := client.New(s.url, client.Options{APIKey: secret})
	if err != nil {
		return rpcClient{}, err
	}
	defer c.Close()
	created, err := c.CreateKey(s.lab.ctx, protocol.CreateKeyParams{User: name})
	if err != nil {
		return rpcClient{}, err
	}
	return rpcClient{s.url, created.Key}, nil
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
func (s *instance) expectPaused(want int) error {
	c, err := client.New(s.url, client.Options{APIKey: secret})
	if err != nil {
		return err
	}
	defer c.Close()
	got, params := 0, protocol.ListParams{Status: protocol.StatusPaused, Limit: protocol.MaxPageSize}
	for more := true; more; more = params.Cursor != "" {
		page, err := c.List(s.lab.ctx, params)
		if err != nil {
			return err
		}
		got, params.Cursor = got+len(page.Executions), page.NextCursor
	}
	if got != want {
		return fmt.Errorf("the server has %d paused executions, want %d", got, want)
	}
	return nil
}

// expect checks that an execution has succeeded, and with which result.
func expect(x *protocol.Execution, want string) error {
	result, err := resultOf(x, nil)
	if err == nil && string(result) != want {
		err = fmt.Errorf("the result is %#.200q, want %#q", result, want)
	}
	return err
}
