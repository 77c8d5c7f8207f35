package formats

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"
)

const (
	maxColumnSpan = 1000 // as in browsers
	maxCells      = 2_000_000
)

type tableOptions struct {
	Header toggle `json:"header"`
}

// A grid is a table in which a cell that spans several places is in each of them.
type grid struct {
	rows      [][]string
	headings  int  // how many of the first rows are the header
	labelled  bool // the first row has a label and then values, so it is no header
	width     int
	cellsLeft *int
}

// A span is what a cell leaves for the rows below it.
type span struct {
	text string
	rows int
}

func htmlTables(out *output, text string, options tableOptions) error {
	page, err := parseHTML(text)
	if err != nil {
		return err
	}
	out.raw("[")
	defer out.close(']')
	cellsLeft := maxCells
	for table := range page.Descendants() {
		if table.DataAtom != atom.Table {
			continue
		}
		g := grid{cellsLeft: &cellsLeft}
		for _, kind := range []atom.Atom{atom.Thead, atom.Tbody, atom.Tfoot} { // HTML 4 has the foot before the body
			for section := range table.ChildNodes() {
				if section.DataAtom == kind {
					g.addSection(section)
				}
			}
		}
		if cellsLeft < 0 {
			return fmt.Errorf("the tables have more than %d cells", maxCells)
		}
		if g.write(out, options); out.check() != nil {
			break
		}
	}
	return nil
}

func (g *grid) addSection(section *html.Node) {
	var above []span
	for row := range section.ChildNodes() {
		if row.DataAtom != atom.Tr || *g.cellsLeft < 0 {
			continue
		}
		var headings, values int // cells that are not blank
		column, continues := 0, slices.ContainsFunc(above, func(s span) bool { return s.rows > 0 })
		for cell := range row.ChildNodes() {
			if cell.DataAtom != atom.Td && cell.DataAtom != atom.Th || *g.cellsLeft < 0 {
				continue
			}
			for column < len(above) && above[column].rows > 0 {
				column++
			}
			filled := span{textOf(cell), cmp.Or(spanOf(cell, "rowspan"), maxCells)} // rowspan=0 spans all remaining rows
			if cell.DataAtom == atom.Td && filled.text != "" {
				values++
			} else if cell.DataAtom == atom.Th && values == 0 && filled.text != "" {
				headings++
			}
			for end := column + min(max(spanOf(cell, "colspan"), 1), maxColumnSpan); column < end; column++ {
				if column == len(above) {
					above = append(above, span{})
					*g.cellsLeft--
				}
				above[column] = filled
			}
		}
		startsGroup := headings == 1 && !continues && g.isNamed() // a lone title below the header is data
		if len(g.rows) == g.headings && (section.DataAtom == atom.Thead || values == 0 && !startsGroup) {
			g.headings++
		}
		g.labelled = g.labelled || g.rows == nil && g.headings == 0 && headings > 0
		g.addRow(above)
	}
}

// isNamed reports whether the latest row has differing cells, as column names do and a spanning title does not.
func (g *grid) isNamed() bool {
	return g.rows != nil && len(slices.Compact(slices.Clone(g.rows[len(g.rows)-1]))) > 1
}

func (g *grid) addRow(spans []span) {
	cells := make([]string, len(spans))
	for i := range spans {
		if spans[i].rows > 0 {
			cells[i] = spans[i].text
			spans[i].rows--
		}
	}
	*g.cellsLeft -= len(cells)
	g.rows, g.width = append(g.rows, cells), max(g.width, len(cells))
}

func spanOf(cell *html.Node, name string) int {
	for _, attribute := range cell.Attr {
		if attribute.Key != name {
			continue
		}
		if count, err := strconv.Atoi(strings.TrimSpace(attribute.Val)); err == nil && count >= 0 {
			return count
		}
	}
	return 1
}

func (g *grid) write(out *output, options tableOptions) {
	var names []string
	rows := g.rows
	if !options.Header.off && len(rows) > 0 {
		if !g.labelled && (g.headings == 0 || g.headings == len(rows)) {
			g.headings = 1
		}
		names, rows = g.names(), slices.DeleteFunc(rows[g.headings:], func(cells []string) bool { return isBlank(cells...) })
	}
	out.raw("[")
	for _, cells := range rows {
		out.row(names, cells)
	}
	out.close(']')
}

// names joins the header's rows. A page has many tables, so a name that is blank or
// repeated is no error: it gains its column's number.
func (g *grid) names() []string {
	names, seen := make([]string, g.width), map[string]bool{"": true}
	for i := range names {
		var parts []string
		for _, cells := range g.rows[:g.headings] {
			parts = append(parts, cellAt(cells, i))
		}
		name := strings.Join(strings.Fields(strings.Join(slices.Compact(parts), " ")), " ")
		for seen[name] {
			name = fmt.Sprintf("%s_%d", cmp.Or(name, "column"), i+1)
		}
		names[i], seen[name] = name, true
	}
	return names
}
