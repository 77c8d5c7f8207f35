package server

import (
	"fmt"
	"log/slog"

	"github.com/fermata/fermata/internal/config"
	"github.com/fermata/fermata/internal/engine"
	"github.com/fermata/fermata/internal/engine/activity"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/observe/audit"
	"github.com/fermata/fermata/internal/observe/telemetry"
	"github.com/fermata/fermata/internal/observe/webhook"
	"github.com/fermata/fermata/protocol"
)

// observers are all that follow the engine's executions.
type observers struct {
	*telemetry.Recorder
	webhook *webhook.Sender // may be nil
	logger  *slog.Logger
}

var _ activity.Observer = observers{}

func (o observers) Asking(executionID string, callbackIDs []string) error {
	if o.webhook == nil {
		return nil
	}
	return o.webhook.Asking(executionID, callbackIDs)
}

func (o observers) Failing(executionID string, by journal.Trigger, script string) error {
	o.logger.Warn("an unattended run has failed", "execution", executionID, "script", script, "trigger", by)
	if o.webhook == nil {
		return nil
	}
	return o.webhook.Failing(executionID, by, script)
}

func openObservers(p *process, st *storage, t *tools) (o observers, err error) {
	o.logger = p.config.Logger
	o.Recorder = telemetry.New(telemetry.Options{Logger: p.config.Logger, Configured: func(source string) bool {
		_, ok := t.sources.Catalog.Sources()[source]
		return ok
	}})
	p.onClose(o.Close)
	if p.config.Webhook == nil {
		return o, nil
	}
	options, err := config.WebhookOptions(p.config.Webhook)
	if err != nil {
		return o, err
	}
	options.Bucket, options.Client, options.Logger = st.store.Bucket("webhooks"), p.outbound, p.config.Logger
	options.PageURL = func(id string) string { return executionPage(p.address.Public(), id) }
	o.webhook = webhook.New(options)
	return o, nil
}

// reading returns the metrics that are measured when they are asked for.
func (o observers) reading(p *process, t *tools, eng *engine.Engine) telemetry.Reading {
	now := telemetry.Reading{Resident: eng.Resident(), Pool: p.pool.Usage()}
	now.Memory, now.MemoryBudget = p.budget.Usage()
	for name := range t.sources.Catalog.Sources() {
		if status, ok := t.sources.Catalog.Status(name); ok {
			status.Name = name // not its alias
			now.Sources = append(now.Sources, status)
		}
	}
	if o.webhook != nil {
		now.Webhook = o.webhook.Attempts()
	}
	return now
}

// openAudit returns the sink that the config asks for, or nil.
func openAudit(p *process) (protocol.AuditSink, error) {
	if p.config.AuditFile == "" {
		return p.config.Audit, nil
	}
	file, err := audit.OpenFile(p.config.AuditFile)
	if err != nil {
		return nil, fmt.Errorf("cannot open the audit file: %w", err)
	}
	p.onCloseFile(file)
	if p.config.Audit == nil {
		return file, nil
	}
	return audit.Tee{file, p.config.Audit}, nil
}
