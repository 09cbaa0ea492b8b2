package main

import (
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/rekindle-k8s/rekindle/internal/deliver/netboot"
	"github.com/rekindle-k8s/rekindle/internal/operate/reboot"
	"github.com/rekindle-k8s/rekindle/pki"
)

func newReimageCommand(g *globals) *cobra.Command {
	var flags rebootFlags
	var all, cancel bool
	var expires time.Duration
	cmd := &cobra.Command{
		Use:   "reimage NODE... | --all",
		Short: "Have machines wiped and installed when they next netboot",
		Long: `Arm machines, so that "rekindle serve" installs each once, when it next boots from the network.

A node that does not answer is armed, and netbooted through its BMC. Without one, power it on yourself.
Those that answer are taken one at a time:
quorum is checked, and the node is drained, armed, rebooted and awaited. It comes back uncordoned.
Only the install disk is written; etcdDisk and disks are kept. Before an etcd node is reimaged, a
snapshot is saved in the folder "snapshots" beside the cluster file.`,
		Example: `  rekindle reimage --all
  rekindle reimage worker-2
  rekindle reimage --cancel worker-2`,
		ValidArgsFunction: g.completeMoreNodes,
		RunE: func(cmd *cobra.Command, args []string) error {
			switch {
			case all == (len(args) > 0):
				return usageError{errors.New("name the nodes to reimage, or else pass --all")}
			case expires <= 0:
				return usageError{errors.New("--expires must be positive")}
			}
			w, operator, err := flags.open(cmd, g, pki.FullAccess)
			if err != nil {
				return err
			}
			defer operator.Fleet.Close()
			nodes := operator.Fleet.Declared()
			if !all {
				if nodes, err = nodesNamed(cmd.Context(), operator.Fleet, args); err != nil {
					return err
				}
			}
			folder, err := netboot.Open(flags.dir.path(g))
			if err != nil {
				return err
			}
			switch {
			case cancel && all:
				return operator.CancelAll()
			case cancel:
				return operator.Cancel(nodes)
			}
			installs, err := reboot.Installs(cmd.Context(), folder, w, nodes)
			if err != nil {
				return err
			}
			return operator.Reimage(cmd.Context(), installs, expires)
		},
	}
	flags.register(cmd)
	cmd.Flags().BoolVar(&all, "all", false, "every declared node, as for a first install")
	cmd.Flags().BoolVar(&cancel, "cancel", false, "disarm the nodes instead")
	cmd.Flags().DurationVar(&expires, "expires", time.Hour, "how long a machine stays armed")
	return cmd
}
