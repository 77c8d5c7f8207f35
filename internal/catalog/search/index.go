// Package search ranks tools by how well they answer a query.
//
// Words are scored by BM25F, with a bonus for a tool whose name and summary say little else,
// and blended with the similarity of embeddings where there are any. A tool then loses points
// if it is specialised, or does another kind of thing than the query asks for. A document that is
// not visible has no effect on any score. The package knows nothing of callers, schemas or models.
package search

import (
	"maps"
	"slices"
	"sort"
	"strings"
)

// An Index holds the documents of one source. It never changes, and has five pointers
// however large it is, so the garbage collector need not look through it.
type Index struct {
	documents int
	terms     string    // all the terms, sorted and concatenated
	termAt    []int32   // the offset of each term in terms, and then the end
	postingAt []int32   // the offset of each term's postings, and then the end
	postings  []posting // by term, then by document
	traits    []trait   // by document
}

// A trait holds the factors of a document's score that do not depend on which words match.
type trait struct {
	action action
	prior  float32 // at most 1
}

type posting struct {
	document int32
	weight   float32 // below 1
	share    float32 // this term's share of the document's topic; see builder.shares
}

// NewIndex indexes documents, which a [Hit] then names by their position.
func NewIndex(documents []Document) *Index {
	b := builder{stems: map[string]string{}, counts: map[string]float32{}, postings: map[string][]posting{}}
	x := &Index{documents: len(documents), termAt: []int32{0}, postingAt: []int32{0}, traits: make([]trait, len(documents))}
	for i := range documents {
		x.traits[i] = b.add(int32(i), &documents[i])
	}
	var terms strings.Builder
	for _, term := range slices.Sorted(maps.Keys(b.postings)) {
		terms.WriteString(term)
		x.postings = append(x.postings, b.postings[term]...)
		x.termAt = append(x.termAt, int32(terms.Len()))
		x.postingAt = append(x.postingAt, int32(len(x.postings)))
	}
	x.terms = terms.String()
	return x
}

func (x *Index) term(i int) string { return x.terms[x.termAt[i]:x.termAt[i+1]] }

func (x *Index) postingsAt(i int) []posting { return x.postings[x.postingAt[i]:x.postingAt[i+1]] }

// withPrefix returns the range of the terms that start with prefix.
func (x *Index) withPrefix(prefix string) (from, to int) {
	count := len(x.termAt) - 1
	from = sort.Search(count, func(i int) bool { return x.term(i) >= prefix })
	return from, from + sort.Search(count-from, func(i int) bool { return !strings.HasPrefix(x.term(from+i), prefix) })
}

func (x *Index) find(term string) []posting {
	if i, found := sort.Find(len(x.termAt)-1, func(i int) int { return strings.Compare(term, x.term(i)) }); found {
		return x.postingsAt(i)
	}
	return nil
}
