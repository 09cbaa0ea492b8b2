package main

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/rekindle-k8s/rekindle/internal/operate/reboot"
	"github.com/rekindle-k8s/rekindle/pki"
)

func newPowerCommand(g *globals) *cobra.Command {
	var flags rebootFlags
	var force bool
	actions := []string{string(reboot.PowerOn), string(reboot.PowerOff), string(reboot.PowerCycle), string(reboot.PowerStatus)}
	cmd := &cobra.Command{
		Use:   "power NODE on|off|cycle|status",
		Short: "Switch a machine on or off through its BMC",
		Long: `Switch a machine through the BMC that the cluster file names, once that has proved not to be another's.

A node that answers is drained and shuts down in order. One that is silent has its power cut. Either is
refused if etcd's quorum or the API cannot spare the node, unless you pass --force.`,
		Example: "  rekindle power worker-1 cycle",
		Args:    cobra.ExactArgs(2),
		ValidArgsFunction: func(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
			if len(args) == 1 {
				return actions, cobra.ShellCompDirectiveNoFileComp
			}
			return g.completeNodes(cmd, args, typed)
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			if !slices.Contains(actions, args[1]) {
				return usageError{fmt.Errorf("%q is none of on, off, cycle and status, which comes after the node", args[1])}
			}
			action, needs := reboot.Action(args[1]), pki.OperatorAccess
			if action == reboot.PowerStatus {
				needs = pki.ReaderAccess
			}
			_, operator, err := flags.open(cmd, g, needs)
			if err != nil {
				return err
			}
			defer operator.Fleet.Close()
			node, err := operator.Fleet.Node(args[0])
			if err != nil {
				return err
			}
			return operator.Power(cmd.Context(), node, action, force)
		},
	}
	flags.register(cmd)
	cmd.Flags().BoolVar(&force, "force", false, "cut the power with no drain, even if the cluster cannot spare the node")
	return cmd
}
