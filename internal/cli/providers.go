package cli

import (
	"cmp"
	"context"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/fermata/fermata/internal/text/terminal"
	"github.com/fermata/fermata/protocol"
)

func (a *app) providersCommand() *cobra.Command {
	var params protocol.ListProvidersParams
	cmd := &cobra.Command{
		Use:   "providers",
		Short: "List the provider agents that have registered",
		Args:  takes(0, 0),
		RunE: request(a, toManage, a.printProviders, func(ctx context.Context, c *connection, _ []string) (*protocol.ProviderPage, error) {
			return c.ListProviders(ctx, params)
		}),
	}
	cmd.Flags().IntVar(&params.Limit, "limit", 100, "the most to list")
	cmd.Flags().StringVar(&params.Cursor, "cursor", "", "go on from where an earlier listing stopped")
	cmd.AddCommand(&cobra.Command{
		Use:   "remove ID",
		Short: "Remove a provider agent, and free its id and its name",
		Args:  takes(1, 1),
		RunE: a.withClient(toManage, func(cmd *cobra.Command, c *connection, args []string) error {
			removal, err := c.RemoveProvider(cmd.Context(), args[0])
			if err == nil && !removal.Removed {
				return protocol.Errorf(protocol.CodeNotFound, "no provider agent has the id %q", args[0]).WithHint("List them with: fermata providers")
			}
			return a.reportRemoval(args[0], removal, err)
		}),
	})
	return a.addConnectionFlags(cmd)
}

func (a *app) servicesCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "services",
		Short: "List the services that have registered by WebSocket",
		Args:  takes(0, 0),
		RunE: request(a, toManage, a.printServices, func(ctx context.Context, c *connection, _ []string) (*protocol.ServiceList, error) {
			return c.ListServices(ctx)
		}),
	}
	cmd.AddCommand(&cobra.Command{
		Use:   "remove NAME",
		Short: "Remove a service, free its name and end its connections",
		Args:  takes(1, 1),
		RunE: a.withClient(toManage, func(cmd *cobra.Command, c *connection, args []string) error {
			service, err := c.RemoveService(cmd.Context(), args[0])
			return a.reportRemoval(args[0], service, err)
		}),
	})
	return a.addConnectionFlags(cmd)
}

func (a *app) reportRemoval(name string, result any, err error) error {
	if err != nil {
		return err
	}
	return a.conclude(result, "%s is removed. If it is still running, it can register again until its key is revoked.", terminal.Line(name))
}

func (a *app) printProviders(page *protocol.ProviderPage) error {
	var rows [][]string
	for _, p := range page.Providers {
		status, success := "active", "-"
		if p.Health.Quarantine != "" {
			status = "quarantine: " + p.Health.Quarantine
		}
		if p.Health.Calls+p.Health.Feedbacks > 0 {
			success = fmt.Sprintf("%.0f%%", 100*p.Health.SuccessRate)
		}
		rows = append(rows, []string{p.Agent.ID, p.Agent.Name, p.Owner, p.Agent.Endpoint, strconv.Itoa(p.Health.Calls), success, cmp.Or(p.Problem, status)})
	}
	defer a.noteNextPage("more", page.NextCursor)
	return a.printTable(page, "No provider agents.", "ID NAME OWNER ENDPOINT CALLS SUCCESS STATUS", rows)
}

func (a *app) printServices(list *protocol.ServiceList) error {
	var rows [][]string
	for _, s := range list.Services {
		rows = append(rows, []string{s.Name, s.Owner, strconv.Itoa(len(s.Functions)), strconv.Itoa(len(s.Instances)), cmp.Or(s.Error, s.Status)})
	}
	return a.printTable(list, "No services.", "NAME OWNER FUNCTIONS INSTANCES STATUS", rows)
}
