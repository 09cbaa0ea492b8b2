package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/rekindle-k8s/rekindle/internal/operate/snapshot"
)

func newSnapshotCommand(g *globals) *cobra.Command {
	var replace, asJSON bool
	cmd := &cobra.Command{
		Use:   "snapshot [FILE]",
		Short: "Save a verified snapshot of etcd on this computer",
		Long: `Stream a snapshot from an etcd node that has quorum, to FILE or else to CLUSTER-TIME.db. The file
appears only once it is whole and verified.

It holds the whole cluster, so keep it private. Restoring it needs the secrets file too.`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 1 && (args[0] == "" || args[0] == "-") {
				return usageError{errors.New("a snapshot is verified before it is handed over, so it needs a file's name")}
			}
			f, err := g.openFleet()
			if err != nil {
				return err
			}
			defer f.Close()
			path := snapshot.Name(f.Name(), time.Now())
			if len(args) == 1 {
				path = args[0]
			}
			saved, err := snapshot.Save(cmd.Context(), f, path, replace)
			if err != nil {
				return err
			}
			if asJSON {
				return printJSON(cmd.OutOrStdout(), saved)
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s: revision %d, %.1f MiB, from %s\n", saved.Path, saved.Revision, float64(saved.Size)/(1<<20), saved.Node)
			return err
		},
	}
	cmd.Flags().BoolVarP(&replace, "yes", "y", false, "replace FILE if it exists")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}
