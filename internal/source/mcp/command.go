package mcp

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fermata/fermata/internal/text/textfile"
)

// basicVariables let a program find its files and read text. None of them is a credential.
var basicVariables = []string{
	"PATH", "HOME", "USER", "LOGNAME", "SHELL", "TERM", "TMPDIR", "LANG", "LC_ALL", "LC_CTYPE", "TZ",
	// Windows.
	"APPDATA", "COMSPEC", "HOMEDRIVE", "HOMEPATH", "LOCALAPPDATA", "PATHEXT", "PROCESSOR_ARCHITECTURE",
	"PROGRAMFILES", "SYSTEMDRIVE", "SYSTEMROOT", "TEMP", "TMP", "USERNAME", "USERPROFILE",
}

// remoteShells pass their arguments to a shell that has another home folder.
var remoteShells = []string{"ssh", "wsl"}

// newCommand builds the server's command. It expands a leading ~ in the arguments, as a shell would.
func newCommand(o *Options) *exec.Cmd {
	args := slices.Clone(o.Args)
	if !slices.Contains(remoteShells, strings.TrimSuffix(strings.ToLower(filepath.Base(o.Command)), ".exe")) {
		for i, arg := range args {
			if name, value, found := strings.Cut(arg, "="); found && strings.HasPrefix(name, "-") {
				args[i] = name + "=" + textfile.ExpandHome(value)
			} else {
				args[i] = textfile.ExpandHome(arg)
			}
		}
	}
	cmd := exec.Command(findProgram(o), args...)
	cmd.Dir, cmd.Env = o.Dir, environment(o)
	return cmd
}

// findProgram looks for the command on the PATH in o.Env, if one is set. Otherwise exec uses our own PATH.
func findProgram(o *Options) string {
	if filepath.Base(o.Command) == o.Command {
		for _, dir := range filepath.SplitList(o.Env["PATH"]) {
			dir = textfile.ExpandHome(dir)
			if path, err := exec.LookPath(filepath.Join(dir, o.Command)); err == nil && filepath.IsAbs(dir) {
				return path
			}
		}
	}
	return textfile.ExpandHome(o.Command)
}

func environment(o *Options) []string {
	env := []string{} // with a nil Env, the process would inherit our whole environment
	for _, name := range basicVariables {
		if value, ok := os.LookupEnv(name); ok {
			env = append(env, name+"="+value)
		}
	}
	for name, value := range o.Env {
		env = append(env, name+"="+textfile.ExpandHome(value)) // exec keeps the last value of a repeated name
	}
	return env
}

// batchCommandLine returns the line on which cmd.exe runs a batch file such as npx.cmd. Go
// quotes only for ordinary programs, so cmd.exe would act on an argument's & or %PATH%.
func batchCommandLine(file string, args []string) (string, error) {
	words := append([]string{file}, args...)
	for i, word := range words {
		if strings.ContainsAny(word, "\r\n") {
			return "", errors.New("a batch file cannot take an argument with a line break")
		}
		if i == 0 || word == "" || strings.ContainsAny(word, " \t\"%&'()!,;<=>^`|") {
			words[i] = quoteForBatch(word)
		}
	}
	return `cmd.exe /e:ON /v:OFF /d /s /c "` + strings.Join(words, " ") + `"`, nil
}

func quoteForBatch(word string) string {
	parts := strings.Split(word, `"`)
	for i, part := range parts { // backslashes before a quote are doubled, for the program that the file starts
		parts[i] += part[len(strings.TrimRight(part, `\`)):]
	}
	// Nothing escapes a % in quotes, but an empty substring of %cd% keeps it from starting a variable.
	return `"` + strings.ReplaceAll(strings.Join(parts, `""`), "%", "%%cd:~,%") + `"`
}
