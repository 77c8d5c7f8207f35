package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fermata/fermata/internal/text/terminal"
	"github.com/fermata/fermata/protocol"
)

func (a *app) policyCommand() *cobra.Command {
	var params protocol.ExplainParams
	explain := &cobra.Command{
		Use:   "explain TOOL [ARGS]",
		Short: "Say whether a call would run, ask or be blocked, and by which rule",
		Long: `Say whether a call would run, ask or be blocked, and by which rule. The call is not made.

ARGS is a JSON object, or @FILE. The call is judged as a script's first, so no sensitive data
has been seen. To judge a whole script, use "fermata run --dry-run".`,
		Example: `  fermata policy explain shop.refund '{"id": 7, "amount": 250}' --user ann`,
		Args:    takes(1, 2),
		RunE: a.withClient(toExplore, func(cmd *cobra.Command, c *connection, args []string) (err error) {
			if err := refuseEmpty(cmd, "user"); err != nil {
				return usageError(cmd, err)
			}
			params.Tool = args[0]
			if params.Arguments, err = readContext(strings.Join(args[1:], "")); err != nil {
				return fmt.Errorf("ARGS: %w", err)
			}
			e, err := c.ExplainPolicy(cmd.Context(), params)
			if err != nil {
				return err
			}
			why := e.Reason
			if rule := fmt.Sprint("policy rule ", e.Rule); e.Rule > 0 && !strings.HasPrefix(why, rule) {
				why = rule + ": " + why
			}
			return a.print(e, terminal.Line(e.Decision+": "+why)+"\n")
		}),
	}
	explain.Flags().StringVar(&params.User, "user", "", "judge it as a call of the user with this `name` (default: the key's own)")
	return a.addConnectionFlags(group("policy", "Test the policy", explain))
}
