package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/rekindle-k8s/rekindle/internal/operate/fleet"
	"github.com/rekindle-k8s/rekindle/internal/operate/renumber"
	"github.com/rekindle-k8s/rekindle/pki"
)

func newRenumberCommand(g *globals) *cobra.Command {
	var flags repairFlags
	cmd := &cobra.Command{
		Use:   "renumber",
		Short: "Bring the cluster to the new addresses in the cluster file, and keep its data",
		Long: `Give each machine that answers at a new address the plan for it, without a reimage. If etcd has
lost quorum by the move, start it anew from the member with the newest data.

Run before the machines move, it saves a snapshot and lets "rekindle generate" make their configs.
The exit status is 1 until every node answers at its address. It is safe to repeat.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			repairer, w, err := flags.open(cmd, g, pki.FullAccess)
			if err != nil {
				return err
			}
			defer repairer.Fleet.Close()
			operator := renumber.Operator{Operator: repairer, Workspace: w, Inputs: carriedInputs()}
			result, err := operator.Renumber(cmd.Context())
			if err != nil {
				return err
			}
			out := cmd.OutOrStdout()
			if len(result.Moved) == 0 && !result.Recovered {
				fmt.Fprintln(out, "Every node has the plan for its address already.")
			} else {
				fmt.Fprintln(out, "Every node has the plan for its address, and etcd has quorum. Commit the lock file, and run `rekindle generate`; `rekindle wait` follows the rest.")
			}
			if len(result.Behind) > 0 {
				fmt.Fprintf(out, "Run `rekindle apply` for %s, whose plans have changed too.\n", fleet.Names(result.Behind))
			}
			return nil
		},
	}
	flags.register(cmd)
	return cmd
}
