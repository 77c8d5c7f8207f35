package builtin

import (
	"context"

	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/protocol"
)

// earlierResult passes on the earlier execution's taint with its result.
func earlierResult(ctx context.Context, call Call) (journal.Result, error) {
	asked, err := params[struct {
		ID    string `json:"executionId"`
		Calls bool   `json:"calls"`
	}](call.Args, "executionId")
	if err != nil || asked.ID == "" {
		return journal.Result{}, invalid("it takes the id of an execution")
	}
	// Drop the caller's other permissions, so that even an admin's script cannot read another user's execution.
	caller := call.Viewer.Caller
	earlier, err := call.Load(ctx, protocol.Caller{User: caller.User, Sources: caller.Sources, Permissions: []protocol.Permission{protocol.PermissionExecute}}, asked.ID)
	if err != nil {
		return journal.Result{}, err
	}
	if asked.Calls {
		result, err := encode(earlier.Calls(protocol.MaxValueBytes/2), nil)
		result.Taint = earlier.State.Taint
		return result, err
	}
	if earlier.Status != protocol.StatusSuccess {
		return journal.Result{}, protocol.Errorf(protocol.CodeConflict, "execution %s has no result: its status is %s", earlier.ID, earlier.Status).
			WithHint("For the calls that it made, use atp.results.get(id, {calls: true}).")
	}
	return journal.Result{Value: earlier.State.Root.Result.Value, Taint: earlier.State.Taint}, nil
}
