package model

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/fermata/fermata/internal/model/endpoint"
	"github.com/fermata/fermata/internal/outbound"
	"github.com/fermata/fermata/protocol"
)

// Config names the models that the server itself calls.
type Config struct {
	// Answers `atp.embedding` for clients that do not, and makes a search for tools weigh meaning as well as words.
	Embedding Endpoint `key:"embedding"`
	// Answers `atp.llm` for clients that do not.
	Chat Endpoint `key:"chat"`
	// The server's accounts with vendors, by provider.
	Providers map[string]Account `key:"providers"`
	// SearchByWords turns off embeddings in tool search, so a short-lived process need not embed every tool. Scripts keep them.
	SearchByWords bool
}

// An Endpoint is one model.
type Endpoint struct {
	// Such as `http://127.0.0.1:11434/v1` for Ollama. Default: the account's, or else the vendor's own.
	BaseURL string `key:"baseUrl"`
	// The key to send. Default: the account's, unless `baseUrl` is set here.
	APIKey string `key:"apiKey"`
	// The vendor's name for the model.
	Model string `key:"model,required"`
	// `openai` (or any API like it), `anthropic` or `claude`, `google` or `gemini`, `deepseek`, or `openrouter`.
	// Anthropic and DeepSeek have no embeddings. Default: `openai`.
	Provider string `key:"provider" as:"provider"`
}

// An Account is the server's account with a vendor.
type Account struct {
	// The address of a gateway. Default: the vendor's own.
	BaseURL string `key:"baseUrl"`
	// The account's key, which is sent to no other address.
	APIKey string `key:"apiKey"`
	// The models that `GET /language-models` lists. A hosted agent may name any other.
	Models []string `key:"models"`
}

// A Router picks the model, address and key for a request. It is safe for concurrent use.
type Router struct {
	Chat, Embedding   *Client            // nil unless the config names one
	accounts          map[string]Account // by [Provider]
	outbound, guarded *outbound.Client
}

// NewRouter checks the config. Its URLs are reached with client, and those of callers with guarded.
func NewRouter(config Config, client, guarded *outbound.Client) (_ *Router, err error) {
	r := &Router{accounts: map[string]Account{}, outbound: client, guarded: guarded}
	for _, name := range slices.Sorted(maps.Keys(config.Providers)) {
		if err := r.addAccount(name, config.Providers[name]); err != nil {
			return nil, fmt.Errorf("model.providers.%s: %w", name, err)
		}
	}
	if r.Chat, err = r.open(config.Chat); err != nil {
		return nil, fmt.Errorf("model.chat: %w", err)
	}
	if r.Embedding, err = r.open(config.Embedding); r.Embedding != nil {
		err = r.Embedding.CheckEmbeds()
	}
	if err != nil {
		return nil, fmt.Errorf("model.embedding: %w", err)
	}
	if r.Chat != nil { // model.chat is also its provider's account, unless one is configured
		_ = r.addAccount(config.Chat.Provider, Account{BaseURL: config.Chat.BaseURL, APIKey: config.Chat.APIKey})
	}
	return r, nil
}

func (r *Router) addAccount(name string, account Account) error {
	provider, err := Provider(name)
	if err != nil {
		return err
	}
	if _, taken := r.accounts[provider]; taken {
		return fmt.Errorf("another entry is for %s too", provider)
	}
	if account.BaseURL != "" {
		_, err = endpoint.ParseBaseURL(account.BaseURL)
	}
	r.accounts[provider] = account
	return err
}

// open returns nil for the zero endpoint. An account's key goes only to that account's URL.
func (r *Router) open(e Endpoint) (*Client, error) {
	if e == (Endpoint{}) {
		return nil, nil
	}
	if provider, err := Provider(e.Provider); err == nil && e.BaseURL == "" {
		account := r.accounts[provider]
		e.BaseURL, e.APIKey = account.BaseURL, cmp.Or(e.APIKey, account.APIKey)
	}
	return e.client(r.outbound)
}

func (e Endpoint) client(via *outbound.Client) (*Client, error) {
	return New(Options{Provider: e.Provider, Model: e.Model, BaseURL: e.BaseURL, APIKey: e.APIKey, HTTP: via.HTTP()})
}

// For returns the model that a caller chose, or model.chat if it chose nothing. It sends nothing.
// A URL of the caller's is reached through the address guard, and gets no key but the caller's.
func (r *Router) For(choice Endpoint) (client *Client, err error) {
	provider, err := Provider(choice.Provider)
	_, hasAccount := r.accounts[provider]
	switch {
	case err != nil:
	case choice == Endpoint{} && r.Chat != nil:
		client = r.Chat
	case choice.BaseURL != "":
		client, err = choice.client(r.guarded)
	case choice == Endpoint{}:
		err = protocol.Errorf(protocol.CodeServiceNotProvided, "no model is named, and the server has none").
			WithHint("Name one, or set model.chat in the server's config.")
	case choice.APIKey == "" && !hasAccount:
		err = protocol.Errorf(protocol.CodeServiceNotProvided, "the server has no account with %s", provider).
			WithHint("Give an API key, or set model.providers.%s in the server's config.", provider)
	default:
		client, err = r.open(choice)
	}
	if err != nil {
		return nil, protocol.AsError(err, protocol.CodeInvalidParams)
	}
	return client, nil
}
