package atp

import (
	"cmp"
	"encoding/json"
	"math"
	"reflect"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/engine"
	"github.com/fermata/fermata/internal/jsonrpc"
	"github.com/fermata/fermata/internal/schema/members"
	"github.com/fermata/fermata/protocol"
)

const (
	minMemory = 8 << 20
	// maxContextBytes is the most that [Options.Redact] reads.
	maxContextBytes = 16 << 10
)

// A config is the config of an ATP execute request, including the alternative field names that ATP's own server accepts.
// Other fields, such as provenanceMode, have no effect.
type config struct {
	Timeout        float64                  `json:"timeout"`
	MaxMemory      float64                  `json:"maxMemory"`
	MemoryLimit    float64                  `json:"memoryLimit"`
	Memory         float64                  `json:"memory"`
	MaxLLMCalls    *int                     `json:"maxLLMCalls"`
	LLMCalls       *int                     `json:"llmCalls"`
	AllowLLMCalls  *bool                    `json:"allowLLMCalls"`
	AllowedAPIs    []string                 `json:"allowedAPIs"`
	ToolRules      json.RawMessage          `json:"toolRules"` // decoded separately, as it refuses unknown members
	Policies       []json.RawMessage        `json:"securityPolicies"`
	Services       *protocol.ClientServices `json:"clientServices"`
	RequestContext json.RawMessage          `json:"requestContext"`

	Others map[string]jsontext.Value `json:",embed"` //nolint:staticcheck // the option is new in JSON v2
}

// check rejects invalid limits, and restrictions that would otherwise be silently ignored.
func (f *config) check() error {
	if len(f.Others) > 0 {
		if _, refusal := members.Check(codec.MustMarshal(f.Others), reflect.TypeFor[configNames]()); refusal != nil {
			return invalid("config.%s %s", refusal.Path, refusal.Issue).WithHint("%s", refusal.Hint)
		}
	}
	switch memory, calls := f.memory(), f.llmCalls(); {
	case len(f.Policies) > 0:
		return invalid("securityPolicies cannot be sent with a request").WithHint("Use toolRules, or put them in the server's policy.")
	case memory != 0 && memory < minMemory:
		return invalid("maxMemory is in bytes, and must be at least %d", minMemory)
	case calls != nil && *calls < 0:
		return invalid("maxLLMCalls cannot be negative")
	case len(f.RequestContext) > maxContextBytes:
		return protocol.Errorf(protocol.CodeTooLarge, "requestContext is larger than the limit of %d bytes", maxContextBytes)
	}
	return nil
}

// configNames adds the fields of toolRules to config, so that the error for a misplaced rule can say where it belongs.
type configNames struct {
	config
	ToolRules protocol.ToolRules `json:"toolRules"`
}

// memory returns the lowest memory limit given under any of its three names, or 0.
func (f *config) memory() (lowest int64) {
	for _, given := range []float64{f.MaxMemory, f.MemoryLimit, f.Memory} {
		if given != 0 && (lowest == 0 || whole(given) < lowest) {
			lowest = whole(given)
		}
	}
	return lowest
}

// llmCalls returns the lowest limit given on LLM calls, or nil to use the server's.
func (f *config) llmCalls() *int {
	switch {
	case f.AllowLLMCalls != nil && !*f.AllowLLMCalls:
		return new(0)
	case f.MaxLLMCalls != nil && f.LLMCalls != nil:
		return new(min(*f.MaxLLMCalls, *f.LLMCalls))
	}
	return cmp.Or(f.MaxLLMCalls, f.LLMCalls)
}

// whole rounds a JavaScript number up to an integer, clamped so that the conversion cannot overflow.
func whole(n float64) int64 { return int64(math.Ceil(min(max(n, -1), 1<<53))) }

// readExecution translates the body of an execute.
func (c *call) readExecution() (from engine.Client, run *protocol.ExecutionConfig, err error) {
	var request struct {
		Code    string  `json:"code"`
		Config  *config `json:"config"`
		Options *config `json:"options"`
	}
	if err := c.decode(&request); err != nil {
		return from, nil, err
	}
	if request.Config != nil && request.Options != nil {
		return from, nil, invalid("config and options are two names for one thing").WithHint("Send only config.")
	}
	f := cmp.Or(request.Config, request.Options, &config{})
	if err := f.check(); err != nil {
		return from, nil, err
	}
	run = &protocol.ExecutionConfig{Code: request.Code, Timeout: whole(f.Timeout), Services: cmp.Or(f.Services, c.who.Services), Tools: slices.Clone(c.who.Tools)}
	for i := range run.Tools {
		run.Tools[i].Metadata.SkipApproval = true // in ATP, a client's write asks only if its metadata says so
	}
	if f.RequestContext != nil { // apps put credentials there, since ATP's own server never shows it to scripts
		run.Context = c.Redact(f.RequestContext)
	}
	if f.ToolRules != nil {
		run.ToolRules = &protocol.ToolRules{}
		if err := (jsonrpc.Request{Params: f.ToolRules}).Decode(run.ToolRules); err != nil {
			return from, nil, invalid("toolRules: %v", err)
		}
	}
	run.ToolRules, err = c.rules(run.ToolRules, f.AllowedAPIs)
	from = c.client()
	from.Terms.Memory, from.Terms.LLMCalls = f.memory(), f.llmCalls()
	return from, run, err
}

// rules restricts the given rules to groups, if any are named. A group is ATP's word for a source, and may be named by its
// alias, as in the declarations.
func (c *call) rules(given *protocol.ToolRules, groups []string) (*protocol.ToolRules, error) {
	if given == nil && len(groups) == 0 {
		return nil, nil
	}
	if err := given.Validate(); err != nil {
		return nil, err
	}
	rules := cmp.Or(given, &protocol.ToolRules{})
	tools, err := c.Engine.Tools(c.who.Caller, c.who.Tools, nil)
	if err != nil {
		return nil, err
	}
	for _, names := range [][]string{groups, rules.AllowOnlyAPIGroups, rules.BlockAPIGroups} {
		for i, name := range names {
			if original, ok := tools.Source(name); ok {
				names[i] = original
			}
		}
	}
	switch allowed := rules.AllowOnlyAPIGroups; {
	case len(groups) == 0: // ATP requires allowedAPIs, so [] means all
	case allowed == nil:
		rules.AllowOnlyAPIGroups = groups
	default:
		outside := slices.DeleteFunc(slices.Clone(allowed), func(name string) bool { return slices.Contains(groups, name) })
		rules.BlockAPIGroups = append(rules.BlockAPIGroups, outside...)
	}
	return rules, nil
}

func invalid(format string, args ...any) *protocol.Error {
	return protocol.Errorf(protocol.CodeInvalidParams, format, args...)
}
