package main

import (
	"fmt"
	"os"
	"strings"
)

// A section of a page is the place of one kind of run, between two comments.
type section string

const (
	speedSection      section = "bench"
	durabilitySection section = "durability"
)

func (s section) start() string { return "<!-- " + string(s) + ":start -->" }
func (s section) end() string   { return "<!-- " + string(s) + ":end -->" }

// A page is a Markdown file with a place for the report.
type page struct {
	path          string
	section       section
	before, after string // the markers
}

func readPage(path string, s section) (*page, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	before, rest, _ := strings.Cut(string(text), s.start())
	_, after, found := strings.Cut(rest, s.end())
	if !found {
		return nil, fmt.Errorf("%s has no place for the tables; add the lines %s and %s", path, s.start(), s.end())
	}
	return &page{path: path, section: s, before: before, after: after}, nil
}

func (p *page) write(report string) error {
	return os.WriteFile(p.path, []byte(p.before+p.section.start()+"\n\n"+report+"\n"+p.section.end()+p.after), 0o644)
}
