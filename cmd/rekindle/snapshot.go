package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/operate/snapshot"
	"github.com/rekindle-k8s/rekindle/pki"
)

type snapshotFlags struct {
	replace, asJSON, list bool
	fetch, verify         string
}

func newSnapshotCommand(g *globals) *cobra.Command {
	var flags snapshotFlags
	cmd := &cobra.Command{
		Use:   "snapshot [FILE]",
		Short: "Save a verified snapshot of etcd on this computer, or list, fetch and verify earlier ones",
		Long: `Stream a snapshot from an etcd node that has quorum, to FILE or else to CLUSTER-TIME.db. The file
appears only once it is whole and verified.

It holds the whole cluster, so keep it private. Restoring it needs the secrets file too.`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			given := cmd.Flags().Changed
			switch {
			case len(args) == 1 && (args[0] == "" || args[0] == "-"):
				return usageError{errors.New("a snapshot is verified before it is handed over, so it needs a file's name")}
			case count(flags.list, given("fetch"), given("verify")) > 1, len(args) == 1 && (flags.list || given("verify")):
				return usageError{errors.New("give one of --list, --verify and --fetch; only --fetch goes with a FILE")}
			case given("verify") && flags.verify == "", given("fetch") && !isScheduled(flags.fetch):
				return usageError{errors.New("name a snapshot as `rekindle snapshot --list` does")}
			}
			w, err := g.open(pki.BackupAccess)
			if err != nil {
				return err
			}
			f, err := w.Fleet()
			if err != nil {
				return err
			}
			defer f.Close()
			switch places := w.Snapshots(f); {
			case flags.list:
				return flags.printList(cmd, places)
			case flags.verify != "":
				return flags.printContents(cmd, places, w.Dir)
			default:
				return flags.save(cmd, places, args)
			}
		},
	}
	cmd.Flags().BoolVarP(&flags.replace, "yes", "y", false, "replace FILE if it exists")
	cmd.Flags().BoolVar(&flags.asJSON, "json", false, "print JSON")
	cmd.Flags().BoolVar(&flags.list, "list", false, "list the scheduled ones, on the nodes and in the bucket")
	cmd.Flags().StringVar(&flags.fetch, "fetch", "", "save the scheduled one of this `NAME`, and take no new one")
	cmd.Flags().StringVar(&flags.verify, "verify", "", "open a file or a scheduled one of this `NAME`, and say whose it is and what it holds")
	return cmd
}

func isScheduled(name string) bool {
	_, named := nodeapi.ParseSnapshotName(name)
	return named
}

// isElsewhere reports whether a name is that of a scheduled snapshot, and of no file here.
func isElsewhere(name string) bool {
	_, err := os.Lstat(name)
	return err != nil && isScheduled(name)
}

func mebibytes(size int64) string { return fmt.Sprintf("%.1f MiB", float64(size)/(1<<20)) }

func (s snapshotFlags) save(cmd *cobra.Command, places snapshot.Places, args []string) (err error) {
	path := cmp.Or(strings.Join(args, ""), s.fetch, snapshot.Name(places.Fleet.Name(), time.Now()))
	var saved snapshot.Saved
	if s.fetch != "" {
		saved, err = places.Fetch(cmd.Context(), s.fetch, path, s.replace)
	} else {
		saved, err = snapshot.Save(cmd.Context(), places.Fleet, path, s.replace)
	}
	if err != nil {
		return err
	}
	warnOfCopies(cmd, saved)
	if s.asJSON {
		return printJSON(cmd.OutOrStdout(), saved)
	}
	_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s: revision %d, %s, from %s\n", saved.Path, saved.Revision, mebibytes(saved.Size), saved.Node)
	return err
}

func warnOfCopies(cmd *cobra.Command, saved snapshot.Saved) {
	if saved.PassedOver != nil {
		fmt.Fprintf(cmd.ErrOrStderr(), "warning: another copy is of no use: %v\n", saved.PassedOver)
	}
}

// printList prints what it could find, and fails if that may not be all.
func (s snapshotFlags) printList(cmd *cobra.Command, places snapshot.Places) error {
	list, unasked := places.List(cmd.Context())
	if s.asJSON {
		return errors.Join(unasked, printJSON(cmd.OutOrStdout(), struct {
			Format    int             `json:"format"`
			Snapshots []snapshot.Kept `json:"snapshots"`
		}{snapshot.Format, list}))
	}
	table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "NAME\tTAKEN\tSIZE\tWHERE")
	for _, kept := range list {
		where := kept.Nodes
		if kept.InBucket {
			where = append(where, "the bucket")
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", nodeapi.OneLine(kept.Name), kept.Taken.Format(time.RFC3339), mebibytes(kept.Size), strings.Join(where, ", "))
	}
	return errors.Join(unasked, table.Flush())
}

func (s snapshotFlags) printContents(cmd *cobra.Command, places snapshot.Places, dir string) (err error) {
	var contents snapshot.Contents
	if isElsewhere(s.verify) {
		contents, err = places.Verify(cmd.Context(), s.verify, dir)
	} else {
		contents, err = snapshot.Read(s.verify)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", s.verify, err)
	}
	foreign := contents.Check(places.Fleet.Trust.Fingerprint())
	if s.asJSON {
		return errors.Join(foreign, printJSON(cmd.OutOrStdout(), contents))
	}
	whose := "cluster " + places.Fleet.Name()
	if foreign != nil {
		whose = "another cluster"
	}
	return errors.Join(foreign, writeContents(cmd.OutOrStdout(), s.verify, whose, contents))
}

func writeContents(out io.Writer, name, whose string, contents snapshot.Contents) error {
	if contents.From != "" {
		name += ", from " + contents.From + ","
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "%s is whole, and of %s: revision %d, %s\n", name, whose, contents.Revision, mebibytes(contents.Size))
	for _, resource := range slices.Sorted(maps.Keys(contents.Objects)) {
		fmt.Fprintf(table, "  %s\t%d\n", nodeapi.OneLine(resource), contents.Objects[resource])
	}
	return table.Flush()
}
