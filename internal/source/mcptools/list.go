package mcptools

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/protocol"
)

const (
	listTimeout  = time.Minute
	maxPages     = 10_000
	pollInterval = 5 * time.Minute // for servers that do not say when their tools change
	refreshGap   = 100 * time.Millisecond
	firstRetry   = 250 * time.Millisecond
	lastRetry    = time.Minute
)

// A toolList never changes once it is published.
type toolList struct {
	listed []json.RawMessage
	byName map[string]*tool
	source protocol.Source
}

func (c *Connection) markStale() {
	select {
	case c.stale <- struct{}{}:
	default:
	}
}

// watchTools reads the list again whenever it may have changed.
func (c *Connection) watchTools() {
	retry := firstRetry
	for {
		select {
		case <-c.stale:
		case <-time.After(pollInterval):
		case <-c.ctx.Done():
			return
		}
		s, err := c.acquire(c.ctx)
		if err == nil {
			err = c.refresh(s)
			s.release()
		}
		rest := refreshGap // a server may announce a change at every listing
		if err == nil {
			retry = firstRetry
		} else if c.ctx.Err() == nil {
			c.log.Warn("cannot list the MCP server's tools; keeping the last list", "error", c.excerpt(err.Error()))
			c.markStale()
			rest, retry = retry, min(2*retry, lastRetry)
		}
		select {
		case <-time.After(rest):
		case <-c.ctx.Done():
		}
	}
}

// refresh publishes the server's list, if it arrives whole and differs from the last.
func (c *Connection) refresh(s *session) error {
	c.listing.Lock()
	defer c.listing.Unlock()
	listed, err := c.list(s)
	last := c.tools.Load()
	if err != nil || last != nil && slices.EqualFunc(listed, last.listed, func(a, b json.RawMessage) bool { return bytes.Equal(a, b) }) {
		return err
	}
	next := c.newToolList(listed)
	c.tools.Store(next)
	if last != nil && c.options.OnChange != nil {
		c.options.OnChange(next.source)
	}
	return nil
}

func (c *Connection) list(s *session) (listed []json.RawMessage, err error) {
	ctx, cancel := context.WithTimeoutCause(c.ctx, listTimeout, errors.New("it took more than a minute"))
	defer cancel()
	var params object
	cursors, size := map[string]bool{}, 0
	for {
		var page struct {
			Tools      []json.RawMessage `json:"tools"`
			NextCursor *string           `json:"nextCursor"`
		}
		if err := s.query(ctx, "tools/list", params, &page); err != nil {
			return nil, fmt.Errorf("listing tools: %w", err)
		}
		for _, raw := range page.Tools {
			size += len(raw)
		}
		listed = append(listed, page.Tools...)
		switch cursor := page.NextCursor; {
		case size > maxMessageBytes || len(cursors) == maxPages:
			return nil, fmt.Errorf("the list of tools is longer than %d MiB or %d pages", maxMessageBytes>>20, maxPages)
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

func (c *Connection) newToolList(listed []json.RawMessage) *toolList {
	list := &toolList{listed: listed, byName: map[string]*tool{}, source: protocol.Source{
		Name: c.options.Name, Destination: c.destination, Approval: cmp.Or(c.options.Approval, protocol.ApproveWrites),
	}}
	var tools []*tool
	for _, raw := range listed {
		declared := parseObject(raw)
		t, err := c.newTool(declared)
		if err != nil {
			c.log.Warn("skipped a tool", "tool", c.excerpt(declared.text("name")), "error", err)
			continue
		}
		if first := list.byName[t.Name]; first != nil {
			if first.Metadata.Operation() == protocol.Read {
				first.Metadata = t.Metadata // there is no telling which of the two would run
			}
			c.log.Warn("a tool is listed twice", "tool", c.excerpt(t.Name))
			continue
		}
		list.byName[t.Name] = t
		tools = append(tools, t)
	}
	for _, t := range tools {
		list.source.Tools = append(list.source.Tools, protocol.Tool{ToolDefinition: t.ToolDefinition, Destination: c.destination, Handler: t.run})
	}
	return list
}
