package main

import (
	"fmt"
	"os"
	"strings"
)

const (
	startMarker = "<!-- bench:start -->"
	endMarker   = "<!-- bench:end -->"
)

// A page is a Markdown file with a place for the report.
type page struct {
	path          string
	before, after string // the markers
}

func readPage(path string) (*page, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	before, rest, _ := strings.Cut(string(text), startMarker)
	_, after, found := strings.Cut(rest, endMarker)
	if !found {
		return nil, fmt.Errorf("%s has no place for the tables; add the lines %s and %s", path, startMarker, endMarker)
	}
	return &page{path: path, before: before, after: after}, nil
}

func (p *page) write(report string) error {
	return os.WriteFile(p.path, []byte(p.before+startMarker+"\n\n"+report+"\n"+endMarker+p.after), 0o644)
}
