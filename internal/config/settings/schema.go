package settings

import (
	"encoding/json"
	"regexp"
	"strings"
	"unicode"
)

type schema = map[string]any

// A mapping with nothing in it may be left blank.
var mappingTypes = []string{"object", "null"}

// Schema returns a JSON Schema that admits every file that root decodes. It knows keys, types
// and choices, but not what a variable holds or what [Field.Then] checks.
func Schema(title string, root Field) json.RawMessage {
	document := root.describe()
	document["$schema"], document["title"] = "http://json-schema.org/draft-07/schema#", title // the draft that editors know best
	text, _ := json.Marshal(document)                                                         // cannot fail for maps, strings and numbers
	return text
}

// parsedSchema admits a string that matches pattern or holds a variable, and also whatever usual admits, unless that is nil.
func parsedSchema(description string, usual schema, pattern string) schema {
	const variable = `\$\{`
	ways := []schema{{"type": "string", "pattern": `^\s*(` + pattern + `)\s*$|` + variable}}
	if usual != nil {
		ways = []schema{usual, ways[0]}
	}
	return schema{"description": description, "anyOf": ways}
}

// anyCase returns a pattern for the words in any letter case. JSON Schema has no flag for that.
func anyCase[T ~string](words []T) string {
	patterns := make([]string, len(words))
	for i, word := range words {
		for _, r := range regexp.QuoteMeta(string(word)) {
			if unicode.IsLetter(r) {
				patterns[i] += "[" + string(unicode.ToLower(r)) + string(unicode.ToUpper(r)) + "]"
			} else {
				patterns[i] += string(r)
			}
		}
	}
	return strings.Join(patterns, "|")
}
