package console

import (
	"net/url"
	"slices"
	"strings"

	"github.com/fermata/fermata/protocol"
)

type accountsPage struct {
	*protocol.AccountList
	Unrevoked string // a source that was just unlinked, but whose tokens may still work
}

func (v *view) accounts() error {
	list, err := v.Accounts.List(v.ctx(), v.caller)
	if err != nil {
		return err
	}
	page, source := accountsPage{AccountList: list}, v.query("unrevoked")
	if slices.ContainsFunc(list.Accounts, func(a protocol.Account) bool { return a.Source == source && !a.Linked }) {
		page.Unrevoked = source
	}
	return v.show("accounts", v.frame("tools", "Accounts"), page)
}

// link shows a page with the link, since the Content-Security-Policy stops a form from redirecting to the issuer.
func (v *view) link() error {
	link, err := v.Accounts.Link(v.ctx(), v.caller, &protocol.LinkParams{Source: v.field("source")})
	if err != nil {
		return err
	}
	return v.show("link", v.frame("tools", "Link an account"), link)
}

// confirm takes the one-time code that is shown after consent, if the browser was not signed in at the link's address.
func (v *view) confirm() error {
	code := strings.TrimSpace(v.field("code"))
	if code == "" {
		return invalid("there is no code").WithHint("Open the link, give your consent, and enter the code that is then shown.")
	}
	if _, err := v.Accounts.Confirm(v.ctx(), v.caller, &protocol.ConfirmParams{Code: code}); err != nil {
		return err
	}
	return v.goBack("linked")
}

func (v *view) unlink() error {
	account, err := v.Accounts.Unlink(v.ctx(), v.caller, v.field("source"))
	switch {
	case err != nil:
		return err
	case account.Unrevoked:
		return v.goTo(v.at("accounts?notice=unlinked&unrevoked=" + url.QueryEscape(account.Source)))
	}
	return v.goBack("unlinked")
}
