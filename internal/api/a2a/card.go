package a2a

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2acompat/a2av0"
	"github.com/a2aproject/a2a-go/v2/a2asrv"

	"github.com/fermata/fermata/internal/agent"
	"github.com/fermata/fermata/internal/api/httpapi"
	"github.com/fermata/fermata/internal/model"
)

func asksForCard(r *http.Request) bool {
	rest := r.PathValue("rest")
	return r.Method == http.MethodGet && (rest == ".well-known/agent-card.json" || rest == ".well-known/agent.json") // pre-0.3 path
}

// withPublicCards serves the cards that are published, to anyone, and leaves all else to next.
func (o *Options) withPublicCards(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if a := o.Agents.Published(strings.ToLower(r.PathValue("agent"))); a != nil && asksForCard(r) {
			writeCard(w, r, cardOf(a, o.BaseURL(r), nil))
		} else {
			next.ServeHTTP(w, r)
		}
	}
}

// writeCard sends a card, with the 0.3 fields unless the client asks for version 1. The SDK's own handler would allow any origin.
func writeCard(w http.ResponseWriter, r *http.Request, card *a2a.AgentCard) {
	w.Header().Add("Vary", a2a.SvcParamVersion)
	if majorVersion(r) == "1" {
		writeJSON(w, http.StatusOK, card)
		return
	}
	text, _ := a2av0.NewStaticAgentCardProducer(card).(a2asrv.AgentCardJSONProducer).CardJSON(r.Context()) // never fails
	httpapi.WriteJSON(w, http.StatusOK, text)
}

func skill(tag, id, name, description string) a2a.AgentSkill {
	return a2a.AgentSkill{ID: id, Name: name, Description: cmp.Or(description, name), Tags: []string{tag}}
}

// skills lists the agent's tools and sub-agents. They appear only on the card that its owner sees.
func (h *handler) skills() (skills []a2a.AgentSkill) {
	for _, tool := range slices.Concat(h.agent.Tools, h.agent.MCPs) {
		skills = append(skills, skill("tool", tool.ID, tool.Name, tool.Description))
	}
	for _, sub := range h.Agents.SubAgents(h.agent) {
		skills = append(skills, skill("agent", sub.ID, sub.Name, sub.Description))
	}
	return skills
}

// cardOf shows what an agent can do, but not its instruction or its model.
func cardOf(a *agent.Agent, baseURL string, skills []a2a.AgentSkill) *a2a.AgentCard {
	skills = slices.Insert(skills, 0, skill("agent", a.ID, a.Name, a.Description))
	var interfaces []*a2a.AgentInterface
	for _, version := range []a2a.ProtocolVersion{a2a.Version, a2av0.Version} {
		for _, binding := range []a2a.TransportProtocol{a2a.TransportProtocolJSONRPC, a2a.TransportProtocolHTTPJSON} {
			interfaces = append(interfaces, &a2a.AgentInterface{URL: baseURL + root + a.ID, ProtocolBinding: binding, ProtocolVersion: version})
		}
	}
	return &a2a.AgentCard{
		Name: a.Name, Description: skills[0].Description, Version: cmp.Or(a.Version, "1.0"), Skills: skills,
		SupportedInterfaces: interfaces,
		Capabilities:        a2a.AgentCapabilities{Streaming: true},
		DefaultInputModes:   append([]string{"text/plain", "application/json"}, model.MediaTypes...),
		DefaultOutputModes:  []string{"text/plain"},
		SecuritySchemes: a2a.NamedSecuritySchemes{
			"bearer": a2a.HTTPAuthSecurityScheme{Scheme: "Bearer", Description: "A Fermata API key or token"},
			"apiKey": a2a.APIKeySecurityScheme{Location: a2a.APIKeySecuritySchemeLocationHeader, Name: "X-API-Key"},
		},
		SecurityRequirements: a2a.SecurityRequirementsOptions{{"bearer": {}}, {"apiKey": {}}},
	}
}
