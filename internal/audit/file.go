// Package audit writes the audit trail as JSON Lines, and keeps secrets out of it.
package audit

import (
	"context"
	"os"
	"path/filepath"

	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/protocol"
)

// A File is a [protocol.AuditSink] that appends to a file. Several processes may share it.
type File struct{ file *os.File }

// OpenFile creates the file if need be, for its owner's eyes only.
func OpenFile(path string) (*File, error) {
	file, err := os.OpenFile(filepath.Clean(path), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return nil, err
	}
	return &File{file}, nil
}

// Write appends one line, unbuffered, so that it outlives a killed process.
func (f *File) Write(_ context.Context, event protocol.AuditEvent) error {
	line, err := codec.Marshal(event)
	if err == nil {
		_, err = f.file.Write(append(line, '\n'))
	}
	return err
}

// Flush puts the lines on disk.
func (f *File) Flush(context.Context) error { return f.file.Sync() }

// Close closes the file.
func (f *File) Close() error { return f.file.Close() }
