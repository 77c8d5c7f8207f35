// Package policy decides whether a call runs, waits for approval or is blocked.
//
// [Policy.Decide] does no I/O, so the engine can ask again after a pause.
// A tool that does not declare its effect counts as a write.
package policy

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/protocol"
)

// An Action is what happens to a call.
type Action string

// The actions, from the loosest to the tightest.
const (
	Allow Action = "allow"
	Ask   Action = "ask"
	Block Action = "block"
)

// A Decision is an action with the reason that a person or a model is given.
type Decision struct {
	Action Action
	Reason string
	Rule   int // from 1; 0 unless one of the config's rules decides
}

// A Policy is a compiled [Config]. The zero value leaves each source's approval mode in charge.
type Policy struct {
	rules     []rule
	sensitive patterns
	trust     []Trust
	digest    string
	modes     map[string]string

	restrictions []restriction
}

// A Use is a caller's use of a tool, whatever the arguments.
type Use struct {
	Tool   *protocol.ToolDefinition
	Alias  string                // the tool's name in a script
	Mode   protocol.ApprovalMode // of the tool's source
	Caller protocol.Caller
	Rules  []*protocol.ToolRules // of the request, and of those that it continues
	// AllowedBy names the saved script whose [Rights] cover the call. Rights override only an ask rule or the approval mode.
	AllowedBy string
	// Context, if set, stops a condition when it ends. The condition then counts as one that cannot be judged.
	Context context.Context
	// Catalog, if set, tells a misspelt restriction from one that is meant for another tool.
	Catalog interface {
		Has(name string, isSource bool) bool
	}
}

// Names returns the names by which a rule may refer to the tool. Aliases count only in a rule that restricts.
func (u Use) Names(restricting bool) []string {
	if restricting && u.Alias != "" {
		return []string{u.Tool.FullName(), u.Tool.Name, u.Tool.Namespace + "." + u.Alias, u.Alias}
	}
	return []string{u.Tool.FullName(), u.Tool.Name}
}

// Decide judges a call. Taint lists the sources whose sensitive data the caller has seen.
func (p *Policy) Decide(use Use, args json.RawMessage, taint []string) Decision {
	level := p.sensitivity(&use)
	if blockedByRequest(&use, level) {
		return Decision{Action: Block, Reason: "the request's toolRules block it"}
	}
	for _, needed := range use.Tool.Metadata.RequiredPermissions {
		if !use.Caller.Can(protocol.Permission(needed)) {
			return Decision{Action: Block, Reason: fmt.Sprintf("it requires the permission %.40q, which user %q lacks", needed, use.Caller.User)}
		}
	}
	decision := p.byRules(use, level, args)
	if decision.Action == Block {
		return decision
	}
	if use.AllowedBy != "" {
		decision = Decision{Action: Allow, Reason: "the saved script " + use.AllowedBy + " may call it"}
	}
	if leak := p.Leak(taint, use.Tool.Namespace); leak != "" {
		return Decision{Action: Ask, Reason: leak}
	}
	if decision.Action != Allow {
		return decision
	}
	reason := misspelt(p.restrictions, &use)
	for _, r := range use.Rules {
		if restricts(r.RequireApprovalForOperationTypes, use.Tool) || slices.Contains(r.RequireApprovalForSensitivityLevels, level) {
			reason = "the request's toolRules ask for approval"
		}
		reason = cmp.Or(reason, misspelt(restrictions("toolRules", r.BlockAPIGroups, r.BlockTools), &use))
	}
	if reason != "" {
		return Decision{Action: Ask, Reason: reason}
	}
	return decision
}

// Leak says why a call to a source must ask first, if it could carry sensitive data there.
func (p *Policy) Leak(taint []string, to string) (reason string) {
	for _, from := range taint {
		if !p.trusts(from, to) {
			return fmt.Sprintf("the script has seen sensitive data from %s, and this call could carry it to %s", from, to)
		}
	}
	return ""
}

// ModelSource is what a [Trust] calls the server's model: atp.llm or atp.embedding.
func ModelSource(kind protocol.CallbackType) string { return "atp." + string(kind) }

// Hides reports whether every call of the tool is blocked, so that it should not be seen.
func (p *Policy) Hides(use Use) bool {
	level := p.sensitivity(&use)
	if blockedByRequest(&use, level) {
		return true
	}
	for i := range p.rules {
		if r := &p.rules[i]; r.covers(&use, level) && (r.Action != Block || r.condition == nil) {
			return r.Action == Block
		}
	}
	return false
}

// A Viewpoint holds everything that [Policy.Hides] depends on, besides the tool. It can be a cache key.
type Viewpoint struct {
	policy *Policy
	user   string
	rules  [sha256.Size]byte
}

// Viewpoint returns a request's [Viewpoint]. Requests with equal viewpoints see the same tools.
func (p *Policy) Viewpoint(caller protocol.Caller, rules []*protocol.ToolRules) Viewpoint {
	v := Viewpoint{policy: p, user: caller.User}
	if rules != nil {
		v.rules = sha256.Sum256(codec.MustMarshal(rules))
	}
	return v
}

// Sensitive reports whether the tool's results taint the execution that receives them.
func (p *Policy) Sensitive(use Use) bool {
	return p.sensitivity(&use) == protocol.Sensitive
}

func (p *Policy) sensitivity(use *Use) protocol.SensitivityLevel {
	tool := use.Tool
	if len(p.sensitive) > 0 && p.sensitive.matchTool(use, true) {
		return protocol.Sensitive
	}
	if tool.Metadata.SensitivityLevel == "" {
		return protocol.Public
	}
	return tool.Metadata.SensitivityLevel
}

func (p *Policy) trusts(from, to string) bool {
	return from == to || slices.Contains(p.trust, Trust{From: from, To: to})
}

func (p *Policy) byRules(use Use, level protocol.SensitivityLevel, args json.RawMessage) Decision {
	var facts *facts // decoded once, and only if a condition needs them
	for i := range p.rules {
		r := &p.rules[i]
		if !r.covers(&use, level) {
			continue
		}
		if r.condition == nil {
			return Decision{r.Action, r.Reason, i + 1}
		}
		if facts == nil {
			facts = newFacts(use, args)
		}
		// A condition that cannot be judged never lets a call through.
		if holds, err := facts.satisfy(r.condition); err != nil && r.Action != Allow {
			return Decision{r.Action, fmt.Sprintf("%s (its condition could not be judged: %v)", r.Reason, err), i + 1}
		} else if holds {
			return Decision{r.Action, r.Reason, i + 1}
		}
	}
	return byMode(use.Mode, use.Tool.Metadata)
}

func byMode(mode protocol.ApprovalMode, tool protocol.ToolMetadata) Decision {
	switch {
	case mode == protocol.ApproveNever:
	case tool.RequiresApproval:
		return Decision{Action: Ask, Reason: "the tool requires approval"}
	case tool.OperationType == protocol.Destructive:
		return Decision{Action: Ask, Reason: "the tool is destructive"}
	case mode == protocol.ApproveAlways:
		return Decision{Action: Ask, Reason: "every call to this source needs approval"}
	case mode == protocol.ApproveWrites && tool.Operation() != protocol.Read:
		return Decision{Action: Ask, Reason: "writes to this source need approval"}
	case mode == protocol.ApproveDeclared && tool.SensitivityLevel == protocol.Sensitive:
		return Decision{Action: Ask, Reason: "the tool is sensitive"}
	case mode == protocol.ApproveDeclared && tool.Operation() != protocol.Read && !tool.SkipApproval:
		return Decision{Action: Ask, Reason: "the tool is not declared as a read"}
	}
	return Decision{Action: Allow}
}

func blockedByRequest(use *Use, level protocol.SensitivityLevel) bool {
	return slices.ContainsFunc(use.Rules, func(r *protocol.ToolRules) bool { return blocks(r, use, level) })
}

func blocks(r *protocol.ToolRules, use *Use, level protocol.SensitivityLevel) bool {
	tool := use.Tool
	named := func(names []string, blocking bool) bool {
		return slices.ContainsFunc(use.Names(true), func(name string) bool {
			ambiguous := name == tool.Name && strings.Contains(name, ".") // it could pass for another source's tool
			return slices.Contains(names, name) && (blocking || !ambiguous)
		})
	}
	return len(r.AllowOnlyAPIGroups) > 0 && !slices.Contains(r.AllowOnlyAPIGroups, tool.Namespace) ||
		len(r.AllowOnlyTools) > 0 && !named(r.AllowOnlyTools, false) ||
		slices.Contains(r.BlockAPIGroups, tool.Namespace) || named(r.BlockTools, true) ||
		restricts(r.BlockOperationTypes, tool) || slices.Contains(r.BlockSensitivityLevels, level)
}

// restricts reports whether a restriction on these operations applies to the tool.
// Whoever restricts writes means destructive ones too.
func restricts(operations []protocol.OperationType, tool *protocol.ToolDefinition) bool {
	operation := tool.Metadata.Operation()
	return slices.Contains(operations, operation) || operation == protocol.Destructive && slices.Contains(operations, protocol.Write)
}
