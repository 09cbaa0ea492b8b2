package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/rekindle-k8s/rekindle/internal/deliver/fetch"
	"github.com/rekindle-k8s/rekindle/internal/workspace"
	"github.com/rekindle-k8s/rekindle/internal/workspace/output"
)

type fetchReport struct {
	Complete bool `json:"complete"`
	// Pinned counts the pins that are new or other.
	Pinned int          `json:"pinned"`
	Folder string       `json:"folder"`
	Items  []fetch.Item `json:"items"`
}

func newFetchCommand(g *globals) *cobra.Command {
	var dir string
	var asJSON bool
	var o fetch.Options
	cmd := &cobra.Command{
		Use:   "fetch",
		Short: "Download all that the machines need, and pin it in the lock file",
		Long: `Download the programs and images for every architecture in use, and the netboot files of machines
that have an install disk, to the output's artifacts folder. Their digests are pinned in cluster.lock;
run "rekindle generate" afterwards, so that the configs name them.

A download that was cut short goes on where it stopped. What is pinned and has changed upstream is an
error. No secrets file is needed.`,
		Example: "  rekindle fetch\n  rekindle fetch --mirror https://mirror.example.com/files\n  rekindle fetch --repin registry.example.com/team/app:1.2",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if mirror, err := url.Parse(o.Mirror); o.Mirror != "" &&
				(err != nil || mirror.Host == "" || mirror.Scheme != "http" && mirror.Scheme != "https" || strings.ContainsAny(o.Mirror, "?#")) {
				return usageError{errors.New("--mirror takes an HTTP or HTTPS URL without a query")}
			}
			if o.Jobs < 1 {
				return usageError{errors.New("--jobs must be at least 1")}
			}
			if dir == "" {
				dir = filepath.Join(filepath.Dir(g.file), workspace.OutputName)
			}
			o.Progress, o.Terminal = cmd.ErrOrStderr(), term.IsTerminal(int(os.Stderr.Fd()))
			r, err := fetchAll(cmd.Context(), g.file, dir, o)
			if err != nil {
				return err
			}
			if asJSON {
				err = printJSON(cmd.OutOrStdout(), r)
			} else {
				err = printFetched(cmd.OutOrStdout(), cmd.ErrOrStderr(), r)
			}
			if err == nil && !r.Complete {
				return errReported
			}
			return err
		},
	}
	cmd.Flags().StringVarP(&dir, "output", "o", "", `the output folder (default "out" beside the cluster file)`)
	cmd.Flags().StringVar(&o.Mirror, "mirror", "", "a URL that has upstream's files under HOST/PATH, to ask in upstream's place")
	cmd.Flags().StringArrayVar(&o.Repin, "repin", nil, "a pinned URL or image whose change upstream you accept; may be repeated")
	cmd.Flags().IntVar(&o.Jobs, "jobs", 6, "the most downloads at a time")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the result as JSON")
	cobra.CheckErr(cmd.MarkFlagDirname("output"))
	return cmd
}

func fetchAll(ctx context.Context, file, dir string, o fetch.Options) (fetchReport, error) {
	pins, err := workspace.OpenPins(file)
	if err != nil {
		return fetchReport{}, err
	}
	printFindings(o.Progress, pins.Warnings)
	if o.Supplies, err = pins.Cluster.Supplies(); err != nil {
		return fetchReport{}, err
	}
	if o.Dir, err = output.Artifacts(dir); err != nil {
		return fetchReport{}, err
	}
	o.Lock, o.Transport, o.Logins = pins.Lock, fetch.NewTransport(o.Supplies.TrustedCAs), fetch.DockerLogins
	result, err := fetch.Run(ctx, o)
	pinned, pinErr := pins.Add(result.Artifacts, result.Images)
	if ctx.Err() != nil {
		err = errors.New("interrupted; run it again to go on where it stopped")
	}
	return fetchReport{Complete: result.Complete(), Pinned: pinned, Folder: o.Dir, Items: result.Items}, errors.Join(err, pinErr)
}

func printFetched(stdout, stderr io.Writer, r fetchReport) error {
	table := tabwriter.NewWriter(stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "STATE\tSIZE\tNAME")
	var notes, unchecked []string
	for _, item := range r.Items {
		name := item.Name
		if item.Arch != "" {
			name += " (" + item.Arch + ")"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\n", item.State, fetch.Size(item.Size), name)
		if item.Error != "" {
			notes = append(notes, "error: "+name+": "+item.Error)
		} else if item.Unchecked != "" {
			unchecked = append(unchecked, item.Unchecked)
		}
	}
	if len(unchecked) > 0 {
		notes = append(notes, fmt.Sprintf("warning: %d match their pins, but upstream could not be asked whether they have changed, such as %s", len(unchecked), unchecked[0]))
	}
	if !r.Complete {
		notes = append(notes, "What arrived is kept and pinned, so the next run does only the rest.")
	} else if r.Pinned > 0 {
		notes = append(notes, fmt.Sprintf("%d pins are new in %s; run `rekindle generate`, so that the configs name them.", r.Pinned, workspace.LockName))
	}
	err := table.Flush()
	for _, note := range notes {
		fmt.Fprintln(stderr, note)
	}
	return err
}
