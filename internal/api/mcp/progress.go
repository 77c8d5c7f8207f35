package mcp

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/fermata/fermata/internal/text/terminal"
	"github.com/fermata/fermata/protocol"
)

const (
	maxLineRunes      = 160
	maxQueuedProgress = 64
)

// progress is an [engine.Peer] that turns events into notifications, and takes no callbacks.
type progress struct {
	messages chan string
	done     chan struct{}
	sending  sync.WaitGroup
}

// reportProgress starts sending notifications. MCP requires their progress value to rise, and a script's
// fractions may not, so the value is a count of the notifications.
func reportProgress(ctx context.Context, session *mcp.ServerSession, token any) *progress {
	p := &progress{messages: make(chan string, maxQueuedProgress), done: make(chan struct{})}
	p.sending.Go(func() {
		sent := 0.0
		send := func(message string) {
			sent++
			// Progress is best effort. If the host has gone, the request will find out.
			_ = session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{ProgressToken: token, Progress: sent, Message: message})
		}
		for {
			select {
			case message := <-p.messages:
				send(message)
			case <-p.done:
				for range len(p.messages) {
					send(<-p.messages)
				}
				return
			}
		}
	})
	return p
}

// stop returns once the last notification is sent, since MCP allows none after the reply.
func (p *progress) stop() {
	close(p.done)
	p.sending.Wait()
}

func (p *progress) Done() <-chan struct{} { return p.done }

func (p *progress) Callback(context.Context, protocol.Callback) (protocol.Answer, error) {
	return protocol.Answer{}, errors.ErrUnsupported
}

func (p *progress) Event(event protocol.Event) {
	var message string
	switch event.Type {
	case protocol.EventStarted:
		message = "Started " + event.ExecutionID
	case protocol.EventCallStarted:
		message = "Calling " + event.Call.Tool
	case protocol.EventPaused:
		message = "Waiting for " + string(event.PauseReason)
	case protocol.EventProgress:
		if message = event.Progress.Message; event.Progress.Fraction != nil {
			message = fmt.Sprintf("%.0f%% %s", *event.Progress.Fraction*100, message)
		}
	default:
		return
	}
	select {
	case p.messages <- terminal.Shorten(message, maxLineRunes):
	default: // drop the message if the host is slow
	}
}
