package mcp

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// A headerParam is an argument that the stateless revision repeats in a header, for gateways to route by.
type headerParam struct {
	header string
	path   []string
}

// findHeaderParams finds the properties that are marked x-mcp-header.
func findHeaderParams(schema object, path []string) (found []headerParam, err error) {
	for _, property := range parseObject(schema.get("properties")) {
		declared, path := parseObject(property.value), append(slices.Clip(path), property.name)
		if declared.get("x-mcp-header") != nil {
			name := declared.text("x-mcp-header")
			if !httpguts.ValidHeaderFieldName(name) {
				return nil, fmt.Errorf("the x-mcp-header of %.80q is not a header's name", property.name)
			}
			found = append(found, headerParam{"Mcp-Param-" + name, path})
		}
		nested, err := findHeaderParams(declared, path)
		if err != nil {
			return nil, err
		}
		found = append(found, nested...)
	}
	return found, nil
}

func (t *tool) headerFor(arguments []byte) http.Header {
	header := http.Header{}
	for _, param := range t.headerParams {
		value := arguments
		for _, name := range param.path {
			value = parseObject(value).get(name)
		}
		switch {
		case isKind(value, '"'):
			header.Set(param.header, headerValue(unquote(value)))
		case value != nil && !isKind(value, '{') && !isKind(value, '['):
			header.Set(param.header, string(value))
		}
	}
	return header
}

// headerValue wraps text that would not survive in a header, or that looks wrapped already.
func headerValue(text string) string {
	const opening, closing = "=?base64?", "?="
	plain := text == strings.TrimSpace(text) && !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' })
	if plain && (!strings.HasPrefix(text, opening) || !strings.HasSuffix(text, closing)) {
		return text
	}
	return opening + base64.StdEncoding.EncodeToString([]byte(text)) + closing
}
