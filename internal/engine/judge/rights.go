package judge

import (
	"context"
	"strings"

	"github.com/fermata/fermata/internal/catalog"
	"github.com/fermata/fermata/internal/engine/discovery"
	"github.com/fermata/fermata/internal/policy"
	"github.com/fermata/fermata/protocol"
)

// rights reports whether the calling script has a right to the tool, and whether that right covers the call. The script
// must have had the right when it began, and still have it: a right added since may be meant for newer code.
func (k *Check) rights() (named, covered bool) {
	if k.Scope.Reviewed() == "" {
		return false, false
	}
	script, found := k.userView().Tool(k.Scope.Script)
	if _, configured := k.viewer.Catalog.Sources()[k.Tool.Namespace]; !found || !configured { // a user could register any other source name
		return false, false
	}
	then, now, tool := policy.Rights(k.Scope.Allow), policy.Rights(script.Allow), k.use.Tool
	named = then.Name(tool) && now.Name(tool)
	return named, named && then.Cover(k.use, k.Args) && now.Cover(k.use, k.Args)
}

// userView has every tool of the caller's user, whatever the key.
func (k *Check) userView() catalog.View {
	return k.viewer.Catalog.View(protocol.Caller{User: k.use.Caller.User}, nil)
}

// rightsAreLoading is true after a restart, until the calling script's own source is back.
func (k *Check) rightsAreLoading() bool {
	source, _, _ := strings.Cut(k.Scope.Reviewed(), ".")
	if source == "" {
		return false
	}
	status, _ := k.userView().Status(source)
	return status.State == protocol.SourceLoading
}

func (k *Check) awaitRights(ctx context.Context) {
	if !k.rightsAreLoading() {
		return
	}
	source, _, _ := strings.Cut(k.Scope.Script, ".")
	k.viewer.Demand(source)
	ctx, cancel := context.WithTimeout(ctx, discovery.SourceWait)
	defer cancel()
	k.userView().Await(ctx, source)
}
