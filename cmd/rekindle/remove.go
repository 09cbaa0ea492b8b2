package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/rekindle-k8s/rekindle/pki"
)

func newRemoveCommand(g *globals) *cobra.Command {
	var flags repairFlags
	var wipe bool
	cmd := &cobra.Command{
		Use:   "remove NODE|POOL",
		Short: "Drain a node and take it out of the cluster for good",
		Long: `Drain a node within its pods' disruption budgets, take it out of etcd, delete its Node and leave a
tombstone, so that its present config can never join again.

It works for a dead machine, and for a name that is already deleted from the cluster file. It
refuses to break quorum, and can be repeated. To repair a machine, reimage it instead.

A pool is removed with all its clones. A single clone stops until it is reimaged, and its pool's
config stays valid.`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: g.completeNodes,
		RunE: func(cmd *cobra.Command, args []string) error {
			operator, _, err := flags.open(cmd, g, pki.FullAccess)
			if err != nil {
				return err
			}
			defer operator.Fleet.Close()
			operator.Wipe = wipe
			removed, err := operator.Remove(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			out := cmd.OutOrStdout()
			switch {
			case removed.Earlier:
				fmt.Fprintf(out, "%s was already removed.\n", removed.Name)
			case removed.Clone:
				fmt.Fprintf(out, "%s is removed.\n", removed.Name)
			default:
				fmt.Fprintf(out, "%s is removed. Commit the lock file.\n", removed.Name)
			}
			if wipe {
				fmt.Fprintln(out, "Its keys and data are erased. A seed disk, or user-data that a platform keeps, still holds its config.")
			}
			if removed.Declared {
				fmt.Fprintf(out, "Next, delete it from %s and run `rekindle generate`. If you keep it there, generate gives it a new identity to be reimaged with.\n", g.file)
			}
			if removed.Named {
				fmt.Fprintln(out, "The other nodes' configs name it: once you have generated new ones, put them where the machines are reimaged from.")
			}
			return nil
		},
	}
	flags.register(cmd)
	cmd.Flags().BoolVar(&wipe, "wipe", false, "also erase the machine's keys and data, with all that is on its declared disks")
	registerLocalData(cmd, &flags.deleteLocalData)
	return cmd
}
