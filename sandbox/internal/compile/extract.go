package compile

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/fermata/fermata/protocol"
)

// fencedBlock captures a Markdown block's language and its code. The closing fence may be missing.
var fencedBlock = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile("(?ms)^[ \\t]*```+[ \\t]*(?:([\\w+-]+)(?:[ \\t]+\\w+=[^\\n]*)?[ \\t\\r]*$|(?:js|ts|javascript|typescript) )?" +
		"(.*?)(?:^[ \\t]*```+[ \\t\\r]*$|```+\\s*\\z|\\z)")
})

var scriptLanguages = []string{"js", "javascript", "mjs", "cjs", "jsx", "node", "ts", "typescript", "mts", "tsx"}

// extract blanks whatever surrounds the code: a byte order mark, a #! line or Markdown.
func extract(source string) (string, *protocol.Error) {
	if strings.HasPrefix(source, "\xff\xfe") || strings.HasPrefix(source, "\xfe\xff") || strings.IndexByte(source, 0) == 1 {
		return "", syntaxError("the script looks like UTF-16", "Save it as UTF-8.")
	}
	text := source
	if strings.HasPrefix(text, "\uFEFF") {
		text = blank(text, 0, len("\uFEFF"))
	}
	if rest := strings.TrimLeft(text, " "); strings.HasPrefix(rest, "#!") {
		text = strings.Replace(text, "#!", "//", 1)
	}
	if before, _, found := strings.Cut(text, "```"); !found || !isProse(before) {
		return text, nil
	}
	return unfence(text)
}

// isProse reports whether a fence after text must be Markdown's: text opens no string,
// comment or statement that the fence could belong to. Parsing cannot tell, since a fenced
// block is a valid chain of tagged templates.
func isProse(text string) bool {
	onOwnLine := strings.Trim(text[strings.LastIndexByte(text, '\n')+1:], " \t") == ""
	return onOwnLine && !strings.ContainsAny(text, "={") && !strings.Contains(text, "/*") &&
		strings.Count(text, "`")%2 == 0 && !strings.HasSuffix(strings.TrimSpace(text), `\`)
}

func unfence(text string) (string, *protocol.Error) {
	var labelled, unlabelled [][]int
	for _, match := range fencedBlock().FindAllStringSubmatchIndex(text, -1) {
		if match[2] < 0 {
			unlabelled = append(unlabelled, match[4:])
		} else if slices.Contains(scriptLanguages, strings.ToLower(text[match[2]:match[3]])) {
			labelled = append(labelled, match[4:])
		}
	}
	blocks := labelled
	if len(blocks) == 0 {
		blocks = unlabelled
	}
	switch len(blocks) {
	case 0:
		return "", syntaxError("the code block is in another language", "")
	case 1:
		from, to := blocks[0][0], blocks[0][1]
		if strings.TrimSpace(text[from:]) == "" { // only the closing fence was sent
			return strings.TrimRight(text, "` \t\r\n"), nil
		}
		return blank(text[:to], 0, from), nil
	}
	return "", syntaxError("the text holds more than one code block", "Send one script, with nothing around it.")
}

// blank turns text[from:to] into spaces, and keeps its lines and its length in bytes.
func blank(text string, from, to int) string {
	edited := []byte(text)
	for i := from; i < to; i++ {
		if edited[i] != '\n' && edited[i] != '\r' {
			edited[i] = ' '
		}
	}
	return string(edited)
}
