package edit

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// Hosts are the MCP hosts whose config can be edited.
var Hosts = []string{"claude-code", "claude-desktop", "cursor", "vscode", "codex"}

// OpenHost reads a host's config: the one at path or, without one, that of the user.
func OpenHost(host, path string) (*File, error) {
	home, noHome := os.UserHomeDir()
	apps, noApps := os.UserConfigDir()
	var usual string
	key := "mcpServers"
	switch host {
	case "claude-code":
		usual = filepath.Join(cmp.Or(os.Getenv("CLAUDE_CONFIG_DIR"), home), ".claude.json")
	case "claude-desktop":
		usual = filepath.Join(apps, "Claude", "claude_desktop_config.json")
	case "cursor":
		usual = filepath.Join(home, ".cursor", "mcp.json")
	case "vscode":
		usual, key = filepath.Join(apps, "Code", "User", "mcp.json"), "servers"
	case "codex":
		usual, key = filepath.Join(cmp.Or(os.Getenv("CODEX_HOME"), filepath.Join(home, ".codex")), "config.toml"), "mcp_servers"
	default:
		return nil, fmt.Errorf("%q is not a host; name one of %s", host, strings.Join(Hosts, ", "))
	}
	if err := cmp.Or(noHome, noApps); path == "" && err != nil {
		return nil, err
	}
	return Open(cmp.Or(path, usual), key)
}

const backupMark = ".fermata-backup-"

// BackUp copies the file as it is on disk, and returns the copy's path, or "" if there is no file.
func (f *File) BackUp() (string, error) {
	data, err := os.ReadFile(f.Path)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	backup := f.Path + backupMark + time.Now().UTC().Format("20060102T150405.000") + filepath.Ext(f.Path)
	return backup, replace(backup, data)
}

// BackedUp returns the entries of all the file's backups, each as the newest has it.
func (f *File) BackedUp() (Entry, error) {
	dir, name := filepath.Split(f.Path)
	files, err := os.ReadDir(cmp.Or(dir, "."))
	entries := Entry{}
	for _, file := range files {
		if strings.HasPrefix(file.Name(), name+backupMark) {
			backup, err := Open(filepath.Join(dir, file.Name()), f.key)
			if err != nil {
				return nil, err
			}
			maps.Copy(entries, backup.Entries())
		}
	}
	return entries, err
}

// SourceName returns the source name for a server in a host's config.
func SourceName(server string) string { return strings.ReplaceAll(server, ".", "-") }

// AsSource turns a host's server into a source, or says why it would not work the same.
func AsSource(server any) (Entry, error) {
	settings, _ := server.(Entry)
	mcp := Entry{}
	source := Entry{"mcp": mcp}
	var err error
	eachString(server, func(text string) string {
		if strings.Contains(text, "${") || text == "." || strings.HasPrefix(text, "./") || strings.HasPrefix(text, "../") {
			err = errors.New("it depends on the host's variables or folder")
		}
		return text
	})
	if args, _ := settings["args"].([]any); slices.Contains(args, "mcp") && strings.Contains(fmt.Sprint(server), "fermata") {
		err = errors.New("it is Fermata")
	}
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		switch value := settings[key]; {
		case key == "command", key == "args", key == "env", key == "cwd", key == "url":
			mcp[key] = value
		case key == "headers", key == "http_headers":
			source["headers"] = value
		case key == "type" && value == "sse":
			mcp["transport"] = value
		case key == "type", key == "description", key == "timeout", key == "startup_timeout_sec", key == "tool_timeout_sec":
		case key == "disabled" && value == false, key == "enabled" && value == true:
		default:
			err = fmt.Errorf("it has the setting %s", key)
		}
	}
	return source, err
}
