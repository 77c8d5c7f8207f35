package policy

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/protocol"
)

// A Config is the operator's policy. The zero value leaves each source's approval mode in charge.
type Config struct {
	// Tried in order; the first whose keys all match decides. A list matches if any item does.
	// If no rule matches, the source's approval mode decides.
	Rules []Rule `key:"rules"`
	// Patterns of tools whose results are sensitive, besides those that say so. Once a script has
	// had such a result, its calls to other sources ask first.
	Sensitive []string `key:"sensitive"`
	// Lets the sensitive data of one source go to another unasked.
	Trust []Trust `key:"trust"`
}

// A Rule matches a call if all its fields do. A list matches if it is empty or any item does.
// Its JSON is part of the digest that paused executions store, so a new field needs omitempty.
type Rule struct {
	// What happens to the call. `allow` overrides the approval mode and the tool's own metadata.
	Action Action `key:"action,required" oneof:"allow ask block"`
	// Patterns of sources.
	Source []string `key:"source,nonempty"`
	// Patterns of `refund`, in any source, or `shop.refund`. `ask` and `block` match aliases too.
	// `allow` does not, since an alias can pass to another tool, and reads a dot only as `source.tool`.
	Tool []string `key:"tool,nonempty"`
	// In `ask` and `block`, `write` covers `destructive` too.
	Operation []protocol.OperationType `key:"operation,nonempty" oneof:"read write destructive"`
	// The tool's sensitivity level.
	Sensitivity []protocol.SensitivityLevel `key:"sensitivity,nonempty" oneof:"public internal sensitive"`
	// Patterns of users.
	Caller []string `key:"caller,nonempty"`
	// A condition over `args`, `tool` and `user`, such as `args.amount > 100`.
	When string `key:"when" as:"condition"`
	// Shown to the person who is asked, or in the script's `BLOCKED` error.
	Reason string `key:"reason"`
}

// A Trust lets sensitive data of one source go to another unasked.
type Trust struct {
	// The source that the data came from.
	From string `key:"from,required"`
	// The source that may get it.
	To string `key:"to,required"`
}

type rule struct {
	Rule
	source, tool, caller patterns
	condition            *condition
}

// Compile checks a policy.
func Compile(config Config) (*Policy, error) { return CompileWith(config, nil, "") }

// CompileWith also records the settings that decide when no rule does: modes for each configured
// source, and registered for the others. They are only compared; see [Policy.Terms].
func CompileWith(config Config, modes map[string]string, registered string) (*Policy, error) {
	// Make empty lists nil, so that they have the same digest as absent ones.
	config.Rules, config.Trust = append([]Rule(nil), config.Rules...), append([]Trust(nil), config.Trust...)
	p := &Policy{sensitive: compilePatterns(config.Sensitive), trust: config.Trust, modes: modes}
	if len(config.Rules)+len(config.Sensitive)+len(config.Trust)+len(modes)+len(registered) > 0 {
		digest := sha256.Sum256(append(codec.MustMarshal([]any{config.Rules, config.Sensitive, config.Trust}), registered...))
		p.digest = hex.EncodeToString(digest[:16])
	}
	for i, given := range config.Rules {
		r, err := compileRule(given, i+1)
		if err != nil {
			return nil, fmt.Errorf("policy rule %d: %w", i+1, err)
		}
		p.rules = append(p.rules, r)
		if r.Action != Allow {
			p.restrictions = append(p.restrictions, restrictions(fmt.Sprint("policy rule ", i+1), r.Source, r.Tool)...)
		}
	}
	p.restrictions = append(p.restrictions, restrictions("policy sensitive", nil, config.Sensitive)...)
	for i, pair := range config.Trust {
		if pair.From == "" || pair.To == "" {
			return nil, fmt.Errorf("policy trust %d: name a source in both from and to", i+1)
		}
	}
	return p, nil
}

// CheckCondition checks a rule's When. The error's text is meant to follow the config key's name.
func CheckCondition(when string) error {
	if _, err := compileCondition(when); err != nil {
		return fmt.Errorf("is not valid: %s", strings.TrimPrefix(err.Error(), "when: "))
	}
	return nil
}

// Terms returns what two processes must share to judge the same calls alike.
// The digest is empty if nothing at all was configured.
func (p *Policy) Terms() (digest string, modes map[string]string) { return p.digest, p.modes }

func compileRule(given Rule, number int) (r rule, err error) {
	r = rule{Rule: given, source: compilePatterns(given.Source), tool: compilePatterns(given.Tool), caller: compilePatterns(given.Caller)}
	if actions := []Action{Allow, Ask, Block}; !slices.Contains(actions, r.Action) {
		return r, fmt.Errorf("action is %q, but must be one of %q", r.Action, actions)
	}
	for _, operation := range r.Operation {
		if err := operation.Validate(); err != nil {
			return r, err
		}
	}
	for _, level := range r.Sensitivity {
		if err := level.Validate(); err != nil {
			return r, err
		}
	}
	if r.Reason == "" {
		r.Reason = strings.TrimSuffix(fmt.Sprintf("policy rule %d: %s", number, r.When), ": ")
	}
	if r.When != "" {
		r.condition, err = compileCondition(r.When)
	}
	return r, err
}

// covers reports whether the rule matches the use, ignoring its condition.
func (r *rule) covers(use *Use, level protocol.SensitivityLevel) bool {
	tool, restricting := use.Tool, r.Action != Allow
	return r.source.match(tool.Namespace) &&
		(len(r.Operation) == 0 || slices.Contains(r.Operation, tool.Metadata.Operation()) || restricting && restricts(r.Operation, tool)) &&
		(len(r.Sensitivity) == 0 || slices.Contains(r.Sensitivity, level)) &&
		r.caller.match(use.Caller.User) && r.tool.matchTool(use, restricting)
}
