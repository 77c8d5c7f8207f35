package agent

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"unicode"

	"github.com/fermata/fermata/internal/agent/resource"
	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/model"
	"github.com/fermata/fermata/internal/model/endpoint"
	"github.com/fermata/fermata/internal/text/redact"
	"github.com/fermata/fermata/protocol"
)

const (
	maxDepth        = 8 // agents in a chain of supervisors
	maxSubAgents    = 64
	maxRefs         = 1000 // tools, and MCP servers
	maxTurns        = 1000
	maxTextBytes    = 256 << 10 // of an instruction, a description or metadata, which every process keeps in memory
	maxVersionBytes = 255
)

var frameworks = []string{"langchain", "langgraph", "google_adk"}

func missing(field string) *protocol.Error { return resource.Invalid(field, "required field missing") }

// complete validates a draft and fills in its derived fields. It skips the check of the hierarchy, which needs the
// owner's lock. had lists the agent's previous sub-agents, which are accepted even if they are deleted.
func (s *Service) complete(ctx context.Context, caller protocol.Caller, draft *Draft, had []string) error {
	a := &draft.Agent
	if a.Type == TypeA2A {
		a.Framework = cmp.Or(a.Framework, frameworks[0])
	}
	switch {
	case a.Type == "":
		return missing("type").WithHint("Use config or a2a.")
	case a.Type != TypeConfig && a.Type != TypeA2A:
		return resource.Invalid("type", "must be config or a2a")
	case a.Framework == "":
		return missing("framework").WithHint("Use one of %s.", strings.Join(frameworks, ", "))
	case !slices.Contains(frameworks, a.Framework):
		return resource.Invalid("framework", "must be one of %s", strings.Join(frameworks, ", "))
	case len(a.Instruction) > maxTextBytes:
		return resource.Invalid("instruction", "is longer than %d bytes", maxTextBytes)
	case len(a.Description) > maxTextBytes:
		return resource.Invalid("description", "is longer than %d bytes", maxTextBytes)
	case len(a.Version) > maxVersionBytes:
		return resource.Invalid("version", "is longer than %d bytes", maxVersionBytes)
	case len(a.Metadata) > maxTextBytes:
		return resource.Invalid("metadata", "is longer than %d bytes", maxTextBytes)
	case len(codec.MustMarshal(a.Given)) > maxTextBytes:
		return resource.Invalid("body", "agent_config, tool_configs and a2a_profile are longer than %d bytes", maxTextBytes)
	case draft.Key != nil && strings.ContainsFunc(strings.TrimSpace(*draft.Key), unicode.IsControl):
		return resource.Invalid("agent_config.lm_api_key", "has a line break or another control character in it")
	case a.Timeout < 0:
		return resource.Invalid("timeout", "must be a number of seconds")
	case a.Type == TypeA2A:
		return s.completeRemote(ctx, a)
	case strings.TrimSpace(a.Instruction) == "":
		return missing("instruction")
	case a.MaxTurns < 0 || a.MaxTurns > maxTurns:
		return resource.Invalid("agent_config.max_recursion_limit", "must be from 1 to %d", maxTurns)
	}
	a.URL = ""
	if err := s.checkModel(a.Model); err != nil {
		return err
	}
	if err := s.resolveRefs(ctx, caller, "tools", &a.Tools, s.options.Toolbox.Tool); err != nil {
		return err
	}
	if err := s.resolveRefs(ctx, caller, "mcps", &a.MCPs, s.options.Toolbox.MCP); err != nil {
		return err
	}
	if err := s.resolveAsk(ctx, caller, a); err != nil {
		return err
	}
	return s.resolveAgents(ctx, caller, a, had)
}

func (s *Service) completeRemote(ctx context.Context, a *Agent) error {
	switch {
	case a.URL == "":
		return missing("a2a_profile.url")
	case len(a.Tools)+len(a.MCPs)+len(a.Agents) > 0:
		return resource.Invalid("type", "an a2a agent takes no tools, mcps or agents").WithHint("Make it a sub-agent of a config agent that has them.")
	}
	a.Model, a.Ask = Model{}, nil
	return s.options.Remotes.Describe(ctx, a)
}

// ModelNamed returns a model with its provider in the usual spelling. Its error is about the provider.
func ModelNamed(provider, name string) (Model, error) {
	provider, err := model.Provider(provider)
	return Model{Provider: provider, Name: strings.TrimSpace(name)}, err
}

func (s *Service) checkModel(m Model) error {
	const tuning = "agent_config.lm_hyperparameters."
	switch {
	case m.Temperature != nil && (*m.Temperature < 0 || *m.Temperature > 2):
		return resource.Invalid(tuning+"temperature", "must be from 0 to 2")
	case m.TopP != nil && (*m.TopP < 0 || *m.TopP > 1):
		return resource.Invalid(tuning+"top_p", "must be from 0 to 1")
	case m.MaxTokens < 0:
		return resource.Invalid(tuning+"max_tokens", "must be 1 or more")
	case m.BaseURL == "":
		return nil
	}
	const field = "agent_config.lm_base_url"
	base, err := endpoint.ParseBaseURL(m.BaseURL)
	switch {
	case err != nil:
		return resource.Invalid(field, "must be an http or https URL")
	case base.User != nil || len(redact.InURL(m.BaseURL)) > 0:
		return resource.Invalid(field, "must hold no credential, since it is stored as it is").WithHint("Put the key in lm_api_key.")
	}
	if refusal := protocol.AsError(s.options.CheckURL(base), protocol.CodeForbidden); refusal != nil {
		return resource.Invalid(field, "%s", refusal.Message).WithHint("%s", refusal.Hint)
	}
	return nil
}

// checkHierarchy refuses an agent that would close a cycle, or make a chain too long.
func (s *Service) checkHierarchy(ctx context.Context, changed *Agent) error {
	live, err := s.agents.List(ctx, changed.Owner)
	if err != nil {
		return err
	}
	byID := map[string]*Agent{}
	for _, a := range append(live, changed) {
		byID[a.ID] = a
	}
	heights := map[string]int{}
	var measure func(a *Agent, above []string) error
	measure = func(a *Agent, above []string) error {
		if at := slices.Index(above, a.Name); at >= 0 {
			return resource.Invalid("agents", "would form a cycle: %s", strings.Join(append(above[at:], a.Name), " -> ")).
				WithHint("Take one of them out of its supervisor's agents.")
		}
		for _, id := range a.Agents {
			if sub := byID[id]; sub != nil && heights[id] == 0 {
				if err := measure(sub, append(above, a.Name)); err != nil {
					return err
				}
			}
		}
		heights[a.ID] = 1
		for _, id := range a.Agents {
			heights[a.ID] = max(heights[a.ID], heights[id]+1)
		}
		if heights[a.ID] > maxDepth {
			return resource.Invalid("agents", "would put %q at the top of more than %d levels", a.Name, maxDepth).WithHint("Flatten the hierarchy.")
		}
		return nil
	}
	for _, a := range append([]*Agent{changed}, live...) {
		if err := measure(byID[a.ID], nil); err != nil {
			return err
		}
	}
	return nil
}
