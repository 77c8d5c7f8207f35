package redact

import (
	"os"
	"regexp"
	"sync"
)

// folders matches an absolute path's folders. It captures the text before the path, and the first folder.
var folders = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(^|file://|\\n|[\s"'(\[=])((?:/|[A-Za-z]:\\+)[^\s"'/\\:]+)(?:[/\\]+[^\s"'/\\:]+)*[/\\]+`)
})

// Paths shortens each local file path in a message to its file name: "…/shop.yaml". A path whose first folder does not
// exist here, such as /v1/orders, is left alone.
func Paths(message string) string {
	return folders().ReplaceAllStringFunc(message, func(found string) string {
		parts := folders().FindStringSubmatch(found)
		if info, err := os.Stat(parts[2]); err != nil || !info.IsDir() {
			return found
		}
		return parts[1] + "…/"
	})
}
