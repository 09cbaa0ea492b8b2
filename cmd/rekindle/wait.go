package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/rekindle-k8s/rekindle/internal/fleet"
	"github.com/rekindle-k8s/rekindle/internal/status"
)

func newWaitCommand(g *globals) *cobra.Command {
	var goal string
	var timeout time.Duration
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "wait",
		Short: "Wait until every node has joined",
		Long: `Wait until every declared node has joined, or with --for api until an API server answers an
administrator. It can be started before any machine is on.

It ends with the table of "rekindle status". After a timeout, the diagnosis of "rekindle doctor"
follows on stderr.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			wait := status.WaitJoined
			if goal == "api" {
				wait = status.WaitAPI
			} else if goal != "nodes" {
				return usageError{fmt.Errorf("--for is nodes or api, not %q", goal)}
			}
			if err := checkTimeout(timeout); err != nil {
				return err
			}
			f, err := g.openFleet()
			if err != nil {
				return err
			}
			defer f.Close()
			ctx, cancel := fleet.Within(cmd.Context(), timeout)
			defer cancel()
			report, err := wait(ctx, f, status.NewDisplay(cmd.ErrOrStderr()))
			printed := printReport(cmd, report, asJSON)
			if err != nil && cmd.Context().Err() == nil {
				printed = errors.Join(printed, printDiagnosis(cmd, f))
			}
			return errors.Join(printed, err)
		},
	}
	cmd.Flags().StringVar(&goal, "for", "nodes", "what to wait for: nodes or api")
	cmd.Flags().DurationVar(&timeout, "timeout", 15*time.Minute, "when to give up; 0 never does")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the last report as JSON")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("for", cobra.FixedCompletions([]string{"nodes", "api"}, cobra.ShellCompDirectiveNoFileComp)))
	return cmd
}
