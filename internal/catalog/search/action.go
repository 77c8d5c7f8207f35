package search

import (
	"cmp"
	"slices"
	"strings"
)

// An action is the kind of thing that a tool does, or that a query asks for.
type action uint8

const (
	anyAction action = iota
	getting
	listing
	reading // one thing or many
	creating
	updating
	deleting
	writing // any other write, or a write of unknown kind
)

func (a action) isRead() bool { return a == getting || a == listing || a == reading }

// fit is how well a tool's action serves the one that a query wants, up to 1.
func (a action) fit(wanted action) float32 {
	switch {
	case a == wanted || wanted == anyAction:
		return 1
	case a == anyAction:
		return 0.9
	case a.isRead() != wanted.isRead():
		return 0.5
	case wanted == reading || a == reading || wanted == writing && a != deleting:
		return 1
	case a == deleting || wanted == deleting:
		return 0.6
	case a == writing:
		return 0.85
	}
	return 0.75
}

// action classifies the tool by a verb in its name, or else by one that starts its summary, or else by its HTTP method.
func (d *Document) action(summary []string) action {
	telling, generated := d.nameWords()
	if generated {
		telling = nil
	}
	said := anyAction
	for _, word := range append(telling, summary[:min(len(summary), 1)]...) {
		said = cmp.Or(said, verbs()[stem(word)])
	}
	method, path, _ := strings.Cut(d.Route, " ")
	switch {
	case d.Effect == "":
		return anyAction
	case d.Effect == "read" || said.isRead() && method == "POST": // many searches use POST
		if said == listing || d.Many {
			return listing
		}
		return getting
	case method == "DELETE":
		return deleting
	case said.isRead() && method == "": // an MCP tool that gives no hints counts as a write
		return reading
	case said != anyAction && !said.isRead():
		return said
	case method == "PATCH" || method == "PUT" || method == "POST" && strings.HasSuffix(path, "}"):
		return updating
	case method == "POST" && isPlural(path):
		return creating
	}
	return writing
}

func isPlural(word string) bool {
	return strings.HasSuffix(word, "s") && !strings.HasSuffix(word, "ss") && !strings.HasSuffix(word, "us")
}

// readRequest rewrites a query's idioms into the words that tools use, and returns the action that it asks for. A long
// query is seldom a command, so it is returned unchanged.
func readRequest(query string) (text string, wanted action) {
	const maxWords = 10
	if len(runs(query)) > maxWords {
		return query, anyAction
	}
	text = query
	for _, idiom := range idioms() {
		text = idiom.said.ReplaceAllLiteralString(text, idiom.meant)
	}
	all := runs(strings.ToLower(text))
	for len(all) > 0 && openers()[all[0]] {
		all = all[1:]
	}
	if len(all) < 2 {
		return text, anyAction
	}
	return text, wantedAction(all)
}

// wantedAction infers the action from a query's first two words.
func wantedAction(all []string) action {
	first, second := all[0], all[1]
	switch verb := verbs()[stem(first)]; {
	case verb == getting || questions()[first] || second == "of":
		return reading
	case changes()[first] || first == "set":
		return writing
	case verb != anyAction && !strings.HasSuffix(first, "ed") && !isPlural(first): // "deleted files" wants no deletion
		return verb
	case determiners()[second] && !isPlural(first): // "merge a branch", "comment on it"
		return writing
	case slices.ContainsFunc(all, isPlural): // "recent commits"
		return reading
	}
	return anyAction
}
