package openapi

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/url"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fermata/fermata/internal/codec"
)

// The kinds of node.
const (
	kindNull   jsontext.Kind = 'n'
	kindFalse  jsontext.Kind = 'f'
	kindTrue   jsontext.Kind = 't'
	kindNumber jsontext.Kind = '0'
	kindString jsontext.Kind = '"'
	kindArray  jsontext.Kind = '['
	kindObject jsontext.Kind = '{'
)

// A node is a JSON value that keeps its key order and its digits. Reading is lenient: a
// part that is missing is a nil node, which has no parts, so one flaw spoils nothing else.
type node struct {
	kind  jsontext.Kind
	text  string   // of a scalar
	keys  []string // of an object
	items []*node  // of an array, or an object's values
	file  *url.URL // where an object was read, for the references in it
}

var (
	nullNode  = &node{kind: kindNull, text: "null"}
	trueNode  = &node{kind: kindTrue, text: "true"}
	falseNode = &node{kind: kindFalse, text: "false"}
)

func newObject() *node              { return &node{kind: kindObject} }
func newArray(items ...*node) *node { return &node{kind: kindArray, items: items} }
func newString(text string) *node   { return &node{kind: kindString, text: text} }

// newSchema returns the schema of one JSON type.
func newSchema(typeName string) *node { return newObject().set("type", newString(typeName)) }

func newStrings(texts ...string) *node {
	array := newArray()
	for _, text := range texts {
		array.items = append(array.items, newString(text))
	}
	return array
}

func (n *node) is(kind jsontext.Kind) bool { return n != nil && n.kind == kind }

func (n *node) get(key string) *node {
	if n != nil {
		if i := slices.Index(n.keys, key); i >= 0 {
			return n.items[i]
		}
	}
	return nil
}

// scalar returns the text of a string, number or boolean, or else "".
func (n *node) scalar() string {
	if n == nil || n.kind == kindNull {
		return ""
	}
	return n.text
}

func (n *node) str(key string) string { return n.get(key).scalar() }
func (n *node) flag(key string) bool  { return n.str(key) == "true" }

// number returns the node's numeric value, or zero if it has none.
func (n *node) number() float64 {
	value, _ := strconv.ParseFloat(n.scalar(), 64)
	return value
}

// list returns the items of an array.
func (n *node) list() []*node {
	if n.is(kindArray) {
		return n.items
	}
	return nil
}

// strings returns the distinct scalars in an array.
func (n *node) strings() []string {
	var texts []string
	for _, item := range n.list() {
		if text := item.scalar(); text != "" && !slices.Contains(texts, text) {
			texts = append(texts, text)
		}
	}
	return texts
}

func (n *node) members() iter.Seq2[string, *node] {
	return func(yield func(string, *node) bool) {
		for i := 0; n != nil && i < len(n.keys); i++ {
			if !yield(n.keys[i], n.items[i]) {
				return
			}
		}
	}
}

// set gives an object a member, unless value is nil, and returns the object.
func (n *node) set(key string, value *node) *node {
	if value == nil {
		return n
	}
	if i := slices.Index(n.keys, key); i >= 0 {
		n.items[i] = value
	} else {
		n.keys, n.items = append(n.keys, key), append(n.items, value)
	}
	return n
}

// add appends items to the array under key, creating the array if needed. With no items it does nothing.
func (n *node) add(key string, items ...*node) {
	if len(items) > 0 {
		n.set(key, newArray(append(n.get(key).list(), items...)...))
	}
}

// without returns a copy of an object that lacks the given keys.
func (n *node) without(keys ...string) *node {
	rest := newObject()
	for key, value := range n.members() {
		if rest.file = n.file; !slices.Contains(keys, key) {
			rest.set(key, value)
		}
	}
	return rest
}

// encode returns the node as JSON. The result is trimmed to size, since it is kept for the source's lifetime.
func (n *node) encode() []byte { return bytes.Clone(n.appendTo(nil)) }

func (n *node) appendTo(out []byte) []byte {
	switch n.kind {
	case kindString:
		return appendString(out, n.text)
	case kindArray, kindObject:
		out = append(out, byte(n.kind))
		for i, item := range n.items {
			if i > 0 {
				out = append(out, ',')
			}
			if n.kind == kindObject {
				out = append(appendString(out, n.keys[i]), ':')
			}
			out = item.appendTo(out)
		}
		if n.kind == kindObject {
			return append(out, '}')
		}
		return append(out, ']')
	default:
		return append(out, n.text...)
	}
}

func appendString(out []byte, text string) []byte {
	out, _ = jsontext.AppendQuote(out, text) // fails only to say that it replaced invalid UTF-8
	return out
}

func parseJSON(data []byte, file *url.URL) (*node, error) {
	decoder := codec.ReadTokens(data, codec.AllowRepeats)
	defer decoder.Close()
	root, err := readNode(decoder, file)
	if err == nil {
		if _, err = decoder.ReadToken(); errors.Is(err, io.EOF) {
			return root, nil
		}
		err = errors.New("more text follows the document")
	}
	offset := decoder.InputOffset()
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		offset, err = syntax.ByteOffset, syntax.Err
	}
	return nil, fmt.Errorf("line %d: %w", bytes.Count(data[:offset], []byte("\n"))+1, err)
}

func readNode(decoder *codec.Tokens, file *url.URL) (*node, error) {
	token, err := decoder.ReadToken()
	if err != nil {
		return nil, err
	}
	n := &node{kind: token.Kind(), file: file}
	if n.kind != kindObject && n.kind != kindArray {
		n.text = token.String()
		return n, nil
	}
	for next := decoder.PeekKind(); next != '}' && next != ']'; next = decoder.PeekKind() {
		if n.kind == kindObject {
			if token, err = decoder.ReadToken(); err != nil {
				return nil, err
			}
			n.keys = append(n.keys, token.String())
		}
		item, err := readNode(decoder, file)
		if err != nil {
			return nil, err
		}
		n.items = append(n.items, item)
	}
	_, err = decoder.ReadToken()
	return n, err
}
