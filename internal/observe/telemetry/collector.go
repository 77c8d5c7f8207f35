package telemetry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	otlp "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/fermata/fermata/internal/outbound"
)

// A collector takes spans by OTLP over HTTP. OpenTelemetry's own client for that imports gRPC, which adds 7 MB.
type collector struct {
	client  *outbound.Client
	request outbound.Request
	timeout time.Duration
	logger  *slog.Logger
	failing bool // needs no lock, as the SDK uploads one batch at a time
}

// otlpSetting prefers the variable for traces to the one for all signals.
func otlpSetting(name string) string {
	return strings.TrimSpace(cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_"+name), os.Getenv("OTEL_EXPORTER_OTLP_"+name)))
}

// collectorFromEnvironment returns nil if the environment asks for no traces, or on an error.
func collectorFromEnvironment(logger *slog.Logger) (*collector, error) {
	exporter := strings.ToLower(os.Getenv("OTEL_TRACES_EXPORTER"))
	switch {
	case strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true"), exporter == "none", exporter == "" && otlpSetting("ENDPOINT") == "":
		return nil, nil
	case exporter != "" && !strings.Contains(exporter, "otlp"):
		return nil, errors.New("OTEL_TRACES_EXPORTER must be otlp or none")
	case strings.EqualFold(otlpSetting("PROTOCOL"), "grpc"):
		return nil, errors.New("gRPC is not supported: set OTEL_EXPORTER_OTLP_PROTOCOL to http/protobuf, and the endpoint to the collector's HTTP port, usually 4318")
	}
	address, err := outbound.ParseURL("OTEL_EXPORTER_OTLP_ENDPOINT", cmp.Or(otlpSetting("ENDPOINT"), "http://localhost:4318"))
	if err != nil {
		return nil, err
	}
	if os.Getenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") == "" {
		address.Path, address.RawPath = strings.TrimSuffix(address.Path, "/")+"/v1/traces", ""
	}
	header, err := parseHeaders(otlpSetting("HEADERS"))
	if err != nil {
		return nil, fmt.Errorf("OTEL_EXPORTER_OTLP_HEADERS: %w", err)
	}
	header.Set("Content-Type", "application/x-protobuf")
	milliseconds, err := strconv.Atoi(cmp.Or(otlpSetting("TIMEOUT"), "10000"))
	if err != nil || milliseconds <= 0 {
		return nil, errors.New("OTEL_EXPORTER_OTLP_TIMEOUT must be a number of milliseconds above 0")
	}
	return &collector{
		client: outbound.New(outbound.Options{}), timeout: time.Duration(milliseconds) * time.Millisecond, logger: logger,
		request: outbound.Request{Method: http.MethodPost, URL: address, Header: header, Read: true}, // safe to retry: a duplicate span does no harm
	}, nil
}

// parseHeaders quotes no value in its error, as most are keys.
func parseHeaders(list string) (http.Header, error) {
	headers := map[string]string{}
	for pair := range strings.SplitSeq(list, ",") {
		if strings.TrimSpace(pair) == "" {
			continue
		}
		name, escaped, found := strings.Cut(pair, "=")
		value, err := url.PathUnescape(escaped)
		if !found || err != nil {
			return nil, errors.New("write name=value, with commas between, and percent-encode the values")
		}
		headers[strings.TrimSpace(name)] = value
	}
	header, _, err := outbound.FixedHeader(headers)
	return header, err
}

func (c *collector) Start(context.Context) error { return nil }

func (c *collector) Stop(context.Context) error {
	c.client.Close()
	return nil
}

// UploadTraces logs only the first of a run of failures. It returns no error, as the SDK would print each one.
func (c *collector) UploadTraces(ctx context.Context, spans []*otlp.ResourceSpans) (err error) {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	request := c.request
	// TracesData encodes like ExportTraceServiceRequest, whose package would import gRPC.
	if request.Body, err = proto.Marshal(&otlp.TracesData{ResourceSpans: spans}); err == nil {
		_, err = c.client.Do(ctx, &request)
	}
	if err != nil && !c.failing {
		c.logger.Warn("spans are being lost", "collector", c.request.URL.Host, "error", outbound.Brief(err))
	}
	c.failing = err != nil
	return nil
}
