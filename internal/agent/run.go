package agent

import (
	"cmp"
	"context"
	"encoding/base32"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/fermata/fermata/internal/engine"
	"github.com/fermata/fermata/internal/model"
	"github.com/fermata/fermata/protocol"
)

const defaultTimeout = 300 // seconds

// A Run is one run of an agent, as it stands.
type Run struct {
	ID, ExecutionID, AgentID string

	Input    Input
	Model    Model
	Status   protocol.Status
	Answer   string
	Err      *protocol.Error
	Usage    model.Usage    // of its sub-agents too
	Requests []Request      // that are open
	Plan     *protocol.Plan // only from [Service.AddPlan]
	Events   []Event        // only from [Service.Run]

	StartedAt, EndedAt time.Time
}

// Start runs an agent, and then behaves like [Service.Follow]. The caller makes runID with
// resource.NewID, and so can find the run again if ctx ends or the process dies.
func (s *Service) Start(ctx context.Context, caller protocol.Caller, agentID, runID string, input Input, each func(Event)) (*Run, error) {
	if err := caller.Require(protocol.PermissionExecute); err != nil {
		return nil, err
	}
	a, err := s.Get(ctx, caller, agentID)
	if err != nil {
		return nil, err
	}
	// Ignore cancellation: the run outlives ctx, and must not start without tools that were still loading.
	program, err := s.program(context.WithoutCancel(ctx), caller, a, input)
	if err != nil {
		return nil, err
	}
	starting := &Run{ID: runID, Input: input, Status: protocol.StatusRunning, StartedAt: time.Now().UTC()}
	listed := s.saveRowLater(ctx, a.ID, runID, starting.Summary())
	f := newFollower(runID, each)
	timeout := time.Duration(min(cmp.Or(a.Timeout, defaultTimeout), 1<<32)) * time.Second
	run, err := f.follow(ctx, s.engine.Budget().OpenOutput(caller.User), func(ctx context.Context) (*protocol.Execution, error) {
		return s.engine.Launch(ctx, caller, executionID(runID), program, timeout, f, input.Quoted...)
	})
	if <-listed; err == nil && run.Status.Ended() {
		s.saveRowLater(ctx, a.ID, runID, run.Summary())
	}
	return run, err
}

// Follow calls each, on the caller's goroutine, with a run's events from its start. It returns
// when the run ends, or this process drains. When ctx ends only the following stops.
func (s *Service) Follow(ctx context.Context, caller protocol.Caller, runID string, each func(Event)) (*Run, error) {
	f := newFollower(runID, each)
	return f.follow(ctx, s.engine.Budget().OpenOutput(caller.User), func(ctx context.Context) (*protocol.Execution, error) {
		return s.engine.Watch(ctx, caller, executionID(runID), f)
	})
}

// Run returns a run, with its events, as the store has it.
func (s *Service) Run(ctx context.Context, caller protocol.Caller, runID string) (*Run, error) {
	var events []Event
	f := newFollower(runID, func(event Event) { events = append(events, event) })
	view, updatedAt, err := s.engine.Peek(ctx, caller, executionID(runID), f)
	f.drain()
	f.run.Events = events
	return f.finish(view, time.UnixMilli(updatedAt), err)
}

// Cancel ends a run and all its sub-agents, unless it has ended.
func (s *Service) Cancel(ctx context.Context, caller protocol.Caller, runID string) (*Run, error) {
	_, err := s.engine.Cancel(ctx, engine.Client{Caller: caller}, &protocol.CancelParams{ExecutionID: cmp.Or(executionID(runID), "none")})
	if protocol.CodeOf(err) == protocol.CodeNotFound {
		return nil, noSuchRun(runID)
	} else if err != nil {
		return nil, err
	}
	return s.Run(ctx, caller, runID)
}

func noSuchRun(id string) error {
	return protocol.Errorf(protocol.CodeNotFound, "you have no run %.60s", id)
}

// A run's id and its execution's are two encodings of the same UUID.
var executionDigits = base32.StdEncoding.WithPadding(base32.NoPadding)

const executionPrefix = "ex_"

// executionID returns "" if runID is not a UUID.
func executionID(runID string) string {
	id, err := uuid.Parse(runID)
	if err != nil {
		return ""
	}
	return executionPrefix + executionDigits.EncodeToString(id[:])
}

// runIDOf is the inverse of executionID. It reports false for an execution that cannot be a run.
func runIDOf(execution string) (runID string, possible bool) {
	bits, _ := executionDigits.DecodeString(strings.TrimPrefix(execution, executionPrefix))
	id, err := uuid.FromBytes(bits)
	return id.String(), err == nil && id.Version() == 7 && executionID(id.String()) == execution
}
