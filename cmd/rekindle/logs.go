package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
)

func newLogsCommand(g *globals) *cobra.Command {
	var query nodeapi.LogsQuery
	cmd := &cobra.Command{
		Use:               "logs NODE [UNIT|kernel]",
		Short:             "Print a node's journal, for any unit, the kernel, or all of Rekindle's units",
		Example:           "  rekindle logs cp-1\n  rekindle logs w-1 kubelet --follow",
		Args:              cobra.RangeArgs(1, 2),
		ValidArgsFunction: g.completeNodes,
		RunE: func(cmd *cobra.Command, args []string) error {
			if query.Lines < 1 {
				return usageError{errors.New("--lines must be at least 1")}
			}
			if len(args) == 2 {
				query.Unit = args[1]
			}
			f, err := g.openFleet()
			if err != nil {
				return err
			}
			defer f.Close()
			node, err := f.Find(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			return f.Logs(cmd.Context(), node, query, cmd.OutOrStdout())
		},
	}
	cmd.Flags().BoolVar(&query.Follow, "follow", false, "print new lines until interrupted")
	cmd.Flags().IntVarP(&query.Lines, "lines", "n", 200, "how many of the last lines to print")
	return cmd
}
