package protocol

// MethodConsoleLink takes no params, and gives a [ConsoleLink].
const MethodConsoleLink = "console.link"

// A ConsoleLink signs one browser in to the console, with the authority of whoever asked for it.
type ConsoleLink struct {
	// URL is only a path, on the server's own address, unless the server has a public URL.
	URL       string `json:"url"`
	ExpiresAt int64  `json:"expiresAt"`
}
