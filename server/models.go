package server

import (
	"maps"
	"slices"

	"github.com/fermata/fermata/internal/agent"
	"github.com/fermata/fermata/internal/engine"
	"github.com/fermata/fermata/internal/model"
	"github.com/fermata/fermata/protocol"
)

// scriptModels returns the models that answer atp.llm and atp.embedding.
func scriptModels(m *model.Router) map[protocol.CallbackType]engine.Model {
	all := map[protocol.CallbackType]engine.Model{}
	if m.Chat != nil {
		all[protocol.CallbackLLM] = engine.Model{Destination: m.Chat.String(), Answer: m.AnswerLLM}
	}
	if m.Embedding != nil {
		all[protocol.CallbackEmbedding] = engine.Model{Destination: m.Embedding.String(), Answer: m.AnswerEmbedding}
	}
	return all
}

// agentModel connects to the model that a hosted agent names.
func (p *process) agentModel(m agent.Model, key string) (*model.Client, error) {
	choice := ModelEndpoint{Provider: m.Provider, Model: m.Name, BaseURL: m.BaseURL, APIKey: key}
	if chat := chatModel(p.config.Model); choice == (ModelEndpoint{Provider: chat.Provider, Model: chat.Name}) {
		choice = ModelEndpoint{} // the server's own model, with its configured URL and key
	}
	return p.models.For(choice)
}

func chatModel(m Model) agent.Model {
	chat, _ := agent.ModelNamed(m.Chat.Provider, m.Chat.Model) // the router has checked it
	return chat
}

// offeredModels lists the chat model, if it has a name, and then the models of each account, each once.
func offeredModels(m Model) (models []agent.Model) {
	add := func(one agent.Model) {
		if one.Name != "" && !slices.Contains(models, one) {
			models = append(models, one)
		}
	}
	add(chatModel(m))
	for _, provider := range slices.Sorted(maps.Keys(m.Providers)) {
		for _, name := range m.Providers[provider].Models {
			one, _ := agent.ModelNamed(provider, name) // the router has checked it
			add(one)
		}
	}
	return models
}
