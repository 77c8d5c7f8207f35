package atp

import (
	"slices"
	"strings"

	"github.com/fermata/fermata/protocol"
)

// lostContact reports whether a failure is that of the client's own request. The client
// posts those as if a handler had thrown, so only their text tells them apart. In doubt the
// answer is yes, which at worst asks a person before a call is made again.
func lostContact(failure *protocol.AnswerError) bool {
	return failure.Code == protocol.CodeOutcomeUnknown || brokeOff(failure) ||
		mentions(failure, "Resume failed: ", "Batch resume failed: ") ||
		// The handler returned, but with a value that JSON cannot hold.
		mentions(failure, "Converting circular structure to JSON", "Do not know how to serialize a BigInt")
}

// brokeOff knows Node's errors for a lost connection, a reply cut short, and a reply that
// is not JSON, such as a proxy's error page.
func brokeOff(failure *protocol.AnswerError) bool {
	return strings.HasPrefix(failure.Message, "fetch failed") || failure.Message == "terminated" ||
		mentions(failure, " is not valid JSON", " JSON at position ", "Unexpected end of JSON input")
}

func mentions(failure *protocol.AnswerError, phrases ...string) bool {
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(failure.Message, phrase) })
}
