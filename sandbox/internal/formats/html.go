package formats

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/andybalholm/cascadia"
	"github.com/tidwall/gjson"
	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"
)

// parseHTML parses a page. It wraps a lone row or cell, as htmlSelect returns, in a table, or the parser would drop its tags.
func parseHTML(text string) (*html.Node, error) {
	tokens := html.NewTokenizer(strings.NewReader(strings.TrimSpace(text)))
	tokens.Next()
	switch name, _ := tokens.TagName(); atom.Lookup(name) {
	case atom.Td, atom.Th:
		text = "<table><tr>" + text
	case atom.Tr, atom.Thead, atom.Tbody, atom.Tfoot, atom.Caption:
		text = "<table>" + text
	}
	return html.ParseWithOptions(strings.NewReader(text), html.ParseOptionEnableScripting(false))
}

func htmlText(out *output, text string, _ struct{}) error {
	page, err := parseHTML(text)
	if err == nil {
		out.text(textOf(page))
	}
	return err
}

func htmlSelect(out *output, text string, option []byte) error {
	given := gjson.ParseBytes(option)
	if given.Type != gjson.String {
		return errors.New(`it takes the HTML and a CSS selector, such as "a[href]"`)
	}
	selector, err := cascadia.ParseGroup(given.Str)
	if err != nil {
		return fmt.Errorf("%.80q is no CSS selector: %w", given.Str, err)
	}
	page, err := parseHTML(text)
	if err != nil {
		return err
	}
	out.raw("[")
	defer out.close(']')
	for _, element := range cascadia.QueryAll(page, selector) {
		var outer strings.Builder
		if err := errors.Join(out.check(), html.Render(&outer, element)); err != nil {
			return err
		}
		out.raw("{")
		out.member("tag", element.Data)
		out.member("text", textOf(element))
		out.key("attributes")
		out.raw("{")
		for _, attribute := range element.Attr {
			out.member(strings.TrimPrefix(attribute.Namespace+":"+attribute.Key, ":"), attribute.Val)
		}
		out.close('}')
		out.member("html", outer.String())
		out.close('}')
	}
	return nil
}

// The gaps between two words, from the smallest to the largest.
const (
	noGap = iota
	space
	tab
	newLine
	newParagraph
)

var gaps = [...]string{"", " ", "\t", "\n", "\n\n"}

// A textWriter lays out text about as a browser's innerText does.
type textWriter struct {
	strings.Builder
	gap int // before the next word
}

// textOf returns an element's visible text. If element itself is a script or a style, it returns the source.
func textOf(element *html.Node) string {
	var w textWriter
	w.children(element, element.DataAtom == atom.Script || element.DataAtom == atom.Style)
	return w.String()
}

func (w *textWriter) children(parent *html.Node, verbatim bool) {
	verbatim = verbatim || parent.DataAtom == atom.Pre || parent.DataAtom == atom.Textarea
	for node := range parent.ChildNodes() {
		switch {
		case node.Type == html.TextNode && verbatim:
			w.word(node.Data)
		case node.Type == html.TextNode:
			w.words(node.Data)
		case node.DataAtom == atom.Br && w.gap >= newLine:
			w.gap = newParagraph
		case node.Type == html.ElementNode && !isUnseen(node):
			w.gap = max(w.gap, gapAround(node.DataAtom))
			w.children(node, verbatim)
			w.gap = max(w.gap, gapAround(node.DataAtom))
		}
	}
}

func (w *textWriter) words(text string) {
	for text != "" {
		end := strings.IndexAny(text, " \t\n\f\r\u00a0")
		if end < 0 {
			w.word(text)
			return
		}
		w.word(text[:end])
		w.gap, text = max(w.gap, space), strings.TrimLeft(text[end:], " \t\n\f\r\u00a0")
	}
}

func (w *textWriter) word(text string) {
	if text == "" {
		return
	}
	if w.Len() > 0 {
		w.WriteString(gaps[w.gap])
	}
	w.WriteString(text)
	w.gap = noGap
}

// isUnseen reports whether to leave out an element's text. Among hidden elements it drops only spans, such as a cell's
// sort key, which would join the next word. Larger hidden parts are often tabs, or content that a script would show.
func isUnseen(element *html.Node) bool {
	tag := element.DataAtom
	if tag == atom.Span {
		return slices.ContainsFunc(element.Attr, func(a html.Attribute) bool {
			return a.Key == "hidden" || a.Key == "style" && strings.Contains(strings.ReplaceAll(a.Val, " ", ""), "display:none")
		})
	}
	return tag == atom.Head || tag == atom.Script || tag == atom.Style || tag == atom.Template || tag == atom.Iframe
}

func gapAround(tag atom.Atom) int {
	switch tag {
	case atom.P, atom.H1, atom.H2, atom.H3, atom.H4, atom.H5, atom.H6, atom.Blockquote, atom.Pre, atom.Table:
		return newParagraph
	case atom.Address, atom.Article, atom.Aside, atom.Br, atom.Caption, atom.Center, atom.Dd, atom.Details, atom.Dialog, atom.Div, atom.Dl,
		atom.Dt, atom.Fieldset, atom.Figcaption, atom.Figure, atom.Footer, atom.Form, atom.Header, atom.Hr, atom.Legend, atom.Li, atom.Main,
		atom.Nav, atom.Ol, atom.Option, atom.Section, atom.Summary, atom.Tr, atom.Ul:
		return newLine
	case atom.Td, atom.Th:
		return tab
	default:
		return noGap
	}
}
