package main

import (
	"errors"
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/rekindle-k8s/rekindle/generator"
	"github.com/rekindle-k8s/rekindle/internal/operate/apply"
	"github.com/rekindle-k8s/rekindle/internal/workspace"
)

func newLockCommand(g *globals) *cobra.Command {
	var fromCluster, afresh, yes bool
	cmd := &cobra.Command{
		Use:   "lock --from-cluster | --afresh",
		Short: "Make a lost lock file again from the running cluster, or start a new one",
		Long: `With --from-cluster, bring cluster.lock up to all that the running cluster knows: serials,
generations, removed names, etcd nodes, issuers and pins. It needs etcd quorum, and room for a snapshot.

With --afresh, forget all but the pins. That is only for secrets from which no machine runs a config:
the next configs could found a second cluster beside one that does.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if fromCluster == afresh {
				return usageError{errors.New("give one of --from-cluster and --afresh")}
			}
			w, err := workspace.OpenToRelock(g.file)
			if err != nil {
				return err
			}
			printFindings(cmd.ErrOrStderr(), w.Warnings)
			lock := w.Lock.Pins()
			lock.Credentials = w.Lock.Credentials // they last as long as the secrets
			if fromCluster {
				lock, err = lockFromCluster(cmd, w)
			} else if len(w.Lock.Nodes) > 0 && !yes {
				err = confirm(cmd, fmt.Sprintf("Forget the %d names in %s? No machine may still run one of their configs.", len(w.Lock.Nodes), workspace.LockName))
			}
			if err == nil {
				err = w.ReplaceLock(lock)
			}
			if err != nil {
				return err
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s: %d names and %d pins\n", filepath.Join(w.Dir, workspace.LockName), len(lock.Nodes), len(lock.Artifacts)+len(lock.Images))
			return err
		},
	}
	cmd.Flags().BoolVar(&fromCluster, "from-cluster", false, "read it from the running cluster")
	cmd.Flags().BoolVar(&afresh, "afresh", false, "start one for a cluster that has no machines yet")
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	return cmd
}

func lockFromCluster(cmd *cobra.Command, w *workspace.Workspace) (generator.Lock, error) {
	f, err := w.Fleet()
	if err != nil {
		return generator.Lock{}, err
	}
	defer f.Close()
	return (&apply.Operator{Workspace: w, Fleet: f}).Relock(cmd.Context())
}
