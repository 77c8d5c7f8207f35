// Package scripts offers saved scripts as tools. Each call runs its script as a child execution.
package scripts

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/fermata/fermata/internal/catalog"
	"github.com/fermata/fermata/internal/config"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/schema"
	"github.com/fermata/fermata/internal/source/fingerprint"
	"github.com/fermata/fermata/internal/text/textfile"
	"github.com/fermata/fermata/protocol"
	"github.com/fermata/fermata/sandbox"
)

// Read builds a source from saved scripts. It reads their files now, so that a bad file is reported as a config error. It
// also returns each script's code, by the tool's name.
func Read(name string, scripts map[string]config.Script) (catalog.Source, map[string]string, error) {
	source, files, codes := catalog.Source{Name: name}, sha256.New(), map[string]string{}
	for _, tool := range slices.Sorted(maps.Keys(scripts)) {
		script := scripts[tool]
		code, err := read(script)
		if err != nil {
			return catalog.Source{}, nil, fmt.Errorf("script %q: %w", tool, err)
		}
		fmt.Fprintf(files, "%q %q\n", tool, script.File)
		definition := protocol.ToolDefinition{Name: tool, Description: script.Description, InputSchema: script.Input, OutputSchema: script.Output}
		source.Tools, codes[tool] = append(source.Tools, Tool(definition, code, script.Rights())), code
	}
	source.Destination = fmt.Sprintf("scripts#%.6x", files.Sum(nil))
	return source, codes, nil
}

func read(s config.Script) (string, error) {
	if s.Input != nil {
		if _, err := schema.Compile(s.Input, nil); err != nil {
			return "", fmt.Errorf("its input is not a JSON Schema: %w", err)
		}
	}
	code, err := textfile.Read(s.File)
	if err != nil {
		return "", err
	}
	if err := checkLength(string(code)); err != nil {
		return "", fmt.Errorf("%s %w", s.File, err)
	}
	return string(code), nil
}

// checkLength rejects code that is empty or too long. The error is worded to follow the file's name.
func checkLength(code string) error {
	switch {
	case strings.TrimSpace(code) == "":
		return protocol.Errorf(protocol.CodeSyntaxError, "is empty")
	case len(code) > protocol.MaxSourceBytes:
		return protocol.Errorf(protocol.CodeTooLarge, "is longer than %d bytes", protocol.MaxSourceBytes)
	}
	return nil
}

// Tool returns a tool that runs code with those rights.
func Tool(definition protocol.ToolDefinition, code string, allow []protocol.Right) protocol.Tool {
	return protocol.Tool{
		ToolDefinition: definition,
		Destination:    journal.Inside,
		Fingerprint:    fingerprint.Of(code),
		Idempotent:     true,
		Allow:          allow,
		Handler: func(ctx context.Context, call *protocol.Invocation) (json.RawMessage, error) {
			return call.Run(ctx, protocol.Program{Code: code, Context: call.Arguments})
		},
	}
}

// CheckFile reports a syntax error with its file and line. It makes none of the script's calls.
func CheckFile(ctx context.Context, pool *sandbox.Pool, script config.Script) error {
	code, err := read(script)
	if err != nil {
		return err
	}
	if err = Check(ctx, pool, code); protocol.CodeOf(err) == protocol.CodeSyntaxError {
		failure := protocol.AsError(err, "")
		return fmt.Errorf("%s:%d: %s", script.File, failure.Line, failure.Message)
	}
	return err
}

// Check returns the syntax error in code, if any. It starts the script with no tools, since only a worker may compile one.
func Check(ctx context.Context, pool *sandbox.Pool, code string) error {
	if err := checkLength(code); err != nil {
		return err
	}
	vm, step, err := pool.Start(ctx, sandbox.Script{Source: code}, nil, noTools{}, time.Second)
	if err != nil {
		return err
	}
	vm.Close()
	if failure := step.Failure; failure != nil && failure.Code == protocol.CodeSyntaxError {
		return failure
	}
	return nil
}

type noTools struct{}

func (noTools) Lookup(sandbox.Query) sandbox.Names { return sandbox.Names{} }

func (noTools) Emit(protocol.Event) {}
