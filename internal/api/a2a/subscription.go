package a2a

import (
	"context"
	"slices"
	"strings"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/fermata/fermata/internal/agent"
	"github.com/fermata/fermata/protocol"
)

// A subscription turns the events of a run into those of its task, for one client.
type subscription struct {
	*handler
	yield         func(a2a.Event) bool // false once the client wants no more
	throughPauses bool
	historyLength *int

	ticket *ticket
	run    *agent.Run // as it was last seen
	err    error
	stop   context.CancelFunc
	done   bool

	lastStatus string // the id of the last status message
	pastCalls  int    // calls from before the client joined, whose events are replayed and must be skipped
	turn       int
	streamed   strings.Builder // the answer text sent so far in this turn
}

// start runs a ticket's message, and streams the run. It calls begun once that is on disk.
func (s *subscription) start(ctx context.Context, input agent.Input, begun func()) error {
	// Until the run is stored, a client that hangs up must not cancel the start, or its retry would find no run.
	following, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	s.stop = stop
	return s.finish(s.Agents.Start(following, s.caller, s.agent.ID, s.ticket.RunID, input, func(event agent.Event) {
		if event.Kind != agent.EventStarted {
			s.onEvent(following, event)
			return
		}
		s.freeBody()
		go begun() // begun writes to disk, which must not delay the answer's first tokens
		if s.reload(following) {
			context.AfterFunc(ctx, stop)
			// Report the task as working. If the run has got further, its next events will say so.
			s.run.Status = protocol.StatusRunning
			s.send(s.task(s.ticket, s.run, s.historyLength))
		}
	}))
}

// join streams a run that began earlier, starting with the task as it stands.
func (s *subscription) join(ctx context.Context) error {
	ctx, s.stop = context.WithCancel(ctx)
	defer s.stop()
	s.freeBody()
	task := s.task(s.ticket, s.run, s.historyLength)
	if s.send(task); s.done || s.run.Status.Ended() || waits(s.run) && !s.throughPauses {
		return nil
	}
	s.lastStatus = messageID(task.Status)
	for _, event := range s.run.Events {
		if event.Kind == agent.EventCall {
			s.pastCalls++
		}
	}
	return s.finish(s.Agents.Follow(ctx, s.caller, s.ticket.RunID, func(event agent.Event) { s.onEvent(ctx, event) }))
}

func (s *subscription) onEvent(ctx context.Context, event agent.Event) {
	switch {
	case s.done:
	case event.Kind == agent.EventToken:
		if event.Turn != s.turn {
			s.turn = event.Turn
			s.streamed.Reset()
		}
		s.sendText(event.Text, false)
	case event.Kind == agent.EventCall && s.pastCalls > 0:
		s.pastCalls--
	case event.Kind == agent.EventCall:
		message := s.ticket.agentMessage(event.String(), map[string]any{"agent": event.Agent, "tool": event.Tool})
		message.ID = a2a.NewMessageID() // a tool may be used twice
		s.sendNewStatus(a2a.TaskStatus{State: a2a.TaskStateWorking, Message: message, Timestamp: &event.At})
	case event.Kind == agent.EventRequest && s.reload(ctx) && waits(s.run): // reload to get all the pause's requests at once
		if s.sendNewStatus(s.status(s.ticket, s.run)); !s.throughPauses {
			s.quit()
		}
	case event.Kind == agent.EventSettled && waits(s.run):
		s.run.Requests = slices.DeleteFunc(s.run.Requests, func(open agent.Request) bool { return open.ID == event.Request.ID })
		s.sendNewStatus(s.status(s.ticket, s.run))
	}
}

// finish reports the run's end. If the run has not ended, as at a shutdown, it sends nothing: another process will continue.
func (s *subscription) finish(run *agent.Run, err error) error {
	if s.done || !s.check(err) {
		return s.err
	}
	if s.run = run; run.Status == protocol.StatusSuccess {
		rest, continues := strings.CutPrefix(run.Answer, s.streamed.String())
		if !continues || s.oldREST { // the JavaScript 0.3 REST client ignores append, so send the whole answer
			rest = run.Answer
			s.streamed.Reset()
		}
		s.sendText(rest, true)
	}
	if run.Status.Ended() {
		s.update(s.status(s.ticket, run))
	}
	return nil
}

// sendText adds to the answer. The first text of a turn replaces that of the turn before.
func (s *subscription) sendText(text string, last bool) {
	s.send(&a2a.TaskArtifactUpdateEvent{
		TaskID: s.ticket.ID, ContextID: s.ticket.ContextID, Artifact: answer(text), Append: s.streamed.Len() > 0, LastChunk: last,
	})
	s.streamed.WriteString(text)
}

// sendNewStatus sends a status, unless the client has just had it.
func (s *subscription) sendNewStatus(status a2a.TaskStatus) {
	if id := messageID(status); id != s.lastStatus {
		s.lastStatus = id
		s.update(status)
	}
}

func messageID(status a2a.TaskStatus) string {
	if status.Message == nil {
		return ""
	}
	return status.Message.ID
}

func (s *subscription) update(status a2a.TaskStatus) {
	s.send(&a2a.TaskStatusUpdateEvent{TaskID: s.ticket.ID, ContextID: s.ticket.ContextID, Status: status})
}

func (s *subscription) send(event a2a.Event) {
	if !s.done && !s.yield(event) {
		s.quit()
	}
}

// reload reads the run anew, and reports whether it could.
func (s *subscription) reload(ctx context.Context) bool {
	run, err := s.Agents.Run(ctx, s.caller, s.ticket.RunID)
	if err == nil {
		s.Agents.AddPlan(ctx, s.caller, run)
		s.run = run
	}
	return s.check(err)
}

func (s *subscription) check(err error) (ok bool) {
	if err != nil {
		s.err = err
		s.quit()
	}
	return err == nil
}

func (s *subscription) quit() {
	s.done = true
	s.stop()
}
