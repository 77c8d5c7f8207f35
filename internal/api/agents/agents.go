package agents

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/google/uuid"
	"github.com/tidwall/gjson"

	"github.com/fermata/fermata/internal/agent"
	"github.com/fermata/fermata/internal/codec"
)

// agentRoutes are those under /agents/.
type agentRoutes struct {
	service *agent.Service
	chat    agent.Model   // the server's default model, if it has one
	models  []agent.Model // that the server offers
}

// MountAgents adds the routes of hosted agents. models are those that the server offers,
// and chat is that of an agent that names none.
func (rt *Router) MountAgents(service *agent.Service, chat agent.Model, models []agent.Model) {
	a := agentRoutes{service, chat, models}
	rt.handle("GET /language-models", toRead, a.listModels)
	rt.handle("GET /agents", toRead, a.list)
	rt.handle("POST /agents", toChange, a.create)
	rt.handle("GET /agents/{id}", toRead, replyByID("Agent retrieved successfully", service.Get, a.show))
	rt.handle("PUT /agents/{id}", toChange, a.update)
	rt.handle("PATCH /agents/{id}", toChange, a.update)
	rt.handle("DELETE /agents/{id}", toChange, replyByID("Agent deleted successfully", service.Delete, a.show))
	rt.handle("POST /agents/{id}/restore", toChange, replyByID("Agent restored successfully", service.Restore, a.show))
	rt.handle("POST /agents/{id}/run", toRun, a.run)
	rt.handle("GET /agents/{id}/runs", toFollow, a.listRuns)
	rt.handle("GET /agents/{id}/runs/{run_id}", toFollow, a.getRun)
	rt.handle("GET /agents/{id}/runs/{run_id}/stream", toFollow, a.followRun)
	rt.handle("POST /agents/{id}/runs/{run_id}/cancel", toRun, a.cancelRun)
	rt.handle("GET /agents/hitl/pending", toFollow, a.listPending)
	rt.handle("POST /agents/hitl/decision", toFollow, a.decide)
}

func modelID(m agent.Model) string {
	return uuid.NewSHA1(uuid.NameSpaceURL, []byte("fermata:model:"+m.Provider+"/"+m.Name)).String()
}

func (a agentRoutes) listModels(r request) error {
	return replyList(r, "Language models retrieved successfully", a.models, func(m agent.Model) object {
		return object{"id": modelID(m), "name": m.Name, "provider": m.Provider, "supports_streaming": true}
	})
}

func (a agentRoutes) list(r request) error {
	all, err := a.service.List(r.Context(), r.caller)
	if err != nil {
		return err
	}
	query := r.URL.Query()
	all = slices.DeleteFunc(all, func(one *agent.Agent) bool { return !agentMatches(one, query) })
	return replyList(r, "Agents retrieved successfully", all, agentSummary)
}

func agentMatches(a *agent.Agent, query url.Values) bool {
	exact := map[string]string{"agent_type": a.Type, "framework": a.Framework, "version": a.Version}
	for name, values := range query {
		has, filters := exact[name]
		if key, inMetadata := strings.CutPrefix(name, "metadata."); inMetadata {
			has, filters = gjson.GetBytes(a.Metadata, gjson.Escape(key)).String(), true
		}
		if filters && values[0] != "" && !slices.Contains(values, has) {
			return false
		}
	}
	return strings.Contains(strings.ToLower(a.Name), strings.ToLower(query.Get("name")))
}

func (a agentRoutes) create(r request) error {
	draft, err := a.readDraft(r, nil)
	if err != nil {
		return err
	}
	created, err := a.service.Create(r.Context(), r.caller, draft)
	if err != nil {
		return err
	}
	return r.reply(http.StatusCreated, "Agent created successfully", object{"id": created.ID})
}

// update treats PUT like PATCH, since the platform's SDK omits from a PUT the fields that it does not know.
func (a agentRoutes) update(r request) error {
	old, err := a.service.Get(r.Context(), r.caller, r.id())
	if err != nil {
		return err
	}
	draft, err := a.readDraft(r, old)
	if err != nil {
		return err
	}
	replaced, err := a.service.Replace(r.Context(), r.caller, old, draft)
	if err != nil {
		return err
	}
	return r.reply(http.StatusOK, "Agent updated successfully", a.show(replaced))
}

func agentSummary(a *agent.Agent) object {
	return object{
		"id": a.ID, "name": a.Name, "type": a.Type, "framework": a.Framework, "version": nullIfZero(a.Version),
		"description": nullIfZero(a.Description), "metadata": json.RawMessage(cmp.Or(string(a.Metadata), "{}")),
		"created_at": a.CreatedAt, "updated_at": a.UpdatedAt, "deleted_at": nullIfZero(a.DeletedAt),
	}
}

// show returns an agent in a form that can be sent back as it is.
func (a agentRoutes) show(one *agent.Agent) object {
	showRef := func(ref agent.Ref) object {
		return object{"id": ref.ID, "name": ref.Name, "description": ref.Description}
	}
	shown, model := agentSummary(one), a.modelOf(one)
	maps.Copy(shown, object{
		"instruction": nullIfZero(one.Instruction), "account_id": one.Owner,
		"tools": each(one.Tools, showRef), "mcps": each(one.MCPs, showRef), "agents": each(a.service.SubAgents(one), agentSummary),
		"provider": nullIfZero(model.Provider), "model_name": nullIfZero(model.Name),
		"language_model_id": nil, "a2a_profile": nil, "tool_configs": object{}, "agent_config": object{},
	})
	for name, value := range one.Given {
		shown[name] = value
	}
	if model.Name != "" { // the platform's SDK reads the model here; if absent, its next PUT sets its own default
		named := object{"lm_provider": model.Provider, "lm_name": model.Name}
		shown["agent_config"] = merge(one.Given["agent_config"], codec.MustMarshal(named), 1)
	}
	if one.Timeout > 0 {
		shown["timeout"] = one.Timeout
	}
	return shown
}

// modelOf returns the model that an agent runs on now.
func (a agentRoutes) modelOf(one *agent.Agent) agent.Model {
	if one.Type == agent.TypeConfig && one.Model.Name == "" && a.chat.Name != "" {
		return a.chat
	}
	return one.Model
}

func nullIfZero[T comparable](value T) *T {
	if value == *new(T) {
		return nil
	}
	return &value
}
