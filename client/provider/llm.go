package provider

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/model/endpoint"
)

// An LLM names a model. A field that is left empty is taken from the environment variable beside it.
type LLM struct {
	Provider    string   // LLM_PROVIDER: openai, claude, gemini, deepseek or openrouter; default openai
	Model       string   // LLM_MODEL
	APIKey      string   // LLM_API_KEY
	Temperature *float64 // LLM_TEMPERATURE; default the model's own
	BaseURL     string   // LLM_BASE_URL; default the vendor's own
}

// open returns nil if no model is named.
func (l LLM) open() (*endpoint.Endpoint, error) {
	if l.Model == "" {
		return nil, nil
	}
	return endpoint.New(l.Provider, l.BaseURL, l.APIKey, nil)
}

var fenced = regexp.MustCompile("(?s)^```(?:[\\w+-]*[ \t]*\r?\n|json)?(.*)```$")

// CallLLM returns the configured model's answer to prompt. System may be empty. A Markdown
// fence around the answer is removed, so JSON that was asked for can be decoded as it is.
// An answer that was cut off or refused is an error.
func (a *Agent) CallLLM(ctx context.Context, prompt, system string) (string, error) {
	if a.llm == nil {
		return "", errors.New("provider: no model is configured: set LLM in the Config, or LLM_PROVIDER, LLM_MODEL and LLM_API_KEY")
	}
	ask := a.askOpenAI
	if a.llm.Provider == endpoint.Anthropic {
		ask = a.askAnthropic
	}
	var text, unfinished string
	err := a.llm.Retry(ctx, func(ctx context.Context) (repeatable bool, err error) {
		text, unfinished, err = ask(ctx, prompt, system)
		return true, err
	})
	if err != nil {
		return "", err
	}
	if unfinished != "" {
		return "", fmt.Errorf("%s at %s gave no whole answer (%s)", a.config.LLM.Model, a.llm.Host(), unfinished)
	}
	return strings.TrimSpace(fenced.ReplaceAllString(strings.TrimSpace(text), "$1")), nil
}

// These two requests are made by hand, since the vendors' SDKs would multiply the size of every agent.

// askOpenAI also returns why the answer is unfinished, if it is.
func (a *Agent) askOpenAI(ctx context.Context, prompt, system string) (text, unfinished string, _ error) {
	messages := []map[string]string{{"role": "system", "content": system}, {"role": "user", "content": prompt}}
	if system == "" {
		messages = messages[1:]
	}
	header := http.Header{}
	if a.llm.Key != "" {
		header.Set("Authorization", "Bearer "+a.llm.Key)
	}
	body, err := a.postToModel(ctx, "chat/completions", header, map[string]any{"messages": messages})
	choice := gjson.Get(body, "choices.0")
	switch finish := choice.Get("finish_reason").Str; {
	case err != nil:
		return "", "", err
	case gjson.Get(body, "error").IsObject(): // OpenRouter reports some failures under status 200
		return "", "", endpoint.Refused(body)
	case !gjson.Valid(body) || !choice.Get("message").IsObject():
		return "", "", errors.New("its reply is not a chat completion")
	case finish == "error", finish == "insufficient_system_resource": // from OpenRouter and DeepSeek
		return "", "", endpoint.Refused("it stopped early, for the reason " + finish)
	case finish == "length":
		unfinished = "length"
	case strings.HasPrefix(finish, "content_filter"), choice.Get("message.refusal").Str != "":
		unfinished = "refusal"
	}
	return choice.Get("message.content").Str, unfinished, nil
}

// askAnthropic streams, as Anthropic asks of requests that may take long.
func (a *Agent) askAnthropic(ctx context.Context, prompt, system string) (text, unfinished string, _ error) {
	request := map[string]any{"messages": []map[string]string{{"role": "user", "content": prompt}}, "max_tokens": 8192, "stream": true}
	if system != "" {
		request["system"] = system
	}
	body, err := a.postToModel(ctx, "v1/messages", http.Header{"X-Api-Key": {a.llm.Key}, "Anthropic-Version": {"2023-06-01"}}, request)
	var answer strings.Builder
	for line := range strings.Lines(body) {
		data, isData := strings.CutPrefix(line, "data:")
		if !isData {
			continue
		}
		switch gjson.Get(data, "type").Str {
		case "content_block_delta":
			answer.WriteString(gjson.Get(data, "delta.text").Str)
		case "message_delta":
			reasons := map[string]string{"max_tokens": "length", "model_context_window_exceeded": "length", "refusal": "refusal"}
			unfinished = cmp.Or(reasons[gjson.Get(data, "delta.stop_reason").Str], unfinished)
		case "message_stop":
			return answer.String(), unfinished, nil
		case "error":
			return "", "", endpoint.Refused(data)
		}
	}
	return "", "", cmp.Or(err, endpoint.ErrCutShort)
}

// postToModel adds the configured model and temperature to a request, and returns the reply's body.
func (a *Agent) postToModel(ctx context.Context, route string, header http.Header, fields map[string]any) (string, error) {
	fields["model"] = a.config.LLM.Model
	if temperature := a.config.LLM.Temperature; temperature != nil {
		fields["temperature"] = *temperature
	}
	body, err := codec.Marshal(fields)
	if err != nil {
		return "", err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, a.llm.Root()+route, bytes.NewReader(body))
	if err != nil {
		return "", err
	}
	request.Header = header
	request.Header.Set("Content-Type", "application/json")
	response, err := a.llm.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err = io.ReadAll(response.Body)
	return string(body), err
}
