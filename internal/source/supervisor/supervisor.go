// Package supervisor keeps a catalogue's sources loaded.
//
// Sources load in the background and in parallel, and one that fails is tried again. A new
// set of sources takes the place of the old without cutting off a call. The package knows
// no kind of source, and calls no tool.
package supervisor

import (
	"context"
	"log/slog"
	"reflect"
	"sync"

	"github.com/fermata/fermata/internal/catalog"
	"github.com/fermata/fermata/protocol"
)

// A Spec says how to load a source.
type Spec struct {
	Name, Destination string
	// Key holds everything that Open depends on. A source is replaced only when its Key changes, by [reflect.DeepEqual].
	Key any
	// Open publishes the tools, unless it fails. A source that keeps a connection may
	// publish again later, and returns the function that disconnects it.
	Open func(ctx context.Context, publisher Publisher) (disconnect func(), err error)
	// Adjust applies the settings that can change without reopening the source. It must not modify its argument.
	Adjust func(catalog.Source) catalog.Source
}

// Options configure a [Supervisor]. All are required but Lazy.
type Options struct {
	Catalog *catalog.Catalog
	Logger  *slog.Logger
	// Lazy leaves each source alone until [Supervisor.Demand] names it.
	Lazy bool
	// Settled is called, on any goroutine, after each change that leaves every source loaded or failed.
	Settled func()
}

// A Supervisor is safe for concurrent use.
type Supervisor struct {
	options Options
	ctx     context.Context // ends with Close
	stop    context.CancelFunc
	workers sync.WaitGroup

	personal sync.Map // of [catalog.Personal], by the source's name

	mu      sync.Mutex // held for every change to the catalogue
	watches map[string]*watch
	eager   bool
}

// New returns a supervisor with no sources. It must be closed.
func New(options Options) *Supervisor {
	s := &Supervisor{options: options, watches: map[string]*watch{}, eager: !options.Lazy}
	s.ctx, s.stop = context.WithCancel(context.Background())
	return s
}

// Apply replaces the set of sources, without waiting for them to load. An unchanged source keeps its connection or, if it
// has none, keeps its tools while it reloads. A changed source has no tools until it has loaded, so that no call goes out
// under its old settings.
func (s *Supervisor) Apply(specs []Spec) {
	defer s.reportIfSettled()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		return
	}
	old := s.watches
	s.watches = make(map[string]*watch, len(specs))
	for _, spec := range specs {
		w := old[spec.Name]
		delete(old, spec.Name)
		if w != nil && reflect.DeepEqual(w.key, spec.Key) {
			w.renewLocked(spec)
		} else {
			w = s.replaceLocked(w, spec)
		}
		s.watches[spec.Name] = w
	}
	for name, w := range old {
		w.retireLocked()
		s.options.Catalog.Remove(name)
	}
}

func (s *Supervisor) replaceLocked(old *watch, spec Spec) *watch {
	if old != nil {
		old.retireLocked()
		s.options.Catalog.Expect(spec.Name, "") // drops its tools; Remove would hide its name for a moment
	}
	s.options.Catalog.Expect(spec.Name, spec.Destination)
	w := s.newWatch(spec)
	if s.eager {
		w.start()
	}
	return w
}

// Demand has a lazy supervisor load a source or, given "", all of them from now on.
func (s *Supervisor) Demand(name string) {
	if !s.options.Lazy {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.eager = s.eager || name == ""
	for _, w := range s.watches {
		if (s.eager || w.name == name) && s.ctx.Err() == nil {
			w.start()
		}
	}
}

// Retry reloads a source that is down, now. If it is down only because a call failed, it is marked ready until another fails.
func (s *Supervisor) Retry(name string) {
	s.mu.Lock()
	w := s.watches[name]
	down := w != nil && w.failure != nil
	s.mu.Unlock()
	if down {
		w.noteCall(false)
		w.again.Notify()
	}
}

// Close stops loading, and returns once every connection has ended.
func (s *Supervisor) Close() {
	s.mu.Lock()
	s.stop()
	s.mu.Unlock()
	s.workers.Wait()
}

func (s *Supervisor) reportIfSettled() {
	for name := range s.options.Catalog.Sources() {
		if status, _ := s.options.Catalog.Status(name); status.State == protocol.SourceLoading {
			return
		}
	}
	s.options.Settled()
}
