package search

import (
	"regexp"
	"slices"
	"strings"
	"sync"
)

// stopWords are left out of the index and of queries.
var stopWords = wordSet(`
	a an the and or but nor if then than so as because while although though whether
	am is are was were be been being do does did doing done have has had having
	can could shall should will would may might must
	i we us our ours you your yours he him his she her hers it its they them their theirs
	this that these those there here what which whom whose why how
	of to for with at by from into onto about upon via per
	s t d m ll re ve don doesn didn isn aren wasn couldn wouldn
	very really quite just also too please kindly thanks thank hi hey hello`)

// weakWords occur in all kinds of query, so they weigh less, but can still tell two tools apart.
var weakWords = wordSet(`
	in on off up down out over under before after between through during within without around across against
	me my mine who when where not no all any some each every both few more most much many other another such same own only
	again now currently still even well like need needs needed want wants wanted wondering interested curious
	help assist assistance provide give tell show let know get find looking look trying try make use using able possible
	something anything someone thing things way ways one kind good great best specific specifically particular certain
	various different related regarding based including information details detailed available`)

func wordSet(list string) func() map[string]bool {
	return sync.OnceValue(func() map[string]bool {
		set := map[string]bool{}
		for word := range strings.FieldsSeq(list) {
			set[word] = true
		}
		return set
	})
}

// verbWords name each action, the plainest first.
var verbWords = map[action]string{
	getting:  "get fetch retrieve read show view",
	listing:  "list browse search find lookup query",
	creating: "create add new make insert",
	updating: "update edit modify change set patch",
	deleting: "delete remove erase destroy",
}

// verbs maps a stem to its action.
var verbs = sync.OnceValue(func() map[string]action {
	actions := map[string]action{}
	for does, list := range verbWords {
		for word := range strings.FieldsSeq(list) {
			actions[stem(word)] = does
		}
	}
	return actions
})

// changeWords are verbs that change one field, which many APIs do with a general update tool.
const changeWords = `close reopen rename move archive unarchive assign unassign reassign enable disable activate deactivate
	lock unlock hide unhide pause resume suspend mark resolve complete reschedule`

// wantedAction and readRequest look for these words at the start of a query.
var (
	changes     = wordSet(changeWords)
	openers     = wordSet(`please can could would you i we want need like to d let s me help`)
	questions   = wordSet(`who what which when where whose how is are does do did has have all check see count download`)
	determiners = wordSet(`a an the this that it our someone somebody me on to up off with`)
)

// aboutCaller replaces the phrases with which a tool names its caller by "me". Its input needs a space around each word.
var aboutCaller = strings.NewReplacer(
	" currently authenticated user ", " me user ", " authenticated user ", " me user ", " current user ", " me user ", " user current ", " me user ",
	" logged in user ", " me user ", " signed in user ", " me user ", " calling user ", " me user ",
	" viewer ", " me user ", " whoami ", " me user ", " myself ", " me user ", " authenticated ", " me ", " my ", " me ",
)

// idioms map what people say to what tools say.
var idioms = sync.OnceValue(func() (all []idiom) {
	for _, pair := range [][2]string{
		{`who am i|whoami`, "get me user account"},
		{`my|mine|myself|(?:do|did|have|am) i|(?:current|authenticated|logged in) user`, "me"},
		{`look up`, "lookup"},
		{`^(?:set|spin) up|^open an?`, "create"},
		{`^how many`, "list count"},
	} {
		all = append(all, idiom{regexp.MustCompile(`(?i)\b(?:` + pair[0] + `)\b`), pair[1]})
	}
	return all
})

type idiom struct {
	said  *regexp.Regexp
	meant string
}

// synonyms maps a stem to the others that APIs use for the same thing. In a line with a colon, the words before it match
// those after it, but not the reverse.
var synonyms = sync.OnceValue(func() map[string][]string {
	groups := verbWords[creating] + "\n" + verbWords[updating] + "\n" + verbWords[deleting] + "\n" + verbWords[getting] + "\n" +
		strings.Join(strings.Fields(changeWords), " ") + `: update edit
		list show browse
		search find lookup query
		search find: list
		send post
		run execute start trigger
		stop cancel abort
		publish register upload: create
		kick revoke clear purge: remove delete
		invite attach: add
		details info information: get
		recent latest: list
		who someone somebody everyone people person: user member
		folder directory dir
		image picture photo avatar
		email mail
		configuration config settings
		repository repo
		organization organisation org
		application app
		database db
		document doc file
		ticket bug: issue
		webhook hook
		channel conversation room
		favorite favourite star bookmark
		history: log version revision`
	stems := func(list string) (all []string) {
		for word := range strings.FieldsSeq(list) {
			all = append(all, stem(word))
		}
		return all
	}
	alike := map[string][]string{}
	for line := range strings.Lines(groups) {
		from, to, oneWay := strings.Cut(line, ":")
		if !oneWay {
			to = from
		}
		for _, term := range stems(from) {
			alike[term] = append(alike[term], slices.DeleteFunc(stems(to), func(other string) bool { return other == term })...)
		}
	}
	return alike
})
