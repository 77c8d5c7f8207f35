// Package audit writes the audit trail as JSON Lines, and keeps secrets out of it.
package audit

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/protocol"
)

// A File is a [protocol.AuditSink] that appends to a file. Several processes may share it.
type File struct {
	path string

	mu     sync.Mutex
	file   *os.File
	opened fs.FileInfo // of file
}

// OpenFile creates the file if need be, readable only by its owner.
func OpenFile(path string) (*File, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	f := &File{path: path}
	if err := f.open(); err != nil {
		return nil, err
	}
	return f, nil
}

func (f *File) open() error {
	file, err := os.OpenFile(f.path, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	info, err := file.Stat()
	if err != nil {
		return errors.Join(err, file.Close())
	}
	f.file, f.opened = file, info
	return nil
}

// reopenLocked opens the path anew if its file was moved or deleted, as rotating a log does.
func (f *File) reopenLocked() error {
	if info, err := os.Stat(f.path); err == nil && os.SameFile(info, f.opened) {
		return nil
	}
	old := f.file
	if err := f.open(); err != nil {
		return err
	}
	return errors.Join(old.Sync(), old.Close())
}

// Write appends one line, unbuffered, so that it outlives a killed process.
func (f *File) Write(_ context.Context, event protocol.AuditEvent) error {
	line, err := codec.Marshal(event)
	if err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	reopenErr := f.reopenLocked() // on failure, keep writing to the old file
	_, err = f.file.Write(append(line, '\n'))
	return errors.Join(reopenErr, err)
}

// Flush puts the lines on disk.
func (f *File) Flush(context.Context) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.file.Sync()
}

// Close closes the file.
func (f *File) Close() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.file.Close()
}
