package console

import (
	"net/http"
	"slices"
	"strings"

	"github.com/fermata/fermata/internal/auth/authserver"
	"github.com/fermata/fermata/protocol"
)

type consentPage struct {
	*authserver.Request
	MayApprove bool
}

// authorize asks for consent to an MCP host's sign-in, and takes the answer.
func (v *view) authorize() error {
	if v.Hosts == nil {
		return errNoPage
	}
	if err := v.who.MayDelegate(); err != nil {
		return err
	}
	request, err := v.Hosts.Read(v.r)
	if err != nil {
		return err
	}
	var back string
	switch v.field("answer") {
	case "":
		// Browsers apply form-action to every redirect after a form, which would block the redirect to the host.
		v.w.Header().Set("Content-Security-Policy", strings.Replace(contentPolicy, "form-action 'self'; ", "", 1))
		return v.show("authorize", v.frame("", "Connect a host"), consentPage{request, v.caller.Can(protocol.PermissionApprove)})
	case "allow":
		back, err = request.Allow(v.ctx(), v.who, v.field("approve") != "")
	default:
		back, err = request.Deny()
	}
	if err != nil {
		return err
	}
	return v.goTo(back)
}

// hosts lists the MCP hosts that the user has connected. A POST disconnects one.
func (v *view) hosts() error {
	keys, err := v.Identity.Delegated(v.ctx(), v.caller.User)
	if err != nil {
		return err
	}
	if v.r.Method != http.MethodPost {
		return v.show("hosts", v.frame("tools", "Hosts"), keys)
	}
	if id := v.field("id"); slices.ContainsFunc(keys, func(key protocol.KeyInfo) bool { return key.ID == id }) {
		if err := v.Identity.EndDelegated(v.ctx(), id); err != nil {
			return err
		}
	}
	return v.goBack("disconnected")
}
