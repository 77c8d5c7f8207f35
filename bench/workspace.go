package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
)

// A workspace is what the labs of one run share: a scratch folder, and the binary.
type workspace struct {
	progress io.Writer
	root     string // of the repository
	scratch  string
	binary   string
}

func newWorkspace(ctx context.Context, binary string, progress io.Writer) *workspace {
	w := &workspace{progress: progress, root: must(output(exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}")))}
	if binary != "" {
		w.binary = must(filepath.Abs(binary))
	}
	// The system's temporary folder may be in memory, where fsync is free.
	check(os.MkdirAll(w.path("bin"), 0o755))
	w.scratch = must(os.MkdirTemp(w.path("bin"), "bench-"))
	return w
}

func (w *workspace) close() { os.RemoveAll(w.scratch) }

// path returns the absolute path of a file of the repository.
func (w *workspace) path(name string) string { return filepath.Join(w.root, name) }

// build makes the binary, if there is none yet.
func (w *workspace) build(ctx context.Context) {
	if w.binary != "" {
		return
	}
	w.binary = filepath.Join(w.scratch, "fermata")
	fmt.Fprintln(w.progress, "building fermata")
	build := w.command(ctx, "go", "build", "-buildvcs=auto", "-o", w.binary, "./cmd/fermata")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	must(output(build))
}
