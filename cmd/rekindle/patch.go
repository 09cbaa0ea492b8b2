package main

import (
	"cmp"

	"github.com/spf13/cobra"

	"github.com/rekindle-k8s/rekindle/pki"
)

func newPatchCommand(g *globals) *cobra.Command {
	var flags rebootFlags
	var dryRun, asJSON bool
	cmd := &cobra.Command{
		Use:   "patch [NODE...]",
		Short: "Bring each node's OS up to date in turn, and reboot those that need it",
		Long: `List what each node's own updater has, and ask. Then one node at a time is drained, updated, rebooted
if that is due, and watched until it has stayed healthy. Without names it takes every node and clone.

It stops at the first node that is not healthy again, and no other gets an update, also in a window,
until that one is well or you name a node. A node finishes its turn by itself, so it is safe to interrupt.`,
		Example: `  rekindle patch --dry-run
  rekindle patch worker-1`,
		ValidArgsFunction: g.completeMoreNodes,
		RunE: func(cmd *cobra.Command, args []string) error {
			_, operator, err := flags.open(cmd, g, pki.OperatorAccess)
			if err != nil {
				return err
			}
			defer operator.Fleet.Close()
			nodes, err := nodesNamed(cmd.Context(), operator.Fleet, args)
			if err != nil {
				return err
			}
			if asJSON {
				operator.Results = cmd.ErrOrStderr()
			}
			report, err := operator.Patch(cmd.Context(), nodes, dryRun)
			if asJSON {
				return cmp.Or(err, printJSON(cmd.OutOrStdout(), report))
			}
			return err
		},
	}
	flags.register(cmd)
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "only list the updates, and make the checks")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object at the end")
	return cmd
}
