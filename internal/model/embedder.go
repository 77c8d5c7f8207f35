// Package model speaks to the vendors of models.
//
// Every request goes through package outbound, so a key comes back in no error.
// The package knows nothing of tools or executions.
package model

import (
	"context"
	"fmt"

	"github.com/fermata/fermata/internal/codec"
)

// An Embedder turns texts into vectors. It is safe for concurrent use.
type Embedder struct{ endpoint }

// NewEmbedder checks options, and sends nothing.
func NewEmbedder(options Options) (*Embedder, error) {
	at, err := newEndpoint(options, "/embeddings", "text-embedding-3-small")
	if err != nil {
		return nil, err
	}
	return &Embedder{at}, nil
}

// Embed returns a vector for each text, in order.
func (e *Embedder) Embed(ctx context.Context, texts []string) ([][]float32, error) {
	response, err := e.post(ctx, map[string]any{"input": texts})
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
	return fmt.Errorf("%s did not reply with one embedding for each text: check that baseUrl is an API like OpenAI's", e.url.Host)
}
