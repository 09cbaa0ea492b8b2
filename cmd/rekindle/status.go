package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/rekindle-k8s/rekindle/internal/operate/bmc"
	"github.com/rekindle-k8s/rekindle/internal/operate/status"
	"github.com/rekindle-k8s/rekindle/pki"
)

func newStatusCommand(g *globals) *cobra.Command {
	var asJSON, watch, timeline, wide bool
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show each node's step, its etcd role and what it is waiting for",
		Long: `Ask every declared node and every clone how it is. This works while Kubernetes does not.

The exit status is 0 whatever the nodes say: in a script, use "rekindle wait".`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if asJSON && watch {
				return usageError{errors.New("--json prints one report, so it does not go with --watch")}
			}
			if timeline && watch {
				return usageError{errors.New("--timeline prints one report, so it does not go with --watch")}
			}
			if wide && (watch || timeline) {
				return usageError{errors.New("--wide goes with neither --watch nor --timeline")}
			}
			w, err := g.open(pki.ReaderAccess)
			if err != nil {
				return err
			}
			f, err := w.Fleet()
			if err != nil {
				return err
			}
			defer f.Close()
			ctx, out := cmd.Context(), cmd.OutOrStdout()
			if !watch {
				f.Progress = cmd.ErrOrStderr()
			}
			var report status.Report
			if watch || !asJSON && !timeline && !f.Large() && status.IsTerminal(out) {
				report = status.Watch(ctx, f, status.NewDisplay(out), func(r status.Report) bool { return !watch && r.Complete() })
			} else if report = status.Get(ctx, f); ctx.Err() != nil {
				return context.Cause(ctx)
			}
			if err := report.CompareWithFile(f); err != nil {
				fmt.Fprintf(cmd.ErrOrStderr(), "The nodes' plans were not compared with the cluster file: %v\n", err)
			}
			if timeline && !asJSON {
				return report.WriteTimeline(out)
			}
			if report.Wide = wide; !watch {
				report.AddPower(ctx, bmc.Of(w.Cluster))
			}
			return printReport(cmd, report, asJSON)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "keep the table up to date until interrupted")
	cmd.Flags().BoolVar(&wide, "wide", false, "list every node of a large cluster, and also show each one's OS, kernel and releases, and whether a reboot is due")
	cmd.Flags().BoolVar(&timeline, "timeline", false, "show when each step began and ended, and what it waited for longest")
	return cmd
}

func printReport(cmd *cobra.Command, report status.Report, asJSON bool) error {
	if asJSON {
		return printJSON(cmd.OutOrStdout(), report)
	}
	return report.WriteText(cmd.OutOrStdout())
}
