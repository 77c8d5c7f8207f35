// Package edit changes the list of sources in Fermata's config, or of servers in an MCP host's.
//
// It changes the text, so comments and layout stay. Each edit is read back, and refused unless
// it changed that one entry alone.
package edit

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"strings"

	"github.com/fermata/fermata/internal/text/textfile"
)

// An Entry is a source or a server, as its file writes it.
type Entry = map[string]any

// A format edits the mapping under one key, which may be a path such as a/b, in text whose lines end in LF.
type format interface {
	decode(text []byte, into *Entry) error
	add(text []byte, key, name string, entry Entry) ([]byte, error)
	remove(text []byte, key, name string) ([]byte, error)
}

// A File is a config in memory.
type File struct {
	Path   string
	key    string
	format format
	text   []byte
	crlf   bool
	values Entry
}

// Open reads a file whose entries are under key. One that does not exist is empty.
func Open(path, key string) (*File, error) {
	text, err := textfile.Read(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	f := &File{Path: path, key: key, format: yamlFormat{}, crlf: bytes.Contains(text, []byte("\r\n"))}
	f.text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
	switch extension := strings.ToLower(filepath.Ext(path)); {
	case extension == ".toml":
		f.format = tomlFormat{}
	case extension == ".json", extension == ".jsonc", bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")):
		if f.format = (jsonFormat{}); len(bytes.TrimSpace(text)) == 0 {
			f.text = []byte("{}\n")
		}
	}
	if f.values, err = f.decode(f.text); err != nil {
		return nil, fmt.Errorf("cannot read %s, so it is left as it is: %w", path, err)
	}
	return f, nil
}

// Reread drops the edits, and takes in what others have written since.
func (f *File) Reread() error {
	now, err := Open(f.Path, f.key)
	if err == nil {
		*f = *now
	}
	return err
}

// decode parses text, and adds an empty mapping under the file's key if there is none.
func (f *File) decode(text []byte) (values Entry, err error) {
	if err := f.format.decode(text, &values); err != nil {
		return nil, err
	}
	if values == nil {
		values = Entry{}
	}
	if f.entriesIn(values) == nil {
		return nil, fmt.Errorf("%s does not hold names", f.key)
	}
	return values, nil
}

// entriesIn returns the mapping at the file's key, creating any that are missing. It is nil if the path has a non-mapping.
func (f *File) entriesIn(values Entry) Entry {
	for key := range strings.SplitSeq(f.key, "/") {
		if values != nil && values[key] == nil {
			values[key] = Entry{}
		}
		values, _ = values[key].(Entry)
	}
	return values
}

// Entries returns the file's entries by name. The caller must not modify them.
func (f *File) Entries() Entry { return f.entriesIn(f.values) }

// Has reports whether there is an entry of that name.
func (f *File) Has(name string) bool {
	_, found := f.Entries()[name]
	return found
}

// Add refuses a name that is taken.
func (f *File) Add(name string, entry Entry) error {
	if f.Has(name) {
		return fmt.Errorf("%s has %q already", f.Path, name)
	}
	text, err := f.format.add(f.text, f.key, name, entry)
	return f.accept(text, err, name, true)
}

// Remove refuses a name that is not there.
func (f *File) Remove(name string) error {
	if !f.Has(name) {
		return fmt.Errorf("%s has no %q", f.Path, name)
	}
	text, err := f.format.remove(f.text, f.key, name)
	return f.accept(text, err, name, false)
}

func (f *File) accept(text []byte, err error, name string, added bool) error {
	before, _ := f.decode(f.text) // decode again, to get a copy to modify
	if after, unread := f.decode(text); cmp.Or(err, unread) == nil {
		entry, found := f.entriesIn(after)[name]
		if delete(f.entriesIn(before), name); added {
			f.entriesIn(before)[name] = entry
		}
		if found == added && reflect.DeepEqual(before, after) {
			f.text, f.values = text, after
			return nil
		}
	}
	return fmt.Errorf("%q cannot be changed in %s without touching the rest, so edit it by hand", name, f.Path)
}

// Save replaces the file in one step.
func (f *File) Save() error {
	if f.crlf {
		return replace(f.Path, bytes.ReplaceAll(f.text, []byte("\n"), []byte("\r\n")))
	}
	return replace(f.Path, f.text)
}

// replace writes a file atomically, keeping its mode and following a symlink. A new file is private to the user.
func replace(path string, data []byte) error {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	draft, err := os.CreateTemp(filepath.Dir(path), ".fermata-*")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	_, err = draft.Write(data)
	if old, missing := os.Stat(path); missing == nil {
		err = cmp.Or(err, draft.Chmod(old.Mode()))
	}
	if err := cmp.Or(err, draft.Sync(), draft.Close()); err != nil {
		return err
	}
	return os.Rename(draft.Name(), path)
}
