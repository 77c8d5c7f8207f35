package agents

import (
	"cmp"
	"maps"
	"math"
	"net/http"
	"slices"

	"github.com/fermata/fermata/internal/agent"
	"github.com/fermata/fermata/internal/agent/resource"
	"github.com/fermata/fermata/protocol"
)

// runStatus maps an execution's status to one of the platform's three. Replies give the exact one as "state".
func runStatus(state protocol.Status) string {
	switch {
	case !state.Ended():
		return "started"
	case state == protocol.StatusSuccess:
		return "success"
	}
	return "failed"
}

func runSummary(agentID string, run *agent.Summary) object {
	updated := run.StartedAt
	if run.Status.Ended() {
		updated = run.EndedAt
	}
	return object{
		"id": run.ID, "agent_id": agentID, "run_type": "manual", "schedule_id": nil, "status": runStatus(run.Status), "state": run.Status,
		"input": run.Input, "started_at": run.StartedAt, "completed_at": nullIfZero(run.EndedAt), "created_at": run.StartedAt, "updated_at": updated,
	}
}

func (a agentRoutes) listRuns(r request) error {
	id, query := r.id(), r.URL.Query()
	status := query.Get("status")
	if !slices.Contains([]string{"", "started", "success", "failed"}, status) {
		return resource.Invalid("status", "must be started, success or failed")
	}
	scheduled := query.Get("schedule_id") != "" || cmp.Or(query.Get("run_type"), "manual") != "manual" // no run matches
	show := func(run *agent.Summary) object { return runSummary(id, run) }
	return replyPage(r, "Agent runs retrieved successfully", show, func(skip, limit int) ([]*agent.Summary, int, error) {
		if status == "" && !scheduled {
			return a.service.Runs(r.Context(), r.caller, id, skip, limit)
		}
		runs, _, err := a.service.Runs(r.Context(), r.caller, id, 0, math.MaxInt32)
		runs = slices.DeleteFunc(runs, func(run *agent.Summary) bool { return scheduled || runStatus(run.Status) != status })
		return window(runs, skip, limit), len(runs), err
	})
}

// findRun returns the run in the path. Its agent may have been deleted since.
func (a agentRoutes) findRun(r request) (*agent.Run, error) {
	runID := r.PathValue("run_id")
	run, err := a.service.Run(r.Context(), r.caller, runID)
	if err == nil && run.AgentID != r.id() {
		return nil, protocol.Errorf(protocol.CodeNotFound, "the run %s is another agent's", runID)
	}
	return run, err
}

func (a agentRoutes) getRun(r request) error {
	run, err := a.findRun(r)
	if err != nil {
		return err
	}
	return r.reply(http.StatusOK, "Agent run retrieved successfully", runDetail(run))
}

func (a agentRoutes) cancelRun(r request) error {
	run, err := a.findRun(r)
	if err == nil {
		run, err = a.service.Cancel(r.Context(), r.caller, run.ID)
	}
	if err != nil {
		return err
	}
	return r.reply(http.StatusOK, "The run has ended", runDetail(run))
}

func runDetail(run *agent.Run) object {
	var output []object
	t := transcript{agentID: run.AgentID, send: func(event object) { output = append(output, event) }}
	for _, event := range run.Events {
		t.add(event)
	}
	if run.Status.Ended() {
		t.close(run, nil)
	}
	shown := runSummary(run.AgentID, run.Summary())
	maps.Copy(shown, object{
		"execution_id": run.ExecutionID, "input": run.Input.Text, "output": output,
		"config": object{"chat_history": run.Input.History, "lm_provider": nullIfZero(run.Model.Provider), "lm_name": nullIfZero(run.Model.Name)},
	})
	return shown
}
