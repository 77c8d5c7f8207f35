// Package model speaks to the vendors of models, through their official SDKs.
//
// Requests and replies are the same for every vendor, and may be stored as JSON. A reply is
// whole or it is an error. A client uses only what its [Options] say, never the environment
// or a credential file, and its key comes back in no error.
// The package knows nothing of tools' effects or of executions.
package model

import (
	"context"
	"errors"
	"net/http"

	"github.com/fermata/fermata/internal/model/endpoint"
)

// The providers.
const (
	OpenAI     = endpoint.OpenAI
	Anthropic  = endpoint.Anthropic
	Google     = endpoint.Google
	DeepSeek   = endpoint.DeepSeek
	OpenRouter = endpoint.OpenRouter
)

// Provider is [endpoint.Provider].
func Provider(name string) (string, error) { return endpoint.Provider(name) }

// Options name a model. Only Model is required.
type Options struct {
	Provider string // see [Provider]
	Model    string
	BaseURL  string // default the provider's own
	APIKey   string
	// HTTP sends the requests; default [http.DefaultClient]. No redirect to another origin is followed.
	HTTP *http.Client
}

// A Client calls one model. It is cheap to make, and safe for concurrent use.
//
// Its calls fail with a [*protocol.Error]: TOO_LARGE for a reply past the limit, and otherwise
// CALLBACK_FAILED, with the vendor's Status if it gave one.
type Client struct {
	name   string
	api    *endpoint.Endpoint
	vendor vendor
}

// A vendor makes one attempt at a turn. onText is nil unless the reply is to be streamed.
type vendor interface {
	chat(ctx context.Context, request Request, onText func(string)) (Reply, error)
}

// New checks options, and sends nothing.
func New(options Options) (*Client, error) {
	api, err := endpoint.New(options.Provider, options.BaseURL, options.APIKey, options.HTTP)
	if err != nil {
		return nil, err
	}
	if options.Model == "" {
		return nil, errors.New("model is required, such as gpt-4o-mini")
	}
	c := &Client{name: options.Model, api: api}
	if api.Provider == Anthropic {
		c.vendor = newAnthropic(api, c.name)
	} else {
		c.vendor = newOpenAI(api, c.name)
	}
	return c, nil
}

// String names the model and where it is, with no credential.
func (c *Client) String() string { return c.name + " at " + c.api.Host() }

// Chat returns the model's next turn.
func (c *Client) Chat(ctx context.Context, request Request) (Reply, error) {
	return c.Stream(ctx, request, nil)
}

// Stream is [Client.Chat], and meanwhile calls onText with each piece of the text, on the
// caller's goroutine. No piece is given twice: a failure after the first is not retried.
func (c *Client) Stream(ctx context.Context, request Request, onText func(string)) (reply Reply, err error) {
	streamed, plain := false, false
	var relay func(string)
	if onText != nil {
		relay = func(text string) {
			if text != "" {
				streamed = true
				onText(text)
			}
		}
	}
	err = c.api.Retry(ctx, func(ctx context.Context) (repeatable bool, err error) {
		reply, err = c.vendor.chat(ctx, request, relay)
		// Vendors accept different subsets of JSON Schema, so if a tool's schema is refused, retry with simplified ones.
		if refusesToolSchema.MatchString(endpoint.Objection(err)) && !plain {
			request.Tools, plain = outlined(request.Tools), true
			reply, err = c.vendor.chat(ctx, request, relay)
		}
		if request.Schema != nil && !request.Strict && endpoint.IsBadRequest(err) {
			request.Schema = nil
			reply, err = c.vendor.chat(ctx, request, relay)
		}
		return !streamed, err
	})
	if err != nil {
		return Reply{}, err
	}
	return reply.normalized(), nil
}
