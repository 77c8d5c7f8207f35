package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"

	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/protocol"
)

// httpClient serves every contender, with a kept connection for each client.
var httpClient = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64, DisableCompression: true}}

// services are the callbacks that [answer] answers. ATP has the same fields.
var services = &protocol.ClientServices{HasLLM: true, HasApproval: true}

// post sends JSON and decodes the reply.
func post(ctx context.Context, url string, header map[string]string, body, reply any) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(codec.MustMarshal(body)))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	for name, value := range header {
		request.Header.Set(name, value)
	}
	response, err := httpClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	if err != nil {
		return err
	}
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s: %.500s", url, response.Status, data)
	}
	return codec.Unmarshal(data, reply)
}

// answer approves, or completes a prompt, at once. ATP's callbacks have the same fields.
func answer(callback protocol.Callback) (json.RawMessage, error) {
	switch callback.Type {
	case protocol.CallbackApproval:
		return codec.Marshal(protocol.Approval{Approved: true})
	case protocol.CallbackLLM:
		var request protocol.LLMRequest
		if err := codec.Unmarshal(callback.Payload, &request); err != nil {
			return nil, err
		}
		return codec.Marshal(complete(request.Prompt))
	}
	return nil, fmt.Errorf("no workload makes a callback of type %q", callback.Type)
}
