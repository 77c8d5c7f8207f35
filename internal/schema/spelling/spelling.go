// Package spelling finds the names that someone probably meant.
//
// It ignores letter case and punctuation, and knows nothing of what the names are for.
package spelling

import (
	"cmp"
	"slices"
	"strings"
	"unicode"

	"github.com/agnivade/levenshtein"
)

// maxNameBytes bounds the quadratic cost of comparing. A longer name is not treated as a typo.
const maxNameBytes = 200

// Nearest returns up to limit candidates that resemble name, the closest first.
func Nearest(name string, candidates []string, limit int) []string {
	want := fold(name)
	if want == "" || len(want) > maxNameBytes {
		return nil
	}
	wantWords := words(name)
	var near []string
	distances := map[string]int{}
	for _, candidate := range candidates {
		distance, alike := compare(want, fold(candidate))
		if (!alike || distance > 1) && slices.Equal(wantWords, words(candidate)) {
			distance, alike = 1, true
		}
		if alike {
			near = append(near, candidate)
			distances[candidate] = distance
		}
	}
	slices.SortFunc(near, func(a, b string) int {
		return cmp.Or(cmp.Compare(distances[a], distances[b]), cmp.Compare(a, b))
	})
	return near[:min(len(near), limit)]
}

// IsTypo reports whether name is almost surely a misspelling of meant: it differs only in
// case or punctuation or, if it is long enough to tell, by one letter or one swap.
func IsTypo(name, meant string) bool {
	if len(name) > maxNameBytes {
		return false
	}
	a, b := fold(name), fold(meant)
	if min(len(a), len(b)) < 4 || strings.ContainsFunc(a, unicode.IsDigit) { // line2 is no typo of line1
		return a == b && a != ""
	}
	distance := levenshtein.ComputeDistance(a, b)
	swapped := distance == 2 && sameLetters(a, b)
	return distance == 0 || max(len(a), len(b)) >= 5 && (distance == 1 || swapped)
}

// compare returns the edit distance, and whether the names are alike: a few typos apart, or one contains the other.
func compare(a, b string) (distance int, alike bool) {
	if len(a) > len(b) {
		a, b = b, a
	}
	typos, extra := (len(b)+2)/3, len(b)-len(a)
	if len(a) >= 3 && strings.Contains(b, a) {
		return extra, true
	}
	if extra > typos {
		return 0, false
	}
	distance = levenshtein.ComputeDistance(a, b)
	return distance, distance <= typos && distance < len(b)
}

// words returns a name's words, sorted and in the singular, so that createIssue is like issues/create.
func words(name string) []string {
	var all []string
	start, previous := 0, ' '
	for i, r := range name + " " {
		if !unicode.IsLetter(r) || unicode.IsUpper(r) && unicode.IsLower(previous) {
			if word := strings.TrimSuffix(fold(name[start:i]), "s"); word != "" {
				all = append(all, word)
			}
			start = i
		}
		previous = r
	}
	slices.Sort(all)
	return all
}

func fold(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, name)
}

// NearMiss returns the candidate that name is a typo of, as in [IsTypo] or by a swap in a short word.
// It returns "" if there is none, or if name is itself among them.
func NearMiss(name string, candidates []string) (meant string) {
	if slices.Contains(candidates, name) || len(name) > maxNameBytes {
		return ""
	}
	want, least := fold(name), 3
	for _, candidate := range candidates {
		if max(len(candidate)-len(name), len(name)-len(candidate)) > 4 {
			continue
		}
		other := fold(candidate)
		if distance := levenshtein.ComputeDistance(want, other); distance < least && (IsTypo(name, candidate) || sameLetters(want, other)) {
			meant, least = candidate, distance
		}
	}
	return meant
}

func sameLetters(a, b string) bool {
	return slices.Equal(slices.Sorted(slices.Values([]rune(a))), slices.Sorted(slices.Values([]rune(b))))
}
