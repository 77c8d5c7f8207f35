package agents

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/fermata/fermata/internal/agent"
	"github.com/fermata/fermata/internal/agent/resource"
	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/model"
)

// An agentBody defines an agent.
type agentBody struct {
	metaFields
	Name        string          `json:"name"`
	Type        string          `json:"type"`
	Framework   string          `json:"framework"`
	Version     string          `json:"version"`
	Description string          `json:"description"`
	Instruction string          `json:"instruction"`
	Metadata    json.RawMessage `json:"metadata"`
	Timeout     int64           `json:"timeout"`

	Tools       []agentRef `json:"tools"`
	MCPs        []agentRef `json:"mcps"`
	Agents      []agentRef `json:"agents"`
	ToolConfigs map[string]struct {
		HITL *struct {
			TimeoutSeconds float64 `json:"timeout_seconds"`
		} `json:"hitl"`
	} `json:"tool_configs"`
	MCPConfigs unread `json:"mcp_configs" unsupported:"To give the agent only some of a server's tools, name those in tools."`

	LanguageModelID string `json:"language_model_id"`
	Provider        string `json:"provider"`
	ModelName       string `json:"model_name"`
	Config          struct {
		Provider string          `json:"lm_provider"`
		Name     string          `json:"lm_name"`
		BaseURL  string          `json:"lm_base_url"`
		Key      *string         `json:"lm_api_key"`
		Tuning   hyperparameters `json:"lm_hyperparameters"`
		MaxTurns int             `json:"max_recursion_limit"`
		HITL     bool            `json:"hitl_enabled"`
		// These are rejected, since ignoring them would store a key unencrypted, or send a model data meant to be kept from it.
		Embedded    unread `json:"language_model" unsupported:"Use lm_provider, lm_name, lm_base_url and lm_api_key."`
		Credentials unread `json:"lm_credentials" unsupported:"Use lm_api_key."`
		Fallbacks   unread `json:"fallback_models" unsupported:"An agent has one model."`
		Guardrails  unread `json:"guardrails" unsupported:"Use the server's policy, or check the input before you send it."`
		PII         unread `json:"enable_pii" unsupported:"Mask the input before you send it."`
	} `json:"agent_config"`

	Profile struct {
		URL        string `json:"url"`
		PublicCard bool   `json:"public_card"`
	} `json:"a2a_profile"`
}

// An agentRef is an id, given as a string or as an object with an "id", which is how replies show it.
type agentRef string

func (r *agentRef) UnmarshalJSON(data []byte) error {
	value := gjson.ParseBytes(data)
	if value.IsObject() {
		value = value.Get("id")
	}
	return codec.Unmarshal([]byte(value.Raw), (*string)(r))
}

// readDraft reads an agent's definition from the request. Omitted fields keep their values from old, which may be nil.
func (a agentRoutes) readDraft(r request, old *agent.Agent) (draft agent.Draft, err error) {
	given, err := r.fields()
	if err != nil {
		return draft, err
	}
	var kept object
	var stored agent.Model
	if old != nil {
		kept, stored = a.show(old), a.modelOf(old)
		kept["agents"] = old.Agents // including deleted sub-agents, which may be restored
	}
	var body agentBody
	data, err := r.decodeOver(kept, given, &body)
	if err != nil {
		return draft, err
	}
	if body.Metadata = nilIfNull(body.Metadata); body.Metadata != nil && !gjson.ParseBytes(body.Metadata).IsObject() {
		return draft, resource.Invalid("metadata", "must be an object")
	}
	toRef := func(id agentRef) agent.Ref { return agent.Ref{ID: string(id)} }
	config := body.Config
	draft = agent.Draft{Key: config.Key, Agent: agent.Agent{
		Meta: resource.Meta{Name: body.Name}, Type: body.Type, Framework: body.Framework, Version: body.Version,
		Description: body.Description, Instruction: body.Instruction, Metadata: body.Metadata,
		Tools: each(body.Tools, toRef), MCPs: each(body.MCPs, toRef), Agents: each(body.Agents, func(id agentRef) string { return string(id) }),
		Ask: map[string]int64{}, MaxTurns: config.MaxTurns, Timeout: body.Timeout, URL: strings.TrimSpace(body.Profile.URL),
		PublicCard: body.Profile.PublicCard,
	}}
	for _, id := range slices.Sorted(maps.Keys(body.ToolConfigs)) {
		if hitl := body.ToolConfigs[id].HITL; hitl != nil && config.HITL {
			draft.Ask[id] = int64(min(max(hitl.TimeoutSeconds, 0), 1<<32) + 0.999)
		} else if hitl != nil {
			*r.ignored = append(*r.ignored, "tool_configs."+id+".hitl")
		}
	}
	if body.Type == agent.TypeA2A {
		draft.Key = nil
	} else if draft.Model, err = a.chooseModel(&body, stored); err != nil {
		return draft, err
	}
	if old != nil && old.Model.Name == "" && draft.Model == a.chat && !body.hasOwnAccount() {
		draft.Model = agent.Model{} // keep using the server's default, even if that changes
	}
	draft.Model.BaseURL = strings.TrimSpace(config.BaseURL)
	if config.Tuning.Seed != nil && !model.TakesSeed(cmp.Or(draft.Model.Provider, a.chat.Provider)) {
		*r.ignored = append(*r.ignored, tuningField+"seed")
	}
	draft.Given = agentEcho(gjson.ParseBytes(data))
	err = config.Tuning.applyTo(&draft.Model)
	return draft, err
}

func (b *agentBody) hasOwnAccount() bool {
	return b.Config.BaseURL != "" || b.Config.Key != nil && *b.Config.Key != ""
}

// chooseModel reads the three ways to name a model. A reply includes two of them, so if they disagree when a client sends
// the agent back, the one that differs from the stored model wins.
func (a agentRoutes) chooseModel(body *agentBody, stored agent.Model) (agent.Model, error) {
	var named []agent.Model
	if at := slices.IndexFunc(a.models, func(m agent.Model) bool { return strings.EqualFold(body.LanguageModelID, modelID(m)) }); at >= 0 {
		named = append(named, a.models[at])
	} else if body.LanguageModelID != "" {
		return agent.Model{}, resource.Invalid("language_model_id", "is not one of those in /language-models")
	}
	for _, way := range []struct{ provider, name, providerField, nameField string }{
		{body.Provider, body.ModelName, "provider", "model_name"},
		{body.Config.Provider, body.Config.Name, "agent_config.lm_provider", "agent_config.lm_name"},
	} {
		choice, err := agent.ModelNamed(way.provider, way.name)
		switch {
		case err != nil:
			return agent.Model{}, resource.Invalid(way.providerField, "%v", err)
		case choice.Name == "" && way.provider != "":
			return agent.Model{}, resource.Invalid(way.nameField, "required field missing")
		case choice.Name != "" && !slices.Contains(named, choice):
			named = append(named, choice)
		}
	}
	if len(named) > 1 {
		named = slices.DeleteFunc(named, func(m agent.Model) bool { return m.Provider == stored.Provider && m.Name == stored.Name })
	}
	if len(named) > 1 {
		return agent.Model{}, resource.Invalid("agent_config", "the model is named in several ways, which differ").
			WithHint("Give one of language_model_id, provider with model_name, or agent_config.lm_provider with lm_name.")
	}
	if named == nil && body.hasOwnAccount() {
		return agent.Model{}, resource.Invalid("agent_config.lm_name", "required field missing")
	}
	return cmp.Or(named...), nil
}

// agentEcho returns the free-form objects of a definition, without the model and API key, to be repeated in replies.
func agentEcho(body gjson.Result) map[string]json.RawMessage {
	config := object{}
	for name, value := range body.Get("agent_config").Map() {
		if !slices.Contains([]string{"lm_provider", "lm_name", "lm_api_key"}, name) {
			config[name] = json.RawMessage(value.Raw)
		}
	}
	echo := map[string]json.RawMessage{"agent_config": codec.MustMarshal(config)}
	for _, name := range []string{"tool_configs", "a2a_profile"} {
		if value := body.Get(name); value.IsObject() {
			echo[name] = json.RawMessage(value.Raw)
		}
	}
	return echo
}
