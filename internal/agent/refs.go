package agent

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/fermata/fermata/internal/agent/resource"
	"github.com/fermata/fermata/protocol"
)

// A resolver is a method of a [Toolbox].
type resolver func(context.Context, protocol.Caller, string) (Ref, error)

// resolveRefs replaces ids with what they stand for, each once.
func (s *Service) resolveRefs(ctx context.Context, caller protocol.Caller, field string, refs *[]Ref, resolve resolver) error {
	if len(*refs) > maxRefs {
		return resource.Invalid(field, "has more than %d ids", maxRefs).WithHint(`Name a whole source, as "shop.*".`)
	}
	var resolved []Ref
	for _, given := range *refs {
		ref, err := resolve(ctx, caller, given.ID)
		if err != nil {
			return unknownID(field, err)
		}
		if ref.source() == s.sourceName() {
			return resource.Invalid(field, "%s is an agent", ref.Pattern).WithHint("Put its id in agents.")
		}
		if !slices.Contains(resolved, ref) {
			resolved = append(resolved, ref)
		}
	}
	*refs = resolved
	return nil
}

// resolveAsk normalises the keys of a.Ask, so that a tool needs approval however the key names it, and even if the agent
// has the tool only as part of a whole source. Call it after resolveRefs.
func (s *Service) resolveAsk(ctx context.Context, caller protocol.Caller, a *Agent) error {
	const field = "tool_configs"
	if len(a.Ask) > maxRefs {
		return resource.Invalid(field, "has more than %d ids", maxRefs)
	}
	ask, own := map[string]int64{}, slices.Concat(a.Tools, a.MCPs)
	for _, id := range slices.Sorted(maps.Keys(a.Ask)) {
		seconds := a.Ask[id]
		ref, err := s.toolOrMCP(ctx, caller, id)
		switch at := slices.IndexFunc(own, func(r Ref) bool { return r.Pattern == ref.Pattern }); {
		case protocol.CodeOf(err) == protocol.CodeNotFound && uuid.Validate(id) == nil:
			// Keep an unknown UUID: it is a sub-agent, or a tool that may come back. An unknown name is more likely a typo.
			ask[uuid.MustParse(id).String()] = seconds
		case err != nil:
			return unknownID(field, err)
		case at >= 0:
			ask[own[at].ID] = seconds
		default:
			ask[ref.Pattern] = seconds
		}
	}
	a.Ask = ask
	return nil
}

func (s *Service) toolOrMCP(ctx context.Context, caller protocol.Caller, id string) (Ref, error) {
	if ref, err := s.options.Toolbox.Tool(ctx, caller, id); err == nil {
		return ref, nil
	}
	return s.options.Toolbox.MCP(ctx, caller, id)
}

// asks converts a.Ask to timeouts in milliseconds, by pattern. now maps the ids of a's Tools, MCPs and Agents to current patterns.
func (s *Service) asks(ctx context.Context, caller protocol.Caller, a *Agent, now map[string]string) map[string]int64 {
	renamed := map[string]string{}
	for _, ref := range slices.Concat(a.Tools, a.MCPs) {
		if pattern, ok := now[ref.ID]; ok {
			renamed[ref.source()] = Ref{Pattern: pattern}.source()
		}
	}
	ms := map[string]int64{}
	for key, seconds := range a.Ask {
		pattern := now[key]
		if from, name, isPattern := strings.Cut(key, "."); isPattern {
			pattern = cmp.Or(renamed[from], from) + "." + name
		} else if pattern == "" {
			ref, _ := s.toolOrMCP(ctx, caller, key) // a tool that is still missing cannot be called anyway
			pattern = ref.Pattern
		}
		if pattern != "" {
			ms[pattern] = min(seconds, 1<<32) * 1000
		}
	}
	return ms
}

func (r Ref) source() string {
	source, _, _ := strings.Cut(r.Pattern, ".")
	return source
}

func (s *Service) resolveAgents(ctx context.Context, caller protocol.Caller, a *Agent, had []string) error {
	if len(a.Agents) > maxSubAgents {
		return resource.Invalid("agents", "has more than %d ids", maxSubAgents)
	}
	var ids []string
	for _, given := range a.Agents {
		id, err := resource.ParseID("agents", given)
		if err != nil {
			return err
		}
		if _, err := s.Get(ctx, caller, id); err != nil && !slices.Contains(had, id) {
			return unknownID("agents", err)
		}
		if !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
	}
	a.Agents = ids
	return nil
}

// unknownID reports a bad id as an error in field. The server's own errors pass through.
func unknownID(field string, err error) error {
	if cause := protocol.AsError(err, protocol.CodeInternal); cause.Code == protocol.CodeNotFound || cause.Code == protocol.CodeInvalidParams {
		return resource.Invalid(field, "%s", cause.Message).WithHint("%s", cause.Hint)
	}
	return err
}
