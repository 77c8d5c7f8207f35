package service

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/coder/websocket"

	"github.com/fermata/fermata/client/internal/publish"
	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/jsonrpc"
)

const (
	maxMessageBytes = 64 << 20
	writeTimeout    = time.Minute
)

var (
	errRefused  = errors.New("the server refused the registration")
	errStopping = errors.New("the service is stopping, and did not start the task")
)

// A connection is one WebSocket, with the tasks that came over it.
type connection struct {
	service    *Service
	serviceID  string
	socket     jsonrpc.Transport // used only for framing and keep-alive: the messages are not JSON-RPC
	registered bool              // used only by the reading goroutine
	retired    bool              // under the service's mu

	mu       sync.Mutex
	stopping bool
	working  sync.WaitGroup // added to under mu, until stopping
}

// connect serves one connection until it ends. Functions still running then are cancelled, and tracked in tasks.
func (s *Service) connect(ctx context.Context, tasks *sync.WaitGroup) (registered bool, err error) {
	socket, err := s.dial(ctx)
	if err != nil {
		return false, err
	}
	c := &connection{service: s, serviceID: s.id(), socket: socket}
	s.emit(Event{Type: EventConnected})

	work, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	tasks.Go(func() {
		select {
		case <-ctx.Done():
		case <-work.Done():
		}
		c.drain()
	})
	if err = c.register(); err == nil {
		s.setCurrent(c) // before the reply, so that the server has a status before the first task
		err = c.read(work)
	}
	socket.Close()
	cancel(ErrDisconnected)
	s.setCurrent(nil)
	s.emit(Event{Type: EventDisconnected})
	return c.registered, err
}

func (s *Service) dial(ctx context.Context) (jsonrpc.Transport, error) {
	ctx, cancel := context.WithTimeout(ctx, publish.RequestTimeout)
	defer cancel()
	socket, response, err := websocket.Dial(ctx, s.server.String(), &websocket.DialOptions{HTTPClient: s.config.HTTPClient}) //nolint:bodyclose // Dial closes it
	if err != nil && response != nil && response.StatusCode != http.StatusSwitchingProtocols {
		return nil, publish.ReadStatusError(s.server, response)
	}
	if err != nil {
		return nil, publish.Unreachable(s.server, err)
	}
	return jsonrpc.WebSocket(socket, func() int { return maxMessageBytes }), nil
}

// read returns why the connection ended.
func (c *connection) read(work context.Context) error {
	s := c.service
	for {
		data, err := c.socket.Read()
		if err != nil {
			return fmt.Errorf("lost the connection to %s: %w", s.server.Host, err)
		}
		var message envelope
		if err := codec.UnmarshalStored(data, &message); err != nil {
			s.report(fmt.Errorf("the server sent something that is not a message: %w", err))
			continue
		}
		s.emit(Event{Type: EventMessage, Message: data})
		switch message.Type {
		case typeRegistered:
			c.registered = true
			s.config.Logger.Info("registered", "service", s.config.Name, "server", s.server.Host)
			s.emit(Event{Type: EventRegistered})
		case typeExecute:
			task, params := c.readTask(message)
			s.emit(Event{Type: EventTask, Task: task})
			c.start(work, task, params)
		case typePing:
			_ = c.write(envelope{Type: typePong, ID: message.ID, Content: json.RawMessage("{}")}) // on failure, the next read fails too
		case typeError:
			if !c.registered {
				return fmt.Errorf("%w: %s", errRefused, readError(message))
			}
			s.report(fmt.Errorf("the server said: %s", readError(message)))
		}
	}
}

func (c *connection) start(work context.Context, task *Task, params json.RawMessage) {
	run := func() {
		result, err := c.service.functions.Call(context.WithValue(work, taskKey{}, task), task.Function, params)
		c.sendResult(task.ID, result, err)
	}
	c.mu.Lock()
	stopping := c.stopping
	if !stopping {
		c.working.Go(run)
	}
	c.mu.Unlock()
	if stopping {
		c.sendResult(task.ID, nil, errStopping)
	}
}

// drain stops taking tasks and waits for the running ones, which closing the connection would cancel.
func (c *connection) drain() {
	impatience := time.AfterFunc(c.service.config.StopTimeout, c.socket.Close)
	defer impatience.Stop()
	c.mu.Lock()
	c.stopping = true
	c.mu.Unlock()
	c.service.retire(c)
	c.working.Wait()
	c.socket.Finish()
}

func (c *connection) write(message envelope) error {
	stuck := time.AfterFunc(writeTimeout, c.socket.Close)
	defer stuck.Stop()
	if err := c.socket.Write(codec.MustMarshal(message), false); err != nil {
		c.socket.Close()
		return fmt.Errorf("%w: %w", ErrDisconnected, err)
	}
	return nil
}
