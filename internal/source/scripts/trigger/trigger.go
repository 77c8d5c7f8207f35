// Package trigger starts saved scripts with nobody there: at the ticks of their schedules, and for
// the deliveries to their hooks.
//
// Each tick and each delivery has an idempotency key, so any number of processes may try to start it, any
// number of times. Once it is started it is an execution like any other. The package serves no HTTP.
package trigger

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"log/slog"
	"math"
	"sync"
	"time"

	"github.com/fermata/fermata/internal/budget/wait"
	"github.com/fermata/fermata/internal/config"
	"github.com/fermata/fermata/internal/engine"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/store/kv"
	"github.com/fermata/fermata/protocol"
)

// A Store has the executions and the buckets.
type Store interface {
	Bucket(name string) kv.Bucket
	// Record is the zero record if there is no such execution.
	Record(ctx context.Context, id string) (journal.Record, error)
	// Conflicts returns the executions that have a record's Key.
	Conflicts(ctx context.Context, record journal.Record) ([]journal.Record, error)
}

// Options configure [Triggers]. All are required.
type Options struct {
	Execute func(context.Context, engine.Client, *protocol.ExecutionConfig) (*protocol.Execution, error)
	Store   Store
	// Config is [config.Config.Name]. It keeps apart the ticks of configs that share a data folder.
	Config string
	Logger *slog.Logger
}

// Triggers are those of one config. They are safe for concurrent use.
type Triggers struct {
	options  Options
	progress kv.Table[progress]
	// suspended is keyed by script name alone, so that a suspension survives moving the config file or the store.
	suspended kv.Table[suspension]
	changed   wait.Notifier
	stop      func()

	mu        sync.Mutex
	scripts   map[string]config.Script // by full name; replaced, never changed
	schedules []*schedule
	applied   bool // Apply was called since the loop last checked
}

// A suspension is the stored record of who suspended a script.
type suspension struct {
	By string `json:"by"`
}

// New returns triggers with no scripts. No schedule ticks until [Triggers.Run].
func New(options Options) *Triggers {
	return &Triggers{
		options: options, changed: wait.NewNotifier(), stop: func() {},
		progress:  kv.Table[progress]{Bucket: options.Store.Bucket("schedules")},
		suspended: kv.Table[suspension]{Bucket: options.Store.Bucket("suspended-scripts")},
	}
}

// Script returns a script of the config by its full name.
func (t *Triggers) Script(name string) (config.Script, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	script, found := t.scripts[name]
	return script, found
}

// Suspend stops a script's schedule and its hook in every process, or starts them again. Open runs carry on.
func (t *Triggers) Suspend(ctx context.Context, by protocol.Caller, name string, suspended bool) error {
	var value *suspension
	if suspended {
		value = &suspension{By: by.User}
	}
	err := t.suspended.Put(ctx, name, value, kv.Any, time.Time{})
	if err == nil {
		t.options.Logger.Info("a script's schedule and hook were switched", "script", name, "suspended", suspended, "user", by.User)
	}
	return err
}

// Suspended reports whether a script is suspended. A damaged item counts as suspended, until [Triggers.Suspend] replaces it.
func (t *Triggers) Suspended(ctx context.Context, name string) (bool, error) {
	item, err := t.suspended.Bucket.Get(ctx, name)
	return item.Body != nil, err
}

// HookCaller is who runs a script for its hook.
func HookCaller(name string, hook *config.Hook) protocol.Caller {
	return caller(journal.ByHook, name, hook.User)
}

// caller returns the identity of an unattended run. It has only the execute permission, even if its user is an admin.
func caller(by journal.Trigger, script, user string) protocol.Caller {
	return protocol.Caller{User: cmp.Or(user, "admin"), Actor: by.Actor(script), Permissions: []protocol.Permission{protocol.PermissionExecute}}
}

// A Run is the execution of a tick or of a delivery. It is on disk.
type Run struct {
	ID        string `json:"executionId"`
	Duplicate bool   `json:"duplicate"` // it had been started before
	createdAt int64
}

// Deliver starts a script for a hook delivery, at most once for each id. The caller must have checked the signature.
func (t *Triggers) Deliver(ctx context.Context, as protocol.Caller, name, id string, body json.RawMessage) (Run, error) {
	if suspended, err := t.Suspended(ctx, name); err != nil {
		return Run{}, err
	} else if suspended {
		return Run{}, protocol.Errorf(protocol.CodeConflict, "%s is suspended, so nothing was started", name).
			WithHint("Deliver it again after: fermata scripts resume %s", name)
	}
	return t.start(ctx, as, name, id, body)
}

func (t *Triggers) start(ctx context.Context, as protocol.Caller, script, occasion string, input json.RawMessage) (Run, error) {
	// The key is invalid UTF-8, so that no client can claim it first as its own idempotency key.
	key := fmt.Sprintf("\xff%x", sha256.Sum256(fmt.Appendf(nil, "%q %q", as.Actor, occasion)))
	if run, err := t.find(ctx, as.User, key); run.ID != "" || err != nil {
		return run, err
	}
	x, err := t.options.Execute(ctx, engine.Client{Caller: as}, &protocol.ExecutionConfig{
		Code: protocol.CallOf(script), Context: input, IdempotencyKey: key, Wait: new(int64(0)),
		Services: &protocol.ClientServices{HasApproval: true}, // a person may answer later
		Timeout:  math.MaxInt32,                               // the engine lowers this to limits.maxTimeout
	})
	if err == nil {
		return Run{ID: x.ID, createdAt: x.CreatedAt}, nil
	}
	if run, _ := t.find(ctx, as.User, key); run.ID != "" { // another process was quicker, or only the reply was lost
		return run, nil
	}
	return Run{}, err
}

func (t *Triggers) find(ctx context.Context, user, key string) (Run, error) {
	sought := journal.Record{Key: key}
	sought.User = user
	found, err := t.options.Store.Conflicts(ctx, sought)
	if err != nil {
		return Run{}, journal.Unavailable(err)
	} else if len(found) == 0 {
		return Run{}, nil
	}
	return Run{ID: found[0].ID, Duplicate: true, createdAt: found[0].CreatedAt}, nil
}
