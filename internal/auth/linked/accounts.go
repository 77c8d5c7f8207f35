package linked

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"log/slog"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/fermata/fermata/internal/budget/wait"
	"github.com/fermata/fermata/internal/outbound"
	"github.com/fermata/fermata/internal/store/kv"
	"github.com/fermata/fermata/protocol"
)

// Options configure [Accounts]. All but LinkLife and Logger are required.
type Options struct {
	Bucket      func(name string) kv.Bucket
	Credentials protocol.AuthProvider
	Client      *outbound.Client
	// Key is secret, and the same in every process on the store.
	Key []byte
	// BaseURL returns where a browser finds the pages under /oauth/, given a [oauth.Config.CallbackPort].
	BaseURL func(callbackPort int) (string, error)
	// Sources returns the names of the configured sources where an account can be linked.
	Sources func() []string
	// Load returns once a source has been given to [Accounts.At], or has failed to load.
	Load func(ctx context.Context, source string)
	// LinkLife is how long a link works after it was last asked for; default 7 days.
	LinkLife time.Duration
	Logger   *slog.Logger
}

// Executions are told, at least once, the outcome of an account link that they wait for. An execution may be told before
// it has paused.
type Executions interface {
	Linked(ctx context.Context, user, executionID, source string) error
	LinkRefused(ctx context.Context, user, executionID, source, reason string) error
}

// Accounts manages the linked accounts of all users at all sources. It does no work until a source is added, and is safe
// for concurrent use.
type Accounts struct {
	options Options
	table   kv.Table[record]
	issuers directory // the metadata of issuers named in the config
	flights singleflight.Group

	executions Executions
	attached   chan struct{} // closed once executions is set
	draining   chan struct{}
	closing    chan struct{}
	working    sync.WaitGroup

	watching sync.Mutex
	cache    *kv.WatchCache[record] // nil until it is needed

	mu      sync.RWMutex
	sites   map[string]map[string]*Site // by owner, then by name
	records map[string]*record          // as the watch cache last saw them; never changed
	links   map[string]string           // a link's id to its record's
	timers  map[string]*time.Timer
	changed chan struct{} // closed and replaced with each change of records
}

// New returns accounts that wake nobody until [Accounts.Attach].
func New(options Options) *Accounts {
	options.LinkLife = cmp.Or(options.LinkLife, 7*24*time.Hour)
	options.Logger = cmp.Or(options.Logger, slog.Default())
	return &Accounts{
		options: options, table: kv.Table[record]{Bucket: options.Bucket("accounts")}, issuers: newDirectory(options.Client, maxConfiguredIssuers),
		attached: make(chan struct{}), draining: make(chan struct{}), closing: make(chan struct{}), changed: make(chan struct{}),
		sites: map[string]map[string]*Site{}, records: map[string]*record{}, links: map[string]string{}, timers: map[string]*time.Timer{},
	}
}

// Attach names the executions to wake. Call it once.
func (a *Accounts) Attach(executions Executions) {
	a.executions = executions
	close(a.attached)
}

// Drain ends the waits in [Accounts.Confirm], which clients can repeat at another process. Call it once.
func (a *Accounts) Drain() { close(a.draining) }

// Close waits for the work in hand, so that a rotated refresh token is not lost.
func (a *Accounts) Close() {
	a.mu.Lock()
	close(a.closing)
	for _, timer := range a.timers {
		timer.Stop()
	}
	a.mu.Unlock()
	a.working.Wait()
	a.watching.Lock()
	defer a.watching.Unlock()
	if a.cache != nil {
		a.cache.Close()
	}
}

var errClosing = protocol.Errorf(protocol.CodeBusy, "the server is shutting down").WithHint("Try again shortly.")

// workTimeout makes work end well before any lock that it holds expires.
const workTimeout = kv.LockLife / 2

// singleFlight runs work once for all concurrent callers with the same key. The work continues if
// they give up, because the issuer may already have used up the code or refresh token that it sent.
func singleFlight[T any](ctx context.Context, a *Accounts, key string, work func(context.Context) (T, error)) (none T, _ error) {
	done := a.flights.DoChan(key, func() (any, error) {
		if !a.beginWork() {
			return none, errClosing
		}
		defer a.working.Done()
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), workTimeout)
		defer cancel()
		return work(ctx)
	})
	select {
	case result := <-done:
		value, _ := result.Val.(T)
		return value, result.Err
	case <-ctx.Done():
		return none, protocol.Errorf(protocol.CodeToolUnreachable, "the account was not ready in time: %v", context.Cause(ctx))
	}
}

func (a *Accounts) beginWork() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if wait.Closed(a.closing) {
		return false
	}
	a.working.Add(1)
	return true
}

// watch returns the watch cache of the records, and starts it on first use.
func (a *Accounts) watch(ctx context.Context) (_ *kv.WatchCache[record], err error) {
	a.watching.Lock()
	defer a.watching.Unlock()
	if wait.Closed(a.closing) {
		return nil, errClosing
	}
	if a.cache == nil {
		a.cache, err = kv.NewWatchCache(ctx, a.table.Bucket, a.apply)
	}
	return a.cache, err
}

// catchUp applies what other processes have stored so far.
func (a *Accounts) catchUp(ctx context.Context) error {
	cache, err := a.watch(ctx)
	if err != nil {
		return err
	}
	return cache.Sync(ctx)
}

func (a *Accounts) apply(id string, r *record) {
	a.mu.Lock()
	old := a.records[id]
	if old != nil && old.Link != nil {
		delete(a.links, old.Link.ID)
	}
	var sites []*Site
	if r == nil {
		delete(a.records, id)
		a.scheduleLocked(id, 0)
	} else {
		sites = []*Site{a.sites[""][r.Source], a.sites[r.User][r.Source]}
		if a.records[id] = r; r.Link != nil {
			a.links[r.Link.ID] = id
		}
		a.scheduleLocked(id, r.nextJob())
	}
	close(a.changed)
	a.changed = make(chan struct{})
	a.mu.Unlock()

	for _, site := range sites {
		site.recordChanged(old, r)
	}
}

// recordChanged drops a user's cached token if it is out of date. The site may be nil.
func (s *Site) recordChanged(old, r *record) {
	if s == nil {
		return
	}
	relinked := old.grantID() != r.grantID()
	if relinked || r.grantID() != "" && old.Grant.Refreshes != r.Grant.Refreshes {
		s.tokens.Delete(r.User)
	}
	if relinked && s.source.Changed != nil {
		s.source.Changed(r.User)
	}
}

// site returns the source that a caller names.
func (a *Accounts) site(ctx context.Context, name string) (*Site, error) {
	if names := a.options.Sources(); !slices.Contains(names, name) {
		return nil, noSuchSource(name)
	}
	known := func() *Site {
		a.mu.RLock()
		defer a.mu.RUnlock()
		return a.sites[""][name]
	}
	if known() == nil {
		a.options.Load(ctx, name)
	}
	if site := known(); site != nil {
		return site, nil
	}
	return nil, protocol.Errorf(protocol.CodeBusy, "the source %q has not loaded", name).WithHint("See why with `fermata tools`.")
}

func noSuchSource(name string) error {
	return protocol.Errorf(protocol.CodeNotFound, "there is no source %q where an account can be linked", name).
		WithHint("oauth.list names those that there are. A source with client credentials needs no link.")
}

// derive returns a secret that only this store's processes can make from text.
func (a *Accounts) derive(purpose, text string) string {
	mac := hmac.New(sha256.New, a.options.Key)
	mac.Write([]byte(purpose + "\x00" + text))
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}

// union returns the scopes of all lists, each once, in the order given.
func union(lists ...[]string) (all []string) {
	for _, scope := range slices.Concat(lists...) {
		if !slices.Contains(all, scope) {
			all = append(all, scope)
		}
	}
	return all
}

// Times are stored in Unix milliseconds.
func now() int64                  { return time.Now().UnixMilli() }
func after(d time.Duration) int64 { return now() + d.Milliseconds() }
