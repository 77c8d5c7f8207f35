package client

import (
	"context"

	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/protocol"
)

// A LinkHandler shows a person the link to an account that a script needs, once for all the
// calls that wait on it. It returns the code that the person was shown after consenting,
// or "" to wait until the link is finished some other way, as in the device flow.
//
// Take the code only from the person, never from a model: it decides whose account is linked.
type LinkHandler func(ctx context.Context, link protocol.Link) (code string, err error)

// Link begins to link the caller's account at a source. [Client.Confirm] finishes it.
func (c *Client) Link(ctx context.Context, params protocol.LinkParams) (*protocol.Link, error) {
	return read[protocol.Link](ctx, c, protocol.MethodOAuthLink, params) // safe to repeat: it joins the same link
}

// Confirm finishes a link by its code or, given its id, waits until it is finished.
func (c *Client) Confirm(ctx context.Context, params protocol.ConfirmParams) (*protocol.Account, error) {
	canRepeat := isTransient
	if params.Code != "" { // a code works only once
		canRepeat = isUnsent
	}
	return callWithRetry[protocol.Account](ctx, c, canRepeat, protocol.MethodOAuthConfirm, params)
}

// Accounts reports the state of the caller's account at each source that uses OAuth.
func (c *Client) Accounts(ctx context.Context) (*protocol.AccountList, error) {
	return read[protocol.AccountList](ctx, c, protocol.MethodOAuthList, struct{}{})
}

// Unlink removes the caller's linked account at a source.
func (c *Client) Unlink(ctx context.Context, source string) (*protocol.Account, error) {
	return callWithRetry[protocol.Account](ctx, c, isUnsent, protocol.MethodOAuthUnlink, protocol.UnlinkParams{Source: source})
}

// finishLink returns nil when the calls that wait on link should be made again.
func (c *Client) finishLink(ctx context.Context, link protocol.Link) error {
	code, err := c.options.Link(ctx, link)
	if err != nil {
		return err
	}
	params := protocol.ConfirmParams{Code: code}
	if code == "" {
		params.LinkID = link.ID
	}
	switch _, err = c.Confirm(ctx, params); {
	case isTransient(err):
		return ErrDecline
	case code == "" && protocol.CodeOf(err) == protocol.CodeNotFound: // the link has ended; the retried calls will show whether it succeeded
		return nil
	}
	return err
}

// linkOf returns a key for the account link that a callback waits on, or "" if it waits on something else.
func linkOf(callback protocol.Callback) string {
	var link protocol.Link
	if callback.Type != protocol.CallbackOAuth || codec.Unmarshal(callback.Payload, &link) != nil {
		return ""
	}
	return link.Source + "/" + link.ID
}
