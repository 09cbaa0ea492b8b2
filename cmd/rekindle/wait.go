package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/rekindle-k8s/rekindle/internal/operate/fleet"
	"github.com/rekindle-k8s/rekindle/internal/operate/status"
)

func newWaitCommand(g *globals) *cobra.Command {
	var goal string
	var timeout time.Duration
	var asJSON bool
	var clones int
	cmd := &cobra.Command{
		Use:   "wait",
		Short: "Wait until every node has joined",
		Long: `Wait until every declared node has joined, or with --for api until an API server answers an
administrator. It can be started before any machine is on. With --for rollout it follows what
"rekindle apply" last published, and fails if that has stopped.

It also waits for the clones that have enrolled and are not gone. Since no file says how many there
will be, --clones does.

It ends with the table of "rekindle status". After a timeout, the diagnosis of "rekindle doctor"
follows on stderr.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			wait := func(ctx context.Context, f *fleet.Fleet, display status.Display) (status.Report, error) {
				return status.WaitJoined(ctx, f, clones, display)
			}
			if clones < 0 || clones > 0 && goal != "nodes" {
				return usageError{errors.New("--clones is a number from 0, and does not go with --for api or rollout")}
			}
			if goal == "api" {
				wait = status.WaitAPI
			} else if goal != "nodes" && goal != "rollout" {
				return usageError{fmt.Errorf("--for is nodes, api or rollout, not %q", goal)}
			}
			if err := checkTimeout(timeout); err != nil {
				return err
			}
			f, err := g.openFleet()
			if err != nil {
				return err
			}
			defer f.Close()
			if clones > 0 && len(f.Pools) == 0 {
				return fmt.Errorf("%s has no pools, so no clone will join", g.file)
			}
			if goal == "rollout" {
				err := waitForRollout(cmd, f, timeout)
				if cmd.Context().Err() != nil {
					return err
				}
				return errors.Join(printReport(cmd, status.Get(cmd.Context(), f), asJSON), err)
			}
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
	cmd.Flags().StringVar(&goal, "for", "nodes", "what to wait for: nodes, api or rollout")
	cmd.Flags().DurationVar(&timeout, "timeout", 15*time.Minute, "when to give up; 0 never does")
	cmd.Flags().IntVar(&clones, "clones", 0, "wait until at least this many clones have joined")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the last report as JSON")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("for", cobra.FixedCompletions([]string{"nodes", "api", "rollout"}, cobra.ShellCompDirectiveNoFileComp)))
	return cmd
}
