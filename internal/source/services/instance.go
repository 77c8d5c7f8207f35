package services

import (
	"cmp"
	"context"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/coder/websocket"

	"github.com/fermata/fermata/internal/budget"
	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/jsonrpc"
	"github.com/fermata/fermata/protocol"
)

const (
	writeTimeout  = 30 * time.Second
	envelopeBytes = 4 << 10
)

// An instance is one connection of a service. The goroutine in [Hub.Serve] reads it, and
// another writes it.
type instance struct {
	hub      *Hub
	caller   protocol.Caller
	socket   jsonrpc.Transport
	life     context.Context
	end      context.CancelFunc
	outbox   chan []byte   // unbuffered, so a message that the writer did not receive was certainly not sent
	readDone chan struct{} // closed once the last message has been read
	// registering is held until a registration's reply is sent, so that no task is sent before that reply.
	registering sync.RWMutex
	assigned    sync.Map // of *assignment, by task id

	// Only the reading goroutine uses these.
	service       string // empty until it registers
	registerTimer *time.Timer
	logger        *slog.Logger
}

// Serve talks to one instance of a service that caller owns, until the connection, ctx or the hub ends. It closes conn.
func (h *Hub) Serve(ctx context.Context, conn *websocket.Conn, caller protocol.Caller) {
	i := &instance{hub: h, caller: caller, outbox: make(chan []byte), readDone: make(chan struct{}), logger: h.options.Logger.With("user", caller.User)}
	i.socket = jsonrpc.WebSocket(conn, i.frameLimit)
	defer i.socket.Close()
	if err := h.admit(caller.User); err != nil {
		i.closeWith(message{}.refusal(err))
		return
	}
	defer h.release(caller.User)
	i.life, i.end = context.WithCancel(ctx)
	defer context.AfterFunc(h.life, i.end)()
	context.AfterFunc(i.life, i.socket.Close)
	i.registerTimer = time.AfterFunc(h.registerTimeout, i.end)
	defer i.registerTimer.Stop()

	var writer sync.WaitGroup
	writer.Go(i.writeAll)
	if i.write(welcome().encode()) == nil {
		i.readAll()
	}
	i.end()
	h.pool.leave(i)
	close(i.readDone)
	writer.Wait()
	if i.service != "" {
		i.logger.Info("a service disconnected")
	}
}

func (h *Hub) admit(user string) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case h.life.Err() != nil:
		return protocol.Errorf(protocol.CodeBusy, "the server is shutting down")
	case h.connections[user] >= maxConnectionsPerUser:
		return protocol.Errorf(protocol.CodeBusy, "a user's services may have %d connections", maxConnectionsPerUser)
	}
	h.connections[user]++
	h.serving.Add(1)
	return nil
}

func (h *Hub) release(user string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.connections[user]--; h.connections[user] == 0 {
		delete(h.connections, user)
	}
	h.serving.Done()
}

func (i *instance) frameLimit() int {
	if i.service == "" {
		return maxRegistrationBytes + envelopeBytes
	}
	return protocol.MaxValueBytes + envelopeBytes
}

// send reports false if the message provably did not leave.
func (i *instance) send(ctx context.Context, e envelope) bool {
	if ctx.Err() != nil {
		return false
	}
	select {
	case i.outbox <- e.encode():
		return true
	case <-ctx.Done():
	case <-i.life.Done():
	}
	return false
}

func (i *instance) writeAll() {
	for i.life.Err() == nil {
		select {
		case frame := <-i.outbox:
			if i.write(frame) != nil {
				i.end()
			}
		case <-i.life.Done():
		}
	}
}

func (i *instance) write(frame []byte) error {
	defer time.AfterFunc(writeTimeout, i.socket.Close).Stop()
	return i.socket.Write(frame, false)
}

// closeWith sends a final message, and closes the connection.
func (i *instance) closeWith(e envelope) {
	if i.write(e.encode()) == nil {
		i.socket.Finish()
	}
}

func (i *instance) readAll() {
	var account *budget.Account
	defer func() { account.Close() }()
	for {
		// Wait for memory rather than refuse the message, which may be the result of a task that has already run.
		account.Close()
		account = i.hub.options.Budget.Open(i.caller.User, budget.Result)
		i.socket.Charge(account)
		frame, err := i.socket.Read()
		m := readMessage(frame)
		switch {
		case protocol.CodeOf(err) == protocol.CodeTooLarge:
			err = i.takeOversized(m)
		case err != nil:
			return
		case !codec.Valid(frame):
			err = protocol.Errorf(protocol.CodeParseError, "the message is not JSON")
		default:
			err = i.take(m)
		}
		if err == nil {
			continue
		}
		i.logger.Warn("refused a service's message", "error", err)
		if m.kind == "service.register" && i.service == "" { // close, so that the service reconnects and tries again
			i.closeWith(m.refusal(err))
			return
		}
		i.send(i.life, m.refusal(err))
	}
}

func (i *instance) takeOversized(m message) error {
	switch m.kind {
	case "service.register":
		return errRegistrationSize
	case "service.task.result":
		i.settle(m, nil, protocol.Errorf(protocol.CodeTooLarge, "the service's result is past the limit of %d bytes", protocol.MaxValueBytes).
			WithHint("The task itself ran, so do not repeat one that changes something."))
		return nil
	}
	return protocol.Errorf(protocol.CodeTooLarge, "a message may have %d bytes", i.frameLimit())
}

func (i *instance) take(m message) error {
	switch m.kind {
	case "service.register":
		return i.register(m)
	case "ping":
		i.send(i.life, m.answer("pong", fields{"timestamp": isoNow()}))
		return nil
	case "pong":
		return nil
	}
	handle := handlers[m.kind]
	switch {
	case handle == nil:
		return protocol.Errorf(protocol.CodeInvalidRequest, "there is no type of message %.60q", m.kind).
			WithHint(`Send one object to a frame, with a "type" such as service.register or service.task.result.`)
	case i.service == "":
		return protocol.Errorf(protocol.CodeInvalidRequest, "the service has not registered").WithHint("Send service.register first.")
	}
	return handle(i, m)
}

// handlers take the messages that only a registered instance may send.
var handlers = map[string]func(*instance, message) error{
	"service.task.result":       func(i *instance, m message) error { i.settle(m, m.result(), nil); return nil },
	"service.task.notification": func(i *instance, m message) error { i.notify(m); return nil },
	"service.status.update":     (*instance).setStatus,
	"service.status":            (*instance).setStatus,
	"service.notification":      (*instance).logNotice,
	"service.error":             (*instance).fail,
}

func (i *instance) register(m message) error {
	r, warnings, err := readRegistration(m.content, i.caller.User)
	switch {
	case err != nil:
		return err
	case i.service != "" && i.service != r.Name:
		return protocol.Errorf(protocol.CodeConflict, "this connection is the service %q", i.service).WithHint("Open another for %q.", r.Name)
	case !i.caller.CanUse(r.Name):
		return protocol.Errorf(protocol.CodeForbidden, "the key is limited to other sources than %q", r.Name)
	}
	i.registering.Lock()
	defer i.registering.Unlock()
	if err := i.hub.register(i.life, r, i); err != nil {
		return err
	}
	i.hub.cluster.announce(i.life) // before replying, so that every process can already list the instance
	if i.registerTimer.Stop(); i.service == "" {
		i.service, i.logger = r.Name, i.logger.With("service", r.Name)
	}
	i.logger.Info("a service registered", "functions", len(r.Functions))
	for _, warning := range warnings {
		i.logger.Warn(warning)
	}
	id := cmp.Or(clip(m.content.Get("id").Str), r.Name)
	i.send(i.life, m.answer("service.registered", fields{
		"id": id, "serviceId": id, "name": r.Name, "status": statusOnline,
		"message": strings.Join(append([]string{"registered"}, warnings...), "; "),
	}))
	return nil
}

func (i *instance) setStatus(m message) error {
	status, text := clip(m.content.Get("status").Str), clip(m.content.Get("message").Str)
	if status == "" {
		return protocol.Errorf(protocol.CodeInvalidParams, "status is required").WithHint("Send online, busy, error, initializing or offline.")
	}
	i.hub.pool.setStatus(i, status, text)
	i.send(i.life, m.answer("service.status.updated", fields{"id": i.service, "status": status, "message": text}))
	return nil
}

// logNotice only logs a notification that belongs to no task, since no client is waiting for it.
func (i *instance) logNotice(m message) error {
	i.logger.Debug("a service sent a notice", "notice", clip(m.content.Get("notification.message").Str))
	return nil
}

func (i *instance) fail(m message) error {
	reason := cmp.Or(clip(m.content.Get("error").String()), "it gave no reason")
	if m.taskID() == "" {
		i.logger.Warn("a service reported an error", "error", reason)
	} else {
		i.settle(m, codec.MustMarshal(fields{"error": reason}), nil)
	}
	return nil
}
