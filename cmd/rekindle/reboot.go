package main

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/rekindle-k8s/rekindle/internal/deliver/arming"
	"github.com/rekindle-k8s/rekindle/internal/operate/bmc"
	"github.com/rekindle-k8s/rekindle/internal/operate/fleet"
	"github.com/rekindle-k8s/rekindle/internal/operate/reboot"
	"github.com/rekindle-k8s/rekindle/internal/workspace"
	"github.com/rekindle-k8s/rekindle/pki"
)

func newRebootCommand(g *globals) *cobra.Command {
	var flags rebootFlags
	var ifNeeded bool
	var parallel int
	cmd := &cobra.Command{
		Use:   "reboot [NODE...]",
		Short: "Drain and reboot nodes in turn, keeping quorum",
		Long: `Drain a node within its pods' disruption budgets, reboot it, wait until it is back, and go on to the
next. Without names it takes every node and clone: etcd and control-plane nodes first.

It refuses a node that etcd's quorum or the API cannot spare because another is down, and stops at
the first that does not come back. Each node lifts its own cordon, so it is safe to interrupt.`,
		ValidArgsFunction: g.completeMoreNodes,
		RunE: func(cmd *cobra.Command, args []string) error {
			if parallel < 1 {
				return usageError{errors.New("--parallel must be 1 or more")}
			}
			_, operator, err := flags.open(cmd, g, pki.OperatorAccess)
			if err != nil {
				return err
			}
			defer operator.Fleet.Close()
			nodes, err := nodesNamed(cmd.Context(), operator.Fleet, args)
			if err != nil {
				return err
			}
			operator.Parallel = parallel
			return operator.Reboot(cmd.Context(), nodes, ifNeeded)
		},
	}
	flags.register(cmd)
	cmd.Flags().BoolVar(&ifNeeded, "if-needed", false, "only the nodes on which an update waits for a reboot")
	cmd.Flags().IntVar(&parallel, "parallel", 1, "how many workers may be down at once")
	return cmd
}

// rebootFlags are those of the commands that take machines down.
type rebootFlags struct {
	repairFlags
	dir outputFlag
}

func (r *rebootFlags) register(cmd *cobra.Command) {
	r.dir.register(cmd)
	registerLocalData(cmd, &r.deleteLocalData)
	cmd.Flags().BoolVarP(&r.yes, "yes", "y", false, "do not ask")
	// Some servers take ten minutes to test their memory, and a reimage boots twice.
	cmd.Flags().DurationVar(&r.timeout, "timeout", 30*time.Minute, "how long each drain and each boot may take; 0 never gives up")
}

func (r *rebootFlags) open(cmd *cobra.Command, g *globals, needs pki.Access) (*workspace.Workspace, *reboot.Operator, error) {
	if err := checkTimeout(r.timeout); err != nil {
		return nil, nil, err
	}
	w, err := g.open(needs)
	if err != nil {
		return nil, nil, err
	}
	f, err := w.Fleet()
	return w, &reboot.Operator{
		Fleet: f, Armings: arming.In(r.dir.path(g)), Results: cmd.OutOrStdout(), Progress: cmd.ErrOrStderr(), Timeout: r.timeout,
		DeleteLocalData: r.deleteLocalData, Snapshots: filepath.Join(w.Dir, workspace.SnapshotsName), BMCs: bmc.Of(w.Cluster),
		Confirm: func(question string) error {
			if r.yes {
				return nil
			}
			return confirm(cmd, question)
		},
	}, err
}

// nodesNamed returns each node once.
func nodesNamed(ctx context.Context, f *fleet.Fleet, names []string) ([]fleet.Node, error) {
	var nodes []fleet.Node
	for _, name := range names {
		node, err := f.Find(ctx, name)
		if err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(nodes, func(n fleet.Node) bool { return n.Name == node.Name }) {
			nodes = append(nodes, node)
		}
	}
	return nodes, nil
}

// completeMoreNodes completes every argument, with the nodes that have not been named yet.
func (g *globals) completeMoreNodes(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
	names, directive := g.completeNodes(cmd, nil, typed)
	return slices.DeleteFunc(names, func(c cobra.Completion) bool {
		name, _, _ := strings.Cut(c, "\t")
		return slices.Contains(args, name)
	}), directive
}
