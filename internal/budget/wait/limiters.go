package wait

import (
	"cmp"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/time/rate"
)

// Limiters gives each key a rate limiter of its own. It is safe for concurrent use.
type Limiters func(key string) *rate.Limiter

// NewLimiters keeps limiters for that many keys, and evicts the least recently used.
func NewLimiters(keys int, limit rate.Limit, burst int) Limiters {
	byKey, _ := lru.New[string, *rate.Limiter](keys) // fails only for a size below 1
	return func(key string) *rate.Limiter {
		if known, ok := byKey.Get(key); ok {
			return known
		}
		fresh := rate.NewLimiter(limit, burst)
		known, _, _ := byKey.PeekOrAdd(key, fresh)
		return cmp.Or(known, fresh)
	}
}
