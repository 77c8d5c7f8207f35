// Package service publishes Go functions as a service: a program that dials a Fermata server
// by WebSocket, takes tasks from scripts, and reports their progress to the scripts' clients.
//
// A function runs once for each task, and only on params that fit its schema. The service
// needs no open port, and registers again whenever its connection is lost.
package service

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fermata/fermata/client/internal/publish"
	"github.com/fermata/fermata/internal/budget/wait"
)

// ErrDisconnected is the error of a notification whose connection is gone, and the
// cause with which a function's context ends then.
var ErrDisconnected = errors.New("the service is not connected")

// Config describes a service. URL, Name and Functions are required.
type Config struct {
	URL       string // such as ws://127.0.0.1:7070/swarm/<key>
	Name      string // scripts call api.<its alias>.<function>(params)
	Functions []Function

	Description string
	Version     string

	// OnEvent receives the connection's events, in order. The connection is not read meanwhile, so it must be quick.
	OnEvent func(Event)

	// ReconnectInterval is the longest wait between attempts to connect; default 5s. If it is negative, Run returns when the
	// connection fails.
	ReconnectInterval time.Duration
	// StopTimeout is how long tasks in progress get once Run's context has ended; default 30s.
	StopTimeout time.Duration

	HTTPClient *http.Client // opens the WebSocket; it follows no redirects
	Logger     *slog.Logger // default slog.Default()
}

// An EventType says what an [Event] is about.
type EventType string

// The types of event.
const (
	EventConnected    EventType = "connected"
	EventRegistered   EventType = "registered" // scripts can now call the functions
	EventDisconnected EventType = "disconnected"
	EventError        EventType = "error"
	EventMessage      EventType = "message" // every message from the server
	EventTask         EventType = "task"
)

// An Event is something that happened to a service.
type Event struct {
	Type    EventType
	Err     error           // for EventError
	Message json.RawMessage // for EventMessage
	Task    *Task           // for EventTask
}

// A Status tells the server whether a service can take work.
type Status string

// The statuses.
const (
	StatusOnline       Status = "online"
	StatusBusy         Status = "busy"
	StatusInitializing Status = "initializing"
	StatusError        Status = "error"
	StatusOffline      Status = "offline"
)

// A Service serves functions. It is safe for concurrent use.
type Service struct {
	config    Config
	server    *url.URL
	functions *publish.Functions
	running   atomic.Bool

	mu      sync.Mutex    // held while a status is sent, so that the last one set arrives last
	current *connection   // nil between connections
	status  *statusReport // nil until one is set
}

// New checks config. It sends nothing.
func New(config Config) (*Service, error) {
	config.ReconnectInterval = cmp.Or(config.ReconnectInterval, 5*time.Second)
	config.StopTimeout = cmp.Or(config.StopTimeout, 30*time.Second)
	config.HTTPClient = publish.HTTPClient(config.HTTPClient)
	config.Logger = cmp.Or(config.Logger, slog.Default())

	server, err := url.Parse(strings.TrimSpace(config.URL))
	switch {
	case err != nil || server.Host == "" || !slices.Contains([]string{"ws", "wss", "http", "https"}, server.Scheme):
		return nil, errors.New("service: URL must be a ws or wss URL, such as ws://127.0.0.1:7070/swarm/<key>")
	case strings.TrimSpace(config.Name) == "":
		return nil, errors.New("service: Name is required")
	case len(config.Functions) == 0:
		return nil, errors.New("service: Functions needs at least one")
	}
	functions, err := publish.NewFunctions(config.Functions, nil, config.Logger)
	if err != nil {
		return nil, fmt.Errorf("service: %w", err)
	}
	return &Service{config: config, server: server, functions: functions}, nil
}

// Run connects and serves until ctx ends. It then goes offline, lets the tasks in progress
// finish, and returns nil. It keeps trying a server that is down, but returns the error
// of one that refuses the key, or refuses the first registration.
func (s *Service) Run(ctx context.Context) error {
	if !s.running.CompareAndSwap(false, true) {
		return errors.New("service: it is already running")
	}
	defer s.running.Store(false)

	// A function may outlast its connection, which must not hold up the next one.
	var tasks sync.WaitGroup
	defer tasks.Wait()
	waits := publish.BackOff(s.config.ReconnectInterval)
	for everRegistered := false; ; {
		registered, err := s.connect(ctx, &tasks)
		if ctx.Err() != nil {
			return nil
		}
		if registered {
			everRegistered = true
			waits.Reset()
		}
		s.report(err)
		if publish.Final(err) || errors.Is(err, errRefused) && !everRegistered || s.config.ReconnectInterval < 0 {
			return fmt.Errorf("service: %w", err)
		}
		if !wait.Sleep(ctx, waits.NextBackOff()) {
			return nil
		}
	}
}

// SetStatus tells the server the service's status, now if it is connected, and again after each reconnection.
func (s *Service) SetStatus(status Status, message string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.status = &statusReport{Status: status, Message: message}
	if s.current != nil && !s.current.retired {
		s.current.sendStatus(*s.status)
	}
}

// Notify sends the server a notification that belongs to no task. Data may be nil.
func (s *Service) Notify(kind Kind, message string, data any) error {
	s.mu.Lock()
	c := s.current
	s.mu.Unlock()
	if c == nil {
		return ErrDisconnected
	}
	return c.notify(typeNotification, "", kind, message, data)
}

// setCurrent notes the connection that is in use, if any, and tells it the status.
func (s *Service) setCurrent(c *connection) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current = c; c != nil && !c.retired && s.status != nil {
		c.sendStatus(*s.status)
	}
}

// retire tells the server to send no more tasks to c. Later status changes are not sent on c.
func (s *Service) retire(c *connection) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c.retired = true
	c.sendStatus(statusReport{Status: StatusOffline, Message: "stopping"})
}

func (s *Service) emit(event Event) {
	if s.config.OnEvent != nil {
		s.config.OnEvent(event)
	}
}

func (s *Service) report(err error) {
	s.config.Logger.Warn("trouble with the server", "service", s.config.Name, "error", err)
	s.emit(Event{Type: EventError, Err: err})
}
