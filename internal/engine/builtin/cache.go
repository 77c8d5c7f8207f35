package builtin

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strconv"
	"time"

	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/protocol"
)

const (
	defaultTTL       = 10 * time.Minute
	maxTTL           = 365 * 24 * time.Hour
	maxCacheKeyBytes = 1024
)

var errNoCache = protocol.Errorf(protocol.CodeServiceNotProvided, "this server has no cache")

// A cached is an entry as the cache provider stores it. Reading it passes its taint to the reader.
type cached struct {
	Value json.RawMessage `json:"value,omitzero"` // nil once deleted
	Taint []string        `json:"marks,omitempty"`
	// Sources are the sources of the API key that wrote the entry; empty means all. A key that lacks any cannot read it.
	Sources []string `json:"sources,omitzero"`
}

// cachePrefix keeps users, and their sessions, apart. A script with rights has a cache that its callers cannot touch.
func (c Call) cachePrefix() string {
	if script := c.Scope.Reviewed(); script != "" {
		return strconv.Quote(c.Viewer.Caller.User) + "script" + strconv.Quote(script)
	}
	return strconv.Quote(c.Viewer.Caller.User) + strconv.Quote(c.Viewer.Caller.Session)
}

// cacheKey returns the provider's key for the first argument, and the other arguments.
func (c Call) cacheKey() (key string, rest []json.RawMessage, err error) {
	if c.Cache == nil {
		return "", nil, errNoCache
	}
	if codec.Unmarshal(c.Args, &rest) != nil || len(rest) == 0 || codec.Unmarshal(rest[0], &key) != nil || key == "" || len(key) > maxCacheKeyBytes {
		return "", nil, invalid("the key must be a string of 1 to %d bytes", maxCacheKeyBytes)
	}
	return c.cachePrefix() + key, rest[1:], nil
}

func (c Call) cacheRead(ctx context.Context) (item cached, err error) {
	key, _, err := c.cacheKey()
	if err != nil {
		return item, err
	}
	stored, err := c.Cache.Get(ctx, key)
	if err == nil && stored != nil && codec.Unmarshal(stored, &item) != nil {
		err = protocol.Errorf(protocol.CodeToolFailed, "the %s cache returned something that Fermata did not store", c.Cache.Name())
	}
	reader := c.Viewer.Caller
	beyond := slices.ContainsFunc(item.Sources, func(source string) bool { return !reader.CanCall(source) })
	if beyond || item.Sources != nil && len(item.Sources) == 0 && len(reader.Sources) > 0 {
		return cached{}, protocol.Errorf(protocol.CodeForbidden, "the cached value was written by a key with more sources than this one").
			WithHint("Use that key, or cache under another name.")
	}
	return item, err
}

func cacheGet(ctx context.Context, call Call) (journal.Result, error) {
	item, err := call.cacheRead(ctx)
	if item.Value == nil {
		item.Value = json.RawMessage("null")
	}
	return journal.Result{Value: item.Value, Taint: item.Taint}, err
}

func cacheHas(ctx context.Context, call Call) (journal.Result, error) {
	item, err := call.cacheRead(ctx)
	return journal.Result{Value: strconv.AppendBool(nil, item.Value != nil), Taint: item.Taint}, err
}

func cacheSet(ctx context.Context, call Call) (none journal.Result, _ error) {
	key, args, err := call.cacheKey()
	if err != nil || len(args) == 0 {
		return none, cmp.Or(err, invalid("the value is missing"))
	}
	seconds := defaultTTL.Seconds()
	if len(args) > 1 && string(args[1]) != "null" && (codec.Unmarshal(args[1], &seconds) != nil || seconds <= 0 || seconds > maxTTL.Seconds()) {
		return none, invalid("the time to live must be a number of seconds, above 0 and up to a year")
	}
	item := cached{args[0], call.Taint, append([]string{}, call.Viewer.Caller.Sources...)}
	return none, call.Cache.Set(ctx, key, codec.MustMarshal(item), time.Duration(seconds*float64(time.Second)))
}

func cacheDelete(ctx context.Context, call Call) (none journal.Result, _ error) {
	key, _, err := call.cacheKey()
	switch {
	case err != nil:
		return none, err
	case len(call.Taint) > 0: // keep the taint, since a missing entry can leak a secret too
		return none, call.Cache.Set(ctx, key, codec.MustMarshal(cached{Taint: call.Taint}), defaultTTL)
	}
	return none, call.Cache.Delete(ctx, key)
}

func cacheClear(ctx context.Context, call Call) (none journal.Result, _ error) {
	if call.Cache == nil {
		return none, errNoCache
	}
	return none, call.Cache.Clear(ctx, call.cachePrefix())
}
