package service

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/fermata/fermata/internal/codec"
)

// The messages of the Agent Swarm Protocol, in the form of its later SDK.
const (
	typeRegister         = "service.register"
	typeRegistered       = "service.registered"
	typeExecute          = "service.task.execute"
	typeResult           = "service.task.result"
	typeTaskNotification = "service.task.notification"
	typeNotification     = "service.notification"
	typeStatus           = "service.status"
	typeError            = "error"
	typePing             = "ping"
	typePong             = "pong"
)

type envelope struct {
	Type    string          `json:"type"`
	ID      string          `json:"id,omitempty"`
	Content json.RawMessage `json:"content,omitzero"`
}

type object = map[string]any

type statusReport struct {
	Status  Status
	Message string
}

var notInID = regexp.MustCompile(`[^\pL\pN]+`)

// id is the same for every instance of a service.
func (s *Service) id() string {
	return strings.Trim(notInID.ReplaceAllString(strings.ToLower(s.config.Name), "-"), "-")
}

func (c *connection) register() error {
	type tool struct {
		ID           string          `json:"id"`
		Name         string          `json:"name"`
		Description  string          `json:"description"`
		InputSchema  json.RawMessage `json:"inputSchema,omitzero"`
		OutputSchema json.RawMessage `json:"outputSchema,omitzero"`
	}
	config := &c.service.config
	var tools []tool
	for _, fn := range config.Functions {
		tools = append(tools, tool{fn.Name, fn.Name, fn.Description, fn.InputSchema, fn.OutputSchema})
	}
	return c.write(envelope{Type: typeRegister, Content: codec.MustMarshal(object{
		"id":           c.serviceID,
		"name":         config.Name,
		"capabilities": c.service.functions.Names,
		"tools":        tools,
		"manifest":     object{"description": config.Description, "version": config.Version, "supportsNotifications": true},
	})})
}

// readTask decodes leniently: a task that names no function is answered like one that names an unknown function.
func (c *connection) readTask(message envelope) (*Task, json.RawMessage) {
	content := gjson.ParseBytes(message.Content)
	metadata := content.Get("metadata")
	return &Task{
		ID: message.ID, Function: content.Get("functionName").Str,
		AgentID: metadata.Get("agentId").Str, ClientID: metadata.Get("clientId").Str, Metadata: rawOf(metadata),
		connection: c,
	}, rawOf(content.Get("params"))
}

// rawOf returns nil for a member that is missing.
func rawOf(member gjson.Result) json.RawMessage {
	if !member.Exists() {
		return nil
	}
	return json.RawMessage(member.Raw)
}

func readError(message envelope) string {
	return cmp.Or(gjson.GetBytes(message.Content, "error").Str, "no reason was given")
}

// sendResult ignores a failure to send, as sendStatus does: the connection has then ended, which Run reports.

func (c *connection) sendResult(taskID string, result json.RawMessage, err error) {
	content := object{"taskId": taskID}
	if err != nil {
		content["result"] = object{"error": err.Error()}
	} else if result != nil {
		content["result"] = result
	}
	_ = c.send(typeResult, content)
}

func (c *connection) sendStatus(report statusReport) {
	_ = c.send(typeStatus, object{"status": report.Status, "message": report.Message, "timestamp": now()})
}

func (c *connection) notify(messageType, taskID string, kind Kind, message string, data any) error {
	if data == nil {
		data = object{}
	}
	encoded, err := json.Marshal(data) // the caller's types follow the rules of encoding/json
	if err != nil {
		return fmt.Errorf("the notification's data is not JSON: %w", err)
	}
	content := object{"notification": object{"type": kind, "message": message, "timestamp": now(), "data": json.RawMessage(encoded)}}
	if taskID != "" {
		content["taskId"] = taskID
	}
	return c.send(messageType, content)
}

func (c *connection) send(messageType string, content object) error {
	content["serviceId"] = c.serviceID
	return c.write(envelope{Type: messageType, ID: rand.Text(), Content: codec.MustMarshal(content)})
}

func now() string { return time.Now().UTC().Format("2006-01-02T15:04:05.000Z") }
