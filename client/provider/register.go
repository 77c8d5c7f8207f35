package provider

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/fermata/fermata/client/internal/publish"
	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/protocol"
)

const (
	longestWait   = 5 * time.Second
	maxReplyBytes = 1 << 20
)

// Register tells the registry that the agent is at its PublicEndpoint. [Agent.Start] does this too.
// It keeps trying a registry that is down, for RegisterFor, and returns a refusal at once.
func (a *Agent) Register(ctx context.Context) error {
	if a.config.PublicEndpoint == "" {
		return errors.New("provider: Register needs a PublicEndpoint (PUBLIC_ENDPOINT)")
	}
	return a.register(ctx, a.config.PublicEndpoint)
}

func (a *Agent) register(ctx context.Context, endpoint string) error {
	listing, logger := a.listing, a.config.Logger.With("agent", a.config.ID)
	listing.Endpoint = endpoint
	attempt := func() (struct{}, error) {
		err := a.enrol(ctx, listing)
		if publish.Final(err) {
			err = backoff.Permanent(err)
		}
		return struct{}{}, err
	}
	_, err := backoff.Retry(ctx, attempt,
		backoff.WithBackOff(publish.BackOff(longestWait)),
		backoff.WithMaxElapsedTime(max(a.config.RegisterFor, time.Nanosecond)), // zero would be for ever
		backoff.WithNotify(func(err error, wait time.Duration) {
			logger.Warn("not registered yet", "error", err, "retryIn", wait.Round(time.Millisecond))
		}))
	if err != nil {
		return fmt.Errorf("provider: %s is not registered: %w", a.config.ID, err)
	}
	logger.Info("registered", "endpoint", endpoint)
	return nil
}

// listing returns the agent's registration, without its endpoint.
func (c *Config) listing() (protocol.ProviderAgent, error) {
	listing := protocol.ProviderAgent{
		ID: c.ID, Name: c.Name, Description: c.Description, Version: c.Version,
		Intents: c.Intents, Categories: c.Categories, Tags: c.Tags, LocationScope: c.LocationScope, Languages: c.Languages,
		Meta: json.RawMessage("{}"), InputSchema: c.InputSchema, TaskDetails: map[string]protocol.TaskDetail{},
	}
	for _, task := range c.Tasks {
		listing.Tasks = append(listing.Tasks, task.Name)
		listing.TaskDetails[task.Name] = protocol.TaskDetail{Description: task.Description, InputSchema: task.InputSchema, OutputSchema: task.OutputSchema}
	}
	if c.Meta != nil {
		var err error
		if listing.Meta, err = json.Marshal(c.Meta); err != nil {
			return listing, fmt.Errorf("the Meta is not JSON: %w", err)
		}
	}
	return listing, nil
}

// enrol trades the secret for a token, and registers with that.
func (a *Agent) enrol(ctx context.Context, listing protocol.ProviderAgent) error {
	header := http.Header{"X-Client-Id": {a.config.ID}, "X-Provider-Secret": {a.config.Secret}}
	if a.config.PreviousSecret != "" {
		header.Set("X-Previous-Secret", a.config.PreviousSecret)
	}
	token, err := a.post(ctx, "auth/token", header, map[string]string{"type": "provider"}, "token")
	if err == nil {
		_, err = a.post(ctx, "register", http.Header{"Authorization": {"Bearer " + token}}, listing, "id")
	}
	return err
}

// post returns one member of the registry's reply. A reply without it is an error, which catches a URL of some other site.
func (a *Agent) post(ctx context.Context, route string, header http.Header, body any, member string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, publish.RequestTimeout)
	defer cancel()
	registry := parseHTTP(a.config.RegistryURL)
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, registry.JoinPath(route).String(), bytes.NewReader(codec.MustMarshal(body)))
	if err != nil {
		return "", publish.Unreachable(registry, err)
	}
	request.Header = header
	request.Header.Set("Content-Type", "application/json")
	response, err := a.config.HTTPClient.Do(request)
	if err != nil {
		return "", publish.Unreachable(registry, err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return "", publish.ReadStatusError(registry, response)
	}
	data, err := io.ReadAll(io.LimitReader(response.Body, maxReplyBytes))
	if err != nil {
		return "", publish.Unreachable(registry, err)
	}
	var reply map[string]any
	_ = codec.Unmarshal(data, &reply) // a reply that is not JSON then lacks the member
	value, ok := reply[member].(string)
	if !ok {
		return "", backoff.Permanent(fmt.Errorf("%s did not answer as a registry does: check RegistryURL", registry.Host))
	}
	return value, nil
}
