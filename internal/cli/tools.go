package cli

import (
	"fmt"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/fermata/fermata/internal/text/terminal"
	"github.com/fermata/fermata/protocol"
)

const maxDescriptionWidth = 80

func (a *app) toolsCommand() *cobra.Command {
	var options protocol.SearchOptions
	cmd := &cobra.Command{
		Use:   "tools [QUERY]",
		Short: "Search the tools or, with no query, show the sources",
		Example: `  fermata tools refund an order
  fermata tools list shop
  fermata tools describe shop.refund`,
		Args: cobra.ArbitraryArgs,
		RunE: a.withClient(toExplore, func(cmd *cobra.Command, c *connection, args []string) error {
			if len(args) == 0 {
				return a.showSources(cmd, c, options.Source)
			}
			options.Query = strings.Join(args, " ")
			page, err := c.SearchTools(cmd.Context(), options)
			if err != nil {
				return err
			}
			return a.printTools(page, "No tool matches.")
		}),
	}
	cmd.Flags().StringVar(&options.Source, "source", "", "only the tools of this `source`")
	cmd.Flags().IntVar(&options.Limit, "limit", 10, "the most to show")
	cmd.AddCommand(&cobra.Command{
		Use:   "list [SOURCE]",
		Short: "List every tool, or those of one source",
		Args:  takes(0, 1),
		RunE:  a.withClient(toExplore, a.listTools),
	}, &cobra.Command{
		Use:   "describe NAME...",
		Short: "Print the TypeScript declarations of tools, or of whole sources",
		Args:  takes(1, protocol.MaxPageSize),
		RunE:  a.withClient(toExplore, a.describeTools),
	})
	return a.addConnectionFlags(cmd)
}

func (a *app) showSources(cmd *cobra.Command, c *connection, source string) error {
	page, err := c.ListTools(cmd.Context(), protocol.ToolListParams{Source: source, Limit: 1})
	if err != nil {
		return err
	}
	if page.MoreSources > 0 && !a.json {
		defer a.note("There are %d more registered sources; `fermata tools list` has their tools.", page.MoreSources)
	}
	var rows [][]string
	for _, s := range page.Sources {
		row := []string{s.Name, string(s.State), strconv.Itoa(s.Tools)}
		if s.Error != "" {
			row = append(row, s.Error)
		}
		rows = append(rows, row)
	}
	return a.printTable(struct {
		Sources []protocol.SourceStatus `json:"sources"`
		More    int                     `json:"moreSources,omitzero"`
	}{page.Sources, page.MoreSources}, "There are no sources. Name some in "+defaultConfigFile+", or in the file that --config gives.", "SOURCE STATE TOOLS", rows)
}

func (a *app) listTools(cmd *cobra.Command, c *connection, args []string) error {
	params := protocol.ToolListParams{Source: strings.Join(args, ""), Limit: protocol.MaxPageSize}
	var all protocol.ToolPage
	for more := true; more; more = params.Cursor != "" {
		page, err := c.ListTools(cmd.Context(), params)
		if err != nil {
			return err
		}
		all.Tools, all.Sources, params.Cursor = append(all.Tools, page.Tools...), page.Sources, page.NextCursor
	}
	return a.printTools(&all, "There are no tools.")
}

func (a *app) printTools(page *protocol.ToolPage, ifNone string) error {
	if a.json {
		return a.printJSON(page)
	}
	for _, s := range page.Sources {
		if s.State != protocol.SourceReady {
			a.note("%s", terminal.Line(strings.TrimSuffix(fmt.Sprintf("The source %s is %s: %s", s.Name, s.State, s.Error), ": ")))
		}
	}
	if len(page.Tools) == 0 {
		a.note("%s", ifNone)
	}
	table := tabwriter.NewWriter(a.stdout, 0, 0, 2, ' ', 0)
	for _, tool := range page.Tools {
		fmt.Fprintf(table, "%s\t%s\t%s\n", terminal.Line(tool.Name), terminal.Line(string(tool.OperationType)), terminal.Shorten(tool.Description, maxDescriptionWidth))
	}
	return table.Flush()
}

func (a *app) describeTools(cmd *cobra.Command, c *connection, names []string) error {
	declarations, err := c.DescribeTools(cmd.Context(), names...)
	if err != nil {
		return err
	}
	return a.print(declarations, terminal.Indent(declarations.TypeScript, "")+"\n")
}
