package rpc

import (
	"context"

	"github.com/fermata/fermata/protocol"
)

func (c call) listProviders(ctx context.Context, params *protocol.ListProvidersParams) (*protocol.ProviderPage, error) {
	return c.Providers.List(ctx, c.who.Caller, params)
}

func (c call) removeProvider(ctx context.Context, params *protocol.RemoveProviderParams) (*protocol.ProviderRemoval, error) {
	return c.Providers.Remove(ctx, c.who.Caller, params)
}

func (c call) listServices(ctx context.Context, _ *struct{}) (*protocol.ServiceList, error) {
	if err := c.who.Caller.Require(protocol.PermissionAdmin); err != nil {
		return nil, err
	}
	services, err := c.Services.List(ctx)
	return &protocol.ServiceList{Services: services}, err
}

func (c call) removeService(ctx context.Context, params *protocol.ServiceRef) (*protocol.Service, error) {
	if err := c.who.Caller.Require(protocol.PermissionAdmin); err != nil {
		return nil, err
	}
	return c.Services.Remove(ctx, params.Name)
}

func (c call) createKey(ctx context.Context, params *protocol.CreateKeyParams) (*protocol.CreatedKey, error) {
	return c.Identity.CreateKey(ctx, c.who.Caller, params)
}

func (c call) listKeys(ctx context.Context, params *protocol.ListKeysParams) (*protocol.KeyList, error) {
	return c.Identity.ListKeys(ctx, c.who.Caller, params)
}

func (c call) revokeKey(ctx context.Context, params *protocol.RevokeKeyParams) (*protocol.KeyInfo, error) {
	return c.Identity.RevokeKey(ctx, c.who.Caller, params)
}

func (c call) consoleLink(ctx context.Context, _ *struct{}) (*protocol.ConsoleLink, error) {
	return c.ConsoleLink(ctx, c.who)
}

func (c call) link(ctx context.Context, params *protocol.LinkParams) (*protocol.Link, error) {
	return c.Accounts.Link(ctx, c.who.Caller, params)
}

func (c call) confirmLink(ctx context.Context, params *protocol.ConfirmParams) (*protocol.Account, error) {
	return c.Accounts.Confirm(ctx, c.who.Caller, params)
}

func (c call) listAccounts(ctx context.Context, _ *struct{}) (*protocol.AccountList, error) {
	return c.Accounts.List(ctx, c.who.Caller)
}

func (c call) unlink(ctx context.Context, params *protocol.UnlinkParams) (*protocol.Account, error) {
	return c.Accounts.Unlink(ctx, c.who.Caller, params.Source)
}

func (c call) listScripts(ctx context.Context, params *protocol.ListScriptsParams) (*protocol.ScriptList, error) {
	return c.Scripts.List(ctx, c.who.Caller, params)
}

func (c call) saveScript(ctx context.Context, params *protocol.SaveScriptParams) (*protocol.SavedScript, error) {
	return c.Scripts.Save(ctx, c.who.Caller, params)
}

func (c call) removeScript(ctx context.Context, params *protocol.RemoveScriptParams) (*protocol.SavedScript, error) {
	return c.Scripts.Remove(ctx, c.who.Caller, params)
}

func (c call) suspendScript(ctx context.Context, params *protocol.SuspendScriptParams) (*protocol.SavedScript, error) {
	return c.Scripts.Suspend(ctx, c.who.Caller, params)
}
