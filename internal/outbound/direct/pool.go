package direct

import (
	"slices"
	"sync"
	"time"
)

// A pool keeps idle connections. It hands out the newest, so that those it does not need expire.
type pool struct {
	perHost, inAll int
	timeout        time.Duration

	mu     sync.Mutex
	conns  map[string][]*conn // by address, oldest first
	count  int
	expiry *time.Timer // set while there may be any
}

// take returns nil if there is none.
func (p *pool) take(address string) *conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	conns := p.conns[address]
	if len(conns) == 0 {
		return nil
	}
	newest := conns[len(conns)-1]
	p.conns[address] = slices.Delete(conns, len(conns)-1, len(conns))
	p.count--
	return newest
}

func (p *pool) put(c *conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.count == p.inAll || len(p.conns[c.address]) == p.perHost {
		c.Close()
		return
	}
	if p.expiry == nil {
		p.conns, p.expiry = map[string][]*conn{}, time.AfterFunc(p.timeout, func() { p.expire(p.timeout) })
	}
	c.idleSince = time.Now()
	p.conns[c.address] = append(p.conns[c.address], c)
	p.count++
}

func (p *pool) closeAll() { p.expire(0) }

// expire closes those that have been idle for age, and sets the timer for the next.
func (p *pool) expire(age time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	next := p.timeout
	for address, conns := range p.conns {
		for ; len(conns) > 0 && time.Since(conns[0].idleSince) >= age; conns = conns[1:] {
			conns[0].Close()
			p.count--
		}
		if p.conns[address] = conns; len(conns) == 0 {
			delete(p.conns, address)
		} else {
			next = min(next, p.timeout-time.Since(conns[0].idleSince))
		}
	}
	if p.count > 0 {
		p.expiry.Reset(next)
	} else if p.expiry != nil {
		p.expiry.Stop()
		p.expiry = nil
	}
}
