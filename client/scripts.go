package client

import (
	"context"

	"github.com/fermata/fermata/protocol"
)

// ListScripts returns the saved scripts that the key reaches. To run one, execute [protocol.CallOf] it.
func (c *Client) ListScripts(ctx context.Context, params protocol.ListScriptsParams) (*protocol.ScriptList, error) {
	return read[protocol.ScriptList](ctx, c, protocol.MethodScriptsList, params)
}

// SaveScript makes a saved script of a successful execution.
func (c *Client) SaveScript(ctx context.Context, params protocol.SaveScriptParams) (*protocol.SavedScript, error) {
	return call[protocol.SavedScript](ctx, c, protocol.MethodScriptsSave, params)
}

// RemoveScript deletes a script that was saved at run time.
func (c *Client) RemoveScript(ctx context.Context, params protocol.RemoveScriptParams) (*protocol.SavedScript, error) {
	return call[protocol.SavedScript](ctx, c, protocol.MethodScriptsRemove, params)
}

// SuspendScript stops a script's schedule and hook, or starts them again. It is for admins.
func (c *Client) SuspendScript(ctx context.Context, params protocol.SuspendScriptParams) (*protocol.SavedScript, error) {
	return read[protocol.SavedScript](ctx, c, protocol.MethodScriptsSuspend, params)
}
