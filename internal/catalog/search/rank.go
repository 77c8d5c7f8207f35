package search

import (
	"math"
	"slices"
)

// A Query is what to look for.
type Query struct {
	Text   string
	Vector Vector // may be nil
	Limit  int
}

// A Part is one index to search. Its slices are indexed by document.
type Part struct {
	Index   *Index
	Visible []bool
	Vectors []Vector // may be nil, as may each of them
	// Named lists the visible documents whose name is the query, letter for letter.
	Named []int

	first int32 // the place of its first document among those of all parts
}

// A Hit is a document that answers a query.
type Hit struct {
	Part, Document int
	// Score is at most 1, plus 1 if the query is the document's name in any spelling, and 1 more if the match is exact.
	Score float32
}

// Rank returns the best documents, the best first. Ties keep their order.
func Rank(query Query, parts []Part) []Hit {
	documents := 0
	for i := range parts {
		parts[i].first = int32(documents)
		documents += parts[i].Index.documents
	}
	if documents == 0 {
		return nil
	}
	text, wanted := readRequest(query.Text)
	scores := scoreWords(text, parts, documents)
	if query.Vector != nil {
		normalise(scores)
		blend(scores, query.Vector, semanticShare(wanted), parts)
	}
	weigh(scores, wanted, parts)
	normalise(scores)
	name := wholeNameMark + squeeze(query.Text)
	best := topHits{limit: query.Limit}
	for i, part := range parts {
		own := scores[part.first:][:part.Index.documents]
		for _, p := range part.Index.find(name) {
			if part.Visible[p.document] {
				own[p.document]++
			}
		}
		for _, document := range part.Named {
			own[document] = min(own[document], 1) + 2
		}
		for document, score := range own {
			if score > best.threshold {
				best.admit(Hit{Part: i, Document: document, Score: score})
			}
		}
	}
	return best.hits
}

func normalise(scores []float32) {
	if top := slices.Max(scores); top > 0 {
		for i := range scores {
			scores[i] /= top
		}
	}
}

// weigh lowers the scores of tools whose action differs from the wanted one, or that are specialised or deprecated.
func weigh(scores []float32, wanted action, parts []Part) {
	var fits [writing + 1]float32
	for does := range fits {
		fits[does] = action(does).fit(wanted)
	}
	for _, part := range parts {
		for document, t := range part.Index.traits {
			scores[int(part.first)+document] *= fits[t.action] * t.prior
		}
	}
}

// topHits keeps the best hits so far, in order.
type topHits struct {
	limit     int
	hits      []Hit
	threshold float32 // the score to beat
}

func (t *topHits) admit(hit Hit) {
	at := len(t.hits)
	for at > 0 && t.hits[at-1].Score < hit.Score {
		at--
	}
	if t.hits = slices.Insert(t.hits, at, hit); len(t.hits) >= t.limit {
		t.hits = t.hits[:t.limit]
		t.threshold = t.hits[t.limit-1].Score
	}
}

// A Vector is an embedding scaled to unit length.
type Vector []float32

// NewVector scales an embedding, in place.
func NewVector(embedding []float32) Vector {
	v := Vector(embedding)
	if length := float32(math.Sqrt(float64(v.dot(v)))); length > 0 {
		for i := range v {
			v[i] /= length
		}
	}
	return v
}

func (v Vector) dot(other Vector) (sum float32) {
	other = other[:len(v)]
	for i, x := range v {
		sum += x * other[i]
	}
	return sum
}

const minSpread = 0.05 // smaller differences in similarity are noise

// semanticShare is the weight of embeddings against words. It is lower for a command, which mostly uses the tools' own words.
func semanticShare(wanted action) float32 {
	if wanted == anyAction {
		return 0.6
	}
	return 0.4
}

// blend mixes cosine similarity into scores. Its scale differs between models, so it is
// normalised: 0 for the average document to 1 for the closest. One with no vector keeps its score.
func blend(scores []float32, query Vector, share float32, parts []Part) {
	var ids []int
	var similarities []float32
	var sum float32
	for _, part := range parts {
		for document, vector := range part.Vectors {
			if part.Visible[document] && len(vector) == len(query) {
				alike := query.dot(vector)
				ids, similarities, sum = append(ids, int(part.first)+document), append(similarities, alike), sum+alike
			}
		}
	}
	if len(ids) == 0 {
		return
	}
	mean := sum / float32(len(ids))
	spread := max(slices.Max(similarities)-mean, minSpread)
	for i, id := range ids {
		scores[id] = (1-share)*scores[id] + share*max(similarities[i]-mean, 0)/spread
	}
}
