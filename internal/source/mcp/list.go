package mcp

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/fermata/fermata/internal/budget/wait"
	"github.com/fermata/fermata/internal/catalog"
	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/protocol"
)

const (
	listTimeout  = time.Minute
	maxPages     = 10_000
	maxTools     = 100_000
	pollInterval = 5 * time.Minute // for servers that do not say when their tools change
	refreshGap   = 100 * time.Millisecond
	firstRetry   = 250 * time.Millisecond
	lastRetry    = time.Minute
)

// A toolList never changes once it is published.
type toolList struct {
	from         *Connection
	listed       []json.RawMessage
	instructions string
	byName       map[string]*tool
	tools        []*tool
}

// equals reports whether two lists have the same tools and instructions. It is false if either is nil.
func (l *toolList) equals(other *toolList) bool {
	same := func(a, b json.RawMessage) bool { return bytes.Equal(a, b) }
	return l != nil && other != nil && slices.EqualFunc(l.listed, other.listed, same) && l.instructions == other.instructions
}

func (l *toolList) source(handler func(*tool) protocol.Handler) catalog.Source {
	source := catalog.Source{Name: l.from.options.Name, Destination: l.from.destination, Approval: protocol.ApproveWrites, Instructions: l.instructions}
	for _, t := range l.tools {
		source.Tools = append(source.Tools, protocol.Tool{
			ToolDefinition: t.ToolDefinition, Destination: source.Destination, Fingerprint: l.from.fingerprint, Handler: handler(t),
		})
	}
	return source
}

// watchTools reads the list again whenever it may have changed.
func (c *Connection) watchTools() {
	waits := backoff.ExponentialBackOff{InitialInterval: firstRetry, MaxInterval: lastRetry, Multiplier: 2}
	for {
		select {
		case <-c.stale:
		case <-time.After(pollInterval):
		case <-c.ctx.Done():
			return
		}
		if c.options.Processes.isFull() && !c.hasSession() && !c.down.Load() {
			continue // refreshing the list is not worth evicting another process
		}
		s, err := c.acquire(c.ctx)
		if err == nil {
			err = c.refresh(c.ctx, s)
			s.release()
		}
		rest := refreshGap // a server may announce a change at every listing
		if err == nil {
			waits.Reset()
		} else if c.ctx.Err() == nil && authOf(c.ctx).linkRequired() == nil { // only a call can ask for a link
			c.log.Warn("cannot list the MCP server's tools; keeping the last list", "error", c.excerpt(err.Error()))
			c.stale.Notify()
			rest = waits.NextBackOff()
		}
		wait.Sleep(c.ctx, rest)
	}
}

// refresh publishes the server's list, if it arrives whole and differs from the last.
func (c *Connection) refresh(ctx context.Context, s *session) error {
	c.listing.Lock()
	defer c.listing.Unlock()
	listed, err := c.list(ctx, s)
	if err != nil {
		return err
	}
	c.setHealth(nil)
	next := &toolList{from: c, listed: withResources(listed, s.capabilities), instructions: s.instructions}
	if !next.equals(c.tools.Load()) {
		next.readTools()
		c.tools.Store(next)
		c.onList(next)
	}
	return nil
}

func (c *Connection) list(ctx context.Context, s *session) (listed []json.RawMessage, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, listTimeout, errors.New("it took more than a minute"))
	defer cancel()
	var params object
	cursors, size := map[string]bool{}, 0
	for {
		var page struct {
			Tools      []json.RawMessage `json:"tools"`
			NextCursor *string           `json:"nextCursor"`
		}
		if err := s.query(ctx, "tools/list", params, &page); s.hasOnlyResources(err) {
			return nil, nil
		} else if err != nil {
			return nil, fmt.Errorf("listing tools: %w", err)
		}
		for _, raw := range page.Tools {
			size += len(raw)
		}
		listed = append(listed, page.Tools...)
		switch cursor := page.NextCursor; {
		case size > maxMessageBytes || len(listed) > maxTools || len(cursors) == maxPages:
			return nil, fmt.Errorf("the list of tools is longer than %d MiB, %d tools or %d pages", maxMessageBytes>>20, maxTools, maxPages)
		case cursor == nil || *cursor == "":
			return listed, nil
		case cursors[*cursor]:
			c.log.Warn("the MCP server repeated a cursor, so its list of tools may be incomplete")
			return listed, nil
		default:
			cursors[*cursor] = true
			size += len(*cursor)
			params = object{{"cursor", codec.MustMarshal(*cursor)}}
		}
	}
}

// readTools makes a tool of each usable entry that the server has listed.
func (l *toolList) readTools() {
	c := l.from
	l.byName = map[string]*tool{}
	for _, raw := range l.listed {
		declared := parseObject(raw)
		t, err := c.newTool(declared)
		if err != nil {
			c.log.Warn("skipped a tool", "tool", c.excerpt(declared.text("name")), "error", err)
			continue
		}
		if first := l.byName[t.Name]; first != nil {
			if first.Metadata.Operation() == protocol.Read {
				first.Metadata = t.Metadata // either entry might run, so count the tool as a read only if both do
			}
			c.log.Warn("a tool is listed twice", "tool", c.excerpt(t.Name))
			continue
		}
		l.byName[t.Name], t.method = t, methodOf(raw)
		l.tools = append(l.tools, t)
	}
}
