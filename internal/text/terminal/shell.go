package terminal

import (
	"runtime"
	"strings"
	"unicode"
)

// ShellQuote returns text as one word of a command line, for this system's shells.
func ShellQuote(word string) string { return shellQuote(runtime.GOOS, word) }

// inDoubleQuotes escapes what PowerShell would act on, in a way that keeps cmd.exe inside the quotes.
var inDoubleQuotes = strings.NewReplacer(`"`, `""`, "`", "``", "$", "`$", "“", "`“", "”", "`”", "„", "`„")

func shellQuote(system, word string) string {
	plain := "-_./:@"
	if system == "windows" {
		plain = `-_./:\`
	}
	special := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune(plain, r)
	}
	switch {
	case !strings.ContainsFunc(word, special):
		return word
	case system == "windows": // cmd.exe knows no single quotes
		final := word[len(strings.TrimRight(word, `\`)):] // double any final backslashes, which would escape the closing quote
		return `"` + inDoubleQuotes.Replace(word) + final + `"`
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
