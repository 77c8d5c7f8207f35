package search

import (
	"slices"
	"strings"
)

// A Document is the text of one tool.
type Document struct {
	Source, Name string
	Description  string
	Tags         string
	// Parameters holds the parameters' names, Choices their enum values, and ParameterNotes their descriptions.
	Parameters, Choices, ParameterNotes string
	// Route is the tool's HTTP route, if it has one, such as "GET /orders/{id}".
	Route string
	// Effect is "read", another word for a write, or empty if the tool does not say.
	Effect string
	// Returns names the type of the result, or of its items if there are Many.
	Returns string
	Many    bool
}

// A field is one kind of text in a document. Its typical length is fixed, not an average,
// so that scores from different indexes can be compared.
type field struct {
	weight, typicalWords float32
}

var (
	nameField      = field{weight: 1.5, typicalWords: 4}
	summaryField   = field{weight: 1, typicalWords: 12}
	detailField    = field{weight: 0.4, typicalWords: 40}
	tagField       = field{weight: 1, typicalWords: 4}
	pathField      = field{weight: 0.5, typicalWords: 4}
	resultField    = field{weight: 0.5, typicalWords: 2}
	parameterField = field{weight: 0.4, typicalWords: 8}
	choiceField    = field{weight: 0.4, typicalWords: 10}
	noteField      = field{weight: 0.15, typicalWords: 40}
)

// The parameters of BM25.
const (
	saturation    = 1.2
	lengthPenalty = 0.4
)

const (
	subjectShare    = 0.2  // the part of a tool's topic (see shares) given to its path's last segment
	segmentPenalty  = 0.08 // for each further segment, since a deeper path means a more specialised tool
	deprecatedPrior = 0.6
)

// These prefixes tell the terms made from a tool's name or summary from ordinary stems.
const (
	wholeNameMark = "="
	nameTailMark  = "~" // lets "forecast" find weatherforecast
	initialsMark  = "^" // lets "PR" find pull request
)

const minTailBytes = 4

// A builder turns documents into postings.
type builder struct {
	stems    map[string]string
	counts   map[string]float32 // of the current document
	postings map[string][]posting
}

func (b *builder) add(id int32, d *Document) trait {
	clear(b.counts)
	first, detail, _ := strings.Cut(strings.TrimSpace(strings.ReplaceAll(d.Description, "\r", "")), "\n\n")
	summary, segments := toolWords(first), segmentsOf(d.Route)
	name, _ := d.nameWords()
	t := trait{action: d.action(summary), prior: 1 / (1 + segmentPenalty*float32(max(len(segments)-1, 0)))}
	if strings.Contains(detail, "Deprecated.") || slices.Contains(summary, "deprecated") {
		t.prior *= deprecatedPrior
	}
	shares := b.shares(b.count(nameField, name)+b.count(summaryField, summary), segments)

	if verb, _, _ := strings.Cut(verbWords[t.action], " "); verb != "" { // index the action's verb, so that "list" finds allCustomers
		b.counts[b.stem(verb)] = max(b.counts[b.stem(verb)], 1)
	}
	b.count(detailField, words(detail))
	b.count(tagField, words(d.Source+" "+d.Tags))
	b.count(pathField, toolWords(strings.Join(segments, " ")))
	b.count(resultField, words(d.Returns))
	b.count(parameterField, words(d.Parameters))
	b.count(choiceField, words(d.Choices))
	b.count(noteField, words(d.ParameterNotes))
	b.markSpellings(d, summary)
	for term, count := range b.counts {
		b.postings[term] = append(b.postings[term], posting{document: id, weight: count / (saturation + count), share: shares[term]})
	}
	return t
}

// nameWords leaves out the method that a generated name starts with, as in PostOrders, and reports whether it did.
func (d *Document) nameWords() (all []string, generated bool) {
	method, _, _ := strings.Cut(d.Route, " ")
	if all = toolWords(d.Name); len(all) > 1 && strings.EqualFold(all[0], method) {
		return all[1:], true
	}
	return all, false
}

// shares returns each term's share of a document's topic. The terms counted so far, whose counts add up to total, split it
// with the last segment of the path.
func (b *builder) shares(total float32, segments []string) map[string]float32 {
	shares := make(map[string]float32, len(b.counts))
	if len(segments) > 0 {
		subject := toolWords(segments[len(segments)-1])
		for _, word := range subject {
			shares[b.stem(word)] += subjectShare / float32(len(subject))
		}
		total /= 1 - subjectShare
	}
	for term, count := range b.counts {
		shares[term] += count / total
	}
	return shares
}

// markSpellings adds the terms that are not plain words: the tails of a name, initials, and the whole name.
func (b *builder) markSpellings(d *Document, summary []string) {
	for word := range strings.FieldsSeq(strings.ToLower(Spaced(plain(d.Name)))) {
		word = word[:min(len(word), maxWordBytes)]
		for i := 2; i+minTailBytes <= len(word); i++ {
			b.counts[nameTailMark+word[i:]] = nameField.weight
		}
	}
	for i := 1; i < len(summary); i++ {
		b.counts[initialsMark+summary[i-1][:1]+summary[i][:1]] = 1
	}
	b.counts[wholeNameMark+squeeze(d.Name)] = 1
	b.counts[wholeNameMark+squeeze(d.Source+" "+d.Name)] = 1
}

// toolWords is [words], with phrases such as "the authenticated user" replaced by "me".
func toolWords(text string) []string {
	return strings.Fields(aboutCaller.Replace(" " + strings.Join(words(text), " ") + " "))
}

// segmentsOf returns the fixed parts of a route's path, less a prefix such as /api/v2.
func segmentsOf(route string) []string {
	_, path, _ := strings.Cut(route, " ")
	return slices.DeleteFunc(strings.Split(path, "/"), func(segment string) bool {
		return segment == "api" || segment == "rest" || strings.Contains(segment, "{") || strings.Trim(segment, "v.0123456789") == ""
	})
}

// count adds a field's words to the document's term counts, and returns the total weight added.
func (b *builder) count(f field, all []string) float32 {
	each := f.weight / (1 - lengthPenalty + lengthPenalty*float32(len(all))/f.typicalWords)
	for _, word := range all {
		b.counts[b.stem(word)] += each
	}
	return each * float32(len(all))
}

func (b *builder) stem(word string) string {
	term, known := b.stems[word]
	if !known {
		term = stem(word)
		b.stems[word] = term
	}
	return term
}
