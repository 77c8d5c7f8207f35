// Package provider publishes Go functions as a provider agent: an HTTP service that registers itself, so that scripts and
// consumers can find it by intent and call its tasks.
//
// A task runs only for a request with an unexpired execution key, signed with this agent's secret and issued for this
// agent, and only on params that fit its schema. The secret goes only to the configured registry.
package provider

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/fermata/fermata/client/internal/publish"
	"github.com/fermata/fermata/internal/budget/wait"
	"github.com/fermata/fermata/internal/model/endpoint"
	"github.com/fermata/fermata/protocol"
)

// stopTimeout is how long Run waits for the tasks at work.
const stopTimeout = 30 * time.Second

// A Task is something that an agent can do. [Func] makes one from a Go function;
// replace its InputSchema to say more than a type can.
type Task = protocol.Tool

// Func returns a task whose schemas come from fn's types, by the rules of encoding/json.
// Its result is the reply's data, and its error gives success: false.
// Func panics unless In is a struct or a map.
func Func[In, Out any](name, description string, fn func(context.Context, In) (Out, error)) Task {
	return publish.Func(name, description, fn)
}

// An Agent serves tasks. It is safe for concurrent use.
type Agent struct {
	config     Config
	tasks      *publish.Functions
	allowances wait.Limiters // by address
	listing    protocol.ProviderAgent
	llm        *endpoint.Endpoint // nil without a model
	routes     *http.ServeMux

	mu      sync.Mutex
	serving *serving
}

// A serving is the state of an agent between Start and Stop.
type serving struct {
	http  *http.Server
	addr  net.Addr
	ended chan struct{}
	err   error // why serving ended; read it after ended is closed
}

// New checks config, after filling its gaps from the environment. It sends nothing.
func New(config Config) (_ *Agent, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("provider: %w", err)
		}
	}()
	if err := config.fill(); err != nil {
		return nil, err
	}
	if err := config.check(); err != nil {
		return nil, err
	}
	a := &Agent{config: config, allowances: wait.NewLimiters(maxAddresses, rate.Limit(config.RateLimit), config.RateLimit), routes: http.NewServeMux()}
	if a.tasks, err = publish.NewFunctions(config.Tasks, config.InputSchema, config.Logger); err != nil {
		return nil, err
	}
	if config.Fallback != nil {
		a.tasks.Unlisted = func(name string) Task {
			return Func(name, "", func(ctx context.Context, params json.RawMessage) (any, error) {
				return config.Fallback(ctx, name, params)
			})
		}
	}
	if a.listing, err = config.listing(); err != nil {
		return nil, err
	}
	if a.llm, err = config.LLM.open(); err != nil {
		return nil, fmt.Errorf("LLM: %w", err)
	}
	a.routes.HandleFunc("POST /execute", a.execute)
	a.routes.HandleFunc("GET /health", a.health)
	return a, nil
}

// Run starts the agent, serves until ctx ends, and gives the tasks at work 30 seconds to finish.
func (a *Agent) Run(ctx context.Context) error {
	s, err := a.start(ctx)
	if err != nil {
		return err
	}
	select {
	case <-ctx.Done():
	case <-s.ended:
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopTimeout)
	defer cancel()
	return a.Stop(ctx)
}

// Start listens, and returns once the agent is registered. If it fails, nothing is left listening.
// The end of ctx stops the attempt, not an agent that has started.
func (a *Agent) Start(ctx context.Context) error {
	_, err := a.start(ctx)
	return err
}

func (a *Agent) start(ctx context.Context) (*serving, error) {
	s, err := a.listen()
	if err != nil {
		return nil, fmt.Errorf("provider: %w", err)
	}
	endpoint := a.config.PublicEndpoint
	if endpoint == "" {
		endpoint = localEndpoint(s.addr)
	}
	if err := a.register(ctx, endpoint); err != nil {
		_ = s.http.Close() // close now, so that Stop does not wait
		return nil, errors.Join(err, a.Stop(context.WithoutCancel(ctx)))
	}
	return s, nil
}

func (a *Agent) listen() (*serving, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.serving != nil {
		return nil, errors.New("the agent has already started")
	}
	listener, err := net.Listen("tcp", a.config.Addr)
	if err != nil {
		return nil, fmt.Errorf("%w: set Addr, or HOST and PORT", err)
	}
	s := &serving{addr: listener.Addr(), ended: make(chan struct{}), http: &http.Server{
		Handler:           a,
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       time.Minute,
		IdleTimeout:       5 * time.Minute, // longer than callers keep idle connections, so they close first
		ErrorLog:          slog.NewLogLogger(a.config.Logger.Handler(), slog.LevelWarn),
	}}
	go func() {
		defer close(s.ended)
		if err := s.http.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			s.err = fmt.Errorf("provider: %w", err)
		}
	}()
	a.serving = s
	return s, nil
}

// localEndpoint is how a registry on this machine reaches a listener.
func localEndpoint(listening net.Addr) string {
	addr := netip.MustParseAddrPort(listening.String())
	if addr.Addr().IsUnspecified() {
		return fmt.Sprintf("http://127.0.0.1:%d", addr.Port())
	}
	return "http://" + addr.String()
}

// Stop takes no more requests, and waits for the tasks at work. If ctx ends first,
// it cancels them and returns its error. The registration stays.
func (a *Agent) Stop(ctx context.Context) error {
	a.mu.Lock()
	s := a.serving
	a.serving = nil
	a.mu.Unlock()
	if s == nil {
		return nil
	}
	err := s.http.Shutdown(ctx)
	_ = s.http.Close() // any error would repeat Shutdown's
	<-s.ended
	return errors.Join(err, s.err)
}
