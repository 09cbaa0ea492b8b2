package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/rekindle-k8s/rekindle/pki"
)

func newResetCommand(g *globals) *cobra.Command {
	var flags repairFlags
	cmd := &cobra.Command{
		Use:   "reset NODE",
		Short: "Return a node to blank, from where it joins again",
		Long: `Have a node move its etcd data aside, forget the cluster and join again, without a reimage.

It refuses to break quorum, or to reset the last node that holds the cluster's data.`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: g.completeNodes,
		RunE: func(cmd *cobra.Command, args []string) error {
			operator, _, err := flags.open(cmd, g, pki.OperatorAccess)
			if err != nil {
				return err
			}
			defer operator.Fleet.Close()
			node, err := operator.Fleet.Find(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			aside, err := operator.Reset(cmd.Context(), node)
			if err != nil {
				return err
			}
			fmt.Fprintf(cmd.OutOrStdout(), "%s is reset, and joins again by itself.\n", node)
			if aside.Path != "" {
				fmt.Fprintf(cmd.OutOrStdout(), "It keeps its earlier etcd data in %s.\n", aside.Path)
			}
			return nil
		},
	}
	flags.register(cmd)
	return cmd
}
