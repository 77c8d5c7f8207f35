// Package ranking orders provider agents by how well they answer a query.
//
// A search is one pass over profiles that were prepared at registration, so registering
// rebuilds nothing. The order is total: equal scores go by id. The package keeps no state,
// and leaves it to its user what a track record is worth and who may see an agent.
package ranking

import (
	"cmp"
	"slices"
	"strings"

	"github.com/fermata/fermata/protocol"
)

// The weights of a score's parts. With a faultless track record they add up to about 1.
const (
	base              = 0.04
	intentWeight      = 0.25
	placeWeight       = 0.20
	descriptionWeight = 0.10
	categoryWeight    = 0.10
	tagWeight         = 0.07

	// neutral is the value of a part that the query does not ask about.
	neutral      = 0.5
	defaultLimit = 10
)

// A tier says how closely an agent fits. A search returns agents of one tier, the best that it finds.
type tier int

const (
	sameIntentAndCategory tier = iota
	sameIntent
	related
	relatedInAnotherLanguage
	unrelated
)

// A Profile is an agent or a query, prepared for comparing. It never changes.
type Profile struct {
	id          string
	intents     []intent
	categories  []key
	topics      []word // of the categories
	tags        []word
	description []key    // of its words
	places      []string // empty for everywhere
	languages   []key
}

// NewProfile prepares an agent.
func NewProfile(agent *protocol.ProviderAgent) *Profile {
	p := &Profile{
		id: agent.ID, intents: newIntents(agent.Intents), categories: keysOf(lower(agent.Categories)),
		topics: newWords(agent.Categories...), tags: newWords(agent.Tags...),
		description: keysOf(split(slices.Concat([]string{agent.Description}, agent.Tags, agent.Categories)...)),
		places:      newPlaces(agent.LocationScope), languages: keysOf(primaryLanguages(agent.Languages...)),
	}
	pack(&p.languages, &p.categories, &p.description)
	words := []*[]word{&p.topics, &p.tags}
	for i := range p.intents {
		words = append(words, &p.intents[i].words)
	}
	pack(words...)
	return p
}

// A Candidate is an agent that a search considers.
type Candidate interface {
	Profile() *Profile
	// Merit is what its track record adds to its score, or takes away.
	Merit() float64
}

// A Match is a candidate with its score.
type Match[C Candidate] struct {
	Candidate C
	Score     float64
}

// Best returns the candidates that best answer a query, the best first. It leaves out those that admit rejects, and calls
// admit only for a candidate that ranks high enough.
func Best[C Candidate](query *protocol.ProviderQuery, candidates []C, admit func(C) bool) []Match[C] {
	asked := NewProfile(&protocol.ProviderAgent{
		Intents: query.Intent, Categories: query.Categories, Tags: query.Tags,
		LocationScope: query.Location, Languages: []string{query.Language},
	})
	asked.description = keysOf(split(query.Description))
	order := func(a, b Match[C]) int {
		if a.Score != b.Score {
			return cmp.Compare(b.Score, a.Score)
		}
		return strings.Compare(a.Candidate.Profile().id, b.Candidate.Profile().id)
	}
	var best []Match[C]
	limit, bestTier := cmp.Or(query.Limit, defaultLimit), relatedInAnotherLanguage
	for _, candidate := range candidates {
		fit, score := asked.judge(candidate.Profile(), bestTier)
		if fit > bestTier {
			continue
		}
		match := Match[C]{candidate, min(max(score+candidate.Merit(), 0), 1)}
		if fit == bestTier && len(best) == limit && order(match, best[limit-1]) > 0 || !admit(candidate) {
			continue
		}
		if fit < bestTier {
			best, bestTier = best[:0], fit
		}
		at, _ := slices.BinarySearchFunc(best, match, order)
		best = slices.Insert(best[:min(len(best), limit-1)], at, match)
	}
	return best
}

// judge returns an agent's tier and score for the query q. It returns early if the tier is worse than wanted.
func (q *Profile) judge(agent *Profile, wanted tier) (_ tier, score float64) {
	fit := q.tierOf(agent)
	if fit > wanted {
		return unrelated, 0
	}
	place, serves := nearness(q.places, agent.places)
	if !serves {
		return unrelated, 0
	}
	purpose, akin := kinship(q.intents, agent.intents)
	category, tag := coverage(q.topics, agent.topics), coverage(q.tags, agent.tags)
	if fit >= related && !q.concerns(akin, category, tag) {
		return unrelated, 0
	}
	return fit, base + intentWeight*purpose + placeWeight*place + categoryWeight*category + tagWeight*tag +
		descriptionWeight*overlap(q.description, agent.description)
}

// tierOf returns an agent's tier, assuming that the agent is related to the query.
func (q *Profile) tierOf(agent *Profile) tier {
	exact := slices.ContainsFunc(q.intents, func(asked intent) bool {
		return slices.ContainsFunc(agent.intents, func(offered intent) bool { return offered.whole == asked.whole })
	})
	switch {
	case len(q.languages) > 0 && !slices.Contains(agent.languages, q.languages[0]):
		return relatedInAnotherLanguage
	case (exact || len(q.intents) == 0) && slices.ContainsFunc(q.categories, func(c key) bool { return slices.Contains(agent.categories, c) }):
		return sameIntentAndCategory
	case exact:
		return sameIntent
	}
	return related
}

// concerns reports whether an agent has anything to do with what the query is about.
// A good track record must not bring up a hotel for someone who asks for an invoice.
func (q *Profile) concerns(akin bool, category, tag float64) bool {
	return len(q.intents)+len(q.topics)+len(q.tags) == 0 || akin || len(q.topics) > 0 && category > 0 || len(q.tags) > 0 && tag > 0
}

// nowhere lists the locations that mean "anywhere". A model that is unsure of the place writes one of them.
var nowhere = []string{"", "global", "null", "undefined", "none", "n/a"}

func newPlaces(location string) []string {
	if slices.Contains(nowhere, strings.ToLower(strings.TrimSpace(location))) {
		return nil
	}
	return lower(strings.FieldsFunc(location, func(r rune) bool { return r == ',' || r == '/' }))
}

// nearness scores the asked place against a scope such as "district, city, country". The first part scores highest.
func nearness(asked, scope []string) (value float64, serves bool) {
	const own, around, far = 1, 0.6, 0.3
	switch {
	case len(scope) == 0:
		return far, true
	case len(asked) == 0:
		return neutral, true
	}
	for i, place := range scope {
		switch {
		case i == 0 && slices.Contains(asked, place):
			return own, true
		case !slices.ContainsFunc(asked, func(other string) bool { return samePlace(place, other) }):
		case i > 1 && i == len(scope)-1:
			return far, true
		default:
			return around, true
		}
	}
	return 0, false
}

// samePlace matches whole words: "miami" matches "miami beach", but "us" does not match "austin".
func samePlace(a, b string) bool {
	if len(a) > len(b) {
		a, b = b, a
	}
	before, after, found := strings.Cut(b, a)
	return found && (before == "" || strings.HasSuffix(before, " ")) && (after == "" || after[0] == ' ')
}

// primaryLanguages drops the regions, as a speaker of pt-PT is well served in pt-BR.
func primaryLanguages(tags ...string) []string {
	tags = lower(tags)
	for i, tag := range tags {
		tags[i], _, _ = strings.Cut(strings.ReplaceAll(tag, "_", "-"), "-")
	}
	return tags
}
