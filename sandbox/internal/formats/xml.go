package formats

import (
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"
	"unicode/utf16"
)

type xmlOptions struct {
	Arrays []string `json:"arrays"`
}

type xmlElement struct {
	name       string
	attributes []xml.Attr
	children   []*xmlElement
	from, to   int  // the range of its text, with its children's, in xmlDocument.text
	hasText    bool // it has text of its own, besides white space
}

type xmlDocument struct {
	xmlOptions
	root xmlElement
	text strings.Builder
}

func parseXML(out *output, text string, options xmlOptions) error {
	d := xmlDocument{xmlOptions: options}
	if declaration, rest, _ := strings.Cut(text, "?>"); strings.HasPrefix(declaration, "<?xml ") && strings.Contains(declaration, "1.1") {
		text = strings.Replace(declaration, "1.1", "1.0", 1) + "?>" + rest // Jenkins writes 1.1, which the library refuses
	}
	decoder := xml.NewDecoder(strings.NewReader(joinSurrogates(text)))
	decoder.Entity = xml.HTMLEntity // a document's own entities are never expanded
	decoder.CharsetReader = func(_ string, decoded io.Reader) (io.Reader, error) { return decoded, nil }
	if err := d.read(decoder); err != nil {
		return err
	}
	if d.root.hasText || d.root.children == nil {
		return errors.New("the text is not XML, which has nothing outside its root element")
	}
	d.write(out, &d.root)
	return nil
}

var surrogatePair = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?s)<!\[CDATA\[.*?]]>|&#(x[dD][89abAB][[:xdigit:]]{2}|5[56]\d{3});&#(x[dD][c-fC-F][[:xdigit:]]{2}|5[67]\d{3});`)
})

// joinSurrogates mends an emoji that Java wrote as two references, each of which the library would replace.
func joinSurrogates(text string) string {
	if !strings.Contains(text, ";&#") {
		return text
	}
	return surrogatePair().ReplaceAllStringFunc(text, func(found string) string {
		var high, low rune
		_, err := fmt.Sscanf(strings.ReplaceAll(found, "#x", "#0x"), "&#%v;&#%v;", &high, &low)
		if joined := utf16.DecodeRune(high, low); err == nil && joined != unicode.ReplacementChar {
			return string(joined)
		}
		return found
	})
}

// read builds the element tree. It uses RawToken, because Token replaces namespace prefixes.
func (d *xmlDocument) read(decoder *xml.Decoder) error {
	open := []*xmlElement{&d.root}
	for {
		token, err := decoder.RawToken()
		current := open[len(open)-1]
		switch {
		case errors.Is(err, io.EOF) && len(open) > 1:
			return fmt.Errorf("the text ends inside <%.40s>", current.name)
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		}
		switch token := token.(type) {
		case xml.StartElement:
			child := &xmlElement{name: prefixed(token.Name), attributes: token.Attr, from: d.text.Len()}
			if current.children, open = append(current.children, child), append(open, child); len(open) > maxDepth {
				return errTooDeep
			}
		case xml.EndElement:
			if name := prefixed(token.Name); name != current.name {
				line, _ := decoder.InputPos()
				return fmt.Errorf("line %d: </%.40s> does not match the open element; for HTML, use atp.html", line, name)
			}
			current.to, open = d.text.Len(), open[:len(open)-1]
		case xml.CharData:
			d.text.Write(token)
			current.hasText = current.hasText || !isBlank(string(token))
		}
	}
}

func prefixed(name xml.Name) string { return strings.TrimPrefix(name.Space+":"+name.Local, ":") }

func (d *xmlDocument) write(out *output, e *xmlElement) {
	text := d.text.String()[e.from:e.to]
	preserved := e.children == nil && slices.Contains(e.attributes, xml.Attr{Name: xml.Name{Space: "xml", Local: "space"}, Value: "preserve"})
	if !preserved {
		text = strings.TrimSpace(text)
	}
	if len(e.attributes)+len(e.children) == 0 {
		out.text(text)
		return
	}
	out.raw("{")
	for _, attribute := range e.attributes {
		out.member("@"+prefixed(attribute.Name), attribute.Value)
	}
	if e.hasText || preserved {
		out.member("#text", text)
	}
	byName := map[string][]*xmlElement{}
	for _, child := range e.children {
		byName[child.name] = append(byName[child.name], child)
	}
	for _, child := range e.children {
		if alike := byName[child.name]; alike[0] == child {
			out.key(child.name)
			d.writeAlike(out, alike)
		}
	}
	out.close('}')
}

func (d *xmlDocument) writeAlike(out *output, alike []*xmlElement) {
	if len(alike) > 1 || slices.Contains(d.Arrays, alike[0].name) {
		out.raw("[")
		defer out.close(']')
	}
	for _, e := range alike {
		d.write(out, e)
	}
}
