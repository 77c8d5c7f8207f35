package auth

import (
	"cmp"
	"maps"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/fermata/fermata/protocol"
)

// A RateLimit bounds each user's requests to one process. Zero means the default.
type RateLimit struct {
	// Requests a second. Default: `1000`.
	PerSecond int `key:"perSecond"`
	// Requests that may come at once after a lull. Default: `10000`, or twice a `perSecond` that you set.
	Burst int `key:"burst"`
	// Requests at work or waiting. A paused execution that nobody waits for is none. Default: `10000`.
	Concurrent int `key:"concurrent"`
}

const (
	concurrencyWait = time.Second // the retry delay to suggest; a guess, as we cannot know when a request will end
	fewUsers        = 1024
)

type limiter struct {
	RateLimit

	mu      sync.Mutex
	users   map[string]*allowance
	sweepAt int // idle users are dropped when there are this many users
}

// An allowance is what one user has left.
type allowance struct {
	inFlight          int
	requests, answers *rate.Limiter
}

func newLimiter(limits RateLimit) *limiter {
	limits.Burst = cmp.Or(limits.Burst, 2*limits.PerSecond, 10_000)
	limits.PerSecond = cmp.Or(limits.PerSecond, 1000)
	limits.Concurrent = cmp.Or(limits.Concurrent, 10_000)
	return &limiter{RateLimit: limits, users: map[string]*allowance{}, sweepAt: fewUsers}
}

// Admit counts a request against its user's limits until leave is called, or refuses it with RATE_LIMITED.
// Before refusing, it asks settles whether the request answers or cancels something. Such a request has
// a separate rate and no concurrency limit, since it is what lets the others finish.
func (a *Authority) Admit(who *Principal, settles func() bool) (leave func(), err error) {
	leave, err = a.limiter.admit(who.Caller.User, false)
	if err != nil && settles != nil && settles() {
		return a.limiter.admit(who.Caller.User, true)
	}
	return leave, err
}

func (l *limiter) admit(user string, settling bool) (leave func(), err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	left := l.allowanceLocked(user, now)
	bucket := left.requests
	if settling {
		bucket = left.answers
	} else if left.inFlight >= l.Concurrent {
		return nil, protocol.RateLimited(concurrencyWait, "user %q has %d requests at work, and the limit is %d", user, left.inFlight, l.Concurrent)
	}
	if !bucket.AllowN(now, 1) {
		wait := time.Duration((1 - bucket.TokensAt(now)) / float64(l.PerSecond) * float64(time.Second))
		return nil, protocol.RateLimited(wait, "user %q is past the limit of %d requests a second", user, l.PerSecond)
	}
	left.inFlight++
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		left.inFlight--
	}, nil
}

func (l *limiter) allowanceLocked(user string, now time.Time) *allowance {
	if left := l.users[user]; left != nil {
		return left
	}
	if full := float64(l.Burst); len(l.users) >= l.sweepAt {
		maps.DeleteFunc(l.users, func(_ string, left *allowance) bool {
			return left.inFlight == 0 && left.requests.TokensAt(now) >= full && left.answers.TokensAt(now) >= full
		})
		l.sweepAt = max(2*len(l.users), fewUsers)
	}
	perSecond := rate.Limit(l.PerSecond)
	l.users[user] = &allowance{requests: rate.NewLimiter(perSecond, l.Burst), answers: rate.NewLimiter(perSecond, l.Burst)}
	return l.users[user]
}
