package main

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/rekindle-k8s/rekindle/internal/durable"
	"github.com/rekindle-k8s/rekindle/internal/operate/fleet"
	"github.com/rekindle-k8s/rekindle/internal/operate/repair"
	"github.com/rekindle-k8s/rekindle/internal/workspace"
	"github.com/rekindle-k8s/rekindle/pki"
)

func newRecoverCommand(g *globals) *cobra.Command {
	var flags repairFlags
	var from, file string
	var empty bool
	cmd := &cobra.Command{
		Use:   "recover (--from NODE | --snapshot FILE | --empty)",
		Short: "Bring back a cluster whose etcd has lost quorum for good",
		Long: `Start a new etcd cluster on one node. The other etcd nodes move their data aside and join it by
themselves, also those that come back later. Workers need nothing.

It first shows what each etcd node holds and what would be lost, and asks. --from refuses while a
quorum exists; the other two can replace a live cluster. It is safe to repeat.`,
		Args: func(cmd *cobra.Command, args []string) error {
			if sources := count(from != "", file != "", empty); sources != 1 {
				return fmt.Errorf("recover takes one of --from NODE, --snapshot FILE and --empty, and got %d", sources)
			}
			return cobra.NoArgs(cmd, args)
		},
		RunE: func(cmd *cobra.Command, _ []string) error {
			operator, w, err := flags.open(cmd, g, pki.FullAccess)
			if err != nil {
				return err
			}
			defer operator.Fleet.Close()
			if isElsewhere(file) {
				if file, err = fetchSnapshot(cmd, w, operator.Fleet, file); err != nil {
					return err
				}
			}
			var result repair.Recovered
			switch {
			case empty:
				result, err = operator.RecoverEmpty(cmd.Context())
			case file != "":
				result, err = operator.RecoverSnapshot(cmd.Context(), file)
			default:
				var node fleet.Node
				if node, err = operator.Fleet.Node(from); err == nil {
					result, err = operator.RecoverFrom(cmd.Context(), node)
				}
			}
			if err != nil {
				return err
			}
			out := cmd.OutOrStdout()
			fmt.Fprintf(out, "Recovery %d has quorum on %s. Commit the lock file; `rekindle wait` follows the rest.\n", result.Count, fleet.Names(result.Voters))
			if result.Rekeyed {
				fmt.Fprintln(out, "Then run `rekindle apply`, so that a machine that is off now gets today's keys too.")
			}
			if len(result.Missing) > 0 {
				fmt.Fprintf(out, "Not in it yet: %s. `rekindle status` says why.\n", fleet.Names(result.Missing))
			}
			return nil
		},
	}
	cmd.Flags().StringVar(&from, "from", "", "go on from this etcd `NODE`'s data")
	cmd.Flags().StringVar(&file, "snapshot", "", "go back to the snapshot in `FILE`, or to one that \"rekindle snapshot --list\" names")
	cmd.Flags().BoolVar(&empty, "empty", false, "start with no data")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("from", g.completeNodes))
	flags.register(cmd)
	return cmd
}

// fetchSnapshot keeps its copy, since a recovery can take the original out of reach.
func fetchSnapshot(cmd *cobra.Command, w *workspace.Workspace, f *fleet.Fleet, name string) (string, error) {
	dir := filepath.Join(w.Dir, workspace.SnapshotsName)
	path := filepath.Join(dir, name)
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}
	if err := durable.PrivateFolder(dir); err != nil {
		return "", err
	}
	saved, err := w.Snapshots(f).Fetch(cmd.Context(), name, path, false)
	if err == nil {
		warnOfCopies(cmd, saved)
		fmt.Fprintf(cmd.ErrOrStderr(), "Fetched %s from %s.\n", path, saved.Node)
	}
	return path, err
}

func count(conditions ...bool) (n int) {
	for _, holds := range conditions {
		if holds {
			n++
		}
	}
	return n
}
