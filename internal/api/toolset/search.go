package toolset

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/fermata/fermata/internal/catalog/typescript"
	"github.com/fermata/fermata/internal/engine"
	"github.com/fermata/fermata/internal/text/terminal"
	"github.com/fermata/fermata/protocol"
)

// MaxHits is how many tools the reply to a query declares or names.
const MaxHits = 18

// Budgets, in bytes.
const (
	queryBytes        = 3900 // of the whole reply to a query
	namedToolBytes    = 2400 // of a tool that was asked for by name
	summaryBytes      = 56
	instructionsBytes = 600 // of a source, in the reply to a query
	closingBytes      = 600 // kept for the legend, and for saying what did not fit
)

// hitBytes are the sizes allowed for the declarations of the best matches. The other matches are only named.
var hitBytes = [...]int{1100, 650, 500}

const (
	minDeclaredScore = 0.7 // the share of the best score that a match needs to be declared
	maxListed        = 100 // tools listed when there is no query
	maxLineRunes     = 160
	runtimeName      = "atp"
)

// A finding builds the reply to a search.
type finding struct {
	tools      engine.Tools
	brief      typescript.Brief
	text       strings.Builder
	room       int
	instructed []string // the sources whose instructions are already in the reply
}

// Search declares the tools that are named and finds those for a query. With neither, it lists some.
func (t *Toolset) Search(ctx context.Context, client Client, args SearchArgs) (protocol.ToolsetReply, error) {
	tools, err := t.toolsOf(client)
	if err != nil {
		return protocol.ToolsetReply{}, err
	}
	f := &finding{tools: tools, room: t.resultBytes - closingBytes}
	if len(args.Names) > 0 {
		err = f.declareNamed(ctx, args.Names, args.Full)
	}
	switch {
	case err == nil && strings.TrimSpace(args.Query) != "":
		err = f.find(ctx, args.Query, args.Source)
	case err == nil && len(args.Names) == 0:
		err = f.list(ctx, args.Source)
	}
	if err != nil {
		return protocol.ToolsetReply{}, err
	}
	return protocol.ToolsetReply{Text: f.text.String() + f.brief.Legend()}, nil
}

// find writes the matches for a query. It keeps room to name them all, since the first few are often not the tool wanted.
func (f *finding) find(ctx context.Context, query, source string) error {
	page, err := f.tools.Search(ctx, protocol.SearchOptions{Query: query, Source: source, Limit: MaxHits})
	if err != nil {
		return err
	}
	f.room = min(f.room, queryBytes-typescript.MaxLegendBytes)
	f.describeSources(page.Sources)
	hits := page.Tools
	if len(hits) == 0 {
		f.comment("No tool matches. Try other words, or search with no query to see what there is.")
	}
	for _, budget := range hitBytes {
		if len(hits) == 0 || hits[0].Score < minDeclaredScore*page.Tools[0].Score {
			break
		}
		kept := min(len(strings.Join(summaries(hits[1:]), "")), f.room/2)
		if !f.declareBriefly(hits[0].Name, budget, instructionsBytes, f.room-kept) {
			break
		}
		hits = hits[1:]
	}
	f.name(hits)
	return nil
}

func (f *finding) list(ctx context.Context, source string) error {
	page, err := f.tools.Page(ctx, protocol.ToolListParams{Source: source, Limit: maxListed})
	if err != nil {
		return err
	}
	if len(page.Sources) == 0 {
		f.comment("No sources are configured. The user can add some under sources: in fermata.yaml.")
	}
	f.describeSources(page.Sources)
	if source != "" && len(page.Tools) > 0 {
		declared, _ := f.tools.Declaration(page.Tools[0].Name, nil)
		f.write(typescript.Instructions(declared, f.room/3))
	}
	if page.NextCursor != "" {
		f.comment("There are too many tools to list them all. Search with a query.")
	}
	f.name(page.Tools)
	return nil
}

// declareNamed gives tools the short form unless full is set. Sources and types have only the full one.
func (f *finding) declareNamed(ctx context.Context, names []string, full bool) error {
	isRuntime := func(name string) bool {
		first, _, _ := strings.Cut(name, ".")
		_, isSource := f.tools.Source(first)
		return first == runtimeName && !isSource
	}
	if slices.ContainsFunc(names, isRuntime) && !f.write(typescript.Runtime()) {
		f.comment("The script API is too long to declare here.")
	}
	if names = slices.DeleteFunc(slices.Clone(names), isRuntime); len(names) == 0 {
		return nil
	}
	// This waits for the sources, and refuses an unknown name with suggestions.
	if _, err := f.tools.Describe(ctx, protocol.DescribeParams{Names: names}); err != nil {
		return err
	}
	if !full {
		budget := min(namedToolBytes, f.room/len(names))
		names = slices.DeleteFunc(names, func(name string) bool { return f.declareBriefly(name, budget, namedToolBytes, f.room) })
	}
	declared, err := f.declareFully(ctx, names)
	if declared < len(names) {
		f.text.WriteString(commentLine("Too long to declare here; search with a query, or name fewer tools: " + strings.Join(names[declared:], ", ")))
	}
	return err
}

// declareBriefly writes a tool's short declaration, after its source's instructions if new. It returns false if over limit bytes.
func (f *finding) declareBriefly(name string, budget, instructionsBudget, limit int) bool {
	source, isTool := f.tools.Declaration(name, f.tools.Learned)
	if !isTool {
		return false
	}
	text, brief := f.brief.Declare(source, budget)
	if !slices.Contains(f.instructed, source.Name) {
		text = typescript.Instructions(source, instructionsBudget) + text
	}
	if len(text) > limit {
		return false
	}
	f.brief, f.instructed = brief, append(f.instructed, source.Name)
	return f.write(text)
}

// declareFully writes the declarations of the first names that fit, and says how many those are.
func (f *finding) declareFully(ctx context.Context, names []string) (int, error) {
	for count := len(names); count > 0; count = count * 3 / 4 {
		declarations, err := f.tools.Describe(ctx, protocol.DescribeParams{Names: names[:count]})
		if err != nil {
			return 0, err
		}
		if f.write(declarations.TypeScript) {
			return count, nil
		}
	}
	return 0, nil
}

func (f *finding) name(tools []protocol.ToolSummary) {
	for _, line := range summaries(tools) {
		f.write(line)
	}
}

// summaries are the lines that name tools, with a few words each.
func summaries(tools []protocol.ToolSummary) (lines []string) {
	if len(tools) > 0 {
		lines = append(lines, commentLine("To declare any of these, search with its name in names:"))
	}
	for _, tool := range tools {
		lines = append(lines, strings.TrimSpace(tool.Name+" "+terminal.Line(typescript.Summary(tool.Description, summaryBytes)))+"\n")
	}
	return lines
}

func (f *finding) describeSources(sources []protocol.SourceStatus) {
	for _, source := range sources {
		switch source.State {
		case protocol.SourceReady:
			f.comment(fmt.Sprintf("The source %s has %d tools.", source.Name, source.Tools))
		case protocol.SourceUnlinked:
			f.comment("The source " + source.Error)
		default:
			f.comment(fmt.Sprintf("The source %s is %s; try again later. %s", source.Name, source.State, source.Error))
		}
	}
}

func (f *finding) comment(line string) { f.write(commentLine(line)) }

func commentLine(line string) string { return "// " + terminal.Shorten(line, maxLineRunes) + "\n" }

// write reports whether text fitted.
func (f *finding) write(text string) bool {
	if len(text) > f.room {
		return false
	}
	f.room -= len(text)
	f.text.WriteString(text)
	return true
}
