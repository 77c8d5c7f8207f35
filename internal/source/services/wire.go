package services

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/text/shorten"
	"github.com/fermata/fermata/protocol"
)

const (
	maxTextBytes = 4 << 10
	maxDataBytes = 16 << 10 // of one notification
)

// A message is a frame received from a service. The two generations of the SDK place the same data differently, so the
// methods look in both places.
type message struct {
	kind, id string
	content  gjson.Result
	topTask  string // a top-level taskId, which only first-generation results have
}

// readMessage extracts what it can from a frame, even a truncated one.
func readMessage(frame []byte) (m message) {
	for key, value := range gjson.ParseBytes(frame).ForEach {
		switch key.Str {
		case "type":
			m.kind = value.Str
		case "id":
			m.id = clip(value.String())
		case "taskId":
			m.topTask = value.Str
		case "content":
			m.content = value
		}
	}
	return m
}

func (m message) taskID() string {
	if m.topTask != "" {
		return m.topTask
	}
	return m.content.Get("taskId").Str
}

// result returns a task's result, or nil if the service's handler returned nothing.
func (m message) result() json.RawMessage {
	value := m.content
	if m.topTask == "" {
		value = value.Get("result")
	}
	if !value.Exists() {
		return nil
	}
	return json.RawMessage(value.Raw)
}

var logLevels = map[string]string{"warning": "warn", "error": "error", "failed": "error", "debug": "debug"}

// event translates a notification.
func (m message) event() (event protocol.Event) {
	notice, kind := m.content, m.content.Get("notificationType").Str
	if inner := notice.Get("notification"); inner.IsObject() {
		notice, kind = inner, inner.Get("type").Str
	}
	text, data := clip(notice.Get("message").String()), notice.Get("data")
	if data.Type != gjson.Null && data.Raw != "{}" && len(data.Raw) <= maxDataBytes {
		event.Data = json.RawMessage(data.Raw)
	}
	if kind != "progress" && kind != "started" {
		event.Log = &protocol.LogEntry{Level: cmp.Or(logLevels[kind], "info"), Message: text}
		return event
	}
	event.Progress = &protocol.Progress{Message: text}
	if percent := data.Get("progress"); percent.Type == gjson.Number {
		event.Progress.Fraction = new(min(max(percent.Num/100, 0), 1))
	}
	return event
}

// clip shortens text and copies it, so that a short string does not keep a whole frame in memory.
func clip(text string) string {
	return strings.Clone(strings.ToValidUTF8(shorten.Bytes(text, maxTextBytes), ""))
}

// An envelope is a message to a service.
type envelope struct {
	Type      string `json:"type"`
	ID        string `json:"id"`
	RequestID string `json:"requestId,omitempty"`
	Timestamp string `json:"timestamp"` // in milliseconds
	Content   fields `json:"content"`
}

type fields map[string]any

func (e envelope) encode() []byte {
	if e.ID == "" {
		e.ID = rand.Text()
	}
	e.Timestamp = strconv.FormatInt(time.Now().UnixMilli(), 10)
	return codec.MustMarshal(e)
}

func isoNow() string { return time.Now().UTC().Format("2006-01-02T15:04:05.000Z") }

func welcome() envelope {
	return envelope{Type: "orchestrator.welcome", Content: fields{
		"message": "Connected to Fermata", "orchestratorVersion": "1.0.0", "version": "1.0.0",
	}}
}

// taskMessage keeps clientId inside the metadata, since the second-generation SDK copies a top-level one into params.
func taskMessage(id string, task Task) envelope {
	return envelope{Type: "service.task.execute", ID: id, Content: fields{
		"functionName": task.Function, "toolId": task.Function, "params": task.Params,
		"metadata": fields{"agentId": task.ExecutionID, "clientId": task.User, "idempotencyKey": task.IdempotencyKey, "timestamp": isoNow()},
	}}
}

func (m message) answer(kind string, content fields) envelope {
	return envelope{Type: kind, RequestID: m.id, Content: content}
}

func (m message) refusal(err error) envelope {
	return m.answer("error", fields{"error": err.Error(), "details": protocol.AsError(err, protocol.CodeInternal)})
}
