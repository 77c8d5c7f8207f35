package formats

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

type csvOptions struct {
	Delimiter  string `json:"delimiter"`
	Header     toggle `json:"header"`
	SkipLines  uint32 `json:"skipLines"`
	LazyQuotes bool   `json:"lazyQuotes"`
}

// A record is a row of cells, with the line that it starts on.
type record struct {
	line  int
	cells []string
}

func parseCSV(out *output, text string, options csvOptions) error {
	if first, _, _ := strings.Cut(text, "\n"); strings.Contains(strings.TrimRight(first, "\r"), "\r") { // bare CR line endings
		text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
	}
	skipped := 0
	for ; skipped < int(options.SkipLines) && text != ""; skipped++ {
		_, text, _ = strings.Cut(text, "\n")
	}
	first, rest, _ := strings.Cut(text, "\n")
	if named, ok := strings.CutPrefix(strings.TrimSuffix(first, "\r"), "sep="); ok && len(named) == 1 { // as Excel reads it
		options.Delimiter, text, skipped = named, rest, skipped+1
	}
	text = strings.Repeat("\n", skipped) + text // so that errors report the original line numbers
	names, records, err := readTable(text, options)
	if err != nil {
		return err
	}
	out.raw("[")
	for _, r := range records {
		out.row(names, r.cells)
	}
	out.close(']')
	return nil
}

// readTable tries each delimiter that splits the first row. It fails unless exactly one of them fits the whole table.
func readTable(text string, options csvOptions) (names []string, records []record, err error) {
	var fitting []string
	for i, delimiter := range delimitersOf(text, options) {
		options.Delimiter = delimiter
		triedNames, tried, failure := readWith(text, options)
		if failure == nil {
			fitting = append(fitting, delimiter)
		}
		if i == 0 || failure == nil {
			names, records, err = triedNames, tried, failure
		}
	}
	if len(fitting) > 1 {
		return nil, nil, fmt.Errorf("the delimiter could be any of %q: choose one, as in {delimiter: %q}", fitting, fitting[0])
	}
	return names, records, err
}

// delimitersOf returns the candidate delimiters, from the first row that any of them splits. Title lines are thus skipped.
func delimitersOf(text string, options csvOptions) (splitting []string) {
	if options.Delimiter != "" {
		return []string{options.Delimiter}
	}
	const maxRows = 10
	best := maxRows
	for _, delimiter := range []string{",", ";", "\t", "|"} {
		reader := csv.NewReader(strings.NewReader(text))
		reader.Comma, reader.FieldsPerRecord, reader.LazyQuotes = rune(delimiter[0]), -1, true
		for row := 0; row <= best; row++ {
			if cells, _ := reader.Read(); len(cells) > 1 {
				if row < best {
					splitting, best = nil, row
				}
				splitting = append(splitting, delimiter)
				break
			}
		}
	}
	if splitting == nil {
		return []string{","}
	}
	return splitting
}

func delimiterOf(option string) (rune, error) {
	if utf8.RuneCountInString(option) != 1 {
		return 0, fmt.Errorf("the delimiter must be one character, not %.20q", option)
	}
	return []rune(option)[0], nil
}

func readWith(text string, options csvOptions) (names []string, records []record, err error) {
	reader := csv.NewReader(strings.NewReader(text))
	reader.FieldsPerRecord, reader.LazyQuotes = -1, options.LazyQuotes
	if reader.Comma, err = delimiterOf(options.Delimiter); err != nil {
		return nil, nil, err
	}
	if first, _, _ := strings.Cut(strings.TrimSpace(text), "\n"); !options.Header.off && !unicode.IsSpace(reader.Comma) {
		spaced := strings.Count(first, options.Delimiter+" ") // as in "id, name"
		reader.TrimLeadingSpace = spaced > 0 && spaced == strings.Count(first, options.Delimiter)
	}
	for {
		cells, err := reader.Read()
		switch {
		case errors.Is(err, io.EOF) && (options.Header.off || records == nil):
			return nil, records, nil
		case errors.Is(err, io.EOF):
			names, err = columnNames(records[0], records[1:])
			return names, records[1:], err
		case errors.Is(err, csv.ErrBareQuote):
			return nil, nil, fmt.Errorf("%w: to take it as text, pass {lazyQuotes: true}", err)
		case err != nil:
			return nil, nil, err
		case options.Header.off || !isBlank(cells...):
			line, _ := reader.FieldPos(0)
			records = append(records, record{line, cells})
		}
	}
}

// columnNames refuses a table in which a cell would be lost, or go under the wrong name.
func columnNames(header record, rows []record) ([]string, error) {
	const remedy = "pass {skipLines: n} if the header is further down, {delimiter} if that was misread, or {header: false} for arrays of cells"
	names := header.cells
	for isBlank(names[len(names)-1]) {
		names = names[:len(names)-1]
	}
	seen := make(map[string]bool, len(names))
	for i, name := range names {
		if names[i] = strings.TrimSpace(name); seen[names[i]] {
			return nil, fmt.Errorf("the header on line %d has two columns named %.40q: %s", header.line, names[i], remedy)
		}
		seen[names[i]] = true
	}
	for _, row := range rows {
		if len(row.cells) < len(names) || !isBlank(row.cells[len(names):]...) {
			return nil, fmt.Errorf("line %d has %d cells, but the header on line %d names %d: %s", row.line, len(row.cells), header.line, len(names), remedy)
		}
	}
	return names, nil
}

type csvWriteOptions struct {
	Delimiter      string   `json:"delimiter"`
	Header         toggle   `json:"header"`
	Columns        []string `json:"columns"`
	EscapeFormulas toggle   `json:"escapeFormulas"`
}

func stringifyCSV(out *output, json string, options csvWriteOptions) (err error) {
	var text strings.Builder
	writer := csv.NewWriter(&text)
	if options.Delimiter != "" {
		if writer.Comma, err = delimiterOf(options.Delimiter); err != nil {
			return err
		}
	}
	table := gjson.Parse(json)
	rows := table.Array()
	if !table.IsArray() || slices.ContainsFunc(rows, func(row gjson.Result) bool { return row.Type != gjson.JSON || row.IsArray() != rows[0].IsArray() }) {
		return errors.New("it takes an array of rows, which are all objects or all arrays")
	}
	columns := options.Columns
	if columns == nil {
		columns = keysOf(rows)
	}
	write := func(cells []string) error {
		if text.Len() > maxResultBytes {
			return errTooLarge
		}
		for i, cell := range cells {
			if !options.EscapeFormulas.off && isFormula(cell) {
				cells[i] = "'" + cell
			}
		}
		if len(cells) == 1 && cells[0] == "" { // the library writes an empty line, which readers skip
			writer.Flush()
			text.WriteString(`""`)
		}
		return writer.Write(cells)
	}
	if len(columns) > 0 && !options.Header.off {
		err = write(slices.Clone(columns))
	}
	for i := 0; i < len(rows) && err == nil; i++ {
		err = write(cellsOf(rows[i], columns))
	}
	writer.Flush()
	out.text(text.String())
	return err
}

// keysOf lists the keys of all the rows that are objects, as they first appear.
func keysOf(rows []gjson.Result) (keys []string) {
	seen := map[string]bool{}
	for _, row := range rows {
		for key := range row.ForEach {
			if key.Type == gjson.String && !seen[key.Str] {
				keys, seen[key.Str] = append(keys, key.Str), true
			}
		}
	}
	return keys
}

func cellsOf(row gjson.Result, columns []string) (cells []string) {
	if row.IsArray() {
		for _, value := range row.ForEach {
			cells = append(cells, cellOf(value))
		}
		return cells
	}
	values := row.Map()
	for _, column := range columns {
		cells = append(cells, cellOf(values[column]))
	}
	return cells
}

var signedNumber = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[+-][\d.,]+([eE][+-]?\d+)?%?$`) })

// isFormula reports whether a spreadsheet might compute a cell. A negative number is left as it is.
func isFormula(cell string) bool {
	first, _ := utf8.DecodeRuneInString(strings.TrimLeftFunc(cell, unicode.IsSpace))
	return strings.ContainsRune("=+-@＝＋－＠", first) && !signedNumber().MatchString(cell)
}
