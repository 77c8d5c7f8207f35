// Package client runs scripts on a Fermata server, and answers their callbacks with Go functions.
//
// A [Client] reconnects and picks its executions up again. It never starts a script twice,
// and never runs a tool that writes twice for one call. It holds no sandbox: to run scripts
// in your own process, see the server package.
package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fermata/fermata/internal/jsonrpc"
	"github.com/fermata/fermata/protocol"
)

// Options configure a [Client]. Only APIKey is required, and a stream needs none.
type Options struct {
	APIKey string // or a session's token, or an OIDC issuer's
	// User, if set, is whom to act for. The key needs the act-as permission, and a stream cannot do it.
	User string

	// Handlers run concurrently. The client takes only the callbacks that it has a handler for.
	LLM       LLMHandler
	Approval  ApprovalHandler
	Plan      PlanHandler
	Embedding EmbeddingHandler
	Link      LinkHandler
	Tools     []Tool

	// OnEvent receives the events of executions on a live connection, in order. The connection is not read
	// meanwhile, so it must be quick, and may use the client only from another goroutine.
	OnEvent func(protocol.Event)

	// ReconnectFor is how long to keep trying a server that cannot be reached; default 30s.
	// If it is negative, nothing is tried again.
	ReconnectFor time.Duration
	// HTTPClient, if set, makes the requests and opens the WebSockets. It follows no redirects.
	HTTPClient *http.Client
}

// ErrClosed is the error of a client that has been closed.
var ErrClosed = errors.New("the client is closed")

var errUserOnStream = errors.New("a stream is always the admin's: Options.User needs a server's URL")

// An InterruptedError says that [Client.Execute] stopped following an execution, which
// carries on. [Client.Resume] picks it up and [Client.Cancel] ends it.
type InterruptedError struct {
	ExecutionID string
	Err         error
}

func (e *InterruptedError) Error() string {
	return fmt.Sprintf("stopped following execution %s: %v", e.ExecutionID, e.Err)
}

func (e *InterruptedError) Unwrap() error { return e.Err }

// A Client talks to one server. It is safe for concurrent use. A request that the server
// refuses gives a [*protocol.Error]; a script that fails is a result, not an error.
type Client struct {
	options   Options
	tools     map[string]Tool // by full name
	cache     *taskCache
	transport transport
	live      bool
	reached   atomic.Bool // a request has reached the server, so a failure may be temporary
	ctx       context.Context
	stop      context.CancelCauseFunc

	starting  sync.Map // tag to *run, for the started event
	following sync.Map // execution id to *run
}

// New returns a client of the server at address, and connects on first use. A ws or wss URL
// gives a live connection; over http or https, callbacks are answered by pause and resume.
// A URL without a path gets /rpc.
func New(address string, options Options) (*Client, error) {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" || !slices.Contains([]string{"http", "https", "ws", "wss"}, u.Scheme) {
		return nil, errors.New("the server's address must be an http, https, ws or wss URL, such as ws://127.0.0.1:7070")
	}
	if u.User != nil {
		return nil, errors.New("the server's address holds credentials: put the key in Options.APIKey")
	}
	if u.Path == "" || u.Path == "/" {
		u.Path = "/rpc"
	}
	c := newClient(options)
	web := newEndpoint(u.String(), options)
	if c.live = strings.HasPrefix(u.Scheme, "ws"); c.live {
		c.transport = &socketTransport{endpoint: web, connect: c.connect, lock: make(chan struct{}, 1)}
	} else {
		c.transport = web
	}
	return c, nil
}

// NewStream returns a live client of the server at the other end of stream, such as the
// pipes of `fermata serve --stdio`. It cannot reconnect, and closes the stream when it is closed.
func NewStream(stream io.ReadWriteCloser, options Options) *Client {
	options.ReconnectFor = -1
	c := newClient(options)
	c.live, c.transport = true, c.connect(jsonrpc.Lines(stream, maxReplyBytes))
	if options.User != "" { // ignoring User would run that user's work as the admin
		c.stop(errUserOnStream)
	}
	return c
}

func newClient(options Options) *Client {
	options.ReconnectFor = cmp.Or(options.ReconnectFor, 30*time.Second)
	c := &Client{options: options, tools: map[string]Tool{}, cache: newTaskCache()}
	c.ctx, c.stop = context.WithCancelCause(context.Background())
	for _, tool := range options.Tools {
		c.tools[tool.FullName()] = tool
	}
	return c
}

// Execute runs code and serves its callbacks until the execution ends, or pauses on
// something that this client does not answer, or config.Wait has passed. Config may be nil.
//
// The end of ctx stops the waiting, not the execution: see [InterruptedError].
func (c *Client) Execute(ctx context.Context, code string, config *protocol.ExecutionConfig) (*protocol.Execution, error) {
	var request protocol.ExecutionConfig
	if config != nil {
		request = *config
	}
	request.Code = code
	request.Tools = slices.Clone(request.Tools)
	for _, tool := range c.options.Tools {
		request.Tools = append(request.Tools, tool.ToolDefinition)
	}
	if err := request.Validate(); err != nil {
		return nil, err
	}
	services := *cmp.Or(request.Services, new(c.services()))
	services.HasTools = services.HasTools || len(request.Tools) > 0

	r := c.newRun(ctx, services, request.Wait)
	defer r.close()
	x, err := r.start(request)
	if err == nil {
		x, err = r.follow(x)
	}
	if id := r.executionID(); err != nil && id != "" {
		return nil, &InterruptedError{ExecutionID: id, Err: err}
	}
	return x, err
}

// Resume gives an execution any answers, and then follows it as [Client.Execute] does.
// With no answers it picks the execution up. Repeating an answer changes nothing.
func (c *Client) Resume(ctx context.Context, id string, answers ...protocol.Answer) (*protocol.Execution, error) {
	return c.resume(ctx, id, nil, answers)
}

func (c *Client) resume(ctx context.Context, id string, plan *protocol.PlanAnswer, answers []protocol.Answer) (*protocol.Execution, error) {
	r := c.newRun(ctx, c.services(), nil)
	defer r.close()
	r.identify(id)
	x, err := r.resume(plan, answers, false)
	if err != nil {
		return nil, err
	}
	return r.follow(x)
}

// Get returns an execution as it stands. It takes none of its callbacks.
func (c *Client) Get(ctx context.Context, id string) (*protocol.Execution, error) {
	return c.Wait(ctx, id, 0)
}

// Wait is [Client.Get], but waits up to timeout for the end or for a new pause.
func (c *Client) Wait(ctx context.Context, id string, timeout time.Duration) (*protocol.Execution, error) {
	return c.look(ctx, protocol.GetParams{ExecutionID: id}, timeout)
}

// GetWithTimeline is [Client.Get], and fills in the execution's Timeline: its audit trail.
func (c *Client) GetWithTimeline(ctx context.Context, id string) (*protocol.Execution, error) {
	return c.look(ctx, protocol.GetParams{ExecutionID: id, Timeline: true}, 0)
}

// GetWithResults is [Client.GetWithTimeline], and has every tool call with its result.
func (c *Client) GetWithResults(ctx context.Context, id string) (*protocol.Execution, error) {
	return c.look(ctx, protocol.GetParams{ExecutionID: id, Timeline: true, Results: true}, 0)
}

// Check records that a person has looked into an ended execution's unknown outcomes, and what they found.
func (c *Client) Check(ctx context.Context, id, note string) (*protocol.Execution, error) {
	return read[protocol.Execution](ctx, c, protocol.MethodCheck, protocol.CheckParams{ExecutionID: id, Note: note})
}

func (c *Client) look(ctx context.Context, params protocol.GetParams, timeout time.Duration) (*protocol.Execution, error) {
	deadline := time.Now().Add(timeout)
	return retry(ctx, c, isDisconnected, func() (*protocol.Execution, error) {
		params.Wait, params.Services = milliseconds(time.Until(deadline)), &protocol.ClientServices{}
		return c.callForExecution(ctx, protocol.MethodGet, params)
	})
}

// Plan returns the calls that an execution waits to have approved, and those that would follow.
func (c *Client) Plan(ctx context.Context, id string) (*protocol.Plan, error) {
	return read[protocol.Plan](ctx, c, protocol.MethodPlan, protocol.PlanParams{ExecutionID: id})
}

// Cancel ends an execution, and returns it. One that has already ended is left as it is.
func (c *Client) Cancel(ctx context.Context, id string) (*protocol.Execution, error) {
	return retry(ctx, c, isDisconnected, func() (*protocol.Execution, error) {
		return c.callForExecution(ctx, protocol.MethodCancel, protocol.CancelParams{ExecutionID: id})
	})
}

// List returns a page of executions, newest first.
func (c *Client) List(ctx context.Context, params protocol.ListParams) (*protocol.ExecutionPage, error) {
	return read[protocol.ExecutionPage](ctx, c, protocol.MethodList, params)
}

// Close ends the connection, and cancels the contexts of handlers in progress. Executions carry
// on, and their open callbacks become pauses. The error is always nil.
func (c *Client) Close() error {
	c.stop(ErrClosed)
	c.transport.close()
	return nil
}

func (c *Client) callForExecution(ctx context.Context, method string, params any) (*protocol.Execution, error) {
	x, err := call[protocol.Execution](ctx, c, method, params)
	if err == nil && x.Status.Ended() {
		if r, ok := c.following.Load(x.ID); ok {
			r.(*run).ended.Store(true)
		}
		c.cache.withdrawAll(x.ID)
	}
	return x, err
}

// milliseconds rounds up, so that a wait is never cut short.
func milliseconds(d time.Duration) int64 { return max(0, (d + time.Millisecond - 1).Milliseconds()) }
