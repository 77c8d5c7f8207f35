package agents

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/fermata/fermata/internal/agent"
	"github.com/fermata/fermata/internal/agent/resource"
	"github.com/fermata/fermata/internal/model"
)

const tuningField = "agent_config.lm_hyperparameters."

// hyperparameters have the names and the forms of OpenAI's Chat Completions.
type hyperparameters struct {
	Temperature *float64        `json:"temperature"`
	TopP        *float64        `json:"top_p"`
	MaxTokens   int64           `json:"max_tokens"`
	Effort      string          `json:"reasoning_effort"`
	Stop        json.RawMessage `json:"stop"`
	Seed        *int64          `json:"seed"`
	Format      struct {
		Type   string `json:"type"`
		Schema struct {
			Name        unread          `json:"name"`
			Description unread          `json:"description"`
			Schema      json.RawMessage `json:"schema"`
			Strict      bool            `json:"strict"`
		} `json:"json_schema"`
	} `json:"response_format"`
}

var efforts = []string{"none", "minimal", "low", "medium", "high", "xhigh", "max"}

func (h hyperparameters) applyTo(m *agent.Model) error {
	m.Temperature, m.TopP, m.MaxTokens = h.Temperature, h.TopP, h.MaxTokens
	tuning := model.Tuning{Effort: h.Effort, Seed: h.Seed}
	if h.Effort != "" && !slices.Contains(efforts, h.Effort) {
		return resource.Invalid(tuningField+"reasoning_effort", "must be one of %s", strings.Join(efforts, ", "))
	}
	for _, stop := range gjson.ParseBytes(h.Stop).Array() { // Array treats a single string as a list of one
		if stop.Str == "" {
			return resource.Invalid(tuningField+"stop", "must be a text or a list of texts, none of them empty")
		}
		tuning.Stop = append(tuning.Stop, stop.Str)
	}
	switch format := h.Format; {
	case format.Type == "text", format.Type == "" && format.Schema.Schema == nil:
	case format.Type == "json_object":
		tuning.Schema = json.RawMessage(model.AnyObject)
	case format.Type != "json_schema":
		return resource.Invalid(tuningField+"response_format.type", "must be text, json_object or json_schema")
	case gjson.GetBytes(format.Schema.Schema, "type").Str != "object":
		return resource.Invalid(tuningField+"response_format.json_schema.schema", `must be a JSON Schema with "type": "object"`)
	default:
		tuning.Schema, tuning.Strict = format.Schema.Schema, format.Schema.Strict
	}
	if !reflect.ValueOf(tuning).IsZero() {
		m.Tuning = &tuning
	}
	return nil
}
