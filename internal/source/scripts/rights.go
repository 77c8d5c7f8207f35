package scripts

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/fermata/fermata/internal/catalog"
	"github.com/fermata/fermata/internal/policy"
	"github.com/fermata/fermata/internal/schema/spelling"
	"github.com/fermata/fermata/protocol"
)

// CheckName rejects a right that matches no configured tool, unless its source has not loaded yet. The error is worded to
// follow the right's location in the config.
func CheckName(right protocol.Right, tools *catalog.Catalog) error {
	source, name, _ := strings.Cut(right.Tool, ".")
	if _, configured := tools.Sources()[source]; !configured {
		return fmt.Errorf("names %q, which is not a configured source%s", source, suggest("", source, slices.Sorted(maps.Keys(tools.Sources()))))
	}
	view := tools.View(protocol.Caller{}, nil)
	_, takesAnyName := view.Resolve(source, policy.AnyTool)
	if status, _ := view.Status(source); status.State != protocol.SourceReady || takesAnyName {
		return nil
	}
	var names []string
	for _, alias := range append(view.List(source), protocol.FetchTool) {
		if tool, found := view.Resolve(source, alias); found && (policy.Rights{right}).Name(&tool.ToolDefinition) {
			return nil
		} else if found {
			names = append(names, tool.Name)
		}
	}
	if tool, isAlias := view.Resolve(source, name); isAlias {
		return fmt.Errorf("names %q, which is an alias; write %q", right.Tool, tool.FullName())
	}
	return fmt.Errorf("names %q, which matches no tool%s", right.Tool, suggest(source+".", name, names))
}

func suggest(prefix, name string, names []string) string {
	if near := spelling.Nearest(name, names, 1); len(near) > 0 {
		return fmt.Sprintf("; did you mean %q?", prefix+near[0])
	}
	return "; fermata tools list shows what there is"
}
