// Package effect infers from an operation's name whether it changes something.
//
// It is for what a protocol would take for a read, such as a GET or a GraphQL query. It knows
// English verbs only, and can only make an operation stricter than its protocol says.
package effect

import (
	"slices"
	"strings"
	"unicode"

	"github.com/fermata/fermata/protocol"
)

// A sense is what a word in its name implies about an operation.
type sense int

const (
	neutral   sense = iota
	reading         // getRefund
	topic           // makes a noun of the word before it: refundById
	ambiguous       // a verb in refundOrder, and a noun in lastRefund
	changing
	destroying
)

var senses = index(map[sense]string{
	reading: `get list read fetch find search query lookup retrieve describe show view watch check count download
		browse compare preview estimate validate is has can`,
	topic: `by info details history`,
	ambiguous: `archive ban block buy charge clear clone close complete copy deploy dispatch drop edit
		exec flush follow grant import install invite join kick leave lock mark merge move open pause pay post push put
		rebuild refresh refund register request restore resume retry rollback run save set share start stop sync transfer trigger upgrade upload write`,
	changing: `abort accept activate add append apply approve assign cancel change confirm create deactivate decline decrement
		deny deregister disable disconnect dismiss enable execute increment insert invalidate kill logoff logout modify mute publish
		reboot redeem regenerate reject rename renew reopen replace resend reset restart revert revoke rotate send shutdown signout submit
		subscribe suspend terminate toggle unarchive unassign unban unblock undelete unfollow uninstall unlink unlock unmute unpublish
		unregister unset unsubscribe update upsert withdraw`,
	destroying: `delete destroy erase purge remove truncate wipe`,
})

func index(lists map[sense]string) map[string]sense {
	senses := map[string]sense{}
	for s, list := range lists {
		for text := range strings.FieldsSeq(list) {
			senses[text] = s
		}
	}
	return senses
}

// OfName returns what a name says that its operation does. The first verb decides, so
// listDeletedUsers and getDeletePolicy are reads. A name with no verb is a read too.
func OfName(name string) protocol.OperationType { return of(split(name)) }

// OfNouns is [OfName] for a text that is more likely to hold nouns, as the path merge_requests
// does. Only words that are seldom anything but verbs count.
func OfNouns(text string) protocol.OperationType {
	return of(slices.DeleteFunc(split(text), func(w word) bool { return w.sense == ambiguous }))
}

func of(words []word) protocol.OperationType {
	for i := 0; i < len(words); i++ {
		switch w, rest := words[i], words[i+1:]; {
		case w.sense == reading && len(rest) > 1 && (rest[0].text == "and" || rest[0].text == "or"): // getOrCreate
			i++
			rest[1].leads = true
		case w.sense == reading && i > 0 && len(rest) == 1 && rest[0].sense >= changing && !w.leads && !isQuestion(w): // mailingListDelete
		case w.sense == reading:
			return protocol.Read
		case w.sense == destroying:
			return protocol.Destructive
		case w.sense == changing, w.sense == ambiguous && w.leads && len(words) > 1 && !namesTopic(rest):
			return protocol.Write
		}
	}
	return protocol.Read
}

// OfWrite returns the type of an operation that is known to write: destructive if any of its names says so.
func OfWrite(names ...string) protocol.OperationType {
	if slices.ContainsFunc(split(strings.Join(names, " ")), func(w word) bool { return w.sense == destroying }) {
		return protocol.Destructive
	}
	return protocol.Write
}

func isQuestion(w word) bool { return w.text == "can" || w.text == "is" || w.text == "has" }

// namesTopic reports whether the following words make an ambiguous word a noun, as "invite" is in inviteRequests.list.
func namesTopic(rest []word) bool {
	return len(rest) > 0 && rest[0].sense == topic ||
		slices.ContainsFunc(rest, func(w word) bool { return w.sense == reading && w.leads })
}

type word struct {
	text  string // in lower case
	sense sense
	leads bool // it starts the name, or follows punctuation
}

// split cuts a name at punctuation and at capitals: v2.parseHTMLPage is v, parse, html, page.
func split(name string) (words []word) {
	for _, part := range strings.FieldsFunc(name, func(r rune) bool { return !unicode.IsLetter(r) }) {
		letters, start := []rune(part), 0
		for end := 1; end <= len(letters); end++ {
			if end == len(letters) || startsWord(letters, end) {
				text := strings.ToLower(string(letters[start:end]))
				words, start = append(words, word{text, senses[text], start == 0}), end
			}
		}
	}
	return words
}

func startsWord(letters []rune, i int) bool {
	return unicode.IsUpper(letters[i]) && (unicode.IsLower(letters[i-1]) || i+1 < len(letters) && unicode.IsLower(letters[i+1]))
}
