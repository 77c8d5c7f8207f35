package client

import (
	"context"

	"github.com/fermata/fermata/protocol"
)

// SearchTools returns the server's tools that best answer a query, the best first.
func (c *Client) SearchTools(ctx context.Context, options protocol.SearchOptions) (*protocol.ToolPage, error) {
	return read[protocol.ToolPage](ctx, c, protocol.MethodToolsSearch, options)
}

// ListTools returns a page of the server's tools, with the state of their sources.
func (c *Client) ListTools(ctx context.Context, params protocol.ToolListParams) (*protocol.ToolPage, error) {
	return read[protocol.ToolPage](ctx, c, protocol.MethodToolsList, params)
}

// DescribeTools declares tools, such as "shop.refund", or whole sources in TypeScript.
func (c *Client) DescribeTools(ctx context.Context, names ...string) (*protocol.Declarations, error) {
	return read[protocol.Declarations](ctx, c, protocol.MethodToolsDescribe, protocol.DescribeParams{Names: names})
}

// ExplainPolicy says what policy would do with a call, which is not made.
func (c *Client) ExplainPolicy(ctx context.Context, params protocol.ExplainParams) (*protocol.Explanation, error) {
	return read[protocol.Explanation](ctx, c, protocol.MethodPolicyExplain, params)
}

// ListScripts returns the saved scripts that the key may use. To run one, execute the code from [protocol.CallOf].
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

// CreateKey makes an API key, which cannot be read again. Only an admin may manage keys.
func (c *Client) CreateKey(ctx context.Context, params protocol.CreateKeyParams) (*protocol.CreatedKey, error) {
	return call[protocol.CreatedKey](ctx, c, protocol.MethodKeysCreate, params) // no retry, which could create two keys
}

// ListKeys returns what is known of the stored API keys.
func (c *Client) ListKeys(ctx context.Context, params protocol.ListKeysParams) (*protocol.KeyList, error) {
	return read[protocol.KeyList](ctx, c, protocol.MethodKeysList, params)
}

// RevokeKey ends the API key with that id, with its sessions and its connections.
func (c *Client) RevokeKey(ctx context.Context, id string) (*protocol.KeyInfo, error) {
	return read[protocol.KeyInfo](ctx, c, protocol.MethodKeysRevoke, protocol.RevokeKeyParams{ID: id})
}

// ListProviders returns a page of the registered provider agents. It is for admins.
func (c *Client) ListProviders(ctx context.Context, params protocol.ListProvidersParams) (*protocol.ProviderPage, error) {
	return read[protocol.ProviderPage](ctx, c, protocol.MethodProvidersList, params)
}

// RemoveProvider deletes a provider agent with its secret and its track record. It is for admins.
func (c *Client) RemoveProvider(ctx context.Context, id string) (*protocol.ProviderRemoval, error) {
	return call[protocol.ProviderRemoval](ctx, c, protocol.MethodProvidersRemove, protocol.RemoveProviderParams{ID: id})
}

// ListServices returns the services that have registered by WebSocket. It is for admins.
func (c *Client) ListServices(ctx context.Context) (*protocol.ServiceList, error) {
	return read[protocol.ServiceList](ctx, c, protocol.MethodServicesList, struct{}{})
}

// RemoveService forgets a service, and ends its connections. It is for admins.
func (c *Client) RemoveService(ctx context.Context, name string) (*protocol.Service, error) {
	return call[protocol.Service](ctx, c, protocol.MethodServicesRemove, protocol.ServiceRef{Name: name})
}

// ConsoleLink returns a link that signs one browser in to the console as this client's user.
// It works once, for two minutes.
func (c *Client) ConsoleLink(ctx context.Context) (*protocol.ConsoleLink, error) {
	return read[protocol.ConsoleLink](ctx, c, protocol.MethodConsoleLink, struct{}{})
}
