package edit

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/fermata/fermata/protocol"
)

// AddScript writes a script's code beside the config, and saves the config with it. It returns the new file's path.
func (s *Sources) AddScript(script *protocol.SavedScript) (path string, err error) {
	if !regexp.MustCompile(`^\w[\w-]*\.\w[\w-]*$`).MatchString(script.Name) {
		return "", fmt.Errorf("%q is not SOURCE.NAME, in letters, digits, _ and -, such as desk.nightly", script.Name)
	}
	source, name, _ := strings.Cut(script.Name, ".")
	if err := s.addScriptEntry(source, name, script); err != nil {
		return "", err
	}
	path = filepath.Join(filepath.Dir(s.file.Path), name+".ts")
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		if there, _ := os.ReadFile(path); string(there) == script.Code { // the file already holds this script
			return path, s.Save()
		}
		return "", fmt.Errorf("%s exists, with other code; choose another name, or move that file", path)
	} else if err != nil {
		return "", err
	}
	_, err = file.WriteString(script.Code)
	if err = errors.Join(err, file.Close()); err == nil {
		err = s.Save()
	}
	if err != nil {
		_ = os.Remove(path) // best effort; report the first error
	}
	return path, err
}

func (s *Sources) addScriptEntry(source, name string, script *protocol.SavedScript) error {
	literal := strings.NewReplacer("${", "$${").Replace // escape ${, or the config's reader would expand it, perhaps to a secret
	entry := Entry{"file": "./" + name + ".ts", "description": literal(script.Description)}
	var allow []any
	for _, right := range script.Allow {
		if allow = append(allow, literal(right.Tool)); right.When != "" {
			allow[len(allow)-1] = Entry{"tool": literal(right.Tool), "when": literal(right.When)}
		}
		entry["allow"] = allow
	}
	if !s.Has(source) {
		return s.file.Add(source, Entry{"scripts": Entry{name: entry}})
	}
	existing, _ := s.file.Entries()[source].(Entry)
	if _, hasScripts := existing["scripts"]; !hasScripts {
		return fmt.Errorf("the source %q is not one of scripts; name another, such as desk.%s", source, name)
	}
	inner, err := Open(s.file.Path, "sources/"+source+"/scripts")
	if err != nil {
		return err
	}
	if err = inner.Add(name, entry); err == nil {
		s.file.text, s.file.values = inner.text, inner.values
	}
	return err
}
