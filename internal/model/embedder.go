// Package model speaks to the vendors of models.
//
// Every request goes through package outbound, so a key comes back in no error.
// The package knows nothing of tools or executions.
package model

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/outbound"
)

const (
	openAIBaseURL     = "https://api.openai.com/v1"
	maxEmbeddingBytes = 64 << 20 // of one reply
)

// EmbedderOptions name an embedding model. Model and Client are required.
type EmbedderOptions struct {
	BaseURL string // of an API like OpenAI's, up to /embeddings; default OpenAI's own
	APIKey  string
	Model   string
	Client  *outbound.Client
}

// An Embedder turns texts into vectors. It is safe for concurrent use.
type Embedder struct {
	options  EmbedderOptions
	endpoint *url.URL
}

// NewEmbedder checks options, and sends nothing.
func NewEmbedder(options EmbedderOptions) (*Embedder, error) {
	base, err := url.Parse(cmp.Or(options.BaseURL, openAIBaseURL))
	switch {
	case err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https":
		return nil, errors.New("baseUrl must be an http or https URL, such as http://localhost:11434/v1")
	case options.Model == "":
		return nil, errors.New("model is required, such as text-embedding-3-small")
	}
	base.Path = strings.TrimSuffix(strings.TrimRight(base.Path, "/"), "/embeddings") + "/embeddings"
	return &Embedder{options: options, endpoint: base}, nil
}

// Embed returns a vector for each text, in order.
func (e *Embedder) Embed(ctx context.Context, texts []string) ([][]float32, error) {
	response, err := e.options.Client.Do(ctx, &outbound.Request{
		Method:      http.MethodPost,
		URL:         e.endpoint,
		Header:      http.Header{"Content-Type": {"application/json"}},
		Body:        codec.MustMarshal(map[string]any{"model": e.options.Model, "input": texts}),
		Read:        true,
		Credentials: outbound.Auth{Bearer: e.options.APIKey},
		MaxBytes:    maxEmbeddingBytes,
	})
	if err != nil {
		return nil, err
	}
	var reply struct {
		Data []struct {
			Index     *int      `json:"index"` // some servers leave it out
			Embedding []float32 `json:"embedding"`
		} `json:"data"`
	}
	if codec.Unmarshal(response.Body, &reply) != nil || len(reply.Data) != len(texts) {
		return nil, e.unusable()
	}
	vectors := make([][]float32, len(texts))
	for at, item := range reply.Data {
		if item.Index != nil {
			at = *item.Index
		}
		if at < 0 || at >= len(texts) || vectors[at] != nil || len(item.Embedding) == 0 {
			return nil, e.unusable()
		}
		vectors[at] = item.Embedding
	}
	return vectors, nil
}

func (e *Embedder) unusable() error {
	return fmt.Errorf("%s did not reply with one embedding for each text: check that baseUrl is an API like OpenAI's", e.endpoint.Host)
}
