package server

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/fermata/fermata/internal/engine"
	"github.com/fermata/fermata/internal/schema"
	"github.com/fermata/fermata/internal/supervisor"
	"github.com/fermata/fermata/internal/textfile"
	"github.com/fermata/fermata/protocol"
)

// scriptsSpec reads the files at once, since they are small and a fault in one is the config's.
func scriptsSpec(name string, scripts map[string]Script) (supervisor.Spec, error) {
	source, files, codes := protocol.Source{Name: name}, sha256.New(), map[string]string{}
	for _, tool := range sortedKeys(scripts) {
		script := scripts[tool]
		code, err := script.read()
		if err != nil {
			return supervisor.Spec{}, fmt.Errorf("script %q: %w", tool, err)
		}
		fmt.Fprintf(files, "%q %q\n", tool, script.File)
		source.Tools, codes[tool] = append(source.Tools, script.tool(tool, code)), code
	}
	source.Destination = fmt.Sprintf("scripts#%.6x", files.Sum(nil))
	return supervisor.Spec{Destination: source.Destination, Key: codes, Load: func(_ context.Context, publish func(protocol.Source)) (func(), error) {
		publish(source)
		return nil, nil
	}}, nil
}

func (s Script) read() (string, error) {
	if s.Input != nil {
		if _, err := schema.Compile(s.Input, nil); err != nil {
			return "", fmt.Errorf("its input is not a JSON Schema: %w", err)
		}
	}
	code, err := textfile.Read(s.File)
	switch {
	case err != nil:
		return "", err
	case len(bytes.TrimSpace(code)) == 0:
		return "", errors.New(s.File + " is empty")
	case len(code) > protocol.MaxSourceBytes:
		return "", fmt.Errorf("%s is longer than %d bytes", s.File, protocol.MaxSourceBytes)
	}
	return string(code), nil
}

func (s Script) tool(name, code string) protocol.Tool {
	return protocol.Tool{
		ToolDefinition: protocol.ToolDefinition{Name: name, Description: s.Description, InputSchema: s.Input, OutputSchema: s.Output},
		Destination:    engine.Inside,
		Idempotent:     true,
		Handler: func(ctx context.Context, call *protocol.Invocation) (json.RawMessage, error) {
			return call.Run(ctx, protocol.Program{Code: code, Context: call.Arguments})
		},
	}
}
