package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/rekindle-k8s/rekindle/internal/operate/doctor"
	"github.com/rekindle-k8s/rekindle/internal/operate/fleet"
	"github.com/rekindle-k8s/rekindle/pki"
)

// diagnosisTime bounds the diagnosis that follows a wait, whose user has set a deadline.
const diagnosisTime = time.Minute

func newDoctorCommand(g *globals) *cobra.Command {
	var asJSON bool
	var bundlePath string
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Find out what is wrong, and say what to do about it",
		Long: `Have every node examine itself and its paths to the others, and print the causes, the most
fundamental first. This works while Kubernetes does not, and changes nothing.

The exit status is 1 if there is a fault. Warnings alone leave it 0.`,
		Example: "  rekindle doctor\n  rekindle doctor --bundle report.tar.gz",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			w, err := g.open(pki.ReaderAccess)
			if err != nil {
				return err
			}
			if cmd.Flags().Changed("bundle") {
				if err := doctor.CheckBundlePath(bundlePath); err != nil {
					return err
				}
			}
			f, err := w.Fleet()
			if err != nil {
				return err
			}
			defer f.Close()
			ctx := cmd.Context()
			f.Progress = cmd.ErrOrStderr()
			evidence := doctor.Gather(ctx, f)
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			report := doctor.Diagnose(evidence)
			if asJSON {
				err = printJSON(cmd.OutOrStdout(), report)
			} else {
				err = report.WriteText(cmd.OutOrStdout())
			}
			if err != nil {
				return err
			}
			if bundlePath != "" {
				contents := doctor.Bundle{Version: buildVersion(), Nodes: w.Cluster.Nodes(), Evidence: evidence, Report: report}
				if err := doctor.WriteBundle(ctx, bundlePath, f, w.Secrets, contents); err != nil {
					return err
				}
				fmt.Fprintf(cmd.ErrOrStderr(), "Wrote %s. It holds names, addresses and logs, without keys and passwords.\n", bundlePath)
			}
			if !report.Healthy {
				return errReported
			}
			return nil
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	cmd.Flags().StringVar(&bundlePath, "bundle", "", "also write a .tar.gz `FILE` for a bug report, with secrets removed")
	return cmd
}

// printDiagnosis explains a wait that has timed out.
func printDiagnosis(cmd *cobra.Command, f *fleet.Fleet) error {
	fmt.Fprint(cmd.ErrOrStderr(), "\nLooking for the cause.\n\n")
	ctx, cancel := fleet.Within(cmd.Context(), diagnosisTime)
	defer cancel()
	evidence := doctor.Gather(ctx, f)
	if fleet.Ended(ctx) {
		_, err := fmt.Fprintln(cmd.ErrOrStderr(), "The search was cut short; run `rekindle doctor`.")
		return err
	}
	return doctor.Diagnose(evidence).WriteText(cmd.ErrOrStderr())
}
