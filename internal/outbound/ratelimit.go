package outbound

import (
	"context"
	"net/http"
	"strconv"
	"time"
)

// A RateLimit is what a reply says of the upstream's rate limit. The zero value says nothing.
type RateLimit struct {
	Limit int           // of requests in one window
	Wait  time.Duration // until the next request is allowed; zero while some of the limit is left
}

// DoLimited is [Client.Do] for a caller that keeps to the upstream's rate limit itself.
func (c *Client) DoLimited(ctx context.Context, request *Request) (*Response, RateLimit, error) {
	x, err := c.authorized(ctx, request, false)
	if err != nil {
		return nil, RateLimit{}, err
	}
	response, err := x.outcome()
	return response, x.rateLimit(), err
}

func (x *exchange) rateLimit() (a RateLimit) {
	a.Limit, _ = strconv.Atoi(x.header.Get("X-Ratelimit-Limit")) // zero if it does not say
	if x.status == http.StatusTooManyRequests {
		a.Wait = retryAfter(x.header)
	}
	if seconds, err := strconv.ParseUint(x.header.Get("X-Ratelimit-Reset"), 10, 32); err == nil && a.Wait == 0 && x.header.Get("X-Ratelimit-Remaining") == "0" {
		const year = 365 * 24 * 60 * 60
		if a.Wait = time.Duration(seconds) * time.Second; seconds > year { // some APIs send a Unix time, not a delay
			a.Wait = max(time.Until(time.Unix(int64(seconds), 0)), 0)
		}
	}
	return a
}
