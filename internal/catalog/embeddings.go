package catalog

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/fermata/fermata/internal/catalog/search"
	"github.com/fermata/fermata/internal/catalog/typescript"
)

const (
	embedBatchSize    = 64
	maxEmbeddedBytes  = 1000 // within the 512 tokens of small models
	maxDescribedBytes = 300  // of a tool's description, whose start says the most
	batchTimeout      = time.Minute
	queryTimeout      = 3 * time.Second
	retryDelay        = 30 * time.Second
	cachedQueries     = 256
)

// An Embedder turns texts into vectors, one for each and in order. It is safe for concurrent use.
type Embedder interface {
	Embed(ctx context.Context, texts []string) ([][]float32, error)
}

// SetEmbedder adds semantic ranking to searches. The configured tools are embedded in the
// background. Nil turns it off. It returns once the previous embedder's background work has stopped.
func (c *Catalog) SetEmbedder(embedder Embedder) {
	var m *embeddings
	if embedder != nil {
		m = &embeddings{server: c.server, embedder: embedder, byText: map[textKey]search.Vector{}}
		m.queries, _ = lru.New[string, search.Vector](cachedQueries) // fails only for a size below 1
		m.ctx, m.cancel = context.WithCancel(context.Background())
	}
	c.server.embeddings.Swap(m).stop()
	m.catchUp()
}

// AwaitEmbedded returns once the background work that [Catalog.SetEmbedder] began has ended or failed.
// Nothing else may use the catalogue meanwhile.
func (c *Catalog) AwaitEmbedded() {
	if m := c.server.embeddings.Load(); m != nil {
		m.worker.Wait()
	}
}

// embeddings holds the vectors of the configured tools. It is nil without an embedder.
type embeddings struct {
	server   *server
	embedder Embedder
	queries  *lru.Cache[string, search.Vector]
	ctx      context.Context
	cancel   context.CancelFunc
	worker   sync.WaitGroup
	byText   map[textKey]search.Vector // used only by the worker, so that a reload embeds only changed tools

	mu        sync.Mutex
	byToolset map[*toolset][]search.Vector
	behind    bool // whether the catalogue may have changed since the worker last looked
	working   bool
	warned    bool // during this run of the worker
	retryAt   time.Time
}

type textKey [sha256.Size]byte

func (m *embeddings) stop() {
	if m != nil {
		m.mu.Lock()
		m.cancel()
		m.mu.Unlock()
		m.worker.Wait()
	}
}

// catchUp embeds, in the background, whatever tools are new.
func (m *embeddings) catchUp() {
	if m != nil {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.behind = true
		m.startLocked()
	}
}

func (m *embeddings) startLocked() {
	if !m.behind || m.working || m.ctx.Err() != nil || time.Now().Before(m.retryAt) {
		return
	}
	m.behind, m.working, m.warned = false, true, false
	m.worker.Go(func() {
		err := m.embedTools()
		if err != nil && m.ctx.Err() == nil {
			m.backOff(err)
		}
		m.mu.Lock()
		defer m.mu.Unlock()
		m.behind, m.working = m.behind || err != nil, false
		m.startLocked()
	})
}

func (m *embeddings) embedTools() error {
	keys := map[*toolset][]textKey{}
	texts := map[textKey]string{}
	for _, s := range m.server.current.Load().sources.byName {
		for _, entry := range s.entries {
			text := search.Spaced(entry.FullName()) + ": " + typescript.Abridge(entry.Description, maxDescribedBytes)
			key := sha256.Sum256([]byte(text))
			keys[s.toolset], texts[key] = append(keys[s.toolset], key), text
		}
	}
	maps.DeleteFunc(m.byText, func(key textKey, _ search.Vector) bool { return texts[key] == "" })
	maps.DeleteFunc(texts, func(key textKey, _ string) bool { return m.byText[key] != nil })
	defer m.publish(keys)
	for batch := range slices.Chunk(slices.Collect(maps.Values(texts)), embedBatchSize) {
		vectors, err := m.embed(m.ctx, batchTimeout, batch)
		if err != nil {
			return err
		}
		for i, text := range batch {
			m.byText[sha256.Sum256([]byte(text))] = search.NewVector(vectors[i])
		}
	}
	return nil
}

func (m *embeddings) publish(keys map[*toolset][]textKey) {
	byToolset := map[*toolset][]search.Vector{}
	for tools, own := range keys {
		for _, key := range own {
			byToolset[tools] = append(byToolset[tools], m.byText[key])
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.byToolset = byToolset
}

func (m *embeddings) embed(ctx context.Context, timeout time.Duration, texts []string) ([][]float32, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	vectors, err := m.embedder.Embed(ctx, texts)
	if err == nil && len(vectors) != len(texts) {
		err = fmt.Errorf("%d vectors came back for %d texts", len(vectors), len(texts))
	}
	return vectors, err
}

// backOff stops calling a failing model for a while, so that searches do not each wait for it.
func (m *embeddings) backOff(cause error) {
	m.warn("the embedding model failed, so searches go by words alone for now", "error", cause)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.retryAt = time.Now().Add(retryDelay)
}

func (m *embeddings) warn(message string, args ...any) {
	cmp.Or(m.server.logger.Load(), slog.Default()).Warn(message, args...)
}

// of returns a toolset's vectors. Those that are not embedded yet are nil.
func (m *embeddings) of(tools *toolset) []search.Vector {
	if m == nil {
		return nil
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.byToolset[tools]
}

// ofQuery returns a query's vector, or nil if the search must use words alone.
func (m *embeddings) ofQuery(ctx context.Context, query string) search.Vector {
	if m == nil || !m.ready() {
		return nil
	}
	query = typescript.Abridge(query, maxEmbeddedBytes)
	if vector, ok := m.queries.Get(query); ok {
		return vector
	}
	vectors, err := m.embed(ctx, queryTimeout, []string{query})
	if err != nil {
		if ctx.Err() == nil {
			m.backOff(err)
		}
		return nil
	}
	vector := search.NewVector(vectors[0])
	m.queries.Add(query, vector)
	return vector
}

// ready reports whether a query's vector would be of use. It also retries embedding that failed.
func (m *embeddings) ready() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.startLocked(); m.working && !m.warned {
		m.warned = true
		m.warn("some tools have yet to be embedded, so searches find them by words alone")
	}
	return len(m.byToolset) > 0 && !time.Now().Before(m.retryAt)
}
