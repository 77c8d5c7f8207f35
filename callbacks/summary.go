package callbacks

import (
	"cmp"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/text/shorten"
	"github.com/fermata/fermata/protocol"
)

const (
	// SummaryBytes is how much of a call's arguments a form shows.
	SummaryBytes = 2000
	// An argument longer than this goes after the shorter ones.
	longValueBytes = 100
)

// CallOf returns the call that an approval request is about. For a script's own question, Params is its context.
func CallOf(request protocol.ApprovalRequest) (call protocol.GateContext) {
	if request.Gate == nil || codec.UnmarshalStored(request.Context, &call) != nil {
		call.Params = request.Context
	}
	return call
}

// Summarize returns arguments for a person to read: long ones last, and all within limit bytes.
// Whoever shows the summary must also show leftOut, which says what is missing from it.
func Summarize(arguments json.RawMessage, limit int) (summary json.RawMessage, leftOut []string) {
	if object := gjson.ParseBytes(arguments); len(arguments) > longValueBytes && object.IsObject() {
		var pairs []string
		for key, value := range object.ForEach {
			pairs = append(pairs, key.Raw+":"+value.Raw)
		}
		if len(members(arguments)) == len(pairs) { // sort only if no key is repeated, as the last repeat wins
			slices.SortStableFunc(pairs, func(a, b string) int { return cmp.Compare(max(len(a), longValueBytes), max(len(b), longValueBytes)) })
		}
		arguments = json.RawMessage("{" + strings.Join(pairs, ",") + "}")
	}
	return shorten.Readable(arguments, limit)
}

// Differences names the arguments that two calls do not share.
func Differences(one, other json.RawMessage) string {
	a, b, all := members(one), members(other), map[string]json.RawMessage{}
	maps.Copy(all, a)
	maps.Copy(all, b)
	maps.DeleteFunc(all, func(name string, _ json.RawMessage) bool { return codec.Sorted(a[name]) == codec.Sorted(b[name]) })
	return listNames(all)
}

// The destination of an MCP source is its program or origin, and a digest of its other settings.
var mcpDestination = regexp.MustCompile(`^(?:(https?://.*)|.*)#[0-9a-f]{12}$`)

// Destination says for a person where a tool's calls go.
func Destination(tool, destination string) string {
	parts := mcpDestination.FindStringSubmatch(destination)
	if parts == nil {
		return destination
	}
	source, _, _ := strings.Cut(tool, ".")
	return strings.TrimSuffix("the MCP server "+source+" at "+parts[1], " at ")
}
