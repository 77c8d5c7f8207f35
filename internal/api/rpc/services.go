package rpc

import (
	"cmp"
	"context"
	"time"

	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/protocol"
)

// A session's services grow by those that its executions declare, so that its defaults
// never keep its own callbacks from it. The additions are stored beside the session.
const (
	additionsSuffix = "/services"
	additionsLife   = 30 * 24 * time.Hour // a live connection may outlast its token
)

var errNoSessions = protocol.Errorf(protocol.CodeStoreUnavailable, "the session's services cannot be reached").WithHint("Try again shortly.")

// services returns those given, or else the session's, or nil for the execution's own.
func (c call) services(ctx context.Context, given *protocol.ClientServices) (*protocol.ClientServices, error) {
	if given != nil || c.who.Services == nil {
		return given, nil
	}
	var added protocol.ClientServices
	record, err := c.sessions.LoadSession(ctx, c.who.Caller.Session+additionsSuffix)
	if err != nil || record != nil && codec.Unmarshal(record, &added) != nil {
		return nil, errNoSessions
	}
	return union(*c.who.Services, added), nil
}

// declare fills config in from the session, and adds to the session what config goes beyond it.
func (c call) declare(ctx context.Context, config *protocol.ExecutionConfig) error {
	if config.Tools == nil {
		config.Tools = append(config.Tools, c.who.Tools...) // a copy, as other requests share them
	}
	if c.who.Services == nil {
		return nil
	}
	config.Services = union(*cmp.Or(config.Services, c.who.Services), protocol.ClientServices{HasTools: len(config.Tools) > 0})
	if covers(*c.who.Services, *config.Services) {
		return nil
	}
	c.declaring.Lock()
	defer c.declaring.Unlock()
	known, err := c.services(ctx, nil)
	if err != nil || covers(*known, *config.Services) {
		return err
	}
	record := codec.MustMarshal(union(*known, *config.Services))
	if c.sessions.SaveSession(ctx, c.who.Caller.Session+additionsSuffix, record, time.Now().Add(additionsLife)) != nil {
		return errNoSessions
	}
	return nil
}

func union(a, b protocol.ClientServices) *protocol.ClientServices {
	a.HasLLM, a.HasApproval = a.HasLLM || b.HasLLM, a.HasApproval || b.HasApproval
	a.HasEmbedding, a.HasTools = a.HasEmbedding || b.HasEmbedding, a.HasTools || b.HasTools
	return &a
}

func covers(a, b protocol.ClientServices) bool {
	return (a.HasLLM || !b.HasLLM) && (a.HasApproval || !b.HasApproval) && (a.HasEmbedding || !b.HasEmbedding) && (a.HasTools || !b.HasTools)
}
