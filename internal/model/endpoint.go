package model

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"

	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/outbound"
)

const (
	openAIBaseURL = "https://api.openai.com/v1"
	maxReplyBytes = 64 << 20
)

// Options name a model. Model and Client are required.
type Options struct {
	BaseURL string // of an API like OpenAI's, such as one that ends in /v1; default OpenAI's own
	APIKey  string
	Model   string
	Client  *outbound.Client
}

// An endpoint is one route of an API like OpenAI's.
type endpoint struct {
	options Options
	url     *url.URL
}

func newEndpoint(options Options, route, exampleModel string) (endpoint, error) {
	base, err := url.Parse(cmp.Or(options.BaseURL, openAIBaseURL))
	switch {
	case err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https":
		return endpoint{}, errors.New("baseUrl must be an http or https URL, such as http://localhost:11434/v1")
	case options.Model == "":
		return endpoint{}, errors.New("model is required, such as " + exampleModel)
	}
	base.Path = strings.TrimSuffix(strings.TrimRight(base.Path, "/"), route) + route
	return endpoint{options: options, url: base}, nil
}

// post adds the model's name to body.
func (e endpoint) post(ctx context.Context, body map[string]any) (*outbound.Response, error) {
	body["model"] = e.options.Model
	return e.options.Client.Do(ctx, &outbound.Request{
		Method:      http.MethodPost,
		URL:         e.url,
		Header:      http.Header{"Content-Type": {"application/json"}},
		Body:        codec.MustMarshal(body),
		Read:        true,
		Credentials: outbound.Auth{Bearer: e.options.APIKey},
		MaxBytes:    maxReplyBytes,
	})
}
